"""The variables that SMO is still working on, and the choice of working sets among them."""

import numpy as np

from dualgap._support.arrays import Floats, Indices, Mask, Precision, dot, largest
from dualgap._support.compiled.jit import compiled
from dualgap._support.compiled.simd import element
from dualgap.gram import Gram
from dualgap.problems import BoxQP, complementarity

# Each bucket offers its worst violator. With this many, few of the very worst share one.
_BUCKETS = 1024


@compiled
def _steepest_in_buckets(
    gradient: Floats, z: Floats, lower: Floats, upper: Floats, group: Indices,
    slopes: Floats, places: Indices,
) -> None:  # fmt: skip
    """Variable k is in bucket k mod `buckets`. slopes[g, 0] gets each bucket's least gradient among
    group g's variables that can rise, and slopes[g, 1] the least negated one among those that can
    fall. Unlike a heap of the worst, this has no branch, and vectorises.
    """
    groups, _, buckets = slopes.shape
    for g in range(groups):
        rise, fall, rise_at, fall_at = slopes[g, 0], slopes[g, 1], places[g, 0], places[g, 1]
        for j in range(buckets):
            rise[j], fall[j], rise_at[j], fall_at[j] = np.inf, np.inf, 0, 0
        for start in range(0, z.size, buckets):
            for j in range(buckets if start + buckets < z.size else z.size - start):
                k = start + j
                slope, value, own = element(gradient, k), element(z, k), element(group, k) == g
                up = own & (value < element(upper, k)) & (slope < rise[j])
                down = own & (value > element(lower, k)) & (-slope < fall[j])
                old_rise, old_rise_at = rise[j], rise_at[j]
                old_fall, old_fall_at = fall[j], fall_at[j]
                rise[j], rise_at[j] = slope if up else old_rise, k if up else old_rise_at
                fall[j], fall_at[j] = -slope if down else old_fall, k if down else old_fall_at


