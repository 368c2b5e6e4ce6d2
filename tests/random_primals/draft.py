"""A primal while it is being written: its units, its terms, and a point that is feasible."""

import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse

from .atoms import ATOMS, LINEAR_MAPS, Pen, flat, fold
from .samples import Dice, Sample


def evaluate(function, value):
    result = function(cp.Constant(value)).value
    return result.toarray() if scipy.sparse.issparse(result) else np.asarray(result)


def times(number, expr):
    return expr if number == 1 else number * expr


@dataclass(frozen=True)
class Quantity:
    """An expression that is `unit` times what it is in the standard problem.

    `anchor` is its standard value at one point, around which every limit and domain is placed.
    That point is therefore feasible.
    """

    expr: cp.Expression
    unit: float
    anchor: np.ndarray

    def through(self, function):
        """Apply a function that is homogeneous of degree one."""
        return Quantity(function(self.expr), self.unit, evaluate(function, self.anchor))

    def plus(self, offset):
        if not np.any(offset):
            return self
        return Quantity(self.expr + offset * self.unit, self.unit, self.anchor + offset)

    def near(self, point):
        return self.plus(np.round(point - self.anchor, 2))

    def in_unit(self, unit):
        if unit == self.unit:
            return self
        return Quantity(self.expr / (self.unit / unit), unit, self.anchor)

    def __add__(self, other):
        expr = self.expr + other.in_unit(self.unit).expr
        return Quantity(expr, self.unit, self.anchor + other.anchor)

    def __neg__(self):
        return Quantity(-self.expr, self.unit, -self.anchor)

    def __sub__(self, other):
        expr = self.expr - other.in_unit(self.unit).expr
        return Quantity(expr, self.unit, self.anchor - other.anchor)


class Units:
    """The choices that separate a raw problem from the standard one."""

    def __init__(self, seed, units, regression):
        if units not in ("raw", "standard"):
            raise ValueError(f'units must be "raw" or "standard", not {units!r}')
        self.dice = Dice(seed, "units")
        self.raw = units == "raw"
        self.wild = self.raw and self.dice.chance(2 / 3)
        self.target = self.scale(0.5, decades=9) if regression else 1.0
        self.objective = self.target ** self.dice.integer(0, 2)

    def scale(self, probability=0.8, decades=12):
        if not (self.raw and self.dice.chance(probability)):
            return 1.0
        widest = 10.0 ** (decades if self.wild else 1.5)
        return self.dice.size(1 / widest, widest)

    def calendar(self):
        """The unit and the shift of a column with a spread of one."""
        if not self.raw or self.dice.chance(0.2):
            return self.scale(), 0.0
        years = (10.0, 2000.0)
        if not self.wild:
            return years
        timestamps = (self.dice.size(2e4, 1e8), 1.7e9)
        unit = self.scale()
        return self.dice.pick([years, timestamps, (unit, unit * self.dice.size(10, 1e5))])


