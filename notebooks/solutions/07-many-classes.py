"""Paste these into 07-many-classes.ipynb, whose names they use."""


def decode(values, code):
    return np.maximum(1 - values[:, None, :] * code, 0).sum(axis=2).argmin(axis=1)


def correctable(code):
    distances = (code[:, None] != code).sum(axis=2)
    return (distances[np.triu_indices(len(code), 1)].min() - 1) // 2
