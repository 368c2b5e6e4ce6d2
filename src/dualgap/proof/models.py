"""`linear_model`, and the record of its calls by which a primal's models are found again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import EPSILON, Floats, Rows, largest
from dualgap._support.lazy import Matrix, cp
from dualgap.errors import InputError
from dualgap.functionals import Functionals
from dualgap.gram import Definiteness, Gram
from dualgap.gram.general import definiteness_of
from dualgap.inputs.checks import LARGEST_VALUE, check_count
from dualgap.inputs.given import missing, taken_by
from dualgap.inputs.preparation import Preparation
from dualgap.kernel_derivatives import part_without_derivatives
from dualgap.kernels import Kernel, KernelLike, Linear, Precomputed, as_kernel

# Hashed features may be too many for w to have an entry for each.
_WIDEST = 1 << 22


class Block(NamedTuple):
    """Further functionals of a model. `node` is their G @ w, for the features `G`."""

    functionals: Functionals
    G: Matrix
    node: cp.Expression


@dataclass(frozen=True, eq=False)
class LinearModel:
    """`constraint` is f = Fw + b. A further model also has its own `kernel` and `rows`."""

    F: Matrix
    w: cp.Variable
    b: cp.Variable | None
    f: cp.Variable
    constraint: cp.Constraint
    kernel: Kernel | None
    rows: Rows
    #: Whether a further model's rows are those of X.
    on_X: bool = False
    #: What `linear_model` was given for them.
    table: Rows = None
    blocks: list[Block] = field(default_factory=list)


def second_gram(kernel: KernelLike, rows: Rows, gram: Gram | None = None) -> Gram:
    """That of a primal's further model, which has a kernel of its own; or `gram`, once it is checked."""
    kernel = as_kernel(kernel)
    gram, known = gram or kernel.gram(rows), kernel.definiteness
    if not largest(gram.diagonal) < LARGEST_VALUE:
        raise InputError(f"the values of a second model's kernel {kernel} exceed 1e100")
    doubtful = known != Definiteness.CONSTRUCTION
    if doubtful and definiteness_of(gram, known) == Definiteness.INDEFINITE:
        raise InputError(
            f"a second model's kernel {kernel} is indefinite, so the problem is not convex"
        )
    return gram


def features(kernel: Kernel, rows: Rows, gram: Gram | None = None) -> Matrix:
    """F with FFᵀ = K."""
    if isinstance(kernel, Linear):
        hashed = sparse.issparse(rows) and rows.shape[1] > max(rows.nnz, 1000)
        return rows[:, np.unique(rows.indices)] if hashed else rows
    values, vectors = np.linalg.eigh((gram or second_gram(kernel, rows)).matrix())
    keep = values >= min(4 * EPSILON * values[-1], values[-1])
    return vectors[:, keep] * np.sqrt(np.abs(values[keep]))


#: Gives the features of `count` rows of a model. It gets the model's number, that of the block (0 for
#: the model's own rows), the count, and the model's number of features if those are the rows' own.
Supply = Callable[[int, int, int, int | None], "Matrix"]


@dataclass(frozen=True, eq=False)
class Setting:
    """What F stands for: the features of `rows` under `kernel`, or for an LP its K."""

    kernel: Kernel
    rows: Callable[[], Rows]
    row_shape: tuple[int, ...]
    quadratic: bool = True
    preparation: Preparation | None = None
    #: Those of the columns of X, if it has any.
    names: Sequence[Any] | None = None


@dataclass(frozen=True, eq=False)
class _Record:
    """Without a `setting` and a `supply`, F is the rows themselves, and other features are computed."""

    F: Matrix = None
    setting: Setting | None = None
    supply: Supply | None = None
    models: list[LinearModel] = field(default_factory=list)


_record: ContextVar[_Record] = ContextVar("models")


@contextmanager
def recording(
    F: Matrix = None, setting: Setting | None = None, supply: Supply | None = None
) -> Iterator[list[LinearModel]]:
    """The models that are made inside the block."""
    token = _record.set(record := _Record(F, setting, supply))
    try:
        yield record.models
    finally:
        _record.reset(token)


def width_of(kernel: Kernel, row_shape: tuple[int, ...]) -> int | None:
    """The number of features, if they are the rows' own."""
    return row_shape[0] if isinstance(kernel, Linear) and row_shape[0] <= _WIDEST else None


