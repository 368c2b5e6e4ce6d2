"""What the notebooks share: toy data, pictures and sliders, and `check` for the exercises."""

import inspect
import os

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
from exercises import verdict
from sklearn.datasets import make_blobs, make_moons

from dualgap.plot import style

plt.rcParams["figure.dpi"] = 80


def blobs(spread=0.7, rows=40):
    X, labels = make_blobs(rows, centers=[(-1.5, -1), (1.5, 1)], cluster_std=spread, random_state=0)
    return X, 2 * labels - 1


def four_classes():
    centres = [(-4, 0), (0, 0), (4, 0), (0, 4)]
    return make_blobs(160, centers=centres, cluster_std=0.8, random_state=0)


def moons(rows=120, noise=0.25, seed=0):
    X, labels = make_moons(rows, noise=noise, random_state=seed)
    return X, 2 * labels - 1


def wave(rows=70, noise=0.12, seed=0):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(-3, 3, rows))
    return x[:, None], np.sinc(x) + noise * random.normal(size=rows)


def doses(rows=30):
    """Simulated: a response that only rises, steeply in the middle, observed with noise."""
    random = np.random.default_rng(0)
    x = np.linspace(0, 4, rows)
    return x[:, None], np.tanh(3 * (x - 2)) + 0.25 * random.normal(size=rows)


def applicants(rows=200):
    """Simulated: a score, and a proxy for the group z, which past decisions favoured."""
    random, z = np.random.default_rng(0), np.arange(rows) % 2
    score, proxy, luck = random.normal(size=(3, rows))
    y = np.where(score + 2 * z - 1 + 0.5 * luck > 0, 1, -1)
    return np.column_stack([score, 2 * z - 1 + 0.6 * proxy]), y, z


def panels(count, width=4.0):
    size = (min(width * count, 10.5), 3.8)
    return plt.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0]


def legend(ax, **labels):
    """Sets any of `xlabel`, `ylabel` and `title`, and puts the legend where dualgap's pictures do."""
    ax.set(**labels)
    style.legend(ax)


def draw_classifier(ax, f, X, y):
    """The rows, and where the function f is zero. For a model that is not yet a `Solution`."""
    across, up = np.linspace(X.min(axis=0) - 0.3, X.max(axis=0) + 0.3, 100).T
    grid = np.stack(np.meshgrid(across, up), axis=-1)
    values = f(grid.reshape(-1, 2)).reshape(100, 100)
    ax.contourf(across, up, np.sign(values), [-2, 0, 2], colors=style.COLOURS[:2], alpha=0.1)
    ax.contour(across, up, values, [0], colors="black")
    for number, label in enumerate(np.unique(y)):
        ax.scatter(*X[y == label].T, s=20, label=f"y = {label}", **style.look(number))
    ax.plot([], [], "k", label="boundary")  # a contour has no entry of its own
    ax.set(xlabel="feature 1", ylabel="feature 2")


def log_range(low, high):
    return ipywidgets.FloatLogSlider(min=np.log10(low), max=np.log10(high))


def linear_range(low, high):
    return ipywidgets.FloatSlider(min=low, max=high, step=0.01)


def whole_range(low, high):
    return ipywidgets.IntSlider(min=low, max=high)


def slider(**ranges):
    """Shows a drawing function under sliders, which start at its default arguments.

    A stored slider is dead until its cell is run, so `make notebooks` stores a still instead.
    """

    def show(draw):
        if os.environ.get("COURSE_STILLS"):
            draw()
            return draw
        for name, widget in ranges.items():
            widget.value = inspect.signature(draw).parameters[name].default
            widget.continuous_update = False
        return ipywidgets.interact(draw, **ranges)

    return show


def check(answer):
    """Tries an exercise's answer on several inputs, and says how it went."""
    print(verdict(answer))
