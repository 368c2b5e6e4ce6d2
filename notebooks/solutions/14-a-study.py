import numpy as np
from scipy import stats


def corrected_p(d, train_rows, test_rows):
    t = d.mean() / np.sqrt(d.var(ddof=1) * (1 / len(d) + test_rows / train_rows))
    return 2 * stats.t.sf(abs(t), len(d) - 1)


def sparsest(frame, slack):
    means = frame.groupby("formulation")[["test_error", "support"]].mean()
    return means.support[means.test_error <= means.test_error.min() + slack].idxmin()