def linear_model(
    F: Matrix,
    name: str = "w",
    *,
    intercept: bool = True,
    outputs: int | None = None,
    kernel: KernelLike = None,
) -> tuple[cp.Variable, cp.Variable, cp.Constraint]:
    """Make the model f = Fw + b inside a formulation's `primal`.

    The variable f holds the model's values on the training rows. It also stands for the function
    itself, in three ways.

    - `f.intercept` is b.
    - `f.at(points)` has the values at other rows, with the intercept.
    - `f.derivative(points, feature, order=1)` has the first or second derivative at those rows,
      by the feature with that number, counted from 0.

    See the guide `extending.md`.

    Args:
        F: The first argument of `primal`. With `kernel`, it may instead be rows of side data.
        name: The name of the variable w. A further model named "v" has the values `f_v`.
        intercept: Whether the model has an intercept b. If not, `f.intercept` is zero.
        outputs: The number of outputs. If it is given, w and f have this many columns and b has
            this many entries. None makes them vectors and b a number.
        kernel: The kernel of a further model, beside the main one. That model is on the rows of X
            if `F` is the primal's own argument, and otherwise on the side data.

    Returns:
        The CVXPY variables w and f, and the constraint f = Fw + b. Put that constraint in the
            problem that `primal` returns.

    Examples:
        >>> import cvxpy as cp
        >>> from dualgap import solve
        >>> from dualgap.formulations import QuadraticFormulation, linear_model
        >>> class Rising(QuadraticFormulation):
        ...     task = "regression"
        ...
        ...     def primal(self, F, y, s):
        ...         w, f, model = linear_model(F)
        ...         value = cp.sum_squares(w) / 2 + s @ cp.square(y - f)
        ...         slope = f.derivative([[0.0]], 0)
        ...         return cp.Problem(cp.Minimize(value), [model, slope >= 1])
        >>> solve(Rising(), [[0], [2]], [3, 1]).predict([[0], [2]]).round(2).tolist()
        [1.0, 3.0]
    """
    record = _record.get(_Record())
    is_further = kernel is not None or (record.models and name != "w")
    suffix, on_X = f"_{name}" if is_further else "", F is record.F
    setting, number = record.setting if on_X else None, 0
    own, rows, table = None, None, F
    if kernel is not None:
        own, number = as_kernel(kernel), 1 + sum(each.kernel is not None for each in record.models)
        rows = _rows_of_further_model(own, F, setting)
        of_rows = {"kernel": own, "rows": lambda: rows, "row_shape": rows.shape[1:]}
        setting = replace(setting, **of_rows, quadratic=True) if setting else Setting(**of_rows)
        width = width_of(own, rows.shape[1:])
        F = record.supply(number, 0, rows.shape[0], width) if record.supply else features(own, rows)
    if outputs is not None:
        check_count("outputs", outputs)
    columns = () if outputs is None else (int(outputs),)
    w = cp.Variable((F.shape[1], *columns), name=name)
    f = cp.Variable((F.shape[0], *columns), name=f"f{suffix}")
    b = cp.Variable(columns, name=f"b{suffix}") if intercept else None
    model = LinearModel(F, w, b, f, f == shifted(F @ w, b), own, rows, on_X, table)
    function = _Function(model, number, setting, record.supply if setting else None)
    f.intercept = cp.Constant(np.zeros(columns)) if b is None else b
    f.at, f.derivative = function.at, function.derivative
    record.models.append(model)
    return w, f, model.constraint


def _rows_of_further_model(kernel: Kernel, F: Matrix, setting: Setting | None) -> Rows:
    if setting is None:
        is_column = np.ndim(F) == 1 and not kernel.takes_objects
        return kernel.rows(np.reshape(F, (-1, 1)) if is_column else F)
    if isinstance(setting.kernel, Precomputed):
        raise InputError(
            f"a further model in {kernel} needs the rows of X, but X is a precomputed Gram matrix"
        )
    return kernel.rows(setting.rows())