class Live:
    """Compact copies of the unshrunk variables. `index` leads back to the whole problem."""

    def __init__(self, qp: BoxQP, z: Floats, gradient: Floats) -> None:
        self._qp, self._whole_z = qp, z.copy()
        self.index = np.arange(len(z))
        self.z, self.gradient = z.copy(), gradient
        self.lower, self.upper, self.ridge = qp.lower, qp.upper, qp.ridge
        self.row, self.group, self.groups = qp.row, qp.group, len(qp.totals)
        self._slopes = np.empty((self.groups, 2, min(len(z), _BUCKETS)))
        self._places = np.empty(self._slopes.shape, np.int64)
        #: Free variables of the last rounds, newest first.
        self.recent = np.flatnonzero(self.free())
        self.free_count = len(self.recent)
        #: The curvature of all live variables, once they are few enough to keep it.
        self.whole_block: Floats | None = None
        self._distinct_rows: tuple[Indices, Indices] | None = None
        self.scan()

    @property
    def size(self) -> int:
        return len(self.z)

    def scan(self) -> None:
        """Find the KKT violation, and the gradient `level` of each group that free variables seek."""
        _steepest_in_buckets(
            self.gradient, self.z, self.lower, self.upper, self.group, self._slopes, self._places
        )
        steepest = self._slopes.min(axis=2)
        self._low, self._high = steepest[:, 0], -steepest[:, 1]
        self.violation = max(float((self._high - self._low).max()), 0.0)
        ends = zip(self._low.tolist(), self._high.tolist(), strict=True)
        self.level = np.array([(a + b) / 2 if abs(a - b) < np.inf else 0.0 for a, b in ends])

    def free(self, among: Indices | slice = slice(None)) -> Mask:
        return (self.lower[among] < self.z[among]) & (self.z[among] < self.upper[among])

    def working_set(self, kept: Indices, size: int) -> Indices:
        """`kept`, filled up to about `size` with the worst violators."""
        chosen = np.zeros(self.size, bool)
        chosen[kept] = True
        quota = min(max((size - len(kept)) // (2 * self.groups), 1), self._slopes.shape[2] - 1)
        slopes = np.where(chosen[self._places], np.inf, self._slopes)
        for g, (low, high) in enumerate(zip(self._low, self._high, strict=True)):
            for slope, place, limit in zip(slopes[g], self._places[g], (high, -low), strict=True):
                worst = np.argpartition(slope, quota)[:quota]
                chosen[place[worst[slope[worst] < limit]]] = True
        return np.flatnonzero(chosen)

    def scattered_violators(self, count: int, turn: int) -> Indices:
        """The worse half of a thin sample of violators, which is another one at each `turn`."""
        stride = self.size // (2 * count)
        first = turn % stride
        sample = slice(first, None, stride)
        reduced, z = self.gradient[sample] - self.level[self.group[sample]], self.z[sample]
        movable = np.where(reduced < 0, z < self.upper[sample], z > self.lower[sample])
        pull = np.abs(reduced) * movable
        worst = np.argpartition(-pull, count)[:count]
        return first + stride * worst[pull[worst] > 0]

    def around_worst(self, gram: Gram, count: int, precision: Precision) -> Indices:
        """The movable variables whose rows are most like the worst violator's."""
        reduced = self.gradient - self.level[self.group]
        movable = np.where(reduced < 0, self.z < self.upper, self.z > self.lower)
        worst = (np.abs(reduced) * movable).argmax()
        likeness = gram.block(self.row[[worst]], self.row, precision)[0]
        return np.argpartition(np.where(movable, -likeness, np.inf), count)[:count]

    def padded(self, members: Indices, size: int) -> tuple[Floats, Floats, Floats, Floats, Indices]:
        """The members' z, bounds, gradient less its level, and group. The padding is fixed at 0."""
        count, values, group = len(members), np.zeros((4, size)), np.zeros(size, np.int64)
        group[:count] = self.group[members]
        reduced = self.gradient[members] - self.level[group[:count]]
        values[:, :count] = self.z[members], self.lower[members], self.upper[members], reduced
        return values[0], values[1], values[2], values[3], group

    def sampled_error(self, gram: Gram) -> float:
        """The running gradient's largest error among a few variables."""
        sample, z = np.arange(0, self.size, 1 + self.size // 64), self.whole_z()
        used = np.flatnonzero(z)
        exact = gram.product(self.row[sample], self._qp.row[used], z[used])
        exact += self.ridge[sample] * self.z[sample] + self._qp.linear[self.index[sample]]
        return largest(exact - self.gradient[sample])

    def move(
        self, gram: Gram, members: Indices, z: Floats, precision: Precision
    ) -> tuple[float, Floats]:
        """Set the members to z and update the gradient. Returns the objective's fall and the steps."""
        changed = z != self.z[members]
        moved = members[changed]
        step = z[changed] - self.z[moved]
        before = self.gradient[moved]
        level = self.level[self.group[moved]]
        self.free_count -= int(np.count_nonzero(self.free(members)))
        self.z[moved] = z[changed]
        if self._distinct_rows is None:
            self._distinct_rows = _distinct(self.row, gram.size)
        rows, position = self._distinct_rows
        change = gram.product(rows, self.row[moved], step, precision)
        self.gradient += change if rows is self.row else change[position]
        self.gradient[moved] += self.ridge[moved] * step
        self.scan()
        seen = np.zeros(self.size, bool)
        seen[self.recent] = True
        free = members[self.free(members)]
        self.free_count += len(free)
        self.recent = free[np.argsort(seen[free], kind="stable")]
        return -dot(step, (before + self.gradient[moved]) / 2 - level), step

    def shrink(self) -> None:
        """Set aside the variables that no pair could move now, if there are enough of them."""
        rises = (self.z < self.upper) & (self.gradient <= self._high[self.group])
        keep = rises | ((self.z > self.lower) & (self.gradient >= self._low[self.group]))
        if np.count_nonzero(keep) > (0.9 if self.whole_block is None else 0.5) * self.size:
            return
        self._whole_z[self.index] = self.z
        kept = np.flatnonzero(keep)
        for name in ("index", "z", "gradient", "lower", "upper", "ridge", "row", "group"):
            setattr(self, name, getattr(self, name)[kept])
        self.recent = np.searchsorted(kept, self.recent[keep[self.recent]])
        self._distinct_rows = self.whole_block = None
        self.free_count = int(np.count_nonzero(self.free()))
        self.scan()

    def whole_z(self) -> Floats:
        self._whole_z[self.index] = self.z
        return self._whole_z

    def gap_estimate(self) -> float:
        """The duality gap that the live variables account for; a guide for progress bars only."""
        reduced, free = self.gradient - self.level[self.group], self.free()
        if self.groups == 1 and free.any():
            reduced -= np.median(reduced[free])
        return complementarity(self.z, reduced, self.lower, self.upper, self.ridge)


def _distinct(row: Indices, rows_in_all: int) -> tuple[Indices, Indices]:
    used = np.zeros(rows_in_all, bool)
    used[row] = True
    rows = np.flatnonzero(used)
    return (row, row) if len(rows) == len(row) else (rows, (np.cumsum(used) - 1)[row])
