"""States a primal, and gives each of its constants in symbols."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import sympy

from dualgap._support.arrays import Floats, Indices, Rows, dense
from dualgap._support.lazy import cp
from dualgap.core.formulation import Formulation
from dualgap.core.instance import Instance
from dualgap.inputs.given import with_given
from dualgap.proof.models import LinearModel
from dualgap.proof.norms import as_norm
from dualgap.proof.reading import without_models
from dualgap.proof.statement import stated
from dualgap.proof.trees import Node, Rewriter, is_matmul, kinds, nodes, signed_variable
from dualgap.symbolic.algebra import (
    Expression,
    Index,
    Quantity,
    Range,
    Role,
    Selection,
    known,
    numbers,
    quantity,
)
from dualgap.symbolic.tracing import Trace, simple_number

# Values are moved by about this share.
_NUDGE = 1e-3


class Statement(NamedTuple):
    """A primal without its models' own constraints, and with a variable in `norms` for each ‖w‖."""

    problem: cp.Problem
    models: list[LinearModel]
    norms: list[cp.Variable]

    def constants(self) -> list[Node]:
        """Those of its trees, and of its atoms' settings."""
        roots = [self.problem.objective.expr, *self.problem.constraints]
        settings = [
            getattr(node, name)
            for node in nodes(roots)
            for kind, name in ((kinds().huber, "M"), (kinds().power, "p"))
            if isinstance(node, kind)
        ]
        return [
            each
            for each in nodes([*roots, *settings])
            if isinstance(each, cp.Constant | cp.Parameter) and each.value is not None
        ]


def _statement(
    instance: Instance, formulation: Formulation, y: Any, s: Any, given: Any
) -> Statement:
    reading = instance.reading

    def features(rows: int, width: int | None) -> Any:
        return cp.Parameter((rows, width or 7), name="F")

    def primal(F: Any) -> cp.Problem:
        return with_given(formulation.primal, given, F, y, s)

    source = reading.source
    posed = instance if len(s) == instance.size else instance.part(slice(len(s)))
    problem, models = stated(
        primal,
        features(len(s), source.width()),
        posed.setting,
        lambda _, __, *size: features(*size),
    )
    problem = without_models(problem, models, source)[0]
    norms = [signed_variable((), None) for _ in models]
    arithmetic = kinds().add | kinds().multiply | kinds().divide | kinds().negation

    def replace(node: Node) -> Node | None:
        for model, t, own in zip(models, norms, reading.extensions, strict=True):
            # A factor outside the norm may be a parameter, so it is left as it is.
            is_candidate = not (isinstance(node, arithmetic) or (own and own.has_coordinates))
            if (
                is_candidate
                and (norm := as_norm(node, model.w, t, source.quadratic, rewrite)) is not None
            ):
                return norm
            if is_matmul(node) and node.args[1] is model.w:
                return node
        return None

    rewrite = Rewriter(replace)
    rules = [rewrite(rule) for rule in problem.constraints]
    rules += [rule for variable in problem.variables() for rule in _declared(variable)]
    return Statement(cp.Problem(cp.Minimize(rewrite(problem.objective.expr)), rules), models, norms)


def _declared(variable: cp.Variable) -> list[cp.Constraint]:
    """The constraints that a variable's attributes stand for."""
    declared, rules = variable.attributes, list(variable.domain)
    if variable.ndim == 2 and (declared["symmetric"] or declared["PSD"] or declared["NSD"]):
        rules.append(variable == variable.T)
    if declared["diag"] or declared["sparsity"]:
        is_zero = np.ones(variable.shape, bool)
        is_zero[np.diag_indices_from(is_zero) if declared["diag"] else variable.sparse_idx] = False
        rules.append(cp.multiply(1.0 * is_zero, variable) == 0)
    return rules


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))
    )


