"""The standard forms in which a formulation can hand its problem to a solver.

You need them only to write a solver, or to state a dual by hand.

See the guide `extending.md`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import (
    EPSILON,
    Floats,
    Indices,
    Mask,
    PerMachine,
    by_machine,
    column,
    dot,
    filled,
    largest,
    peak,
    same,
)
from dualgap._support.lazy import cached_property
from dualgap.box_scans import NEAR_BOUND, conditions, rebalance_groups
from dualgap.errors import InputError

__all__ = ["BoxQP", "LinearSystem", "TubeLP", "rebalance"]

# Only a variable this close to a bound, relative to the largest, can be counted as on it.
NEGLIGIBLE = 1e-4


def rebalance(
    z: Floats, lower: Floats | float, upper: Floats | float, total: PerMachine = 0.0
) -> Floats:
    """Return a point near z that is within bounds and has a given sum.

    The variables that are strictly inside their bounds take up the difference if they can, so those
    at a bound stay there. The sum is along the last axis.

    Args:
        z: The point to start from.
        lower: The lower bound of each variable, or one for all.
        upper: The upper bound of each variable, or one for all.
        total: The sum that the result must have.

    Examples:
        >>> import numpy as np
        >>> from dualgap.problems import rebalance
        >>> rebalance(np.array([0.0, 0.5, 1.5]), 0.0, 1.0, total=1.25).round(6).tolist()
        [0.0, 0.25, 1.0]
    """
    shape = np.broadcast(z, lower, upper).shape
    z, *box = (filled(shape, each) for each in (z, lower, upper))
    totals = filled(shape[:-1], total).reshape(-1, 1)
    rebalance_groups(*by_machine(z, *box, np.zeros(shape, np.int64)), totals)  # type: ignore[call-arg]
    return z


def relative_move(point: Floats, repaired: Floats) -> PerMachine:
    """How far a repair moved a point, relative to its largest entry."""
    if same(point, repaired):
        return np.zeros(point.shape[:-1])
    return peak(point - repaired) / np.maximum(peak(point), peak(repaired)).clip(1e-300)


def complementarity(
    z: Floats, reduced: Floats, lower: Floats, upper: Floats, ridge: Floats
) -> float:
    """A box QP's duality gap: what each variable could gain by itself, at these reduced gradients."""
    room, pull = np.where(reduced > 0, z - lower, upper - z), np.abs(reduced)
    step = np.minimum(room, pull / np.maximum(ridge, 1e-100))
    return dot(step, pull - ridge * step / 2)


