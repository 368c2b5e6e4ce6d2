"""Paste these into 04-smo.ipynb, whose names they use."""


def pair_step(beta, i, j, K, y, lower, upper):
    g = K @ beta - y
    t = (g[j] - g[i]) / (K[i, i] + K[j, j] - 2 * K[i, j])
    t = min(t, upper[i] - beta[i], beta[j] - lower[j])
    return beta + t * (np.eye(len(y))[i] - np.eye(len(y))[j])


def violation(beta, K, y, lower, upper):
    g = K @ beta - y
    return g[beta > lower].max() - g[beta < upper].min()
