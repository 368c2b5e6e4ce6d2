import numpy as np


def least_squares(K, y, C):
    ones = np.ones((len(y), 1))
    system = np.block([[K + np.eye(len(y)) / C, ones], [ones.T, 0]])
    unknowns = np.linalg.solve(system, np.append(y, 0))
    return unknowns[:-1], unknowns[-1]


def coefficients(residuals, C):
    return C * residuals
