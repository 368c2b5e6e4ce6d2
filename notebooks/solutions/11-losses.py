import numpy as np


def logistic_multipliers(f, y, C):
    return C / (1 + np.exp(y * f))


def exponential_conjugate(a):
    return a - a * np.log(a)  # at m = −log a
