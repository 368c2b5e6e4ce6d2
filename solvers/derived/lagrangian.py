"""A derived dual as a sequence of box QPs for SMO.

Equalities that are sums over groups of variables are SMO's own. The others, and those limits that
turn out to matter, are met by an augmented Lagrangian.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from dualgap._support.arrays import Floats, largest
from dualgap.core.goal import Goal, Stop
from dualgap.core.task import Task
from dualgap.derivation.equalities import onto_equalities
from dualgap.derivation.reduction import Reduction
from dualgap.problems import BoxQP
from dualgap.proof.kernel_risk import Witness
from dualgap.solvers.derived.grouping import grouping
from dualgap.solvers.derived.variables import VariableOutputs, curvatures
from dualgap.solvers.smo.descent import Decomposition
from dualgap.solvers.smo.shards import Sharded
from dualgap.solvers.smo.tolerances import Tolerances

# As for the hard margin: multipliers this large mean that the constraints can hardly be met.
_DIVERGED = 1e10
_MOST_PINNED = 16
# A penalty's curvature, in multiples of a typical variable's own. Pairs are slow under a larger one.
_FIRST_PENALTY, _LARGEST_PENALTY = 1.0, 100.0


class Lagrangian:
    """The present variables `y`, the equalities' multipliers `prices`, and an `advance` to the next.

    A few variables that are no row's, such as a constraint's multiplier, start pinned at zero.
    What is left is then often the plain box QP, on which SMO is fastest.

    Attributes:
        steps: SMO's, so far.
        violation: The last box QP's KKT violation, relative to the size of f.
        unrest: How far the last advance moved a multiplier, in units of f. It is infinite if the
            problem itself changed.
    """

    def __init__(
        self,
        task: Task,
        reduction: Reduction,
        start: Floats | None,
        descent: type[Decomposition] = Sharded,
    ) -> None:
        self._task, self._risk, self._descent = task, task.instance.risk, descent
        self._reduction, self._qp = reduction, (qp := reduction.qp)
        self.y = np.clip(0.0, qp.lower, qp.upper) if start is None else start
        self.prices, self._limit_prices = np.zeros(len(qp.e)), np.zeros(len(qp.limits.low))
        self._imposed = np.zeros(len(qp.limits.low), bool)
        self.steps, self.violation, self.unrest = 0, np.inf, np.inf

        others = ~reduction.on_rows
        are_few = others.sum() <= min(_MOST_PINNED, reduction.on_rows.sum())
        self._pinned = others & are_few & (not self.y[others].any())
        self._curvatures = curvatures(self._risk, qp.M, reduction.weights)
        curved = self._curvatures[self._curvatures > 0]
        self._typical = float(np.median(curved)) if len(curved) else 1.0
        self._penalty = _FIRST_PENALTY
        self._regroup()
        if start is not None and (len(qp.limits.low) or len(self._groups.equalities) < len(qp.e)):
            self._recover_prices()

    def _regroup(self) -> None:
        self._moving = np.flatnonzero(~self._pinned)
        self._groups = grouping(self._qp.E[:, self._moving], self._curvatures[self._moving])

    def _gradient(self) -> Floats:
        g = self._risk.outputs(self._reduction.coef(self.y))[0]
        return self._qp.gradient(self.y, g) + self._qp.ridge * self.y

    def _recover_prices(self) -> None:
        """After a warm start: those at which the free variables come nearest to being stationary."""
        qp, y, gradient = self._qp, self.y, self._gradient()
        matrix, low, high = qp.limits
        values, room = matrix @ y, 1e-4 * (abs(matrix) @ np.abs(y))
        side = 1.0 * (values >= high - room) - (values <= low + room)
        free = np.flatnonzero((qp.lower < y) & (y < qp.upper))
        has_free = (side != 0) & (np.diff(matrix[:, free].indptr) > 0)
        both = sparse.vstack([qp.E, matrix[np.flatnonzero(has_free)]], "csc")
        prices = lsmr(both[:, free].T, -gradient[free], atol=1e-10, btol=1e-10)[0]
        self.prices, self._limit_prices[has_free] = np.split(prices, [len(qp.e)])

        # A tight limit with no free variable gets the least price that keeps all of them from breaking it.
        entries, least = matrix.tocoo(), np.zeros(len(low))
        slopes, outwards = (
            (gradient + qp.E.T @ self.prices)[entries.col],
            side[entries.row] * entries.data,
        )
        can_move = np.where(outwards > 0, (y < qp.upper)[entries.col], (y > qp.lower)[entries.col])
        own = can_move & (outwards != 0)
        np.maximum.at(least, entries.row[own], -slopes[own] / outwards[own])
        self._limit_prices = np.where(has_free, self._limit_prices, side * least)
        self._imposed = has_free | (least > 0)

    @property
    def plain(self) -> bool:
        """Whether the next advance is a box QP on the kernel itself."""
        qp, groups, moving = self._qp, self._groups, self._moving
        all_grouped = len(groups.equalities) == len(qp.e) > 0 and largest(groups.weight - 1) < 1e-12
        nothing_else = not (qp.B.nnz or self._imposed.any() or qp.base.any())
        on_rows = len(self._risk.functions) == 1 and self._reduction.on_rows[moving].all()
        # A box QP has as many coefficients as its last variable's row says.
        has_last_row = self._risk.rows - 1 in self._reduction.row[moving]
        return bool(all_grouped and nothing_else and on_rows and has_last_row)

    def advance(self, tolerance: float) -> Stop:
        """Solve to a KKT violation of `tolerance`, relative to the size of f, and move the multipliers."""
        grouped, patterns = self._groups.equalities, self._groups.patterns
        totals = np.linalg.solve(patterns, self._qp.e[grouped])
        advance = self._advance_plain if self.plain else self._advance_penalised
        levels, stop = advance(totals, tolerance)
        self.prices[grouped] = np.linalg.solve(patterns.T, levels[: len(grouped)])
        self._impose_broken_limits(tolerance)
        self._release_pinned()
        return stop

    def _advance_plain(self, totals: Floats, tolerance: float) -> tuple[Floats, Stop]:
        qp, moving = self._qp, self._moving
        box = BoxQP(
            qp.linear[moving],
            qp.lower[moving],
            qp.upper[moving],
            ridge=qp.ridge[moving],
            row=self._reduction.row[moving],
            group=self._groups.group,
            totals=totals,
        )
        outputs, self.unrest = self._risk.operators[0], 0.0
        return self._solve(box, outputs, self.y[moving], tolerance, lambda v: v)[1:]

    def _advance_penalised(self, totals: Floats, tolerance: float) -> tuple[Floats, Stop]:
        """Each penalised row a adds λ(aᵀv − wanted) + ½ root² (aᵀv − wanted)², and then λ follows.

        v has the moving variables, scaled; a slack for each imposed limit; and a free variable that
        nothing depends on, so that one outside the groups can move by itself, as half of a pair.
        """
        qp, moving, groups = self._qp, self._moving, self._groups
        matrix, low, high = qp.limits.select(self._imposed)
        reach = abs(matrix) @ np.maximum(np.abs(qp.lower), np.abs(qp.upper))
        low, high = np.maximum(low, -2 * reach), np.minimum(high, 2 * reach)
        others = np.setdiff1d(np.arange(len(qp.e)), groups.equalities)
        scale, extra = self._scales(), np.zeros(len(low) + 1)
        count = len(moving) + len(extra)
        to_y = sparse.csc_array((scale, (moving, np.arange(len(moving)))), (qp.size, count))

        rows = sparse.vstack([qp.E[others], matrix], "csr") @ to_y
        sizes = np.sqrt(rows.power(2).sum(axis=1) / np.maximum(np.diff(rows.indptr), 1))
        sizes[sizes == 0] = 1.0
        root, slack_scale = np.sqrt(self._penalty * self._typical) / sizes, sizes[len(others) :]
        at = len(others) + np.arange(len(low)), len(moving) + np.arange(len(low))
        rows = sparse.diags_array(root) @ (rows - sparse.csr_array((slack_scale, at), rows.shape))
        prices = np.append(self.prices[others], self._limit_prices[self._imposed])
        wanted = root * np.append(qp.e[others], np.zeros(len(low)))

        def as_v(y: Floats, slacks: Floats, free: float) -> Floats:
            return np.concatenate([y[moving] / scale, slacks / slack_scale, [free]])

        best_slacks = matrix @ self.y + (prices / root**2)[len(others) :]
        start = as_v(self.y, np.clip(best_slacks, low, high), 0.0)
        ungrouped = len(groups.equalities)
        group = np.append(groups.group, np.full(len(extra), ungrouped))
        B = sparse.vstack([qp.B @ to_y, rows], "csc")
        box = BoxQP(
            to_y.T @ qp.linear + B.T @ np.append(qp.shift, prices / root - wanted),
            *np.sort([as_v(qp.lower, low, -np.inf), as_v(qp.upper, high, np.inf)], axis=0),
            ridge=np.append(qp.ridge[moving] * scale**2, extra),
            group=group,
            totals=np.append(totals, start[group == ungrouped].sum()),
        )
        outputs = VariableOutputs(
            self._risk,
            weights=self._reduction.weights,
            M=sparse.csc_array(qp.M @ to_y),
            base=qp.base,
            B=B,
            diagonal=np.append(self._curvatures[moving] * scale**2, extra),
        )
        v, levels, stop = self._solve(
            box, outputs, start, tolerance, lambda v: v[: len(moving)] * scale
        )

        change = root * (rows @ v - wanted)
        moved = np.split(prices + change, [len(others)])
        self.prices[others], self._limit_prices[self._imposed] = moved
        before, self.unrest = self.unrest, largest(change * sizes)
        if self.unrest > before / 4:
            self._penalty = min(3 * self._penalty, _LARGEST_PENALTY)
        return levels, stop

    def _scales(self) -> Floats:
        """Each moving variable is scaled into its group's sum, or else to a typical curvature."""
        weight, own = self._groups.weight, self._curvatures[self._moving]
        scale = np.sqrt(self._typical / np.where(own > 0, own, self._typical))
        scale[weight != 0] = 1 / weight[weight != 0]
        return scale

    def _solve(
        self,
        box: BoxQP,
        outputs: Any,
        start: Floats,
        tolerance: float,
        moving_part: Callable[[Floats], Floats],
    ) -> tuple[Floats, Floats, Stop]:
        """Runs SMO, and updates y by `moving_part`. Returns the box's variables and levels."""
        task, size_of_f = self._task, max(np.ptp(box.linear) / 2, 1.0)
        descent = self._descent(
            task.inner(task.observer), box, outputs, box.feasible(start), shrinking=True
        )
        descent.rounds.steps, ends = self.steps, np.abs([box.lower, box.upper])
        usual = 1e3 * largest(ends[np.isfinite(ends)]) + largest(start)
        descent.ceiling = usual + _DIVERGED * size_of_f / self._typical
        descent.on_round = lambda v: self._offer(lambda: self._with_moving(moving_part(v())))
        Tolerances(descent, Goal(tol=2 * tolerance * size_of_f)).descend()

        gradient, violation, noise = descent.checked
        self.y = self._with_moving(moving_part(descent.variables))
        self.steps, self.violation = descent.rounds.steps, violation / size_of_f
        if descent.exhausted:
            stop = Stop.ITERATIONS if descent.rounds.exhausted else Stop.STALLED
        else:
            stop = Stop.ROUNDING if violation <= noise / 4 else Stop.SOLVED
        return descent.variables, descent.qp.multipliers(descent.z, gradient), stop

    def _with_moving(self, values: Floats) -> Floats:
        y = self.y.copy()
        y[self._moving] = values
        return np.clip(y, self._qp.lower, self._qp.upper)

    def _offer(self, y: Callable[[], Floats]) -> None:
        """Let a checkpoint have a point from the middle of an advance."""
        risk, reduction = self._risk, self._reduction

        def witness() -> Witness:
            return Witness(reduction.coef(y()), np.zeros(len(risk.q)), reduction.multipliers(y()))

        self._task.offer(lambda: risk.unit * risk.main(reduction.coef(y())), witness)

    def _impose_broken_limits(self, tolerance: float) -> None:
        matrix, low, high = self._qp.limits
        values, room = matrix @ self.y, 1e-12 * (abs(matrix) @ np.abs(self.y))
        broken = ((values < low - room) | (values > high + room)) & ~self._imposed
        if broken.any():
            self._imposed |= broken
            self.unrest = max(self.unrest, tolerance)

    def _release_pinned(self) -> None:
        """All of them, if one would move or the groups' equalities cannot be met without them."""
        if not self._pinned.any():
            return
        qp = self._qp
        slopes = self._gradient() + qp.E.T @ self.prices + qp.limits.matrix.T @ self._limit_prices
        would_move = np.where(slopes < 0, qp.upper > 0, (qp.lower < 0) & (slopes > 0))
        terms = abs(qp.E) @ np.abs(self.y) + np.abs(qp.e)
        is_unmet = np.abs(qp.E @ self.y - qp.e) > 1e-9 * terms
        if (would_move & self._pinned).any() or is_unmet[self._groups.equalities].any():
            self._pinned[:], self.unrest = False, np.inf
            self._regroup()

    def feasible(self) -> Floats:
        """The nearest variables that meet every equality and limit."""
        qp = self._qp
        matrix, low, high = qp.limits.select(self._imposed)
        no_slacks, slacks = sparse.csr_array((len(qp.e), len(low))), sparse.eye_array(len(low))
        with_slacks = onto_equalities(
            y=np.append(self.y, np.clip(matrix @ self.y, low, high)),
            E=sparse.block_array([[qp.E, no_slacks], [matrix, -slacks]], format="csr"),
            e=np.append(qp.e, np.zeros(len(low))),
            lower=np.append(qp.lower, low),
            upper=np.append(qp.upper, high),
        )
        return with_slacks[: qp.size]
