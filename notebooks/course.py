"""Small helpers for the notebooks: toy data, and exercises that check themselves."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_moons

plt.rcParams["figure.dpi"] = 72


def blobs(spread=0.7, rows=40, centres=((-1.5, -1), (1.5, 1))):
    return make_blobs(rows, centers=centres, cluster_std=spread, random_state=0)


def moons(rows=120, noise=0.25, seed=0):
    return make_moons(rows, noise=noise, random_state=seed)


def wave(rows=70, noise=0.12, seed=0):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(-3, 3, rows))
    return x[:, None], np.sinc(x) + noise * random.normal(size=rows)


def panels(count):
    size = (4.4 * count, 4.2)
    return plt.subplots(1, count, figsize=size, layout="constrained")[1]


def check(test):
    """Runs an exercise's test at once, and says how it went without stopping the notebook."""
    try:
        test()
    except NotImplementedError:
        print("Not yet: the exercise is unanswered.")
    except Exception as error:
        print(f"Not yet: {type(error).__name__}: {error}")
    else:
        print("Correct.")
