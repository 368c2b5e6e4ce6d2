"""With many classes, is one setting for all machines better than a setting for each?"""

import warnings

from common import MARKERS, Experiment, panels
from sklearn.exceptions import FitFailedWarning
from tqdm import tqdm

from dualgap import datasets
from dualgap.formulations import CSVM, NuSVM
from dualgap.selection import FormulationCV

GRIDS = {
    "C-SVM": (CSVM(), {"C": [0.5, 4, 32, 256]}),
    "nu-SVM": (NuSVM(), {"nu": [0.03, 0.1, 0.2, 0.4]}),
}
warnings.simplefilter(
    "ignore", FitFailedWarning
)  # a nu too large for an uneven pair is passed over

experiment = Experiment(__doc__, rows=900)
rows = []
for data in tqdm(experiment.data(datasets.wine, datasets.digits, task="classification")):
    X, y, test_X, test_y = data.split()
    gammas = [width / X.shape[1] for width in (0.25, 1, 4, 16)]
    for name, (formulation, grid) in GRIDS.items():
        for each in (False, True):
            search = FormulationCV(formulation, grid, gamma=gammas, per_machine=each, cv=3).fit(
                X, y
            )
            rows.append({
                "data": data.name, "model": f"{name}, {'each its own' if each else 'shared'}",
                "cross-validated": round(search.best_score_, 4),
                "test accuracy": round(search.score(test_X, test_y), 4),
            })  # fmt: skip

figure, axes = panels(2)
for ax, quantity in zip(axes, ("cross-validated", "test accuracy"), strict=True):
    for model, marker in zip(dict.fromkeys(row["model"] for row in rows), MARKERS, strict=False):
        own = [row for row in rows if row["model"] == model]
        ax.plot(
            [row[quantity] for row in own],
            [row["data"] for row in own],
            marker,
            label=model,
            fillstyle="none",
        )
    ax.set(xlabel=quantity)
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
experiment.finish(rows, figure)