@dataclass(frozen=True, init=False, eq=False)
class BoxQP:
    """A quadratic program whose variables have only bounds and fixed sums, as an SVM's dual has.

        minimise    ½ zᵀ(K[row, row] + diag(ridge)) z + linearᵀz
        subject to  lower ≤ z ≤ upper
                    Σ z = totals[g] over the variables of each group g

    The variables carry their signs, so for the C-SVM zᵢ = yᵢαᵢ. A training row's coefficient β is
    the sum of its variables, of which at most one may be positive and one negative. The intercept
    is the mean of the multipliers of the sums. By default each row has one variable, and all of
    them sum to zero. Arrays with further axes in front state several problems at once.

    See the guide `extending.md`.

    Args:
        linear: Each variable's linear cost.
        lower: Each variable's lower bound.
        upper: Each variable's upper bound.
        ridge: What is added to each variable's diagonal entry of K.
        row: The number of each variable's training row. None gives each row one variable.
        group: The number of each variable's group, counted from 0.
        totals: The sum of each group. If it is empty there is no intercept, and the other solvers
            of box QPs refuse the problem, so use "smo".

    Examples:
        >>> import numpy as np
        >>> from dualgap.problems import BoxQP
        >>> y, C = np.array([-1.0, 1.0]), 10.0
        >>> qp = BoxQP(-y, np.minimum(C * y, 0), np.maximum(C * y, 0))  # the C-SVM's dual
        >>> K, z = np.array([[0.0, 0.0], [0.0, 16.0]]), np.array([-0.125, 0.125])
        >>> float(qp.objective(z, qp.gradient(z, K @ z)))
        -0.125
    """

    linear: Floats
    lower: Floats
    upper: Floats
    ridge: Floats
    row: Indices
    group: Indices
    totals: Floats

    def __init__(
        self,
        linear: ArrayLike,
        lower: ArrayLike = -np.inf,
        upper: ArrayLike = np.inf,
        *,
        ridge: ArrayLike = 0.0,
        row: ArrayLike | None = None,
        group: ArrayLike = 0,
        totals: ArrayLike = (0.0,),
    ) -> None:
        shape = np.broadcast(linear, lower, upper).shape
        vars(self).update(
            linear=filled(shape, linear),
            lower=filled(shape, lower),
            upper=filled(shape, upper),
            ridge=filled(shape[-1], ridge),
            row=np.arange(shape[-1]) if row is None else filled(shape[-1], row, np.int64),
            group=filled(shape, group, np.int64),
            totals=np.array(totals, np.float64),
        )

    @property
    def groups(self) -> int:
        """The number of groups."""
        return self.totals.shape[-1]

    @cached_property
    def _by_row(self) -> Indices | slice:
        return slice(None) if same(self.row, np.arange(len(self.row))) else self.row

    def members(self) -> list[Indices | slice]:
        """An index for each group's variables."""
        if len(self.totals) == 1:
            return [slice(None)]
        return [np.flatnonzero(self.group == group) for group in range(len(self.totals))]

    def coef(self, z: Floats) -> Floats:
        """Each row's coefficient β: the sum of its variables.

        Args:
            z: The box QP's variables.
        """
        return z + 0.0 if isinstance(self._by_row, slice) else np.bincount(self.row, z)

    def variables(self, coef: Floats) -> Floats:
        """The variables nearest to giving these coefficients.

        Args:
            coef: The coefficients β, one for each row.
        """
        return np.minimum(np.maximum(coef[..., self._by_row], self.lower), self.upper)

    def feasible(self, z: Floats) -> Floats:
        """A nearby point that is within the bounds and has the totals.

        Args:
            z: The box QP's variables.
        """
        z = np.array(z, np.float64, order="C")
        totals = filled((*z.shape[:-1], self.groups), self.totals)
        rebalance_groups(*by_machine(z, self.lower, self.upper, self.group, totals))
        return z

    def start(self, coef: Floats | None) -> Floats:
        """A feasible point near `coef`, or near zero.

        Args:
            coef: The coefficients β, one for each row.
        """
        if coef is None:
            return self.feasible(np.zeros(self.linear.shape))
        z, pushed = self.variables(coef), self.variables(coef * (1 + 16 * EPSILON))
        # A rescaled start can fall an ulp short of its bounds, which would make all of it free.
        return self.feasible(np.where((pushed == self.lower) | (pushed == self.upper), pushed, z))

    def gradient(self, z: Floats, outputs: Floats) -> Floats:
        """The gradient at z, given outputs = Kβ.

        Args:
            z: The box QP's variables.
            outputs: Kβ.
        """
        pulled = outputs[..., self._by_row]
        return (pulled + self.ridge * z if np.count_nonzero(self.ridge) else pulled) + self.linear

    def objective(self, z: Floats, gradient: Floats) -> PerMachine:
        """The objective at z.

        Args:
            z: The box QP's variables.
            gradient: The box QP's gradient at z.
        """
        return dot(z, gradient + self.linear) / 2

    def mobility(self, z: Floats) -> tuple[Floats, Floats]:
        """How free each variable is to rise and to fall: 1, fading to 0 at a bound.

        The fade lets one rule serve interior-point answers, which never quite reach a bound.

        Args:
            z: The box QP's variables.
        """
        near = column(NEAR_BOUND * peak(z) + 1e-300)
        return np.minimum(self.upper - z, near) / near, np.minimum(z - self.lower, near) / near

    def multipliers(self, z: Floats, gradient: Floats) -> Floats:
        """Each group's multiplier: from its free variables, else mid-way in the allowed range.

        Args:
            z: The box QP's variables.
            gradient: The box QP's gradient at z.
        """
        return self._conditions(z, gradient, None)[0]

    def _conditions(
        self, z: Floats, gradient: Floats, intercept: PerMachine
    ) -> tuple[Floats, PerMachine]:
        stack = z.shape[:-1]
        multipliers, violations = np.empty((*stack, self.groups)), np.zeros(stack)
        point = np.asarray(z, np.float64), np.asarray(gradient, np.float64)
        *arrays, levels = by_machine(*point, self.lower, self.upper, self.group, multipliers)
        intercepts = np.zeros(0) if intercept is None else filled(stack, intercept).reshape(-1)
        conditions(*arrays, intercepts, levels, violations.reshape(-1))  # type: ignore[call-arg]
        return multipliers, violations[()]

    def violation(self, coef: Floats, outputs: Floats, intercept: PerMachine) -> PerMachine:
        """The worst violation of the optimality conditions by a model with outputs = Kβ.

        Args:
            coef: The coefficients β, one for each row.
            outputs: Kβ.
            intercept: The intercept b.
        """
        z = self.variables(coef)
        return self._conditions(z, self.gradient(z, outputs), intercept)[1]

    def _reduced(self, gradient: Floats, levels: Floats, intercept: PerMachine) -> Floats:
        """The gradient plus the groups' multipliers, shifted so that their mean is the intercept."""
        levels = levels - sum(levels.tolist()) / self.groups
        return gradient + intercept + levels[self.group]

    def support(self, coef: Floats, outputs: Floats, intercept: float) -> tuple[Mask, Mask]:
        """The rows that are support vectors, and those of them that are at their bound.

        Args:
            coef: The coefficients β, one for each row.
            outputs: Kβ.
            intercept: The intercept b.
        """
        gradient = self.gradient(z := self.variables(coef), outputs)
        reduced = self._reduced(gradient, self.multipliers(z, gradient), intercept)
        z = self.settled(z, reduced, largest(gradient))
        at_bound = (z != 0) & ((z == self.lower) | (z == self.upper))
        support = (self.coef(z) != 0) & (coef != 0)
        return support, support & (self.coef(at_bound) > 0)

    def settled(self, z: Floats, reduced: Floats, gradient_scale: float) -> Floats:
        """Return z with the variables that belong on a bound moved onto it.

        At the optimum, either a variable's distance from a bound is zero, or the reduced gradient
        that pushes it there is. Each is measured relative to its own scale, and the smaller is
        taken to be the zero.

        Args:
            z: The box QP's variables.
            reduced: The gradient, with each group's multiplier added.
            gradient_scale: The size of a large gradient.
        """
        bound = np.where(reduced > 0, self.lower, self.upper)
        reach = np.minimum(np.abs(reduced) / (gradient_scale or 1.0), NEGLIGIBLE) * peak(z)
        return np.where(np.abs(z - bound) <= reach, bound, z)


