"""The variables that SMO is still working on, and the choice of working sets among them."""

import copy
from typing import Self

import numpy as np

from dualgap._support.arrays import Floats, Indices, Mask, Precision, largest
from dualgap.gram import Gram
from dualgap.problems import BoxQP, complementarity
from dualgap.solvers.smo import scans
from dualgap.solvers.smo.scans import GRADIENT, HIGH, LEVEL, LOW, LOWER, UPPER, Z

# Each bucket offers its worst violator. With this many, few of the very worst share one.
BUCKETS = 1024
_IN_ORDER = np.zeros(0, np.int64)


class Live:
    """Compact copies of the unshrunk variables. `index` leads back to the whole problem."""

    def __init__(self, qp: BoxQP, z: Floats, gradient: Floats, buckets: int = BUCKETS) -> None:
        self._qp, self._whole_z, self.groups = qp, z.copy(), qp.groups
        self._values = np.array([z, gradient, qp.lower, qp.upper, qp.ridge])
        self._labels = np.array([np.arange(len(z)), qp.row, qp.group])
        self._slopes = np.empty((self.groups, 2, min(len(z), buckets)))
        self._places = np.empty(self._slopes.shape, np.int64)
        #: For each group, the range of gradients within which a pair can move; see `scans`.
        self.ends = np.empty((3, self.groups))
        self._resize(len(z))
        #: Free variables of the last rounds, newest first.
        self.recent = self.free().nonzero()[0]

    def _resize(self, size: int) -> None:
        self.size = size
        self._rows: tuple[Indices, Indices] | None = None
        self.z, self.gradient, self.lower, self.upper, self.ridge = self._values[:, :size]
        self.index, self.row, self.group = self._labels[:, :size]
        #: The curvature of all live variables, once they are few enough to keep it.
        self.whole_block: Floats | None = None
        self.free_count = int(np.count_nonzero(self.free()))
        self._scan()

    def copy(self) -> Self:
        other = copy.copy(self)
        for name in ("_whole_z", "_slopes", "_places", "ends"):
            setattr(other, name, getattr(self, name).copy())
        other._values = self._values[:, : self.size].copy()
        other._labels = self._labels[:, : self.size].copy()
        other._resize(self.size)
        return other

    def _scan(self) -> None:
        self.violation = scans.scan(
            self._values, self._labels, self.size, self._slopes, self._places, self.ends
        )

    @property
    def level(self) -> Floats:
        """The gradient that each group's free variables seek."""
        return self.ends[LEVEL]

    def free(self) -> Mask:
        return (self.lower < self.z) & (self.z < self.upper)

    def marked(self, members: Indices) -> Mask:
        chosen = np.zeros(self.size, bool)
        chosen[members] = True
        return chosen

    def working_set(self, chosen: Mask, size: int) -> Indices:
        """Those `chosen`, filled up to about `size` with the worst violators."""
        quota = max((size - int(np.count_nonzero(chosen))) // (2 * self.groups), 1)
        slopes, places = self._slopes.copy(), self._places.copy()
        for g, (low, high, _) in enumerate(self.ends.T.tolist()):
            scans.mark_least(slopes[g, 0], places[g, 0], high, quota, chosen)
            scans.mark_least(slopes[g, 1], places[g, 1], -low, quota, chosen)
        return chosen.nonzero()[0]

    def _pulls(self, first: int, stride: int) -> tuple[Floats, Indices]:
        sample = np.arange(first, self.size, stride)
        pulls = np.empty(len(sample))
        scans.pulls(self._values, self._labels, self.ends, first, stride, pulls)
        return pulls, sample

    def scatter(self, chosen: Mask, count: int, turn: int) -> None:
        """Add the worse half of a thin sample of violators, which is another one at each `turn`."""
        stride = self.size // (2 * count)
        scans.mark_least(*self._pulls(turn % stride, stride), 0.0, count, chosen)

    def around_worst(self, gram: Gram, count: int, precision: Precision) -> Mask:
        """The movable variables whose rows are most like the worst violator's."""
        (pulls, every), chosen = self._pulls(0, 1), np.zeros(self.size, bool)
        worst, movable = pulls.argmin(), every[pulls < np.inf]
        likeness = gram.block(self.row[worst : worst + 1], self.row[movable], precision)[0]
        scans.mark_least(np.negative(likeness, dtype=float), movable, np.inf, count, chosen)
        return chosen

    def padded(self, members: Indices, size: int) -> tuple[Floats, Floats, Floats, Floats, Indices]:
        """The members' z, bounds, gradient less its level, and group. The padding is fixed at 0."""
        values, group = np.zeros((len(self._values), size)), np.zeros(size, np.int64)
        scans.gather(self._values, self._labels, self.ends, members, values, group)
        return values[Z], values[LOWER], values[UPPER], values[GRADIENT], group

    def sampled_error(self, gram: Gram) -> float:
        """The running gradient's largest error among a few variables."""
        sample, z = np.arange(0, self.size, 1 + self.size // 64), self.whole_z()
        used = np.flatnonzero(z)
        exact = gram.product(self.row[sample], self._qp.row[used], z[used])
        exact += self.ridge[sample] * self.z[sample] + self._qp.linear[self.index[sample]]
        return largest(exact - self.gradient[sample])

    @property
    def rows(self) -> Indices:
        """The variables' rows, each once."""
        if self._rows is None:
            used = np.zeros(self.row.max(initial=0) + 1, bool)
            used[self.row] = True
            rows = np.flatnonzero(used)
            distinct = len(rows) == self.size
            self._rows = (self.row, _IN_ORDER) if distinct else (rows, used.cumsum()[self.row] - 1)
        return self._rows[0]

    def move(self, members: Indices, z: Floats, change: Floats) -> float:
        """Set the members to z, which adds `change` to Kβ on `rows`. Returns the objective's fall."""
        assert self._rows is not None
        free = np.empty(len(members), np.int64)
        gain, count, more = scans.absorb(
            self._values,
            self._labels,
            self.size,
            self.ends,
            members,
            z,
            change,
            self._rows[1],
            self.recent,
            free,
        )
        self.recent, self.free_count = free[:count], self.free_count + more
        self._scan()
        return gain

    def widen(self, ends: Floats) -> None:
        """Take account of variables elsewhere, which have these `ends`."""
        self.ends[LOW] = np.minimum(self.ends[LOW], ends[LOW])
        self.ends[HIGH], self.ends[LEVEL] = np.maximum(self.ends[HIGH], ends[HIGH]), ends[LEVEL]

    def shrink(self) -> None:
        """Set aside the variables that no pair could move now, if there are enough of them."""
        most = (0.9 if self.whole_block is None else 0.5) * self.size
        places = np.empty(self.size, np.int64)
        size = scans.shrink(
            self._values, self._labels, self.size, self.ends, most, self._whole_z, places
        )
        if size < self.size:
            recent = places[self.recent]
            self.recent = recent[recent >= 0]
            self._resize(size)

    def whole_z(self) -> Floats:
        self._whole_z[self.index] = self.z
        return self._whole_z

    def best_level(self) -> Floats:
        """Like `level`, but for a single group the one that leaves its free variables the least gap."""
        free = self.free()
        if self.groups > 1 or not free.any():
            return self.level
        if self.ridge.all():
            return np.average(self.gradient, weights=free / self.ridge, keepdims=True)
        return np.median(self.gradient[free], keepdims=True)

    def gap(self, level: Floats) -> float:
        """The duality gap that the live variables account for, by the running gradient."""
        reduced = self.gradient - level[self.group]
        return complementarity(self.z, reduced, self.lower, self.upper, self.ridge)
