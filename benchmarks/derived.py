"""Formulations that are a primal alone: against their hand-written forms, and against Clarabel."""

import time

import click
import measure
import numpy as np
from measure import isolated

GAP = 1e-5
# Clarabel is stopped once it has taken this many times our time, or this many seconds.
PEER_PATIENCE, PEER_SECONDS = 25, 5


def timed(formulation, X, y, gamma, given, gap=GAP, bare=False):
    """Seconds after a small warm-up, the relative gap, the route and the process's peak memory."""
    import cvxpy  # noqa: F401  (its import is not timed)
    import primals

    from dualgap import solve
    from dualgap.kernels import RBF

    formulation, step = primals.alone(formulation) if bare else formulation, 1 + len(y) // 300
    sample = {name: column[::step] for name, column in given.items()}
    solve(formulation, X[::step], y[::step], kernel=RBF(gamma), given=sample, gap=1e-2)
    solutions = []

    def fit():
        solutions[:] = [solve(formulation, X, y, kernel=RBF(gamma), given=given, gap=gap)]

    seconds, solution = measure.best_time(fit, most=3), solutions[0]
    return {
        "s": seconds,
        "gap": solution.certificate.relative_gap,
        "route": solution.solver,
        "peak MB": measure.megabytes("VmHWM"),
    }


def clarabel(formulation, X, y, gamma, given, seconds):
    """Its own time on the same primal, without the eigendecomposition, and whether it finished."""
    from dualgap import program
    from dualgap.kernels import RBF

    problem = program(formulation, X, y, kernel=RBF(gamma), given=given)
    data, chain, _ = problem.get_problem_data("CLARABEL", solver_opts={})
    settings = {"time_limit": seconds, "tol_gap_rel": GAP, "tol_feas": GAP}
    began = time.perf_counter()
    status = str(chain.solve_via_data(problem, data, False, False, settings).status)
    return time.perf_counter() - began, status == "Solved"


def risks_part(folder, out):
    import primals

    table = []
    for name in primals.TERMS:
        formulation = primals.Primal(name)
        X, y, z = primals.noisy(formulation.task, 5000)
        table.append({"5,000 rows": name, **isolated(timed, formulation, X, y, 1 / 8, {"z": z})})
        click.echo(f"  {table[-1]}", err=True)
    return [table]


def clarabel_part(folder, out):
    import primals

    table = []
    for name in ("hinge, three moments", "squared tube"):
        formulation = primals.Primal(name)
        X, y, z = primals.noisy(formulation.task, 3000)
        ours = isolated(timed, formulation, X, y, 1 / 8, {"z": z})["s"]
        patience = max(PEER_PATIENCE * ours, PEER_SECONDS)
        theirs, solved = isolated(clarabel, formulation, X, y, 1 / 8, {"z": z}, patience)
        ratio = f"{theirs / ours:.0f}" if solved else f"over {theirs / ours:.0f} (stopped)"
        table.append({"3,000 rows": name, "s": ours, "Clarabel ×": ratio})
    return [table]


def alone_part(folder, out):
    import workloads

    from dualgap import formulations as F

    main = workloads.main_workloads(folder)
    adult, houses = main[0], main[6] if folder else main[0]
    table = []
    for formulation, data in (
        *((each, adult) for each in (F.CSVM(), F.NuSVM(0.4), F.OneClass(0.3))),
        *((each, houses) for each in (F.EpsilonSVR(10, 0.1), F.NuSVR(1, 0.5))),
        (F.LSSVM(), adult.first(10_000)),
    ):
        problem = formulation, data.X, data.y, data.params["gamma"], {}, 1e-6
        written, derived = (isolated(timed, *problem, bare)["s"] for bare in (False, True))
        row = {"formulation": str(formulation), "data": data.name, "rows": len(data.y)}
        table.append(
            row | {"by hand s": written, "primal alone s": derived, "ratio": derived / written}
        )
    return [table]


