"""CVXPY's atoms, as tables of functions of one argument.

Each function takes the argument x and a `Pen` k. An atom with a degree is homogeneous in x and
`k.one`, so a change of units moves into its weight. One without gets x in standard units.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

ROOT2 = float(np.sqrt(2))


@dataclass(frozen=True)
class Pen:
    """What an atom needs besides its argument."""

    one: float = 1.0  # the number one in the argument's units
    approx: bool = True  # False where the reference needs an exponent as written
    above: Callable | None = None  # makes a slack variable that is at least each argument


@dataclass(frozen=True)
class Atom:
    degree: float | None
    write: Callable
    respelt: Callable | None = None


def ramp(size, low=0.5, high=1.5):
    return np.linspace(low, high, size)


def definite(size):
    """A fixed positive definite matrix."""
    index = np.arange(size)
    return 0.5 ** np.abs(index[:, None] - index)


def flat(x):
    return x if x.ndim == 1 else cp.vec(x, order="F")


def fold(x, rows):
    return cp.reshape(x, (rows, x.size // rows), order="F")


def _quadrature(k):
    """The default rule is off by about 1e-6, so the reference takes a finer one."""
    return (3, 3) if k.approx else (5, 3)


def _split_huber(x, k, width):
    inner = cp.Variable(x.shape)
    return cp.square(inner) + 2 * width * k.one * cp.abs(x - inner)


def _sum_largest(x, k, count):
    level = cp.Variable()
    return count * level + cp.sum(k.above(x - level, 0))


def _symmetric(x):
    return cp.symmetric_wrap(x)


# Entry by entry, nonnegative and nondecreasing: losses of a shortfall in the margin.
ONE_SIDED = {
    "pos": Atom(1, lambda x, k: cp.pos(x), lambda x, k: k.above(x, 0)),
    "neg": Atom(1, lambda x, k: cp.neg(-x), lambda x, k: cp.maximum(0, x)),
    "maximum": Atom(1, lambda x, k: cp.maximum(x, 0), lambda x, k: -cp.minimum(-x, 0)),
    "maximum of three": Atom(
        1, lambda x, k: cp.maximum(0, x, 3 * x - k.one), lambda x, k: k.above(0, x, 3 * x - k.one)
    ),
    "squared pos": Atom(2, lambda x, k: cp.square(cp.pos(x)), lambda x, k: k.above(x, 0) ** 2.0),
    "pos^1.5": Atom(1.5, lambda x, k: cp.pos(x) ** 1.5, lambda x, k: k.above(x, 0) ** 1.5),
    "pos^3": Atom(
        3, lambda x, k: cp.pos(x) ** 3, lambda x, k: cp.power(cp.pos(x), 3, approx=False)
    ),
    "pos^√2": Atom(ROOT2, lambda x, k: cp.power(cp.pos(x), ROOT2, approx=k.approx)),
    "huber of pos": Atom(
        2,
        lambda x, k: cp.huber(cp.pos(x), 0.5 * k.one),
        lambda x, k: cp.huber(k.above(x, 0), 0.5 * k.one),
    ),
    "logistic": Atom(None, lambda x, k: cp.logistic(x), lambda x, k: cp.logistic(k.above(x))),
    "exp": Atom(None, lambda x, k: cp.exp(x - 1), lambda x, k: cp.exp(x) / np.e),
    "xexp of pos": Atom(None, lambda x, k: cp.xexp(cp.pos(x) / 2)),
    "log_normcdf": Atom(None, lambda x, k: -cp.log_normcdf(1 - x)),
}

# Entry by entry, nonnegative and growing both ways: losses of a residual.
TWO_SIDED = {
    "abs": Atom(1, lambda x, k: cp.abs(x), lambda x, k: k.above(x, -x)),
    "square": Atom(2, lambda x, k: cp.square(x), lambda x, k: x**2.0),
    "square, power cone": Atom(
        2, lambda x, k: cp.power(x, 2, approx=False), lambda x, k: cp.square(cp.abs(x))
    ),
    "tube": Atom(
        1,
        lambda x, k: cp.pos(cp.abs(x) - 0.2 * k.one),
        lambda x, k: k.above(x - 0.2 * k.one, 0) + k.above(-x - 0.2 * k.one, 0),
    ),
    "squared tube": Atom(
        2,
        lambda x, k: cp.square(cp.pos(cp.abs(x) - 0.1 * k.one)),
        lambda x, k: k.above(cp.abs(x) - 0.1 * k.one) ** 2.0,
    ),
    "scalene": Atom(
        1, lambda x, k: cp.scalene(x, 0.3, 0.7), lambda x, k: cp.maximum(0.3 * x, -0.7 * x)
    ),
    "expectile": Atom(
        2,
        lambda x, k: 0.8 * cp.square(cp.pos(x)) + 0.2 * cp.square(cp.neg(x)),
        lambda x, k: 0.2 * x**2.0 + 0.6 * cp.pos(x) ** 2.0,
    ),
    "huber": Atom(2, lambda x, k: cp.huber(x, 0.7 * k.one), lambda x, k: _split_huber(x, k, 0.7)),
    "x^4": Atom(4, lambda x, k: x**4, lambda x, k: cp.square(cp.square(x))),
    "abs^1.1": Atom(1.1, lambda x, k: cp.abs(x) ** 1.1, lambda x, k: k.above(x, -x) ** 1.1),
    "abs^2.5": Atom(2.5, lambda x, k: cp.abs(x) ** 2.5, lambda x, k: cp.square(x) ** 1.25),
    "abs^1.2345": Atom(1.2345, lambda x, k: cp.power(cp.abs(x), 1.2345, approx=k.approx)),
    "abs^1.7, max_denom=4": Atom(
        1.7, lambda x, k: cp.power(cp.abs(x), 1.7, max_denom=4, approx=k.approx)
    ),
    "abs^e, power cone": Atom(np.e, lambda x, k: cp.power(cp.abs(x), np.e, approx=False)),
    "cosh": Atom(None, lambda x, k: cp.exp(x) + cp.exp(-x)),
    "log cosh": Atom(
        None, lambda x, k: cp.logistic(x) + cp.logistic(-x), lambda x, k: 2 * cp.logistic(x) - x
    ),
}

# Nondecreasing, from a matrix of losses to one for each row.
ACROSS_OUTPUTS = {
    "sum, axis=1": Atom(1, lambda x, k: cp.sum(x, axis=1)),
    "mean, axis=1": Atom(1, lambda x, k: cp.mean(x, axis=1)),
    "max, axis=1": Atom(1, lambda x, k: cp.max(x, axis=1)),
    "log_sum_exp, axis=1": Atom(None, lambda x, k: cp.log_sum_exp(x, axis=1)),
    "weighted outputs": Atom(1, lambda x, k: cp.sum(cp.multiply(x, ramp(x.shape[1])), axis=1)),
}

# Nondecreasing, from a vector of losses to a number.
POOLS = {
    "max": Atom(1, lambda x, k: cp.max(x)),
    "sum_largest": Atom(1, lambda x, k: cp.sum_largest(x, 3), lambda x, k: _sum_largest(x, k, 3)),
    "sum_largest of 2.5": Atom(1, lambda x, k: cp.sum_largest(x, 2.5)),
    "cvar": Atom(1, lambda x, k: cp.cvar(x, 0.7)),
    "dotsort": Atom(1, lambda x, k: cp.dotsort(x, ramp(3))),
    "log_sum_exp": Atom(None, lambda x, k: cp.log_sum_exp(x)),
    "norm of pos": Atom(1, lambda x, k: cp.norm(cp.pos(x)), lambda x, k: cp.norm(k.above(x))),
}

# Nondecreasing where x ≥ 0, and finite below 2: penalties of ‖w‖ or its square.
# CVXPY cannot put a scalar sum_squares in a power cone or a logarithm, hence `flat`.
GROWTHS = {
    "^1.5": Atom(1.5, lambda x, k: x**1.5, lambda x, k: k.above(x) ** 1.5),
    "^2": Atom(2, lambda x, k: cp.square(x), lambda x, k: x**2.0),
    "^3": Atom(3, lambda x, k: x**3),
    "^√2": Atom(ROOT2, lambda x, k: cp.power(flat(x), ROOT2, approx=k.approx)),
    "^1.3, power cone": Atom(1.3, lambda x, k: cp.power(flat(x), 1.3, approx=False)),
    "huber": Atom(2, lambda x, k: cp.huber(x, k.one)),
    "excess": Atom(1, lambda x, k: cp.pos(x - k.one), lambda x, k: k.above(x - k.one, 0)),
    "hypotenuse": Atom(1, lambda x, k: cp.norm(cp.hstack([x, k.one]))),
    "exp": Atom(None, lambda x, k: cp.exp(x)),
    "logistic": Atom(None, lambda x, k: cp.logistic(x)),
    "log barrier": Atom(None, lambda x, k: -cp.log(1 - flat(x) / 3)),
    "inverse barrier": Atom(-1, lambda x, k: cp.inv_pos(2 * k.one - x)),
    "root barrier": Atom(0.5, lambda x, k: 2 * k.one**0.5 - cp.sqrt(2 * k.one - x)),
}

OF_VECTORS = {
    **POOLS,
    "minimum": Atom(1, lambda x, k: cp.minimum(x, 0.3 * k.one, -x[::-1])),
    "constant^x": Atom(None, lambda x, k: cp.exp(np.log(2) * x), lambda x, k: cp.power(2.0, x)),
    "cummax": Atom(1, lambda x, k: cp.cummax(x)),
    "min": Atom(1, lambda x, k: cp.min(x), lambda x, k: -cp.max(-x)),
    "ptp": Atom(1, lambda x, k: cp.ptp(x), lambda x, k: cp.max(x) - cp.min(x)),
    "sum_smallest": Atom(1, lambda x, k: cp.sum_smallest(x, 2)),
    "norm1": Atom(1, lambda x, k: cp.norm1(x), lambda x, k: cp.sum(cp.abs(x))),
    "norm2": Atom(1, lambda x, k: cp.norm2(x), lambda x, k: cp.pnorm(x, 2, approx=False)),
    "norm_inf": Atom(1, lambda x, k: cp.norm_inf(x), lambda x, k: cp.max(cp.abs(x))),
    "pnorm 1.5": Atom(1, lambda x, k: cp.pnorm(x, 1.5)),
    "pnorm 3": Atom(1, lambda x, k: cp.norm(x, 3), lambda x, k: cp.pnorm(x, 3, approx=False)),
    "pnorm π": Atom(1, lambda x, k: cp.pnorm(x, np.pi, approx=k.approx)),
    "pnorm √2, power cone": Atom(1, lambda x, k: cp.pnorm(x, ROOT2, approx=False)),
    "sum_squares": Atom(2, lambda x, k: cp.sum_squares(x), lambda x, k: cp.norm(x) ** 2),
    "std": Atom(1, lambda x, k: cp.std(x)),
    "var": Atom(2, lambda x, k: cp.var(x, ddof=1)),
    "tv": Atom(1, lambda x, k: cp.tv(x), lambda x, k: cp.norm1(cp.diff(x))),
}

# CVXPY fails on a cumsum inside these, so their argument goes through no linear map.
QUADRATIC_FORMS = {
    "quad_form": Atom(
        2,
        lambda x, k: cp.quad_form(x, definite(x.size)),
        lambda x, k: cp.sum_squares(np.linalg.cholesky(definite(x.size)).T @ x),
    ),
    "quad_form, singular": Atom(
        2,
        lambda x, k: cp.quad_form(x, cp.psd_wrap(np.ones((x.size, x.size)))) / x.size,
        lambda x, k: cp.square(cp.sum(x)) / x.size,
    ),
    "quad_form, concave": Atom(2, lambda x, k: cp.quad_form(x, -definite(x.size))),
    "matrix_frac, constant": Atom(2, lambda x, k: cp.matrix_frac(x, definite(x.size))),
}

# Every general power cone has three bases, since CVXPY cannot mix their sizes in one problem.
OF_POSITIVE_VECTORS = {
    "log": Atom(None, lambda x, k: cp.log(x), lambda x, k: -cp.rel_entr(1, x)),
    "log1p": Atom(None, lambda x, k: cp.log1p(x - 1), lambda x, k: cp.log(x)),
    "entr": Atom(None, lambda x, k: cp.entr(x), lambda x, k: -cp.rel_entr(x, 1)),
    "loggamma": Atom(None, lambda x, k: cp.loggamma(x)),
    "sqrt": Atom(0.5, lambda x, k: cp.sqrt(x), lambda x, k: x**0.5),
    "inv_pos": Atom(-1, lambda x, k: cp.inv_pos(x), lambda x, k: x**-1.0),
    "x^3": Atom(3, lambda x, k: x**3 / 8),
    "x^0.3": Atom(0.3, lambda x, k: x**0.3),
    "x^(1/√2)": Atom(1 / ROOT2, lambda x, k: cp.power(x, 1 / ROOT2, approx=k.approx)),
    "x^-1.5": Atom(-1.5, lambda x, k: x**-1.5),
    "x^0.6, power cone": Atom(0.6, lambda x, k: cp.power(x, 0.6, approx=False)),
    "x^-0.7, power cone": Atom(-0.7, lambda x, k: cp.power(x, -0.7, approx=False)),
    "kl_div": Atom(1, lambda x, k: cp.kl_div(x[1:], x[:-1])),
    "kl_div from a constant": Atom(1, lambda x, k: cp.kl_div(k.one, x)),
    "rel_entr": Atom(
        1,
        lambda x, k: cp.rel_entr(x[1:], x[0]),
        lambda x, k: cp.kl_div(x[1:], x[0]) + x[1:] - x[0],
    ),
    "quad_over_lin": Atom(1, lambda x, k: cp.quad_over_lin(x[1:] - k.one, x[0])),
    "geo_mean": Atom(1, lambda x, k: cp.geo_mean(x)),
    "geo_mean, weighted": Atom(1, lambda x, k: cp.geo_mean(x[:3], [1, 2, 4])),
    "geo_mean, power cone": Atom(1, lambda x, k: cp.geo_mean(x[:3], [1, ROOT2, 2], approx=False)),
    "harmonic_mean": Atom(1, lambda x, k: cp.harmonic_mean(x)),
    "inv_prod": Atom(-3, lambda x, k: cp.inv_prod(x[:3])),
    "inv_prod, power cone": Atom(-3, lambda x, k: cp.inv_prod(x[:3], approx=False)),
    "pnorm 0.5": Atom(1, lambda x, k: cp.pnorm(x, 0.5) / x.size**2),
    "pnorm -2": Atom(1, lambda x, k: cp.pnorm(x, -2)),
    "pnorm 0.7, power cone": Atom(1, lambda x, k: cp.pnorm(x, 0.7, approx=False) / x.size),
    "pnorm -0.5, power cone": Atom(1, lambda x, k: cp.pnorm(x, -0.5, approx=False)),
}

OF_MATRICES = {
    "max, axis=0": Atom(1, lambda x, k: cp.max(x, axis=0)),
    "min, keepdims": Atom(1, lambda x, k: cp.min(x, axis=1, keepdims=True)),
    "maximum, broadcast": Atom(1, lambda x, k: cp.maximum(x, -x[:1], 0)),
    "ptp, axis=1": Atom(1, lambda x, k: cp.ptp(x, axis=1)),
    "cummax, axis=1": Atom(1, lambda x, k: cp.cummax(x, axis=1)),
    "sum_largest, axis=0": Atom(1, lambda x, k: cp.sum_largest(x, 2, axis=0)),
    "sum_smallest, axis=0": Atom(1, lambda x, k: cp.sum_smallest(x, 2, axis=0)),
    "log_sum_exp, axis=0": Atom(None, lambda x, k: cp.log_sum_exp(x, axis=0)),
    "norm1, axis=0": Atom(1, lambda x, k: cp.norm1(x, axis=0)),
    "norm2, axis=0": Atom(1, lambda x, k: cp.norm(x, 2, axis=0)),
    "norm2, axis=1": Atom(1, lambda x, k: cp.norm(x, 2, axis=1)),
    "norm_inf, axis=1": Atom(1, lambda x, k: cp.norm_inf(x, axis=1)),
    "sum_squares, axis=1": Atom(
        2, lambda x, k: cp.sum_squares(x, axis=1), lambda x, k: cp.sum(x**2.0, axis=1)
    ),
    "std, axis=0": Atom(1, lambda x, k: cp.std(x, axis=0)),
    "var, axis=1": Atom(2, lambda x, k: cp.var(x, axis=1)),
    "mixed_norm 2,1": Atom(1, lambda x, k: cp.mixed_norm(x, 2, 1)),
    "mixed_norm 1,3": Atom(1, lambda x, k: cp.mixed_norm(x, 1, 3)),
    "Frobenius norm": Atom(1, lambda x, k: cp.norm(x, "fro"), lambda x, k: cp.norm(flat(x))),
    "operator 1-norm": Atom(1, lambda x, k: cp.norm(x, 1)),
    "operator inf-norm": Atom(1, lambda x, k: cp.norm(x, "inf")),
    "sigma_max": Atom(1, lambda x, k: cp.sigma_max(x), lambda x, k: cp.norm(x.T, 2)),
    "normNuc": Atom(1, lambda x, k: cp.normNuc(x), lambda x, k: cp.norm(x.T, "nuc")),
    "tv of a matrix": Atom(1, lambda x, k: cp.tv(x)),
    "dotsort of a matrix": Atom(1, lambda x, k: cp.dotsort(x, np.array([[2, 1], [-1, 0.5]]))),
}

OF_POSITIVE_MATRICES = {
    "geo_mean, axis=0": Atom(1, lambda x, k: cp.geo_mean(x, axis=0)),
    "geo_mean, axis=1, power cone": Atom(
        1, lambda x, k: cp.geo_mean(x[:3].T, axis=1, approx=False)
    ),
    "quad_over_lin, axis=0": Atom(1, lambda x, k: cp.quad_over_lin(x[1:], x[0, 0], axis=0)),
    "kl_div of matrices": Atom(1, lambda x, k: cp.kl_div(x[1:], x[:-1])),
}

OF_SYMMETRIC_MATRICES = {
    "lambda_max": Atom(1, lambda x, k: cp.lambda_max(x), lambda x, k: -cp.lambda_min(-x)),
    "lambda_min": Atom(1, lambda x, k: cp.lambda_min(x)),
    "lambda_sum_largest": Atom(1, lambda x, k: cp.lambda_sum_largest(x, 2)),
    "lambda_sum_largest of 1.5": Atom(1, lambda x, k: cp.lambda_sum_largest(x, 1.5)),
    "lambda_sum_smallest": Atom(1, lambda x, k: cp.lambda_sum_smallest(x, 2)),
}

OF_DEFINITE_MATRICES = {
    "log_det": Atom(None, lambda x, k: cp.log_det(x)),
    "tr_inv": Atom(-1, lambda x, k: cp.tr_inv(x), lambda x, k: cp.matrix_frac(np.eye(3), x)),
    "matrix_frac": Atom(1, lambda x, k: cp.matrix_frac(cp.diag(x) - k.one, x)),
    "matrix_frac of a matrix": Atom(1, lambda x, k: cp.matrix_frac(x[::-1, :2], x)),
    "quad_form in its matrix": Atom(1, lambda x, k: cp.abs(cp.quad_form(ramp(3) / 2, x))),
    "von_neumann_entr": Atom(None, lambda x, k: cp.von_neumann_entr(_symmetric(x))),
    "quantum_rel_entr": Atom(
        1,
        lambda x, k: cp.quantum_rel_entr(
            _symmetric(x[:2, :2]), _symmetric(x[1:, 1:]), _quadrature(k)
        ),
    ),
    "quantum_cond_entr": Atom(
        1, lambda x, k: cp.quantum_cond_entr(_symmetric(x[:2, :2]), (1, 2), 1, _quadrature(k))
    ),
}

# By the kind of argument that they take.
ATOMS = {
    "vector": {**ONE_SIDED, **TWO_SIDED, **OF_VECTORS},
    "unmapped vector": QUADRATIC_FORMS,
    "positive vector": OF_POSITIVE_VECTORS,
    "matrix": OF_MATRICES,
    "positive matrix": OF_POSITIVE_MATRICES,
    "symmetric": OF_SYMMETRIC_MATRICES,
    "definite": OF_DEFINITE_MATRICES,
}

_block = getattr(cp, "block", cp.bmat)

# The affine atoms, as linear maps from a vector of eight entries to one of at least four.
LINEAR_MAPS = {
    "cumsum": lambda x: cp.cumsum(x) / 2,
    "cumsum, axis=1": lambda x: flat(cp.cumsum(fold(x, 4), axis=1)),
    "diff": lambda x: cp.diff(x, 2) / 2,
    "diff, axis=1": lambda x: flat(cp.diff(fold(x, 2), axis=1)),
    "convolve": lambda x: cp.convolve(np.array([0.5, -0.3, 0.2]), x),
    "kron": lambda x: flat(cp.kron(np.array([[1.0, -0.5]]), fold(x[:4], 2))),
    "kron, variable first": lambda x: flat(cp.kron(fold(x[:4], 2), np.array([[1.0], [0.5]]))),
    "outer": lambda x: flat(cp.outer(x[:4], np.array([1.0, -0.5]))),
    "einsum": lambda x: flat(cp.einsum("ij,jk->ik", fold(x, 4), definite(2))),
    "hstack, vdot, trace": lambda x: cp.hstack(
        [x[:3], cp.vdot(ramp(8) / 4, x), cp.trace(fold(x[4:], 2))]
    ),
    "vstack, transpose": lambda x: flat(cp.vstack([x[:4], -x[4:]]).T),
    "bmat": lambda x: flat(cp.bmat([[fold(x[:4], 2), np.zeros((2, 1))], [fold(x[4:7], 1)]])),
    "block": lambda x: flat(_block([[fold(x[:4], 2)], [-fold(x[4:], 2)]])),
    "concatenate": lambda x: cp.concatenate([x[5:], x[:3] / 2]),
    "stack, mean": lambda x: cp.mean(cp.stack([x[:4], x[4:]], axis=1), axis=1),
    "diag": lambda x: cp.diag(definite(8) @ cp.diag(x)),
    "upper_tri": lambda x: flat(cp.upper_tri(cp.vec_to_upper_tri(x[:6], strict=True))),
    "partial_trace": lambda x: flat(cp.partial_trace(fold(x, 4) @ definite(4)[:2], (2, 2))),
    "partial_transpose": lambda x: cp.partial_transpose(fold(x, 4) @ definite(4)[:2], (2, 2))[1],
    "broadcast_to": lambda x: flat(cp.broadcast_to(x[:2], (3, 2)) - fold(x[2:], 3)),
    "broadcast sum": lambda x: flat(fold(x[:3], 3) - fold(x[3:6], 1)) / 2,
    "three axes": lambda x: flat(
        cp.sum(cp.moveaxis(cp.reshape(x, (2, 2, 2), order="C"), [0], [2]), axis=1)
    ),
    "swapaxes, squeeze": lambda x: cp.squeeze(cp.swapaxes(fold(x, 1), 0, 1)),
    "mask, division": lambda x: x[np.arange(8) % 3 > 0] / ramp(5),
    "real, imag, conj": lambda x: cp.real((1 + 1j) * x[:4]) + cp.imag(cp.conj(1j * x[4:])),
}
