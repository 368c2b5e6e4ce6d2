"""What the notebooks share: toy data, sliders and films, and `check` for the exercises."""

import base64
import inspect
import os
import tempfile
from pathlib import Path

import ipywidgets
import matplotlib.pyplot as plt
import numpy as np
from exercises import verdict
from IPython.display import display
from sklearn.datasets import make_blobs, make_moons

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


def applicants(rows=200):
    """Simulated: a score, and a proxy for the group z, which past decisions favoured."""
    random, z = np.random.default_rng(0), np.arange(rows) % 2
    score, proxy, luck = random.normal(size=(3, rows))
    y = np.where(score + 2 * z - 1 + 0.5 * luck > 0, 1, -1)
    return np.column_stack([score, 2 * z - 1 + 0.6 * proxy]), y, z


def panels(count, width=4.0):
    size = (min(width * count, 10.5), 3.8)
    return plt.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0]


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


def film(animation):
    """As a GIF, which needs no script, and so plays in a notebook that has not been run."""
    with tempfile.TemporaryDirectory() as folder:
        animation.save(path := Path(folder) / "film.gif", writer="pillow", fps=1)
        data = base64.b64encode(path.read_bytes()).decode()
    plt.close()
    display(
        {"text/html": f'<img src="data:image/gif;base64,{data}" alt="SMO, step by step">'}, raw=True
    )


def check(answer):
    """Tries an exercise's answer on several inputs, and says how it went."""
    print(verdict(answer))
