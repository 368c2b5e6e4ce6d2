"""Paste these into 10-beyond-classification.ipynb, whose names they use."""


def spectrum(a, b, k):
    return sum(
        a[i : i + k] == b[j : j + k] for i in range(len(a) - k + 1) for j in range(len(b) - k + 1)
    )


def centre(solution, X):
    return np.average(X, axis=0, weights=solution.coef)
