"""A primal, its dual and the steps between them, as lines of mathematics with a legend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import sympy

from dualgap._support.lazy import cp
from dualgap.core.instance import Instance
from dualgap.symbolic import algebra
from dualgap.symbolic.algebra import (
    Entry,
    Expression,
    Index,
    Quantity,
    Role,
    collected,
    free_in,
    in_order,
    sign_of,
    summands,
    summed,
    unknowns,
    with_value,
)
from dualgap.symbolic.conjugates import Link, named, written
from dualgap.symbolic.dual import Dual
from dualgap.symbolic.legend import legend, name_multipliers
from dualgap.symbolic.names import Names
from dualgap.symbolic.primal import Block, Model, Primal, Relation
from dualgap.symbolic.printing import Printer, is_negative
from dualgap.symbolic.program import dual_program
from dualgap.symbolic.styles import Latex, Text
from dualgap.symbolic.tidying import tidy


class Line(NamedTuple):
    """`lead` is a word such as "maximise", and `origin` the variable that the line comes from."""

    lead: str
    formula: str
    origin: str = ""


class Derivation:
    """The one object behind the `text`, the `latex` and the `program`."""

    def __init__(self, instance: Instance) -> None:
        self.primal = primal = Primal(instance)
        self.dual = dual = Dual(primal)
        tidy(dual)
        name_multipliers(dual)
        shown = [primal.objective, dual.lagrangian, dual.objective]
        shown += [each.expression for each in (*primal.constraints, *dual.constraints)]
        shown += [a.entry for term in primal.terms for a in term.arguments]
        own = in_order({each for part in shown for each in part.atoms(Quantity)})
        kept = in_order(
            unknowns(dual.objective).union(*(unknowns(r.expression) for r in dual.constraints))
        )
        of_models = [each for m in primal.models for each in (m.blocks[0].values, m.w, m.gram)]
        users = [each for each in own if each.role in (Role.PARAMETER, Role.DATA, Role.VARIABLE)]
        users = [each for each in users if not (each.points or each.is_norm)]
        self._names = Names([*of_models, *dual.of_blocks.values(), *users, *kept, *own])
        self.text, self.latex = (
            Pages(self, Printer(style, self._names, primal.models, quadratic=instance.quadratic))
            for style in (Text(), Latex())
        )

    @property
    def is_closed(self) -> bool:
        return all(term.atom is not None for term in self.primal.terms)

    @property
    def support(self) -> str:
        """Which rows are support vectors, in a sentence."""
        model, write = self.primal.models[0], self.text.write
        own = (
            self.dual.of_blocks[model.blocks[0].values]
            if self.primal.instance.quadratic
            else model.w
        )
        row = write.scope(rows := model.blocks[0].values.indices[:1])
        return f"A row is a support vector where {write.entry(own, rows, row)} is not zero."

    def legend(self) -> list[str]:
        """For the symbols that the text has shown so far."""
        return legend(self.dual, self._names, self.text.write)

    def program(self) -> cp.Problem:
        return dual_program(self.dual, lambda each: self._names.of(each).plain)


class _Sides(NamedTuple):
    """left ≤ right, or left = right."""

    left: Expression
    right: Expression
    rule: Relation


def _sides(rule: Relation, wanted: Quantity | None = None) -> _Sides:
    """One unknown by itself if there is one, or one is `wanted`; and otherwise each term where it is positive."""
    parts = summands(rule.expression)
    own = [each for each in parts if each.unknown.has(wanted)] if wanted is not None else []
    own = own or [each for each in parts if each.unknown != 1]
    if len(own) == 1 and not own[0].over and (sign := sign_of(own[0].factor, strictly=True)):
        value = collected(own[0].unknown - rule.expression / own[0].factor)
        pair = own[0].unknown, value
        return _Sides(*(pair if sign > 0 or rule.is_equality else pair[::-1]), rule)
    is_turned = all(is_negative(each.factor) for each in own)
    is_turned |= rule.is_equality and bool(own) and is_negative(min(own, key=_oldest).factor)
    if rule.is_equality or len({is_negative(each.factor) for each in own}) < 2:
        unknown = sympy.Add(*(each.whole for each in own))
        rest = collected(unknown - rule.expression)
        if is_turned:
            return _Sides(*((-unknown, -rest) if rule.is_equality else (-rest, -unknown)), rule)
        return _Sides(unknown, rest, rule)
    left = sympy.Add(*(each.whole for each in parts if not is_negative(each.factor)))
    return _Sides(left, collected(left - rule.expression), rule)


def _oldest(part: algebra.Summand) -> int:
    return min(each.dummy_index for each in unknowns(part.unknown))


class Pages:
    """The parts of a derivation in one style."""

    def __init__(self, derivation: Derivation, write: Printer) -> None:
        self._primal, self._dual, self.write = derivation.primal, derivation.dual, write
        self._signs, self._prose = write.style.signs, write.style.prose

    def _formula(self, *parts: Expression | str, indices: Sequence[Index] = ()) -> str:
        """Expressions with signs between them."""
        expressions = [sympy.S(each) for each in parts if not isinstance(each, str)]
        free = set[Index]().union(*map(free_in, expressions))
        own = [each for each in dict.fromkeys([*indices, *in_order(free)]) if each in free]
        scope = self.write.scope(own)
        text = " ".join(
            self._signs(each) if isinstance(each, str) else self.write(each, scope)
            for each in parts
        )
        limits = [self.write.running(each, scope) for each in own if each.range.subset]
        return text + (self._prose(" for ") + ", ".join(limits) if limits else "")

    def _origin(self, rule: Relation) -> str:
        own = rule.origin
        if own is None or own in self._dual.of_blocks:
            return ""
        return self.write.factor(algebra.Vector(own.own, *own.indices), {})

    def _constraints(self, rules: Sequence[Relation], *, is_dual: bool) -> Iterator[Line]:
        """Two bounds on one thing make one line."""
        betas: dict[Any, Quantity] = self._dual.of_blocks if is_dual else {}
        left = [
            _sides(rule, betas.get(rule.origin) if rule.is_equality else None) for rule in rules
        ]
        while left:
            one = left.pop(0)
            parts = [one.left, "=" if one.rule.is_equality else "≤", one.right]
            origin = self._origin(one.rule)
            for other in [] if one.rule.is_equality else left:
                if chain := _chain(one, other):
                    left.remove(other)
                    parts, origin = chain, ""
                    break
            if parts[1] == "≤" and len(parts) == 3 and not unknowns(one.left):
                parts = [one.right, "≥", one.left]
            if isinstance(one.rule.expression, algebra.KernelNorm):
                parts = [algebra.PowerOver(one.left, 1, 2), "=", sympy.S.Zero]
            yield Line("", self._formula(*parts, indices=one.rule.indices), origin)

    def _problem(self, lead: str, value: Expression, lines: list[Line]) -> list[Line]:
        first = [each._replace(lead="subject to") for each in lines[:1]]
        return [Line(lead, self._formula(value)), *first, *lines[1:]]

    def dual(self) -> list[Line]:
        dual = self._dual

        def place(rule: Relation) -> int:
            return 0 if rule.origin in dual.of_blocks and rule.is_equality else 1 + rule.is_equality

        lines = list(self._constraints(sorted(dual.constraints, key=place), is_dual=True))
        lines = self._problem("maximise", dual.objective, lines)
        if dual.objective.has(algebra.BinaryEntropy):
            log = self.write.style.word("log")
            definition = self._signs(f"h(p) = −p {log} p − (1 − p) {log}(1 − p)")
            lines.append(Line("where", definition))
        return lines

    def _with_atoms(self, expression: Expression) -> Expression:
        for term in reversed(self._primal.terms):
            if term.value is not None:
                expression = with_value(expression, term.value, written(term))
        return expression

    def primal(self) -> list[Line]:
        primal = self._primal
        rules = [r._replace(expression=self._with_atoms(r.expression)) for r in primal.constraints]
        lines = list(self._constraints(rules, is_dual=False))
        for model in primal.models:
            if model.projector is not None:
                lines.append(Line("", self._formula(named("projected", model.w()), "=", model.w())))
        for term in primal.terms:
            if term.value is None:
                lines.append(Line("", self._formula(self._with_atoms(written(term)))))
        return self._problem("minimise", self._with_atoms(primal.objective), lines)

    def _feature(self, model: Model, block: Block) -> Expression:
        values = block.values
        return named("feature", model.gram, Entry(values, *values.indices[: values.has_rows]))

    def _outputs(self, model: Model, block: Block) -> Expression:
        """Fw + b, on one block."""
        if model.has_coordinates:
            return block.definition
        outputs = block.values.indices[block.values.has_rows :]
        if not self._primal.instance.quadratic:
            row, other = block.values.indices[0], self._primal.rows.index()
            return (
                summed(model.gram(row, other) * model.w(other, *outputs), [other])
                + block.definition
            )
        return named("inner", model.w(*outputs), self._feature(model, block)) + block.definition

    def definitions(self) -> list[Line]:
        """Of the models' values on the rows."""
        return [
            Line(
                "where" * (not k),
                self._formula(m.blocks[0].values.own, "=", self._outputs(m, m.blocks[0])),
            )
            for k, m in enumerate(self._primal.models)
        ]

    def lagrangian(self) -> list[Line]:
        """A line for each multiplier."""
        dual, models = self._dual, self._primal.models
        parts = summands(dual.lagrangian)
        alone = sum(
            e.whole for e in parts if all(q.role != Role.MULTIPLIER for q in unknowns(e.unknown))
        )
        for model in models:
            if model.name in dual.ridges:
                alone += dual.ridges[model.name] / 2 * algebra.PowerOver(model.norm.own, 1, 2)
        lines = [alone] if alone != 0 else []
        for lam in dual.multipliers:
            if (factor := algebra.slope(parts, lam)) != 0:
                own = factor if len(summands(factor)) == 1 else algebra.Bracket(factor)
                lines.append(summed(lam.own * own, lam.indices))
        lines += [each.rest for each in dual.conjugates if each.rest != 0]
        for model in models:
            for block in model.blocks:
                beta, apart = (
                    dual.of_blocks[block.values],
                    block.values.own - self._outputs(model, block),
                )
                lines.append(summed(beta.own * algebra.Bracket(apart), beta.indices))
        texts = [self._formula(each) for each in lines]
        minus = self._signs("−")
        texts[1:] = [
            f"{minus} {each[1:]}" if each.startswith(minus) else f"+ {each}" for each in texts[1:]
        ]
        signs = [Relation(-m.own, m.indices) for m in dual.of_constraints if not m.rule.is_equality]
        signs += [rule for each in dual.conjugates for rule in each.constraints]
        domain = list(self._constraints(signs, is_dual=True))
        return [
            *(Line("" if k else "L =", each) for k, each in enumerate(texts)),
            *(each._replace(lead="" if k else "with") for k, each in enumerate(domain)),
        ]

    def _sum_of_features(self, model: Model) -> Expression:
        total = sympy.S.Zero
        outputs = model.blocks[0].values.indices[model.blocks[0].values.has_rows :]
        for block in model.blocks:
            rows = block.values.indices[: block.values.has_rows]
            beta = self._dual.of_blocks[block.values](*rows, *outputs)
            total += summed(beta * self._feature(model, block), rows)
        return total

    def stationarity(self) -> list[Line]:
        dual, lines = self._dual, []
        for model in self._primal.models:
            origin = self.write.factor(algebra.Vector(model.w.own, *model.w.indices), {})
            if model.name in dual.ridges:
                outputs = model.blocks[0].values.indices[model.blocks[0].values.has_rows :]
                left = dual.ridges[model.name] * model.w(*outputs)
                total = self._sum_of_features(model)
                total = total if model.projector is None else named("projected", total)
                lines.append(Line("", self._formula(left, "=", total), origin))
            elif model.name in dual.limits:
                lines.append(
                    Line(
                        "", self._formula(dual.length(model), "≤", dual.limits[model.name]), origin
                    )
                )
        for rule in dual.stationarity:
            assert rule.origin is not None
            if rule.expression != 0:
                left, right, _ = _sides(rule, dual.of_blocks.get(rule.origin))
                scope = self.write.scope(rule.indices)
                lines.append(
                    Line("", self._formula(left, "=", right), self.write(rule.origin.own, scope))
                )
        return lines

    def _link(self, link: Link) -> Line:
        parts = [self._with_atoms(link.left), "=", self._with_atoms(sympy.S(link.right))]
        if link.positive is not None:
            positive = collected(self._with_atoms(link.positive))
            left, right, _ = _sides(Relation(-positive, ()))
            condition = [left, "<", right] if unknowns(left) else [right, ">", left]
            parts += [self._prose(" if "), *condition]
        return Line("", self._formula(*parts))

    def removed(self) -> list[Line]:
        return [self._link(each) for each in self._dual.removed]

    def models(self) -> list[Line]:
        """Each as a function of a new row."""
        dual, style, lines = self._dual, self.write.style, []
        for model in self._primal.models:
            outputs = model.blocks[0].values.indices[model.blocks[0].values.has_rows :]
            b = 0 if model.intercept is None else model.intercept(*outputs)
            scope = self.write.scope(outputs)
            new_row = f"({self.write.entry(model.rows, (), scope)})"
            value = self.write.entry(model.blocks[0].values, outputs, scope) + new_row
            feature = named("feature", model.gram, Entry(model.blocks[0].values))
            if model.has_coordinates:
                j = model.w.indices[: len(model.w.indices) - len(outputs)]
                right = summed(model.rows(*j) * model.w(*j, *outputs), j)
            elif not self._primal.instance.quadratic:
                row = self._primal.rows.index()
                right = summed(
                    model.w(row, *outputs)
                    * named("kernel", model.gram, model.rows(row), model.rows()),
                    [row],
                )
            else:
                total = self._sum_of_features(model)
                total = total if model.projector is None else named("projected", total)
                if model.name in dual.ridges:
                    scale = 1 / dual.ridges[model.name]
                else:  # w is the multiple of Σβφ that has its length
                    scale = named("ratio", model.norm.own, dual.length(model))
                right = scale * named("inner", total, feature)
                if len(model.blocks) == 1 and model.projector is None:
                    beta = dual.of_blocks[model.blocks[0].values]
                    kernel = named(
                        "kernel", model.gram, model.rows(*beta.indices[:1]), model.rows()
                    )
                    right = scale * summed(beta.own * kernel, beta.indices[:1])
            lines.append(Line("", f"{value} {style.signs('=')} {self.write(right + b, scope)}"))
        return lines

    def slackness(self) -> list[Line]:
        links = [
            Link(lam.own, sympy.S.Zero, -lam.rule.expression)
            for lam in self._dual.of_constraints
            if not lam.rule.is_equality
        ]
        links += [link for each in self._dual.conjugates for link in each.links]
        return [self._link(each) for each in links]