def confirmed_violation(
    qp: BoxQP, coef: Floats, outputs: Floats, intercept: PerMachine, gap: float
) -> PerMachine:
    """The KKT violation; or NaN if the QP's own gap is too small to account for a primal's `gap`.

    The two are equal if the QP is that primal's dual. If it is not, its conditions mean nothing.
    """
    gradient = qp.gradient(z := qp.variables(coef), outputs)
    levels, violation = qp._conditions(z, gradient, intercept)
    reduced = qp._reduced(gradient, levels, intercept)
    reach = 2 * largest(z)  # without a bound, the least violation would explain any gap
    lower, upper = np.nan_to_num([qp.lower, qp.upper], posinf=reach, neginf=-reach)
    own = complementarity(z, reduced, lower, upper, qp.ridge)
    return violation if gap <= 2 * own else np.nan


@dataclass(frozen=True, eq=False)
class LinearSystem:
    """The optimality conditions of a least-squares SVM, as equations in β and b.

        (K + diag(ridge)) β + b = targets
        Σᵢ βᵢ = 0

    See the guide `extending.md`.

    Args:
        ridge: What is added to each diagonal entry of K.
        targets: The right-hand side, with an entry for each row.
    """

    ridge: Floats
    targets: Floats


@dataclass(frozen=True, eq=False)
class TubeLP:
    """A linear program that charges each row for the distance of f from an interval.

        minimise    ‖β‖₁ + Σᵢ costᵢ dᵢ + tube_price · ε
        subject to  lowerᵢ − ε − dᵢ ≤ fᵢ ≤ upperᵢ + ε + dᵢ,  dᵢ ≥ 0,  ε ≥ 0

    Here f = Kβ + b. The intervals make up the tube, and ε widens all of them.

    See the guide `solvers.md`.

    Args:
        lower: The lower end of each row's interval, or −∞.
        upper: The upper end of each row's interval, or ∞.
        cost: Each row's price for a unit of distance from its interval.
        tube_price: The price of a unit of ε. Infinity holds ε at 0.
    """

    lower: Floats
    upper: Floats
    cost: Floats
    tube_price: float = np.inf

    def __post_init__(self) -> None:
        if (self.lower == np.inf).any() or (self.upper == -np.inf).any():
            raise InputError("a side of the tube is infinite, and on the wrong side of f")

    def violation(self, u: Floats, f: Floats, width: float) -> float:
        """The KKT violation of u against the sides of a tube of this width, as a box QP's.

        Args:
            u: A linear program's dual point.
            f: The model's value on each row.
            width: ε.
        """
        edges, zero = np.concatenate([self.lower - width, self.upper + width]), 0 * u
        exists = np.isfinite(edges)
        box = exists * np.block([[zero, -self.cost], [self.cost, zero]])
        sides = BoxQP(-np.where(exists, edges, 0.0), *box, row=np.tile(np.arange(len(u)), 2))
        return sides.violation(u, f, 0.0)


def best_intercept(lp: TubeLP, g: Floats) -> float:
    """The b that, with some ε ≥ 0, minimises the LP's loss for the values f = g + b:

    Σ cost · ((lower − ε − f)₊ + (f − upper − ε)₊) + tube_price · ε
    """
    edges = np.array([lp.lower, lp.upper]) - g
    costs = np.isfinite(edges) * lp.cost
    if lp.tube_price < 2 * costs.sum(axis=1).min():
        # Each side of the widened tube leaves rows that cost half the width's price beyond it.
        top = _quantile(edges[0], costs[0], costs[0].sum() - lp.tube_price / 2)
        bottom = _quantile(edges[1], costs[1], lp.tube_price / 2)
        if top >= bottom:
            return (top + bottom) / 2
    # The loss's slope in b begins at minus the lower sides' costs, and rises at each edge.
    return _quantile(edges.ravel(), costs.ravel(), costs[0].sum())


def _quantile(values: Floats, weights: Floats, total: float) -> float:
    """The least value up to which the weights add up to `total`."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    return float(values[order[np.searchsorted(np.cumsum(weights[order])[:-1], total)]])
