"""The checks of notebooks 7, 8 and 14, which choose among classes, settings and formulations."""

from itertools import combinations
from statistics import mean

import numpy as np
import pandas as pd
from scipy import linalg, stats

from dualgap import solve
from dualgap.formulations import LSSVR
from dualgap.selection import leave_one_out
from dualgap.svm import SVC
from exercises.marking import Case, exercise
from exercises.samples import curves


def _decodings():
    random = np.random.default_rng(0)
    for classes in (4, 5):
        X, y = random.normal(size=(60, 2)), np.arange(60) % classes
        model = SVC(C=1000, gamma=2, multiclass="ecoc", decision_function_shape="ovo").fit(X, y)
        X = random.normal(size=(200, 2))
        values = model.decision_function(X)
        yield f"the exhaustive code for {classes} classes", values, model.code_, model.predict(X)
    code = np.array([a - b for a, b in combinations(np.eye(4), 2)]).T
    values = random.normal(scale=2, size=(200, 6))
    losses = [[sum(max(1 - m, 0) for m in word * row) for word in code] for row in values]
    yield "one against one", values, code, np.argmin(losses, axis=1)


@exercise("For each class, sum the hinge of code × value over the machines, and take the least.")
def decode():
    for about, values, code, classes in _decodings():
        margins = values[:, None] * code
        losses = np.maximum(1 - margins, 0).sum(axis=2)
        slips = {
            "That is Hamming decoding.": (margins < 0).sum(axis=2).argmin(axis=1),
            "Take the least loss, not the greatest.": losses.argmax(axis=1),
            "The hinge is never negative.": margins.sum(axis=2).argmax(axis=1),
        }
        yield Case(about, (values, code), classes, slips)


def _blocks(*widths):
    """Each word is +1 on a block of its own, so two words differ by the sum of their widths."""
    return np.repeat(2 * np.eye(len(widths), dtype=int) - 1, widths, axis=1)


@exercise("Find the least distance d between two different rows. It corrects ⌊(d − 1)/2⌋.")
def correctable():
    for about, code, distance, errors in (
        ("Hadamard's code of order 8", linalg.hadamard(8)[:, 1:], 4, 1),
        ("one against the rest", _blocks(1, 1, 1, 1, 1), 2, 0),
        ("one machine, said 7 times", np.tile([[1], [-1]], 7), 7, 3),
        ("five words, of which the second and fourth are nearest", _blocks(6, 1, 7, 2, 8), 3, 1),
        ("four words, of which the last two are nearest", _blocks(9, 8, 2, 4), 6, 2),
        ("three words, of which the first two are nearest", _blocks(2, 3, 9), 5, 2),
    ):
        from_first = (code[1:] != code[0]).sum(axis=1).min()
        slips = {
            "With d/2 wrong machines there can be a tie.": distance // 2,
            "That is right only for even d.": distance // 2 - 1,
            "A row's distance from itself does not count.": -1,
            "That is the distance itself.": distance,
            "The nearest two rows need not include the first.": (from_first - 1) // 2,
        }
        yield Case(about, (code,), errors, slips)


@exercise("Train without row i, predict row i, and average the squared errors.", tolerance=2e-3)
def brute_force():
    for about, X, y, C, kernel in curves():
        error = leave_one_out(LSSVR(C), X, y, kernel=kernel).error[0]
        slips = {
            "That is the training error: row i was not left out.": np.mean(
                (solve(LSSVR(C), X, y, kernel=kernel).predict(X) - y) ** 2
            ),
            "Take the mean, not the sum.": error * len(y),
            "Leave out the square root.": np.sqrt(error),
        }
        yield Case(about, (C, X, y, kernel), error, slips)


@exercise("Keep the settings that score at least the best less `slack`. They are not in order.")
def simplest_C():
    # Scores are exact in binary, so that one can be exactly `slack` below the best.
    accuracies = {100: 0.75, 1: 0.625, 10: 0.8125, 0.1: 0.25, 3: 0.78125, 30: 0.5}
    negated_errors = {0.5: -3.5, 50: -2.0, 5: -2.0, 500: -2.25, 0.05: -9.0}
    for scores, answers in (
        (accuracies, {0.0625: 3, 0: 10, 0.1875: 1, 0.375: 1, 1: 0.1}),
        (negated_errors, {0: 5, 1: 5, 2: 0.5}),
    ):
        results = {
            "param_C": np.array(list(scores)),
            "mean_test_score": np.array(list(scores.values())),
        }
        best = max(scores, key=scores.get)
        for slack, C in answers.items():
            about = f"a best score of {scores[best]} and a slack of {slack}"
            yield Case(about, (results, slack), C, {"That is the best score's C.": best})


@exercise(
    "Use the sample variance (ddof=1), the factor 1/J + test/train, and J − 1 degrees of freedom."
)
def corrected_p():
    for J, train, test, shift in ((5, 70, 30, 1), (12, 400, 100, -1), (8, 50, 50, 0.3)):
        d = np.random.default_rng(J).normal(shift, size=J) / 100
        naive = stats.ttest_1samp(d, 0)
        p = 2 * stats.t.sf(abs(naive.statistic) / np.sqrt(1 + J * test / train), J - 1)
        slips = {
            "That test takes the splits as independent.": naive.pvalue,
            "Count both tails.": p / 2,
            "Take the size of t.": 2 - p,
        }
        yield Case(f"{J} splits", (d, train, test), p, slips)


@exercise("Average over the runs first. Then keep the accurate ones, and compare their support.")
def sparsest():
    for seed in range(6):
        random = np.random.default_rng(seed)
        # Unequal numbers of noisy runs tell a mean from a sum, a median or a single run.
        names = random.permutation(np.repeat(list("ABCDEF"), random.integers(3, 8, 6))).tolist()
        errors, support = random.uniform(0.05, 0.3, len(names)), random.integers(5, 300, len(names))
        frame = pd.DataFrame({"formulation": names, "test_error": errors, "support": support})
        runs = {name: np.array(names) == name for name in names}
        error = {name: mean(errors[rows]) for name, rows in runs.items()}
        size = {name: mean(support[rows].tolist()) for name, rows in runs.items()}
        slips = {
            "That is the most accurate, whatever the slack.": min(error, key=error.get),
            "That is the sparsest of all, whatever its error.": min(size, key=size.get),
        }
        for slack in (0.0, 0.02, 0.05, 0.5):
            near = [name for name in runs if error[name] <= min(error.values()) + slack]
            about = f"{len(frame)} runs of A to F and a slack of {slack}"
            yield Case(about, (frame, slack), min(near, key=size.get), slips)