class _Function:
    """`f.at` and `f.derivative`. Without a `setting`, the model is linear in the columns of its F."""

    def __init__(
        self, model: LinearModel, number: int, setting: Setting | None, supply: Supply | None
    ) -> None:
        self._model, self._number, self._supply = model, number, supply
        self._setting = setting or Setting(Linear(), lambda: model.F, model.F.shape[1:])

    def at(self, points: Rows) -> cp.Expression:
        """The model's values at these rows, with its intercept."""
        rows = self._prepared("f.at", self._as_table("f.at", points))
        return shifted(self._applied(Functionals(rows)), self._model.b)

    def derivative(self, points: Rows, feature: int, order: int = 1) -> cp.Expression:
        """The model's first or second derivative by one feature, at these rows."""
        kernel, preparation = self._setting.kernel, self._setting.preparation
        if culprit := part_without_derivatives(kernel):
            raise InputError(
                f"f.derivative is refused for the kernel {culprit}, which has no derivatives here; "
                "RBF, ARD, Polynomial and Linear have, and so do their sums and products"
            )
        if isinstance(order, bool) or not isinstance(order, Real) or order not in (1, 2):
            raise InputError(f"the order of f.derivative must be 1 or 2, got {order!r}")
        table = self._as_table("f.derivative", points)
        rows = self._prepared("f.derivative", table)
        is_number = isinstance(feature, Integral) and not isinstance(feature, bool)
        if not (is_number and 0 <= feature < table.shape[1]):
            raise InputError(
                f"the feature of f.derivative must be a number from 0 to {table.shape[1] - 1}, got {feature!r}"
            )
        feature, factor = preparation.derivative(table, feature) if preparation else (feature, 1.0)
        return factor**order * self._applied(Functionals(rows, int(feature), int(order)))

    def _as_table(self, name: str, points: Rows) -> Rows:
        """A list of numbers is a column if X has one feature, and otherwise one row."""
        setting = self._setting
        if not setting.quadratic or isinstance(setting.kernel, Precomputed):
            fault = "a precomputed kernel" if setting.quadratic else "a LinearFormulation"
            raise InputError(
                f"{name} needs the kernel's own functions, which {fault} does not have"
            )
        if not setting.row_shape:  # strings, or other objects
            return points
        if isinstance(points, cp.Expression):
            raise InputError(f"the points of {name} must be numbers, and not a CVXPY expression")
        own, wanted = getattr(points, "columns", None), setting.names
        if own is not None and wanted is not None and list(own) != list(wanted):
            raise InputError(
                f"the points of {name} have the columns {list(own)}, but X has {list(wanted)}"
            )
        width = (setting.preparation and setting.preparation.width) or setting.row_shape[0]
        if not hasattr(points, "columns") and not sparse.issparse(points):
            try:
                points = np.asarray(points)
            except ValueError:
                raise InputError(f"the points of {name} are rows of unequal lengths") from None
            if points.ndim < 2:
                points = points.reshape((-1, 1) if width == 1 else (1, -1))
        if points.ndim != 2 or points.shape[1] != width:
            raise InputError(
                f"the points of {name} have shape {points.shape}, but X has {width} feature{'s' * (width > 1)}"
            )
        if not points.shape[0]:
            raise InputError(f"{name} was given no points")
        return points

    def _prepared(self, name: str, table: Rows) -> Rows:
        preparation = self._setting.preparation
        try:
            return self._setting.kernel.rows(preparation(table) if preparation else table)
        except ValueError as error:
            raise InputError(f"the points of {name}, as rows of X, are refused: {error}") from None

    def _applied(self, functionals: Functionals) -> cp.Expression:
        model, setting = self._model, self._setting
        if self._supply is not None:
            width = width_of(setting.kernel, setting.row_shape)
            G = self._supply(self._number, 1 + len(model.blocks), len(functionals), width)
        elif isinstance(setting.kernel, Linear):
            G = functionals.as_linear_rows()
        else:
            raise InputError(
                f"f.at and f.derivative in the kernel {setting.kernel} need features for all the "
                "points together: state this primal with dualgap.program"
            )
        model.blocks.append(Block(functionals, G, G @ model.w))
        return model.blocks[-1].node


def shifted(outputs: cp.Expression, b: cp.Variable | None) -> cp.Expression:
    if b is None:
        return outputs
    return outputs + (
        np.ones((outputs.shape[0], 1)) @ cp.reshape(b, (1, b.size), order="C") if b.ndim else b
    )


def with_rule(
    problem: cp.Problem, rule: Callable[..., Any], y: Floats, s: Floats, given: Mapping[str, Rows]
) -> cp.Problem:
    """The primal with the constraints that `rule` makes of its variables and the data."""
    named = [("y", y), ("s", s), *((each.name(), each) for each in problem.variables())]
    named += given.items()
    known = dict(named)
    for name in taken_by(rule, known, leading=0):
        if sum(other == name for other, _ in named) > 1:
            raise InputError(
                f"the rule takes {name!r}, but several variables or columns have that name; "
                "rename one. The model's intercept is also f.intercept"
            )
    for name in missing(rule, known, leading=0):
        raise InputError(
            f"the rule takes {name!r}, which is none of {', '.join(known)}; "
            f'if it is a column, pass given={{"{name}": ...}}'
        )
    found = rule(**taken_by(rule, known, leading=0))
    if isinstance(found, Mapping):
        found = [each.set_label(name) for name, each in found.items()]
    rules = list(found) if isinstance(found, list | tuple) else [found]
    if not all(isinstance(each, cp.Constraint) for each in rules):
        raise InputError(
            f"the rule must return a constraint, or a list or dict of them; got {found!r}"
        )
    return cp.Problem(problem.objective, problem.constraints + rules)
