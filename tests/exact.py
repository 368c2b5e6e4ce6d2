"""Kernels and objectives in 80 digits, written from the manual and sharing nothing with the product."""

from decimal import Decimal, getcontext

import numpy as np

from dualgap import kernels

getcontext().prec = 80
getcontext().Emin = -(10**17)
ZERO = Decimal(0)


def exact(values):
    return np.vectorize(lambda v: Decimal(float(v)), otypes=[object])(values)[()]


def gram(kernel, X):
    exp, kind = np.vectorize(lambda v: v.exp() if v > -1e5 else ZERO, otypes=[object]), type(kernel)
    if kind is kernels.Sum:
        return gram(kernel.left, X) + gram(kernel.right, X)
    if kind is kernels.Product:
        return gram(kernel.left, X) * gram(kernel.right, X)
    if kind is kernels.Scaled:
        return exact(kernel.factor) * gram(kernel.kernel, X)
    X = exact(X)
    inner, apart = X @ X.T, X[:, None] - X
    if kind is kernels.Precomputed:
        return X
    if kind is kernels.Linear:
        return inner
    if kind is kernels.ARD:
        return exp(-((apart / exact(kernel.length_scales)) ** 2).sum(-1) / 2)
    gamma = exact(kernel.gamma)
    if kind is kernels.Polynomial:
        return (gamma * inner + exact(kernel.coef0)) ** kernel.degree
    if kind is kernels.Sigmoid:
        argument = gamma * inner + exact(kernel.coef0)
        decay = exp(-2 * abs(argument))
        return np.where(argument < 0, -1, 1) * (1 - decay) / (1 + decay)
    return exp(-gamma * (apart**2 if kind is kernels.RBF else abs(apart)).sum(-1))


def plus(values):
    return np.maximum(values, ZERO)


def primal(formulation, K, y, s, coef, b):
    """The objective of a model. The ν forms are least at a kink, so every kink is tried."""
    name, p = type(formulation).__name__, {k: exact(v) for k, v in vars(formulation).items()}
    f, S = K @ coef + b, s.sum()
    penalty = coef @ K @ coef / 2 if formulation.quadratic else abs(coef).sum()
    miss, margin = abs(y - f), y * f
    if name == "CSVM" and p["C"].is_infinite():
        return penalty / min(margin) ** 2 if min(margin) > 0 else Decimal("inf")
    if name in ("CSVM", "OneNormSVM"):
        return penalty + p["C"] * (s @ plus(1 - margin))
    if name == "NuSVM":
        return penalty + min(s @ plus(r - margin) - p["nu"] * S * r for r in [ZERO, *plus(margin)])
    if name in ("EpsilonSVR", "LPSVR"):
        return penalty + p["C"] * (s @ plus(miss - p["epsilon"]))
    if name in ("NuSVR", "NuLPSVR"):
        return penalty + p["C"] * min(p["nu"] * S * e + s @ plus(miss - e) for e in [ZERO, *miss])
    if name in ("LSSVM", "LSSVR"):
        return penalty + p["C"] * (s @ miss**2) / 2
    if name == "SparseMixture":
        return penalty + b + max(y - f)
    return penalty + p["nu"] * S * b + s @ plus(y - f)


def _spread(z, lower, upper, total):
    """Exactly feasible. What is missing goes first to the variables that are already in use."""
    z = np.minimum(np.maximum(z, lower), upper)
    for k in np.argsort(-abs(z)):
        z[k] = min(max(z[k] + total - z.sum(), lower[k]), upper[k])
    return z


def dual(formulation, K, y, s, point):
    """The dual objective at an exactly feasible point beside `point`: a true lower bound."""
    name, p = type(formulation).__name__, {k: exact(v) for k, v in vars(formulation).items()}
    S, cap, zero, inf = s.sum(), p.get("C", 1) * s, 0 * s, np.full(len(s), Decimal("inf"))
    if name == "NuSVM":
        sides = [np.where(side, s, ZERO) for side in (y > 0, y < 0)]
        half = max(p["nu"] * S / 2, min(np.minimum(plus(y * point), c).sum() for c in sides))
        z = y * sum(_spread(y * point, zero, caps, half) for caps in sides)
        return -z @ K @ z / 2
    if name in ("CSVM", "OneNormSVM"):
        z = _spread(point, np.where(y > 0, ZERO, -cap), np.where(y > 0, cap, ZERO), 0)
    elif name in ("OneClass", "SVDD"):
        z = _spread(point, zero, s, p["nu"] * S)
    elif name == "SparseMixture":
        z = _spread(point, zero, inf, 1)
    else:
        z = _spread(point, *((-inf, inf) if name.startswith("LS") else (-cap, cap)), 0)
    if name in ("NuSVR", "NuLPSVR"):
        z = z / max(abs(z).sum() / (p["C"] * p["nu"] * S), 1)
    if not formulation.quadratic:
        z = z / max(*abs(K @ z), 1)
    gain = y @ z - p.get("epsilon", 0) * abs(z).sum()
    ridge = (z * z / cap).sum() if name.startswith("LS") else 0
    return gain - (z @ K @ z + ridge) / 2 if formulation.quadratic else gain
