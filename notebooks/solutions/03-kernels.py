import numpy as np


def quadratic_features(X):
    (u, v), root = X.T, np.sqrt(2)
    return np.column_stack([u**2, v**2, root * u * v, root * u, root * v, np.ones(len(X))])


def squared_distances(K):
    return K.diagonal()[:, None] + K.diagonal() - 2 * K
