"""Platt's sigmoid for one machine, and pairwise coupling for several."""

import numpy as np

from dualgap._support.arrays import Floats, dot


def logistic(values: Floats) -> Floats:
    return np.exp(-np.logaddexp(0.0, -values))


def fit_sigmoid(values: Floats, y: Floats, s: Floats) -> tuple[float, float]:
    """A and B of P(y = +1) = 1 / (1 + exp(A f + B)), by damped Newton steps on the log loss.

    The targets are drawn in from 0 and 1 as by a uniform prior, so separable values stay finite.
    """
    s = s / s.mean()
    positives, negatives = s[y > 0].sum(), s[y < 0].sum()
    target = np.where(y > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    design = np.stack([values, np.ones(len(values))])

    def loss(line: Floats) -> float:
        logit = line[0] * values + line[1]
        return dot(s, np.logaddexp(0.0, logit) - (1 - target) * logit)

    line = np.array([0.0, np.log((negatives + 1) / (positives + 1))])
    for _ in range(100):
        p = logistic(-line[0] * values - line[1])
        gradient = (design * (s * (target - p))).sum(axis=1)
        hessian = np.einsum("in,jn->ij", design * (s * p * (1 - p)), design)
        step = -np.linalg.lstsq(hessian, gradient)[0]
        if -dot(step, gradient) < 1e-12:
            break
        current = loss(line)
        while (
            loss(line + step) > current + 1e-4 * dot(step, gradient) and np.abs(step).max() > 1e-12
        ):
            step /= 2
        line += step
    return float(line[0]), float(line[1])


def couple(beats: Floats) -> Floats:
    """Class probabilities from beats[row, i, j] = P(i | i or j), with a zero diagonal.

    Minimises Σ (r_ji p_i − r_ij p_j)² on the simplex (Wu, Lin and Weng's second method), by their
    coordinate iteration and to LIBSVM's tolerance, so that its model files give its numbers.
    """
    rows, classes, _ = beats.shape
    if classes == 2:
        return np.stack([beats[:, 0, 1], beats[:, 1, 0]], axis=1)
    Q = -beats * beats.transpose(0, 2, 1)
    Q[:, range(classes), range(classes)] = (beats**2).sum(axis=1)
    p = np.full((rows, classes), 1 / classes)
    for _ in range(max(100, classes)):
        Qp = np.einsum("nij,nj->ni", Q, p)
        unsettled = np.abs(Qp - (p * Qp).sum(axis=1, keepdims=True)).max(axis=1) >= 0.005 / classes
        if not unsettled.any():
            break
        for c in range(classes):
            step = unsettled * ((p * Qp).sum(axis=1) - Qp[:, c]) / Q[:, c, c]
            p[:, c] += step
            p /= 1 + step[:, None]
            Qp = (Qp + step[:, None] * Q[:, c]) / (1 + step[:, None])
    return p
