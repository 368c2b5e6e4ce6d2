"""The box QP on explicit features, by proximal steps that are each solved in the primal.

Adding μ (z − centre)² / (2 width) for each variable smooths the loss over a band of height μ.
Every z is then a clipped linear function of f = φᵀw + b, and what remains is a smooth problem in
w and b, as small as the rank. Moving the centre to z removes the smoothing's bias. This is a
semismooth Newton augmented Lagrangian method.
"""

import math

import numpy as np

from dualgap._support.arrays import Floats, Indices, dot, largest
from dualgap._support.threads import blas_limit, parallel_map
from dualgap.core.task import Task
from dualgap.gram.base import slices
from dualgap.gram.nystrom import Span
from dualgap.problems import complementarity

# The band narrows after each proximal step that took few Newton steps.
_SHARPENING, _FEW_STEPS, _THINNEST_BAND = 3.0, 5, 1e-6
# A proximal step counts as solved when Newton's decrement is this share of the step's length².
_SOLVED = 0.1
_ROWS_PER_FEATURE, _STRIPES = 16, 4


class ProximalNewton:
    """The present point, and a `step` to the next.

    Attributes:
        w, outputs: The model, and φᵀw on every row.
        levels: The multiplier of each group's equality. Their mean is the intercept.
        primal: The model's objective.
        z: The box QP's variables: within their bounds, but not yet on the equalities.
        misfit: A bound on ‖w − Σ βᵢφᵢ‖ once z is moved onto them.
        complementarity, violation: The rest of the duality gap, and of the KKT violation.
    """

    def __init__(self, task: Task, span: Span, random: np.random.Generator) -> None:
        self._qp = qp = task.box_qp
        self.span, self._random, self._radius = span, random, task.instance.radius
        self._rows, self._members, self.steps = np.arange(task.gram.size), qp.members(), 0
        self._block = int(min(2**19, task.goal.memory_mb * 2**20 / 64) / max(span.rank, 1))
        self._sampled = _ROWS_PER_FEATURE * span.rank + 100
        #: The size of f.
        self.scale = float(np.ptp(qp.linear)) / 2 or 1.0
        self.w, self.levels = np.zeros(span.rank), np.zeros(qp.groups)
        self.outputs = np.zeros(task.gram.size)
        self._beta, self._normal = np.zeros(task.gram.size), np.zeros(span.rank)
        # The first band is wide enough for the first step to be well conditioned at any C.
        width = qp.upper - qp.lower
        reach = np.mean(width, where=np.isfinite(width)) if np.isfinite(width).any() else 0.0
        band = max(2 * self.scale, reach * self._radius**2)
        if task.slot is not None and len(task.slot.notes):
            band = self._resume(task.slot.notes)
        self._smooth(qp.start(task.start), band)
        self._update()

    @property
    def intercept(self) -> float:
        return float(self.levels.mean())

    @property
    def gap(self) -> float:
        """A bound on the duality gap."""
        return self.complementarity + self.misfit**2 / 2

    def _of_groups(self, values: Floats) -> Floats:
        """Each variable's group's value; or the one value, to be broadcast."""
        return values if len(values) == 1 else values[self._qp.group]

    def notes(self) -> Floats:
        """What a checkpoint needs beside z: the band, the levels, the landmarks and their coefficients."""
        rows = self.span.rows
        return np.concatenate([[self._band], self.levels, rows, self.span.coefs(self.w)])

    def _resume(self, notes: Floats) -> float:
        """Take up the model in `notes`, and return its band."""
        band, self.levels, landmarks = np.split(notes, [1, 1 + self._qp.groups])
        rows, values = landmarks.reshape(2, -1)
        self.w = self.span.project(np.bincount(rows.astype(np.int64), values, len(self._rows)))
        self.outputs = self.span.outputs(self.w, self._rows)
        return float(band[0])

    def _smooth(self, centre: Floats, band: float) -> None:
        qp = self._qp
        self._centre, self._band, self._began = centre, band, self.steps
        with np.errstate(divide="ignore"):
            self._gain = 1 / (qp.ridge + band / (qp.upper - qp.lower))

    def _update(self) -> None:
        qp = self._qp
        slope = self.outputs[qp.row] + self._of_groups(self.levels) + qp.linear
        self._unclipped = self._centre - self._gain * (slope + qp.ridge * self._centre)
        self.z = np.clip(self._unclipped, qp.lower, qp.upper)
        beta = qp.coef(self.z)
        self._normal, self._beta = self._normal + self.span.project(beta - self._beta), beta
        if not beta.any():  # w = 0 has to be met exactly, or the relative gap stays at 1
            self._normal = np.zeros(self.span.rank)
        apart = self.w - self._normal
        missing = qp.totals - [self.z[members].sum() for members in self._members]
        self._gradient = np.append(apart, missing)
        self.misfit = math.sqrt(dot(apart, apart)) + self._radius * np.abs(missing).sum()
        from_ridge = qp.ridge * self.z
        slope += from_ridge
        self.complementarity = complementarity(self.z, slope, qp.lower, qp.upper, qp.ridge)
        # The loss is what z would gain if it were the best for f.
        loss = self.complementarity - dot(self.z, slope - from_ridge / 2)
        self.primal = dot(self.w, self.w) / 2 + dot(self.levels, qp.totals) + loss
        self.violation = largest(slope * np.where(slope < 0, self.z < qp.upper, self.z > qp.lower))

    def step(self, *, sharpen: bool) -> None:
        """One Newton step. If that solves the proximal step, `sharpen` begins the next."""
        qp, rank = self._qp, self.span.rank
        free = np.flatnonzero((qp.lower < self._unclipped) & (self._unclipped < qp.upper))
        with blas_limit(1 if rank < 1000 else None):
            direction = -np.linalg.solve(self._hessian(free), self._gradient)
        along, shift = direction[:rank], direction[rank:]
        change = self.span.outputs(along, self._rows)
        slopes = change[qp.row] + self._of_groups(shift)
        decrement = -dot(direction, self._gradient)
        if dot(along, along) + dot(self._gain[free], slopes[free] ** 2) > 1.25 * decrement:
            self._sampled = min(2 * self._sampled, len(self.z))  # the sample missed some curvature

        length = self._line_search(direction, slopes, decrement)
        self.w, self.levels = self.w + length * along, self.levels + length * shift
        self.outputs += length * change
        self.steps += 1
        z = np.clip(self._unclipped - length * self._gain * slopes, qp.lower, qp.upper)
        travelled = dot((z - self._centre) ** 2, 1 / np.maximum(self._gain, 1e-300))
        if sharpen and decrement <= _SOLVED * travelled:
            easy = self.steps - self._began <= _FEW_STEPS
            self._smooth(
                z, max(self._band / (_SHARPENING if easy else 1.0), _THINNEST_BAND * self.scale)
            )
        self._update()

    def _hessian(self, free: Indices) -> Floats:
        """I + Σ gain · (φ, e)(φ, e)ᵀ over the free variables or a sample of them, where e marks the group."""
        qp, rank = self._qp, self.span.rank
        chosen = free
        if len(free) > self._sampled:
            chosen = np.sort(self._random.choice(free, self._sampled, replace=False))
        weight = len(free) / max(len(chosen), 1)

        def stripe(variables: Indices) -> Floats:
            total = np.zeros((rank + qp.groups, rank + qp.groups))
            for part in slices(len(variables), self._block):
                some = variables[part]
                in_group = qp.group[some, None] == np.arange(qp.groups)
                lines = np.hstack([self.span.features(qp.row[some]), in_group])
                lines *= np.sqrt(weight * self._gain[some, None])
                total += lines.T @ lines
            return total

        stripes = np.array_split(chosen, _STRIPES if len(chosen) * rank > 1e5 else 1)
        hessian: Floats = np.sum(parallel_map(stripe, stripes, uses_blas=True), axis=0)
        # With no free variable a level has no curvature; the line search finds its next kink.
        is_flat = hessian.diagonal()[rank:] == 0
        return hessian + np.diag(np.append(np.ones(rank), is_flat * self._gain.mean()))

    def _line_search(self, direction: Floats, slopes: Floats, decrement: float) -> float:
        """A length at which the derivative along `direction` has nearly vanished."""
        qp, along = self._qp, direction[: self.span.rank]
        rates, bend = self._gain * slopes, dot(along, along)

        def derivative(length: float) -> float:
            moved = np.clip(self._unclipped - length * rates, qp.lower, qp.upper) - self.z
            return length * bend - decrement - dot(moved, slopes)

        short, below, long, above, length = 0.0, -decrement, math.inf, 0.0, 1.0
        for attempt in range(40):
            value = derivative(length)
            if abs(value) <= 0.1 * abs(decrement):
                return length
            if value < 0:
                short, below = length, value
            else:
                long, above = length, value
            if long == math.inf:
                length *= 2
            else:  # secants alone can creep along one side
                share = below / (below - above) if attempt % 3 < 2 else 0.5
                length = short + share * (long - short)
        return short
