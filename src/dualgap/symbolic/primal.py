"""A primal in symbols: an objective and constraints that are linear in the values of its atoms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import sympy

from dualgap._support.arrays import Floats, Rows, dense
from dualgap._support.lazy import cp
from dualgap.core.instance import Instance
from dualgap.kernels import Kernel
from dualgap.proof.atoms import Atom, Huber, Norm, Power, QuadraticForm, Root, Squares, atom_of
from dualgap.proof.models import LinearModel
from dualgap.proof.trees import Node, is_matmul, kinds
from dualgap.symbolic.algebra import (
    Expression,
    Index,
    Quantity,
    Role,
    Vector,
    collected,
    known,
    quantity,
    summed,
)
from dualgap.symbolic.constants import Constants
from dualgap.symbolic.tables import Arithmetic, Table, is_known, reduced_axes
from dualgap.symbolic.tracing import simple_number


class Relation(NamedTuple):
    """`expression` ≤ 0, or = 0, for each value of its `indices`. `origin` is its variable, if any."""

    expression: Expression
    indices: tuple[Index, ...]
    is_equality: bool = False
    label: str = ""
    origin: Quantity | None = None


@dataclass
class Term:
    """`value` is the `atom` of its `arguments`, which it takes over the indices `along`.

    Without an atom it is the CVXPY `node` itself, which is a constraint if there is no value.
    """

    atom: Atom | None
    node: Node
    arguments: list[Table]
    value: Quantity | None
    along: tuple[Index, ...] = ()
    #: Its exponent, its threshold, its divisor or its matrix.
    setting: Expression = None
    #: That of the constraint in which it first occurs.
    label: str = ""


class Block(NamedTuple):
    """A model's `values` on its rows, or on further functionals.

    Their `definition` is Fw + b, but without the Fw of a model that has no coordinates.
    """

    values: Quantity
    definition: Expression


@dataclass
class Model:
    """If it `has_coordinates`, w is a variable like any other, and `rows` has the features.

    Otherwise only its `norm` is a variable, and `gram` stands for its kernel's matrix.
    """

    name: str
    kernel: Kernel
    outputs: int
    has_coordinates: bool
    is_on_rows: bool
    intercept: Quantity | None
    w: Quantity
    norm: Quantity
    gram: Quantity
    rows: Quantity
    projector: Floats | None
    blocks: list[Block] = field(default_factory=list)


class Primal:
    """minimise `objective` subject to `constraints`. `terms` has inner atoms before outer ones."""

    def __init__(self, instance: Instance) -> None:
        self.instance, self._constants = instance, Constants(instance)
        self._arithmetic, self.rows = Arithmetic(self._constants), self._constants.rows
        self._tables: dict[int, tuple[Node, Table]] = {}
        self.terms, self.constraints = list[Term](), list[Relation]()
        self._points: dict[object, Quantity] = {}
        #: The user's own.
        self.variables: list[Quantity] = []
        statement, self._label = self._constants.statement, ""
        self.models: list[Model] = []
        for number, model in enumerate(statement.models):
            self.models.append(self._model(number, model))
        self.objective = collected(self._table(statement.problem.objective.expr).entry)
        for rule in statement.problem.constraints:
            self._label = rule.label or ""
            self._add(rule)

    def _unknown(self, node: Node, wanted: str, meaning: str = "") -> Quantity:
        table = Table(0, self._arithmetic.axes(node.shape))
        made = quantity(Role.VARIABLE, wanted, meaning, indices=table.indices)
        self._tables[id(node)] = node, table._replace(entry=made.own)
        return made

    def _model(self, number: int, model: LinearModel) -> Model:
        reading, name = self.instance.reading, model.w.name()
        extension, suffix = reading.extensions[number], f"_{name}" * (number > 0)
        has_coordinates = extension is not None and extension.has_coordinates
        if model.f.ndim > 1:
            self._constants.range(model.f.shape[1], "the outputs")
        if has_coordinates:
            self._constants.range(model.w.shape[0], "the features")
        b = None if model.b is None else self._unknown(model.b, f"b{suffix}", "the intercept")
        meaning = f"the weights of the model {name}" if number else "the model's weights"
        if not self.instance.quadratic:
            meaning = meaning.replace("weights", "coefficients")
        w = quantity(Role.VARIABLE, name, meaning)
        if has_coordinates:
            w = self._unknown(model.w, name, f"{meaning}, with the linear kernel")
        norm = self._unknown(self._constants.statement.norms[number], "")
        norm.is_norm, norm.of = True, w
        is_on_rows = number == 0 or model.on_X
        meaning = "a row of X" if is_on_rows else f"a row of the model {name}"
        found = Model(
            name=name,
            kernel=model.kernel or self.instance.data.kernel,
            outputs=model.f.size // model.f.shape[0],
            has_coordinates=has_coordinates,
            is_on_rows=is_on_rows,
            intercept=b,
            w=w,
            norm=norm,
            gram=quantity(Role.DATA, f"K{suffix}", is_lazy=True),
            rows=_features(
                "x" if is_on_rows else f"x{suffix}", meaning, lambda: extension and extension.rows
            ),
            projector=reading.projectors[number],
        )
        if number and is_on_rows and not has_coordinates:
            found.rows = self.models[0].rows
        meaning = f"the value of the model {name}" if number else "the model's value"
        f = self._unknown(model.f, f"f{suffix}", meaning)
        found.blocks.append(self._block(found, model, model.f, found.rows))
        for functionals, _, node in model.blocks:
            count = len(functionals)
            self._constants.range(count, f"{count:,} further points")
            meaning = f"one of {count:,} further points" if count > 1 else "a further point"
            values = self._unknown(node, "")
            key = functionals.points.shape, np.asarray(dense(functionals.points)).tobytes()
            points = self._points.setdefault(key, quantity(Role.DATA, "u", meaning))
            values.of, values.points = f, (points, functionals)
            meaning = "a further point's features" + ", after the derivative" * bool(
                functionals.order
            )
            rows = _features("u", meaning, functionals.as_linear_rows)
            found.blocks.append(self._block(found, model, node, rows, functionals.order == 0))
            if not functionals.order:
                self._tables[id(node)] = node, self._less_intercept(node, model)
        return found

    def _block(
        self, found: Model, model: LinearModel, node: Node, rows: Quantity, with_b: bool = True
    ) -> Block:
        table, definition = self._tables[id(node)][1], sympy.S.Zero
        values = table.entry.args[0]
        values.has_rows = table.axes[0] is not None
        if with_b and model.b is not None:
            definition += self._table(model.b).on(table.axes)
        if found.has_coordinates:
            w = self._table(model.w)
            feature = Table(0, (w.axes[0] and w.axes[0].range.index(),))
            x = rows(*Table(0, table.axes[:1]).indices, *feature.indices)
            definition += summed(x * w.on((*feature.axes, *table.axes[1:])), feature.indices)
        return Block(values, definition)

    def _less_intercept(self, values: Node, model: LinearModel) -> Table:
        """Fw, where f = Fw + b has the symbol."""
        table = self._tables[id(values)][1]
        if model.b is None:
            return table
        return table._replace(entry=table.entry - self._table(model.b).on(table.axes))

    def _add(self, rule: cp.Constraint) -> None:
        kind = cp.constraints
        if isinstance(rule, kind.SOC):
            lengths = cp.norm(rule.args[1], axis=rule.axis if rule.args[1].ndim > 1 else None)
            rule = lengths <= rule.args[0]
        elif isinstance(rule, kind.NonNeg | kind.NonPos):
            rule = rule.args[0] >= 0 if isinstance(rule, kind.NonNeg) else rule.args[0] <= 0
        is_linear = isinstance(rule, kind.Inequality | kind.Equality | kind.Zero)
        if not (is_linear and all(each.is_real() for each in rule.args)):
            self._foreign(rule, None)
            return
        table, is_finite = self._table(rule.expr), np.ones(rule.shape, bool)
        for side in rule.args:
            if side.is_constant():
                is_finite = is_finite & np.isfinite(dense(side.value))
        if not is_finite.any():
            return
        if not is_finite.all():
            table = self._arithmetic.taken(table, rule.shape, np.flatnonzero(is_finite)) or table
        is_equality = not isinstance(rule, kind.Inequality)
        self.constraints.append(
            Relation(collected(table.entry), table.indices, is_equality, self._label)
        )

    def _table(self, node: Node) -> Table:
        if id(node) not in self._tables:
            self._tables[id(node)] = node, self._read(node)
        return self._tables[id(node)][1]

    def _read(self, node: Node) -> Table:
        if isinstance(node, cp.Variable):
            is_unnamed = node.name() == f"var{node.id}"
            self.variables.append(self._unknown(node, "" if is_unnamed else node.name()))
            return self._tables[id(node)][1]
        for model in self._constants.statement.models:
            if is_matmul(node) and node.args[1] is model.w and node.args[0] is model.F:
                return self._less_intercept(model.f, model)
        if node.is_constant() and not (
            is_known(node) and all(each.is_real() for each in node.args)
        ):
            axes = self._arithmetic.axes(node.shape)
            return Table(self._constants.symbols(node, axes), axes)
        if node.is_atom_affine() and all(each.is_real() for each in node.args):
            return self._arithmetic.applied(node, [self._table(each) for each in node.args])
        if (atom := atom_of(node)) is None:
            value = Table(0, self._arithmetic.axes(node.shape))
            return self._foreign(node, value)
        return self._term(atom, node)

    def _foreign(self, node: Node, value: Table | None) -> Any:
        arguments = [self._table(each) for each in real_parts(node)]
        made = value and quantity(Role.VALUE, indices=value.indices)
        fixed = [self._table(each) for each in node.args if each.is_constant() and each.is_real()]
        settings = [Vector(each.entry, *each.indices) for each in fixed]
        # Such as the k of `sum_largest`. A constraint's last is its id.
        data = list(node.get_data() or ())[: -1 if value is None else None]
        numbers = [each for each in data if isinstance(each, Real) and not isinstance(each, bool)]
        settings += [
            Vector(simple_number(float(each)) or known(Role.CONSTANT, each)())
            for each in numbers
            if each
        ]
        self.terms.append(Term(None, node, arguments, made, setting=settings, label=self._label))
        return value and made and value._replace(entry=made.own)

    def _term(self, atom: Atom, node: Node) -> Table:
        from cvxpy.atoms.elementwise.elementwise import Elementwise

        parts = atom.arguments(node)
        if isinstance(node, Elementwise):
            tables = [self._table(each) for each in parts]
            axes, along = self._arithmetic.common_axes(tables, node.shape), tuple[Index, ...]()
            tables = [Table(each.on(axes), axes) for each in tables]
        else:
            part = parts[0]
            while getattr(node, "axis", None) is None and type(part) is kinds().reshape:
                part = part.args[0]  # the order of the entries makes no difference
            own = self._table(parts[0] if isinstance(atom, QuadraticForm) else part)
            fresh = tuple(each and each.range.index() for each in own.axes)
            tables = [Table(own.on(fresh), fresh)]
            axes, along = reduced_axes(node, tables[0])
        tables = [each._replace(entry=collected(each.entry)) for each in tables]
        value = quantity(Role.VALUE, indices=Table(0, axes).indices)
        setting = self._setting(atom, node)
        self.terms.append(Term(atom, node, tables, value, along, setting, self._label))
        return Table(value.own, axes)

    def _setting(self, atom: Atom, node: Node) -> Expression:
        if isinstance(atom, Squares):
            is_divided = isinstance(node, kinds().quad_over_lin)
            return self._table(node.args[1]).entry if is_divided else sympy.S.One
        if isinstance(atom, Huber):
            return self._table(node.M).entry
        if isinstance(atom, Power | Root):
            return self._table(node.p).entry
        if isinstance(atom, Norm):
            return simple_number(atom.p) or known(Role.CONSTANT, atom.p)()
        if isinstance(atom, QuadraticForm):
            return known(Role.CONSTANT, np.squeeze(dense(atom.P)), "P")
        return None


def real_parts(node: Node) -> list[Node]:
    """Its arguments that are not constant; or where one is complex, that one's own."""
    found = []
    for part in node.args:
        if not part.is_constant():
            found += [part] if part.is_real() or not part.args else real_parts(part)
    return found


def _features(name: str, meaning: str, rows: Callable[[], Rows]) -> Quantity:
    return quantity(
        Role.DATA, name, meaning, values=lambda: np.squeeze(dense(rows())), is_lazy=True
    )