def catalogue_part(folder, out):
    import workloads

    from dualgap import formulations as F

    main = workloads.main_workloads(folder)
    adult, houses, letter = main[0].first(20_000), main[6] if folder else main[0], main[-1]
    column = adult.X[:, [71 if folder else 20]]  # in a9a, the person's sex
    sensitive = np.ravel(column.toarray() if folder else column)
    table = []
    for formulation, data, given, gap in (
        (F.CSVM(), adult, {}, GAP),
        (F.FairSVM(1, 0.02), adult, {"sensitive": sensitive}, GAP),
        (F.Quantile(10, 0.9), houses, {}, GAP),
        (F.CrammerSinger(8), letter, {}, 1e-4),
    ):
        found = isolated(timed, formulation, data.X, data.y, data.params["gamma"], given, gap)
        table.append(
            {"formulation": str(formulation), "data": data.name, "rows": len(data.y), **found}
        )
    return [table, [_smooth_losses(each.first(20_000)) for each in main[:6]]]


def _smooth_losses(data):
    """At the workload's own C, beside the C-SVM and one pass over K."""
    from dualgap import formulations as F

    X, y, gamma = data.X, data.y, data.params["gamma"]
    hinge, squared, logistic = (
        isolated(timed, kind(data.params.get("C", 1)), X, y, gamma, {})["s"]
        for kind in (F.CSVM, F.SquaredHinge, F.Logistic)
    )
    return {
        "data": data.name,
        "rows": len(y),
        "CSVM s": hinge,
        "SquaredHinge s": squared,
        "÷ CSVM": squared / hinge,
        "Logistic s": logistic,
        "÷ one pass": logistic / isolated(one_pass, X, gamma),
    }


def one_pass(X, gamma):
    from dualgap.kernels import RBF

    gram, every = RBF(gamma).gram(X), np.arange(X.shape[0])
    return measure.best_time(lambda: gram.product(every, every, np.ones(len(every))))


def searched(name):
    """Seconds for 4 × 3 settings and five folds on 1,000 rows."""
    import primals

    from dualgap import formulations as F
    from dualgap.selection import FormulationCV

    kinds = {"CSVM": F.CSVM(), "own hinge": primals.alone(F.CSVM()), "Logistic": F.Logistic()}
    X, y, _ = primals.noisy("classification", 1000)
    search = FormulationCV(kinds[name], {"C": [0.1, 1, 10, 100]}, gamma=[0.03, 0.1, 0.3])
    search.fit(X, y)  # fewer rows would leave some loops uncompiled
    return measure.best_time(lambda: search.fit(X, y))


def own_search_part(folder, out):
    seconds = {name: isolated(searched, name) for name in ("CSVM", "own hinge", "Logistic")}
    base = seconds["CSVM"]
    return [[{"search": name, "s": own, "÷ CSVM": own / base} for name, own in seconds.items()]]


def at_low_rank(name, rows):
    """On the board at rank 300. The fair SVM's column and the quantile's target are noisy labels."""
    import workloads

    from dualgap import formulations as F
    from dualgap import solve
    from dualgap.kernels import RBF

    kinds = (F.CSVM(), F.Logistic(), F.Quantile(1, 0.8), F.FairSVM(1, 0.01))
    formulation = next(each for each in kinds if type(each).__name__ == name)
    for size in (3000, rows):  # the first warms up
        (X, y), noise = workloads.board(size), np.random.default_rng(1).normal(size=size)
        given = {"sensitive": 1.0 * (y + 2 * noise > 0)} if name == "FairSVM" else None
        target, began = y + 0.3 * noise * (name == "Quantile"), time.perf_counter()
        found = solve(formulation, X, target, kernel=RBF(2.0), rank=300, gap=GAP, given=given)
    seconds, gap = time.perf_counter() - began, found.certificate.relative_gap
    return {"s": seconds, "gap": gap, "peak MB": measure.megabytes("VmHWM")}


def million_part(folder, out):
    table = []
    for name in ("CSVM", "Logistic", "Quantile", "FairSVM"):
        tenth, whole = (isolated(at_low_rank, name, rows) for rows in (100_000, 1_000_000))
        base = table[0]["s"] if table else whole["s"]
        ratios = {"÷ CSVM": whole["s"] / base, "÷ a tenth of the rows": whole["s"] / tenth["s"]}
        table.append({"formulation": name} | whole | ratios)
        click.echo(f"  {table[-1]}", err=True)
    return [table]