class Draft:
    """The state that the pieces of one primal share.

    Only `dice` decides the mathematics, and it is rolled in the same order under every keyword.
    Without `given`, the draft makes up the side columns and keeps them in `self.given`.
    """

    def __init__(self, seed, units, *, respelt=False, exact=False, given=None):
        self.seed = seed
        self.sample = Sample.draw(seed)
        self.rows = len(self.sample.X)
        self.units = Units(seed, units, self.sample.kind == "regression")
        self.dice = Dice(seed, "problem")
        self.spelling = Dice(seed, "spelling")
        self.respelt = respelt
        self.exact = exact
        self.given = {} if given is None else dict(given)
        self.description = []
        self.costs = []
        self.constraints = {}
        self.sides = []  # the side variables, as real vectors
        self.counts = {}
        self.barred = set()  # the names of pieces that may not be drawn
        self.unbounded = False
        # Set as the model is written.
        self.make_model = self.s = self.w = self.b = self.score = self.error = None

    def choose(self, role, table, shares=None):
        names = [name for name in table if name not in self.barred]
        name = self.dice.pick(names, shares and [shares[name] for name in names])
        self.description.append(f"{role}: {name}")
        return table[name]

    def fresh(self, stem):
        self.counts[stem] = self.counts.get(stem, 0) + 1
        return f"{stem}{self.counts[stem]}"

    def column(self, stem, standard, unit, shift=0.0):
        return self.given.setdefault(self.fresh(stem), standard * unit + shift)

    def variable(self, stem, unit, anchor, **attributes):
        variable = cp.Variable(np.shape(anchor), name=self.fresh(stem), **attributes)
        return Quantity(variable, unit, np.asarray(anchor))

    def no_limit(self):
        """A standard limit that stands for none."""
        # A huge limit would stop the ray of an unbounded problem.
        if self.units.wild and not self.unbounded and self.units.dice.chance(0.5):
            return self.units.dice.size(1e9, 1e30)
        return np.inf

    # Terms

    def above(self, *floors):
        shape = np.broadcast_shapes(*(getattr(floor, "shape", ()) for floor in floors))
        signed = any(np.isscalar(floor) for floor in floors) and self.spelling.chance(0.5)
        slack = cp.Variable(shape, name=self.fresh("slack"), nonneg=signed)
        for floor in floors:
            if not (signed and np.isscalar(floor)):
                self.require(slack >= floor)
        return slack

    def apply(self, atom, x, *, in_objective=True):
        # The units go inside now and then, and always where a weight would be absurd.
        inside = self.units.dice.chance(0.2)
        if atom.degree is None or inside or abs(atom.degree * np.log10(x.unit)) > 36:
            x = x.in_unit(1.0)
        respelt = self.respelt and in_objective and atom.respelt
        write = atom.respelt if respelt else atom.write
        expr = write(x.expr, Pen(x.unit, not self.exact, self.above))
        anchor = evaluate(lambda constant: atom.write(constant, Pen()), x.anchor)
        return Quantity(expr, x.unit ** (atom.degree or 0), anchor)

    def pay(self, cost, weight=1.0):
        """Add the sum of the entries to the objective."""
        total = cp.sum(cost.expr) if cost.expr.shape else cost.expr
        self.costs.append(times(weight * self.units.objective / cost.unit, total))

    def require(self, constraint):
        self.constraints[self.fresh("rule")] = constraint

    def multiplied(self, *quantities):
        """The expressions in one unit, which is sometimes an arbitrary one."""
        scale = self.units.scale(0.35)
        return [times(scale, each.in_unit(quantities[0].unit).expr) for each in quantities]

    def limit(self, x, limit, *, lower=False):
        """Require x ≤ limit, or x ≥ limit, for a limit in standard units."""
        scale = self.units.scale(0.35)
        sides = [times(scale, x.expr), scale * x.unit * limit]
        small, large = sides[::-1] if lower else sides
        style = self.dice.pick(["<=", "NonNeg", "NonPos"], [8, 1, 1])
        if style == "<=":
            self.require(small <= large)
            return
        self.description.append(f"written as: {style}")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # NonPos is deprecated
            self.require(
                cp.NonNeg(large - small) if style == "NonNeg" else cp.NonPos(small - large)
            )

    def confine(self, x, *, lower=False):
        """Limit x a little beyond the anchor, where the limit is likely to bind."""
        sign = -1 if lower else 1
        reach = sign * x.anchor
        if self.dice.chance(0.5):
            reach = reach.max()
        room = self.dice.size(0.02, 0.3)
        self.limit(x, sign * np.round(reach + room, 3), lower=lower)

    # Arguments

    def source(self):
        # The classes' outputs can rise together for free, and a term such as 1/x would follow them.
        use_error = self.dice.chance(0.6) or self.sample.kind == "classes"
        return self.error if use_error else self.score

    def entries(self, size):
        """A vector of so many affine functions of the outputs and perhaps a side variable."""
        x = self.source().through(flat)
        way = self.dice.pick(["rows", "mixture", "columns"])
        if way == "rows" and size <= x.expr.size:
            rows = self.dice.subset(x.expr.size, size)
            x = x.through(lambda x: x[rows])
        elif way == "columns":
            x = self.moments(size)
        else:
            x = self.mixed(x, size)
        if self.sides and self.dice.chance(0.4):
            x = x + self.mixed(self.dice.pick(self.sides), size)
        return x

    def mixed(self, x, size):
        mixture = self.dice.normal(size, x.expr.size) / np.sqrt(x.expr.size)
        return x.through(lambda x: mixture @ x)

    def moments(self, size):
        """The products of side columns with one output."""
        x = self.source()
        if x.expr.ndim == 2:
            output = self.dice.integer(0, x.expr.shape[1] - 1)
            x = x.through(lambda x: x[:, output])
        standard = self.dice.normal(self.rows, size) / np.sqrt(self.rows)
        unit = self.units.scale()
        columns = self.column("z", standard, unit)
        return Quantity(columns.T @ x.expr, unit * x.unit, standard.T @ x.anchor)

    def vector(self):
        way = self.dice.pick(["all", "few", "mapped"], [3, 3, 4])
        if way == "all":
            return self.source().through(flat)
        if way == "few":
            return self.entries(self.dice.integer(4, 6))
        return self.entries(8).through(self.choose("map", LINEAR_MAPS))

    def matrix(self):
        if self.sample.outputs and self.dice.chance(0.5):
            return self.source().through(lambda x: x[:4])
        return self.entries(3 * self.dice.integer(2, 4)).through(lambda x: fold(x, 3))

    def symmetric(self):
        upper = self.entries(6).through(cp.vec_to_upper_tri)
        return upper.through(lambda x: (x + x.T) / 2)

    def argument(self, kind):
        if kind == "unmapped vector":
            return self.entries(self.dice.integer(2, 8))
        if kind.endswith("vector"):
            return inside_domain(self.vector(), kind)
        if kind.endswith("matrix"):
            return inside_domain(self.matrix(), kind)
        return inside_domain(self.symmetric(), kind)

    def any_atom(self, role, kinds=tuple(ATOMS)):
        kind = self.dice.pick(kinds, [len(ATOMS[kind]) for kind in kinds])
        return kind, self.choose(role, ATOMS[kind])


def inside_domain(x, kind):
    """Shift x, if need be, until the anchor is well inside the domain of this kind of atom."""
    if kind.startswith("positive"):
        return x.plus(_lift(x.anchor.min()))
    if kind == "definite":
        return x.plus(_lift(np.linalg.eigvalsh(x.anchor)[0]) * np.eye(len(x.anchor)))
    return x


def _lift(lowest):
    return 0.0 if lowest > 0.25 else round(0.8 - float(lowest), 1)
