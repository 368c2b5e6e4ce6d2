import numpy as np

from dualgap import solve
from dualgap.formulations import LSSVR


def brute_force(C, X, y, kernel):
    errors = []
    for i in range(len(y)):
        rest = np.arange(len(y)) != i
        model = solve(LSSVR(C), X[rest], y[rest], kernel=kernel)
        errors.append((model.predict(X[[i]])[0] - y[i]) ** 2)
    return np.mean(errors)


def simplest_C(results, slack):
    scores = results["mean_test_score"]
    return results["param_C"][scores >= scores.max() - slack].min()
