"""Paste these into 06-sparsity.ipynb, whose names they use."""


def least_squares(K, y, C):
    ones = np.ones((len(y), 1))
    system = np.block([[np.zeros((1, 1)), ones.T], [ones, K + np.eye(len(y)) / C]])
    b, *beta = np.linalg.solve(system, np.append(0, y))
    return np.array(beta), b


def coefficients(residuals, C):
    return C * residuals
