from itertools import combinations

import numpy as np


def decode(values, code):
    return np.maximum(1 - values[:, None, :] * code, 0).sum(axis=2).argmin(axis=1)


def correctable(code):
    d = min((a != b).sum() for a, b in combinations(code, 2))
    return (d - 1) // 2
