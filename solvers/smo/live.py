"""The variables that SMO is still working on, and the choice of working sets among them."""

import numpy as np

from dualgap.arrays import Floats, Indices, Mask, Precision, dot
from dualgap.compiled.jit import compiled, helper
from dualgap.gram import Gram
from dualgap.problems import BoxQP


@compiled
def _extremes(
    gradient: Floats,
    z: Floats,
    lower: Floats,
    upper: Floats,
    group: Indices,
    low: Floats,
    high: Floats,
) -> None:
    for g in range(low.size):
        least, most = np.inf, -np.inf
        for k in range(z.size):
            rising = gradient[k] if (group[k] == g) & (z[k] < upper[k]) else np.inf
            falling = gradient[k] if (group[k] == g) & (z[k] > lower[k]) else -np.inf
            least = rising if rising < least else least
            most = falling if falling > most else most
        low[g], high[g] = least, most


@helper
def _replace_least(
    keys: Floats, items: Indices, heap: int, size: int, key: float, item: int
) -> None:
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and keys[heap + child + 1] < keys[heap + child]:
            child += 1
        if keys[heap + child] >= key:
            break
        keys[heap + at], items[heap + at] = keys[heap + child], items[heap + child]
        at = child
    keys[heap + at], items[heap + at] = key, item


@compiled
def _mark_worst(
    gradient: Floats, z: Floats, lower: Floats, upper: Floats, group: Indices,
    low: Floats, high: Floats, quota: int, chosen: Mask,
) -> None:  # fmt: skip
    """Add to `chosen` the `quota` worst violators in each direction of each group."""
    keys = np.zeros(2 * low.size * quota, np.float64)
    items = np.zeros(keys.size, np.int64)
    # A stride coprime to the size visits everything, and spreads ties over sorted data.
    stride, k = 1 if z.size % 7919 == 0 else 7919 % z.size, 0
    for _ in range(z.size):
        heap = 2 * group[k] * quota
        rise, fall = high[group[k]] - gradient[k], gradient[k] - low[group[k]]
        if (rise > keys[heap]) & (z[k] < upper[k]) and not chosen[k]:
            _replace_least(keys, items, heap, quota, rise, k)
        if (fall > keys[heap + quota]) & (z[k] > lower[k]) and not chosen[k]:
            _replace_least(keys, items, heap + quota, quota, fall, k)
        k = k + stride - z.size if k + stride >= z.size else k + stride
    for slot in range(keys.size):
        if keys[slot] > 0:
            chosen[items[slot]] = True


class Live:
    """Compact copies of the unshrunk variables. `index` leads back to the whole problem."""

    def __init__(self, qp: BoxQP, z: Floats, gradient: Floats) -> None:
        self._whole_z = z.copy()
        self.index = np.arange(len(z))
        self.z, self.gradient = z.copy(), gradient
        self.lower, self.upper, self.ridge = qp.lower, qp.upper, qp.ridge
        self.row, self.group, self.groups = qp.row, qp.group, len(qp.totals)
        self._low, self._high = np.empty(self.groups), np.empty(self.groups)
        self._distinct_rows: tuple[Indices, Indices] | None = None
        self.scan()

    @property
    def size(self) -> int:
        return len(self.z)

    def scan(self) -> None:
        """Find the KKT violation, and the gradient `level` of each group that free variables seek."""
        _extremes(self.gradient, self.z, self.lower, self.upper, self.group, self._low, self._high)
        self.violation = max(float((self._high - self._low).max()), 0.0)
        ends = zip(self._low.tolist(), self._high.tolist(), strict=True)
        self.level = np.array([(a + b) / 2 if abs(a - b) < np.inf else 0.0 for a, b in ends])

    def free(self, among: Indices | slice = slice(None)) -> Mask:
        return (self.lower[among] < self.z[among]) & (self.z[among] < self.upper[among])

    def working_set(self, kept: Indices, size: int) -> Indices:
        """`kept`, filled up to about `size` with the worst violators."""
        chosen = np.zeros(self.size, bool)
        chosen[kept] = True
        quota = max((size - len(kept)) // (2 * self.groups), 1)
        _mark_worst(
            self.gradient, self.z, self.lower, self.upper, self.group,
            self._low, self._high, quota, chosen,
        )  # fmt: skip
        return np.flatnonzero(chosen)

    def move(
        self, gram: Gram, members: Indices, z: Floats, precision: Precision
    ) -> tuple[float, Floats]:
        """Set the members to z and update the gradient. Returns the objective's fall and the steps."""
        changed = z != self.z[members]
        moved = members[changed]
        step = z[changed] - self.z[moved]
        before = self.gradient[moved]
        level = self.level[self.group[moved]]
        self.z[moved] = z[changed]
        if self._distinct_rows is None:
            self._distinct_rows = _distinct(self.row, gram.size)
        rows, position = self._distinct_rows
        change = gram.product(rows, self.row[moved], step, precision)
        self.gradient += change if rows is self.row else change[position]
        self.gradient[moved] += self.ridge[moved] * step
        self.scan()
        return -dot(step, (before + self.gradient[moved]) / 2 - level), step

    def shrink(self, margin: float) -> Mask | None:
        """Set aside variables held on a bound by more than `margin`, if enough are. Returns the rest."""
        reduced = self.gradient - self.level[self.group]
        keep = ((self.z < self.upper) & (reduced < margin)) | (
            (self.z > self.lower) & (reduced > -margin)
        )
        if np.count_nonzero(keep) > 0.9 * self.size:
            return None
        self._whole_z[self.index] = self.z
        kept = np.flatnonzero(keep)
        for name in ("index", "z", "gradient", "lower", "upper", "ridge", "row", "group"):
            setattr(self, name, getattr(self, name)[kept])
        self._distinct_rows = None
        return keep

    def whole_z(self) -> Floats:
        self._whole_z[self.index] = self.z
        return self._whole_z

    def gap_estimate(self) -> float:
        """The duality gap that the live variables account for; a guide for progress bars only."""
        reduced, free = self.gradient - self.level[self.group], self.free()
        if self.groups == 1 and free.any():
            reduced -= np.median(reduced[free])
        room = np.where(reduced > 0, self.z - self.lower, self.upper - self.z)
        step = np.minimum(room, np.abs(reduced) / np.maximum(self.ridge, 1e-100))
        return dot(step, np.abs(reduced) - self.ridge * step / 2)


def _distinct(row: Indices, rows_in_all: int) -> tuple[Indices, Indices]:
    used = np.zeros(rows_in_all, bool)
    used[row] = True
    rows = np.flatnonzero(used)
    return (row, row) if len(rows) == len(row) else (rows, (np.cumsum(used) - 1)[row])
