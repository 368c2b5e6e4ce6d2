"""Penalties on w and loss terms. Each is bounded below, so their sum is."""

import cvxpy as cp
import numpy as np
from cvxpy.transforms.partial_optimize import partial_optimize

from .atoms import ACROSS_OUTPUTS, GROWTHS, ONE_SIDED, POOLS, TWO_SIDED, Atom, Pen, flat, ramp
from .draft import Quantity
from .samples import ANCHOR_NORM
from .sides import frobenius, second_model

SQUARES = Atom(2, lambda x, k: cp.sum_squares(x), lambda x, k: cp.sum(x**2.0))

RESPELT_SQUARES = [
    lambda w: frobenius(w) ** 2,
    lambda w: frobenius(w) ** 2.0,
    lambda w: cp.square(frobenius(w)),
    lambda w: 2 * cp.sum(0.5 * cp.square(w)),
    lambda w: cp.sum(w**2.0),
]


def norm_of_w(d):
    return Quantity(frobenius(d.w), d.units.target, np.array(ANCHOR_NORM))


def squares_of_w(d):
    write = d.spelling.pick(RESPELT_SQUARES) if d.respelt else cp.sum_squares
    return Quantity(write(d.w), d.units.target**2, np.array(ANCHOR_NORM**2))


def size_of_w(d):
    return d.dice.pick([norm_of_w, squares_of_w])(d)


# Penalties


def ridge(d):
    d.pay(squares_of_w(d), d.dice.pick([0.5, d.dice.size(0.1, 3)]))


def plain_norm(d):
    norm = norm_of_w(d)
    if d.respelt:
        norm = Quantity(d.above(norm.expr), norm.unit, norm.anchor)
    d.pay(norm, d.dice.size(0.3, 2))


def ridge_and_norm(d):
    ridge(d)
    plain_norm(d)


def growth(d):
    d.pay(d.apply(d.choose("growth", GROWTHS), size_of_w(d)), d.dice.size(0.3, 2))


def larger_of_two(d):
    norm = norm_of_w(d)
    squares = squares_of_w(d).in_unit(norm.unit)
    d.pay(Quantity(cp.maximum(norm.expr, squares.expr), norm.unit, norm.anchor))


def learnt_scale(d):
    norm = norm_of_w(d)
    scale = d.variable("scale", norm.unit * d.units.scale(), 1.0)
    d.pay(Quantity(cp.quad_over_lin(norm.expr, scale.expr), norm.unit**2 / scale.unit, 0.25))
    d.pay(d.apply(SQUARES, scale), d.dice.size(0.1, 1))


def ball(d):
    d.limit(size_of_w(d), d.dice.size(0.6, 3))


def priced_radius(d):
    size = size_of_w(d)
    radius = d.variable("radius", size.unit * d.units.scale(), 1.0)
    d.limit(size - radius, 0.0)
    d.pay(radius, d.dice.size(0.3, 2))


def shared_budget(d):
    d.confine(size_of_w(d) + d.entries(3).through(cp.norm1))


PENALTIES = {
    "ridge": (ridge, 12),
    "norm": (plain_norm, 3),
    "ridge and norm": (ridge_and_norm, 1),
    "growth": (growth, 7),
    "larger of norm and square": (larger_of_two, 1),
    "learnt scale": (learnt_scale, 1),
    "ball": (ball, 3),
    "priced radius": (priced_radius, 1),
    "shared budget": (shared_budget, 1),
}


# Losses of each row


def row_loss(d, error=None):
    """A loss of each row's error, weighted and summed or else pooled."""
    one_sided = d.sample.kind != "regression" and d.dice.chance(0.85)
    table = ONE_SIDED if one_sided or error is not None else TWO_SIDED
    losses = d.apply(d.choose("row loss", table), d.error if error is None else error)
    if losses.expr.ndim == 2:
        losses = d.apply(d.choose("outputs", ACROSS_OUTPUTS), losses)
    if d.dice.chance(0.2):
        d.pay(d.apply(d.choose("pool", POOLS), losses), d.dice.size(1, 5))
        return
    total = cp.sum(cp.multiply(d.s, losses.expr)) if d.respelt else d.s @ losses.expr
    d.pay(Quantity(total, losses.unit, 0.0), d.dice.size(0.1, 2))


def violation(d):
    """The error, in a form that is nonnegative where it matters."""
    return d.error.through(cp.abs) if d.sample.kind == "regression" else d.error


def robust_loss(d):
    radius = d.dice.size(0.05, 0.3)
    row_loss(d, violation(d) + norm_of_w(d).through(lambda norm: radius * norm))


def learnt_tube(d):
    """As in a ν-SVM."""
    width = d.variable("width", d.error.unit * d.units.scale(), 0.5, nonneg=True)
    row_loss(d, violation(d) - width)
    d.pay(width, d.dice.size(0.5, 4))


def modelled_slack(d):
    """As in SVM+, where the slacks are the outputs of a second model."""
    slack = second_model(d, intercept=True, outputs=d.sample.outputs)
    d.limit(violation(d) - slack, 0.0)
    d.limit(slack, 0.0, lower=True)
    d.pay(slack, d.dice.size(0.1, 1))


ROW_LOSSES = {
    "plain": (row_loss, 16),
    "robust": (robust_loss, 1),
    "learnt tube": (learnt_tube, 2),
    "modelled slack": (modelled_slack, 1),
}