def _chain(one: _Sides, other: _Sides) -> list[Expression | str] | None:
    """a ≤ x ≤ b, from a ≤ x and x ≤ b."""
    if other.rule.is_equality or len(one.rule.indices) != len(other.rule.indices):
        return None
    names = dict(zip(other.rule.indices, one.rule.indices, strict=True))
    own = _Sides(other.left.xreplace(names), other.right.xreplace(names), other.rule)
    for low, high in ((one, own), (own, one)):
        if low.right == high.left and unknowns(low.right):
            return [low.left, "≤", low.right, "≤", high.right]
    return None


def as_text(lines: Sequence[Line]) -> list[str]:
    width = max((len(each.formula) for each in lines if each.origin), default=0)
    return [
        f"{lead:<12}{formula:<{width}}    (from {origin})" if origin else f"{lead:<12}{formula}"
        for lead, formula, origin in lines
    ]


def as_latex(lines: Sequence[Line], apart: int = 0) -> str:
    """There is more space after the first `apart` lines."""
    rows = []
    for lead, formula, origin in lines:
        first = lead if lead.endswith("=") else rf"\text{{{lead}}}" * bool(lead)
        rows.append(rf"{first}\quad &{formula}" + rf"\qquad(\text{{from }}{origin})" * bool(origin))
    parts = [r"\\ ".join(each) for each in (rows[:apart], rows[apart:]) if each]
    return r"\begin{aligned}" + r"\\[8pt] ".join(parts) + r"\end{aligned}"
