"""Predicting chaos: nu-SVR, LP-SVR and LS-SVR beside a linear autoregression.

The first --rows points train, with parameters chosen on later parts of them, and the points after
them test. Mackey-Glass is predicted 6 steps ahead, with noise; the Santa Fe laser 1 step ahead.
"""

import numpy as np
from common import Experiment, panels
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit
from tqdm import tqdm

from dualgap.formulations import LPSVR, LSSVR, NuSVR
from dualgap.selection import FormulationCV

LAGS = 8
GRIDS = {
    "nu-SVR": (NuSVR(), {"C": [1, 10, 100], "nu": [0.5]}),
    "LP-SVR": (LPSVR(), {"C": [1, 10], "epsilon": [0.05]}),
    "LS-SVR": (LSSVR(), {"C": [10, 100, 1000]}),
}


def mackey_glass(length):
    """dx/dt = 0.2 x(t − 17) / (1 + x(t − 17)¹⁰) − 0.1 x(t), by Euler steps of 0.1, every 6 units."""
    x = [1.2] * 171
    for _ in range(60 * (length + 50)):
        x.append(x[-1] + 0.1 * (0.2 * x[-171] / (1 + x[-171] ** 10) - 0.1 * x[-1]))
    return np.array(x[::60][-length:])


experiment = Experiment(
    __doc__, rows=1000, files="a folder with santafe_laser.xz (default: Mackey-Glass only)"
)
count = experiment.options.rows
series = {"Mackey-Glass": mackey_glass(2 * count) + 0.01 * experiment.random.normal(size=2 * count)}
if laser := experiment.named("santafe_laser"):
    series["Santa Fe laser"] = laser[1][: 2 * count]

rows, (figure, axes) = [], panels(len(series), width=6)
for (name, values), ax in zip(series.items(), axes, strict=True):
    cut = len(values) // 2
    windows = sliding_window_view((values - values[:cut].mean()) / values[:cut].std(), LAGS + 1)
    train, test = windows[: cut - LAGS], windows[cut - LAGS :]
    models = {"linear autoregression": LinearRegression()}
    models |= {
        key: FormulationCV(*grid, gamma=[0.03, 0.1, 0.3], cv=TimeSeriesSplit(3))
        for key, grid in GRIDS.items()
    }
    ax.plot(test[:60, -1], "k.", label="observed")
    for (label, model), style in zip(
        tqdm(models.items(), name), (":", "-", "--", "-."), strict=True
    ):
        predicted = model.fit(train[:, :-1], train[:, -1]).predict(test[:, :-1])
        support = len(model.best_estimator_.support_) if label in GRIDS else None
        error = np.mean((predicted - test[:, -1]) ** 2) / test[:, -1].var()
        rows.append(
            {
                "series": name,
                "model": label,
                "test NMSE": round(error, 5),
                "support vectors": support,
            }
        )
        ax.plot(predicted[:60], style, linewidth=1, label=label)
    ax.set(title=name, xlabel="test step", ylabel="standardised value")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
experiment.finish(rows, figure)