# Further terms


def probe(atom, x):
    """The atom's curvature and sign, on an argument that no keyword changes."""
    return atom.write(cp.Variable(x.expr.shape), Pen())


def pay_for_atom(d, atom, x):
    example = probe(atom, x)
    concave = not example.is_convex()
    weight = d.dice.size(0.3, 3) / np.sqrt(example.size)

    def cost(argument):
        value = d.apply(atom, argument)
        return -value if concave else value

    d.pay(cost(x), weight)
    if example.is_nonpos() if concave else example.is_nonneg():
        return
    # A convex function is bounded below once its mirror image or a square is added.
    if d.dice.chance(0.5):
        d.pay(cost((-x).plus(2 * np.round(x.anchor, 1))), weight)
    else:
        d.pay(d.apply(SQUARES, x), d.dice.size(0.1, 1))


def any_atom(d):
    kind, atom = d.any_atom("atom")
    pay_for_atom(d, atom, d.argument(kind))


PERSPECTIVES = {
    "sum_squares": cp.sum_squares,
    "exp": lambda x: cp.sum(cp.exp(x)),
    "log_sum_exp": lambda x: cp.log_sum_exp(cp.hstack([x, -x])),
    "huber": lambda x: cp.sum(cp.huber(x, 0.5)),
}


def perspective(d):
    x = d.entries(4)
    # CVXPY takes the perspective in every variable of the function, so x needs one of its own.
    copy = d.variable("copy", x.unit, x.anchor)
    left, right = d.multiplied(copy, x)
    d.require(left == right)
    scale = d.variable("scale", x.unit, 1.0, nonneg=True)
    d.limit(scale, 0.2, lower=True)  # at zero it would need a recession function
    function = d.choose("perspective", PERSPECTIVES)
    d.pay(Quantity(cp.perspective(function(copy.expr), scale.expr), x.unit, 0.0))
    d.pay(scale, d.dice.size(0.3, 2))


def concomitant_huber(d):
    x = d.vector()
    scale = d.variable("scale", x.unit, 1.0)
    if hasattr(cp, "HuberPerspectiveAtom"):
        loss = cp.sum(cp.huber(x.expr, 0.5, scale.expr))
    else:
        inner = cp.Variable(x.expr.shape, name=d.fresh("inner"))
        loss = cp.quad_over_lin(inner, scale.expr) + cp.norm1(x.expr - inner)
    d.limit(scale, 0.1, lower=True)
    d.pay(Quantity(loss, x.unit, 0.0), 2 / x.expr.size)
    d.pay(scale, d.dice.size(0.1, 1))


# Each is bounded and holds the origin.
SETS = {
    "box": lambda u: [u >= -0.5, u <= ramp(u.size)],
    "ball and half-space": lambda u: [cp.norm(u) <= 1, cp.sum(u) <= 0.3],
    "exponential": lambda u: [cp.sum(cp.exp(u)) <= 2 * u.size, u >= -1],
    "spectral": lambda u: [cp.sigma_max(cp.reshape(u, (2, 2), order="F")) <= 1],
}


def support_function(d):
    x = d.entries(4)
    point = cp.Variable(4, name=d.fresh("point"))
    support = cp.suppfunc(point, d.choose("set", SETS)(point))
    d.pay(Quantity(support(x.expr), x.unit, 0.0), d.dice.size(0.3, 2))


def partial_minimum(d):
    x = d.entries(4)
    centre = cp.Variable(name=d.fresh("centre"))
    inner = cp.Problem(cp.Minimize(cp.norm1(x.expr - centre)), [centre >= -0.1 * x.unit])
    # CVXPY fails on it in an objective that has a quadratic term, so it goes in a constraint.
    level = d.variable("level", x.unit, 0.0)
    d.require(partial_optimize(inner, opt_vars=[centre], solver=cp.CLARABEL) <= level.expr)
    d.pay(level)


def indicator(d):
    x = d.vector()
    (excess,) = d.multiplied(x.plus(-np.round(x.anchor + 0.2, 2)))
    d.costs.append(cp.transforms.indicator([excess <= 0]))


def worst_of_two(d):
    """Atoms inside atoms."""
    first = d.apply(d.choose("row loss", TWO_SIDED), d.entries(4)).through(cp.sum)
    second = d.apply(d.choose("row loss", ONE_SIDED), d.entries(4)).through(cp.sum)
    pair = cp.hstack([flat(first.expr), flat(second.in_unit(first.unit).expr)])
    both = Quantity(pair, first.unit, np.array([first.anchor, second.anchor]))
    d.pay(both.through(cp.max), d.dice.size(0.2, 1))


def intercept_penalty(d):
    x = d.score.through(cp.mean) if d.b is None else d.b
    d.pay(d.apply(d.choose("row loss", TWO_SIDED), x.through(flat)), d.dice.size(0.3, 2))


def constant(d):
    d.costs.append(cp.Constant(d.dice.size(0.5, 3) * d.units.objective))


TERMS = {
    "any atom": (any_atom, 30),
    "second row loss": (row_loss, 2),
    "perspective": (perspective, 2),
    "concomitant huber": (concomitant_huber, 1),
    "support function": (support_function, 2),
    "partial_optimize": (partial_minimum, 1),
    "indicator": (indicator, 1),
    "worst of two": (worst_of_two, 1),
    "intercept": (intercept_penalty, 2),
    "constant": (constant, 1),
}
