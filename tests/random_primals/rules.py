"""Constraints: those that hold at the anchor, those that cannot bind, and those that spoil."""

import cvxpy as cp
import numpy as np

from .atoms import flat, fold
from .draft import Quantity
from .losses import norm_of_w, probe, size_of_w, violation

# The exponents of two general power cones, in tenths.
TENTHS = np.array([[2, 5], [3, 1], [5, 4]])


def atom_limit(d):
    kind, atom = d.any_atom("atom")
    x = d.argument(kind)
    d.confine(d.apply(atom, x, in_objective=False), lower=not probe(atom, x).is_convex())


def linear_limit(d):
    d.confine(d.dice.pick([d.vector, d.matrix, d.source])(), lower=d.dice.chance(0.5))


def fairness(d):
    d.confine(d.moments(d.dice.integer(1, 2)).through(cp.abs))


def some_rows(d):
    """Limits on some rows. A raw problem gives the others infinite or huge ones."""
    x = d.source().through(flat)
    if d.dice.chance(0.3):
        x = x.through(cp.abs)
    rows = d.dice.subset(x.expr.size, x.expr.size // 2)
    limits = np.full(x.expr.size, d.no_limit())
    limits[rows] = np.round(x.anchor[rows] + d.dice.size(0.05, 0.5), 3)
    if d.units.raw:
        d.limit(x, limits)
    else:
        d.limit(x.through(lambda x: x[rows]), limits[rows])


def chance_constraint(d):
    d.confine(d.entries(3) + norm_of_w(d))


def intercept_limit(d):
    x = d.score.through(cp.mean) if d.b is None else d.b
    d.confine(x.through(cp.abs))


def equality(d):
    x = d.entries(1)
    (difference,) = d.multiplied(x.plus(-x.anchor))
    if d.dice.chance(0.5):
        d.require(difference == 0)
    else:
        d.description.append("written as: Zero")
        d.require(cp.Zero(difference))


def cone_arguments(d, *point):
    """Affine expressions that are near these values at the anchor, which is inside the cone."""
    quantities = []
    for value in map(np.asarray, point):
        x = d.entries(value.size)
        shaped = x.through(lambda x, shape=value.shape: cp.reshape(x, shape, order="F"))
        quantities.append(shaped.near(value))
    return d.multiplied(*quantities)


def second_order_cone(d):
    d.require(cp.SOC(*cone_arguments(d, 0.7, [0.3, -0.3, 0.3])))


def second_order_cones(d):
    axis = d.dice.integer(0, 1)
    heights, sides = cone_arguments(d, [0.7, 0.8], np.full((3, 2), 0.3))
    d.require(cp.SOC(heights, sides.T if axis else sides, axis=axis))


def rotated_cone(d):
    t, u, x = cone_arguments(d, 0.5, 0.7, [0.4, -0.4])
    if hasattr(cp, "RSOC"):
        d.require(cp.RSOC(t, u, x))
    else:
        d.require(cp.SOC(t + u, cp.hstack([t - u, np.sqrt(2) * x])))


def exponential_cone(d):
    d.require(cp.ExpCone(*cone_arguments(d, [0.0, -0.5], [1.0, 0.5], [1.3, 0.4])))


def power_cone(d):
    arguments = cone_arguments(d, [1.0, 0.6], [1.0, 0.8], [0.8, -0.4])
    d.require(cp.PowCone3D(*arguments, d.dice.uniform(0.15, 0.85, 2)))


def approximate_power_cone(d):
    # The exponent is a small fraction, so nothing is lost.
    d.require(cp.PowCone3DApprox(*cone_arguments(d, 1.0, 0.8, 0.6), 0.25))


def general_power_cone(d):
    bases, mean = cone_arguments(d, [1.0, 0.8, 1.2], 0.7)
    if d.respelt:
        d.require(below_geo_mean(mean, bases, TENTHS[:, 0]))
    else:
        d.require(cp.PowConeND(bases, mean, TENTHS[:, 0] / 10))


def general_power_cones(d):
    bases, means = cone_arguments(d, np.ones((3, 2)), [0.7, -0.7])
    axis = d.dice.integer(0, 1)
    if d.respelt:
        for column in range(2):
            d.require(below_geo_mean(means[column], bases[:, column], TENTHS[:, column]))
    elif axis == 0:
        d.require(cp.PowConeND(bases, means, TENTHS / 10))
    else:
        d.require(cp.PowConeND(bases.T, means, TENTHS.T / 10, axis=1))


def below_geo_mean(mean, bases, shares):
    """A general power cone as second-order cones, on which Clarabel stalls less often."""
    return cp.abs(mean) <= cp.geo_mean(bases, shares.tolist())


def semidefinite(d):
    (matrix,) = d.multiplied(d.symmetric().near(0.3 * np.eye(3)))
    d.require(d.dice.pick([matrix >> 0, -matrix << 0, cp.PSD(matrix)]))


def semidefinite_part(d):
    """CVXPY constrains the symmetric part of a matrix that is not symmetric."""
    (matrix,) = d.multiplied(d.entries(4).through(lambda x: fold(x, 2)).near(0.3 * np.eye(2)))
    d.require(matrix >> 0)


def hermitian_semidefinite(d):
    real, imaginary = cone_arguments(d, [0.5, 0.5, 0.1], 0.1)
    corner = real[2] + 1j * imaginary
    d.require(cp.bmat([[real[0], corner], [cp.conj(corner), real[1]]]) >> 0)


def entropy_cone(d):
    x, y, z = cone_arguments(d, [1.0, 0.8], [1.0, 1.2], [0.2, 0.0])
    d.require(cp.RelEntrConeQuad(x, y, z, 5, 3))


RULES = {
    "any atom": (atom_limit, 24),
    "linear": (linear_limit, 3),
    "fairness": (fairness, 3),
    "some rows": (some_rows, 5),
    "norm of w with outputs": (chance_constraint, 1),
    "intercept": (intercept_limit, 1),
    "equality": (equality, 4),
    "SOC": (second_order_cone, 1),
    "SOC, several": (second_order_cones, 1),
    "RSOC": (rotated_cone, 1),
    "ExpCone": (exponential_cone, 1),
    "PowCone3D": (power_cone, 1),
    "PowCone3DApprox": (approximate_power_cone, 1),
    "PowConeND": (general_power_cone, 1),
    "PowConeND, several": (general_power_cones, 1),
    "PSD": (semidefinite, 1),
    "PSD, not symmetric": (semidefinite_part, 1),
    "PSD, hermitian": (hermitian_semidefinite, 6),
    "RelEntrConeQuad": (entropy_cone, 1),
}


# Constraints that cannot bind


def far(d):
    return d.units.dice.size(1e4, 1e15) if d.units.wild else 1e4


def far_box(d):
    d.limit(d.score.through(cp.abs), far(d))


def far_mean(d):
    d.limit(d.score.through(cp.mean), -far(d), lower=True)


def far_norm(d):
    d.limit(d.error.through(flat).through(cp.norm), far(d))


def far_ball(d):
    d.limit(size_of_w(d), far(d))


def infinite_limit(d):
    d.limit(d.score, np.full(d.score.expr.shape, np.inf if d.units.raw else 1e4))


def free_ceiling(d):
    ceiling = d.variable("ceiling", d.score.unit * d.units.scale(), 0.0)
    d.limit(d.score - ceiling, 0.0)


def zero_row(d):
    d.limit(d.score.through(lambda x: np.zeros(d.rows) @ x), 1.0)


IDLE_RULES = {
    "far box": (far_box, 3),
    "far mean": (far_mean, 2),
    "far norm": (far_norm, 2),
    "far ball": (far_ball, 2),
    "infinite limit": (infinite_limit, 1),
    "free ceiling": (free_ceiling, 1),
    "zero row": (zero_row, 1),
}


# Pieces that leave no optimum


def crossed_limits(d):
    d.limit(d.score.through(cp.max), 0.0)
    d.limit(d.score.through(cp.mean), 0.5, lower=True)


def negative_loss(d):
    d.limit(violation(d).through(cp.pos).through(cp.sum), -0.5)


def overpaid_margin(d):
    """A ν-SVM with ν = 2."""
    margin = d.variable("margin", d.error.unit * d.units.scale(), 0.0)
    shortfall = (d.error + margin).through(cp.pos)
    d.pay(Quantity(cp.mean(shortfall.expr), shortfall.unit, 0.0))
    d.pay(-margin, 2.0)


FLAWS = {
    "infeasible, crossed limits": crossed_limits,
    "infeasible, negative loss": negative_loss,
    "unbounded, overpaid margin": overpaid_margin,
}
