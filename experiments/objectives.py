"""Does every route find the same objective value for every formulation?"""

from common import MARKERS, Experiment, panels
from tqdm import tqdm

from dualgap import InfeasibleError, cross_check
from dualgap import formulations as F
from dualgap.kernels import RBF

experiment = Experiment(__doc__, rows=200)
FORMULATIONS = {
    "classification": [F.CSVM(10), F.NuSVM(0.3), F.LSSVM(10), F.OneClass(0.2)],
    "regression": [
        F.EpsilonSVR(10, 0.1),
        F.NuSVR(10, 0.3),
        F.LSSVR(10),
        F.LPSVR(10, 0.1),
        F.NuLPSVR(10, 0.3),
    ],
}
rows = []
for data, formulation in tqdm([(d, f) for d in experiment.data() for f in FORMULATIONS[d.task]]):
    y = data.y if data.task == "regression" else data.two_classes()
    extra = [] if isinstance(formulation, F.LinearFormulation) else ["osqp-primal"]
    try:
        report = cross_check(formulation, data.X, y, kernel=RBF(1 / data.X.shape[1]), extra=extra)
    except InfeasibleError as error:
        tqdm.write(f"{data.name}, {formulation}: {error}")
        continue
    best = min(
        (r for r in report.routes if r.gap == r.gap), key=lambda route: abs(route.gap)
    ).objective
    rows += [
        {
            "data": data.name, "formulation": type(formulation).__name__, "route": route.route,
            "status": str(route.status), "objective": route.objective, "gap": route.gap,
            "difference": abs(route.objective - best) / (abs(best) or 1), "seconds": round(route.seconds, 3),
        }
        for route in report.routes
    ]  # fmt: skip

figure, (ax,) = panels(1, width=9)
for number, name in enumerate(dict.fromkeys(row["route"] for row in rows)):
    own = [row for row in rows if row["route"] == name]
    problems = [f"{row['formulation']}, {row['data']}" for row in own]
    differences = [max(row["difference"], 1e-16) for row in own]
    ax.semilogx(differences, problems, MARKERS[number % len(MARKERS)], label=name, fillstyle="none")
ax.axvline(1e-6, color="black", linestyle=":")
ax.set(xlabel="relative difference from the best-certified objective (dotted: the tolerance)")
figure.legend(loc="outside right center", fontsize=8)
experiment.finish(rows, figure)
