"""Predicting chaos: nu-SVR, LP-SVR and LS-SVR beside a linear autoregression.

Draws of nine tenths of the first --rows points train, with parameters chosen on later parts of them.
The points after them test. Mackey-Glass is predicted 6 steps ahead, with noise; the Santa Fe laser 1.
"""

import numpy as np
from common import Experiment, dots
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit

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
    __doc__,
    rows=1000,
    repeats=5,
    files="a folder with santafe_laser.xz (default: Mackey-Glass only)",
)
count = experiment.options.rows
series = {"Mackey-Glass": mackey_glass(2 * count) + 0.01 * experiment.random.normal(size=2 * count)}
if laser := experiment.named("santafe_laser"):
    series["Santa Fe laser"] = laser[1][: 2 * count]

sets = {}
for name, values in series.items():
    cut = len(values) // 2
    windows = sliding_window_view((values - values[:cut].mean()) / values[:cut].std(), LAGS + 1)
    train, test = windows[: cut - LAGS], windows[cut - LAGS :]
    sets[name] = train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]
models = {"linear autoregression": LinearRegression()}
models |= {
    key: FormulationCV(*grid, gamma=[0.03, 0.1, 0.3], cv=TimeSeriesSplit(3))
    for key, grid in GRIDS.items()
}
study = experiment.compare(models, sets, scale=False, train_size=count * 9 // 10)
experiment.finish(study, dots(study, "test_error", "support"))
