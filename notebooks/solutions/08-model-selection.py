"""Paste these into 08-model-selection.ipynb, whose names they use."""


def brute_force(C, X, y, kernel):
    errors = []
    for i in range(len(y)):
        rest = np.arange(len(y)) != i
        model = solve(LSSVR(C), X[rest], y[rest], kernel=kernel, solver="direct")
        errors.append(y[i] - model.predict(X[[i]])[0])
    return np.mean(np.square(errors))


def simplest_C(results, slack):
    scores = results["mean_test_score"]
    return results["param_C"][scores >= scores.max() - slack].min()