class Constants:
    """The primal's `statement`, with the ranges of its indices and the symbols for its constants."""

    def __init__(self, instance: Instance) -> None:
        self._instance, size = instance, instance.size
        self._count = known(Role.PARAMETER, size, "n", "the number of rows")
        self.rows = Range(size, "the rows", count=self._count())
        self._ranges, self._selections = {size: self.rows}, dict[Any, Quantity]()
        self._parts: dict[tuple[Quantity, bytes], Quantity] = {}
        self._letters: list[Quantity] = []
        self._moved: dict[int, Floats] = {}
        y, s, given = instance.y, instance.s, instance.given
        self._formulation = formulation = instance.formulation._without_loops()
        self.statement = _statement(instance, formulation, y, s, given)

        names = [*formulation._parameters(), "the weights"]
        if not self._trace_with(names):  # some cannot be moved, as a count cannot
            movable = [name for name in names if self._trace_with([name])]
            whole = [n for n, value in formulation._parameters().items() if type(value) is int]
            counts = [n for n in whole if n not in movable and self._trace_with([n], [n])]
            choices: list[list[str]] = [movable + counts, movable, []]
            if not any(self._trace_with(each, counts) for each in choices):
                self._trace = Trace(self._count, self._part)
        fewer = {name: each[:-1] for name, each in given.items()}
        self._with_fewer_rows = self._beside(
            lambda: _statement(instance, formulation, y[:-1], s[:-1], fewer)
        )

    def _beside(self, state: Callable[[], Statement]) -> dict[int, Floats] | None:
        """Another statement's constants, by the id of ours in the same place; or None if it differs."""
        ours = self.statement.constants()
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                theirs = state().constants()
        except (
            Exception
        ):  # the user's own code may fail in any way on values that it did not expect
            return None
        if [each.ndim for each in ours] != [each.ndim for each in theirs]:
            return None
        return {id(a): b.value for a, b in zip(ours, theirs, strict=True)}

    def _trace_with(self, names: list[str], counts: Sequence[str] = ()) -> bool:
        """Whether the primal keeps its form when these parameters are traced. `counts` stay whole."""
        instance, trace = self._instance, Trace(self._count, self._part)
        random = np.random.default_rng(0)

        def moved(values: Any, symbol: Quantity) -> Any:
            nudges = _NUDGE * random.uniform(0.5, 1, np.shape(values))
            return trace.of(np.where(values == 0, nudges, values * (1 - nudges))[()], symbol)

        def parameter(name: str, value: Any, meaning: str = "") -> Any:
            if name in counts:
                trace.of(value + 1, known(Role.PARAMETER, value, name))
                return value + 1
            if _is_number(value):
                return moved(value, known(Role.PARAMETER, value, name, meaning))
            if (
                isinstance(value, tuple | list)
                and value
                and all(isinstance(v, float) for v in value)
            ):
                own = [
                    parameter(f"{name}{k}", each, f"entry {k} of the parameter {name}")
                    for k, each in enumerate(value, 1)
                ]
                whole = known(Role.PARAMETER, value, name)
                # NumPy makes a plain array of them, so the usual things to do with that are foreseen.
                table = np.array(own, float)
                for numbers_, formula in (
                    (table, whole),
                    (table - 1, whole - 1),
                    (1 - table, 1 - whole),
                ):
                    trace.of(numbers_, formula)
                return type(value)(own)
            if isinstance(value, np.ndarray) and value.dtype.kind == "f":
                return trace.of(value, known(Role.PARAMETER, value, name))
            return value

        def column(name: str, values: Rows, meaning: str) -> Any:
            is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "iuf"
            return (
                trace.of(values, known(Role.DATA, values, name, meaning)) if is_numeric else values
            )

        def state() -> Statement:
            own = instance.formulation._parameters()
            changed = {name: parameter(name, own[name]) for name in names if name in own}
            changed = {name: each for name, each in changed.items() if each is not own[name]}
            weights = known(Role.DATA, instance.s, "s", "the row's weight")
            weights.total = known(Role.PARAMETER, instance.s.sum(), "S", "the sum of the weights")()
            weights.is_binary = False
            s = (
                moved(instance.s, weights)
                if "the weights" in names
                else trace.of(instance.s, weights)
            )
            given = {n: column(n, v, f"the given column {n}") for n, v in instance.given.items()}
            y = column("y", instance.y, _meaning_of_y(instance))
            if instance.formulation.self_similarity(instance.s):  # it may be the same on all rows
                y = moved(instance.y, y.formula)
            return _statement(instance, self._formulation.with_parameters(**changed), y, s, given)

        if (found := self._beside(state)) is not None:
            self._trace, self._moved = trace, found
        return found is not None

    def range(self, size: int, meaning: str = "") -> Range:
        """The first that was given this size."""
        return self._ranges.setdefault(size, Range(size, meaning or f"{size:,} entries"))

    def selection(self, source: Range, chosen: Indices) -> Quantity:
        """Its 0 and 1, by the entry of the result if there are several, and by that of the source."""
        if (key := (source.size, chosen.shape, chosen.tobytes())) not in self._selections:
            own, y = Selection(source, chosen), self._instance.y
            for label in np.unique(y) if self._instance.classes is not None else ():
                if source is self.rows and np.array_equal(np.flatnonzero(y == label), chosen):
                    own.meaning = f"the rows with y = {label:g}".replace("-", "−")
            self._selections[key] = quantity(Role.CONSTANT, selection=own, values=own.matrix)
        return self._selections[key]

    def _part(self, whole: Quantity, chosen: Indices) -> Quantity:
        if (key := (whole, chosen.tobytes())) not in self._parts:
            picked = self.selection(self.range(len(whole.values())), chosen).selection
            self._parts[key] = part = known(whole.role, whole.values()[chosen])
            part.part_of, part.is_sign = (whole, picked), whole.is_sign  # type: ignore[assignment]
        return self._parts[key]

    def symbols(self, node: Node, axes: tuple[Index | None, ...]) -> Expression:
        """A constant's entries, with these indices for its axes."""
        values = np.reshape(dense(node.value), node.shape).astype(float)
        if isinstance(node, cp.Parameter) and node.name() != f"param{node.id}":
            own = known(
                Role.PARAMETER, np.squeeze(values), node.name(), f"the cp.Parameter {node.name()}"
            )
            return own(*(each for each in axes if each is not None))
        moved = dense(self._moved.get(id(node), values))
        moved = np.reshape(moved, node.shape) if np.size(moved) == values.size else values
        # An axis along which nothing varies needs no index.
        varies = [bool(np.ptp(moved, k).any() or np.ptp(values, k).any()) for k in range(node.ndim)]
        at = tuple(slice(None) if each else 0 for each in varies)
        indices = [index for index, each in zip(axes, varies, strict=True) if each]
        values, moved = np.asarray(values[at]), np.asarray(moved[at])
        fewer = np.ravel(dense((self._with_fewer_rows or {}).get(id(node), np.nan)))[0]
        if (
            not indices
            and values == moved
            and (number := self._number(float(values), fewer)) is not None
        ):
            return number
        for laid, order in ((moved, indices), (moved.T, indices[::-1])):
            if (formula := self._trace.formula_of(laid)) is not None:
                if fewer == values.flat[0]:  # a number that only happens to be n
                    formula = formula.xreplace({self._count: sympy.S(self._instance.size)})
                found = _with_indices(formula, order)
                is_centred = indices and any(_is_mean(each) for each in formula.atoms(Quantity))
                if np.allclose(numbers(found, indices), values, 1e-12, 0):
                    if not is_centred:
                        return found
                    return self._letter(values, indices, definition=(found, indices))
        return self._letter(values, indices)

    def _number(self, value: float, with_fewer_rows: float) -> Expression | None:
        """A literal number; or a multiple of n or 1/n, if it changes with the rows as that does."""
        n = self._instance.size
        for power in (1, -1) if value else ():
            share = simple_number(value / n**power)
            if share is not None and np.isclose(
                with_fewer_rows, float(share) * (n - 1) ** power, 1e-12, 0
            ):
                return share * self._count() ** power
        return simple_number(value)

    def _letter(self, values: Floats, indices: list[Any], definition: Any = None) -> Expression:
        values = np.nan_to_num(values, posinf=0.0, neginf=0.0)  # an infinite limit is left out
        for letter in self._letters:
            for sign in (1, -1):
                if np.array_equal(sign * letter.values(), values):
                    return sign * letter(*indices)
        self._letters.append(letter := known(Role.CONSTANT, values))
        letter.definition = definition
        if self._instance.labels == "classes" and values.shape[:1] == self._instance.y.shape:
            is_own = self._instance.y[:, None] == np.arange(values.shape[-1])
            for own, wanted, verb in ((is_own, "delta", "is"), (~is_own, "d", "is not")):
                if np.array_equal(own, values):
                    letter.wanted, letter.meaning = (
                        wanted,
                        f"1 if the row {verb} in that class, and otherwise 0",
                    )
        if self._instance.labels == "levels" and values.shape[:1] == self._instance.y.shape:
            is_above = self._instance.y[:, None] > np.arange(values.shape[-1])
            if np.array_equal(np.where(is_above, 1, -1), values):
                letter.meaning = "1 if the row's level is above that threshold, and otherwise −1"
        return letter(*indices)


def _is_mean(symbol: Quantity) -> bool:
    return symbol.meaning.startswith("the mean")


def _with_indices(formula: Expression, indices: list[Any]) -> Expression:
    entries = {q: q(*indices) if q.values().ndim else q() for q in formula.atoms(Quantity)}
    return formula.xreplace(entries)


def _meaning_of_y(instance: Instance) -> str:
    if instance.formulation.self_similarity(instance.s):
        return "the row's target, a multiple of k(x, x)"
    if instance.formulation.task != "classification":
        return "the row's target"
    return "the row's label, ±1" if instance.labels == "signs" else "the number of the row's class"
