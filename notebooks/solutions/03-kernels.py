"""Paste these into 03-kernels.ipynb, whose names they use."""


def quadratic_features(X):
    a, b = X.T
    root = np.sqrt(2)
    return np.column_stack([np.ones(len(X)), root * a, root * b, a * a, root * a * b, b * b])


def squared_distances(K):
    return K.diagonal()[:, None] + K.diagonal() - 2 * K
