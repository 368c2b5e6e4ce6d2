"""Writes expressions, in either style."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

import sympy

from dualgap.symbolic import algebra
from dualgap.symbolic.algebra import (
    Entry,
    Expression,
    Index,
    Quantity,
    Role,
    Selection,
    Summand,
    bound_in,
    free_in,
    in_order,
    summands,
    unknowns,
)
from dualgap.symbolic.conjugates import name_of
from dualgap.symbolic.names import Name, Names
from dualgap.symbolic.primal import Model
from dualgap.symbolic.styles import Text

#: How each index is written.
Scope: TypeAlias = dict[Index, str]


def is_negative(factor: Expression) -> bool:
    """Whether it is written with a minus sign."""
    return bool(factor.as_coeff_Mul()[0] < 0)


def _order(part: Summand) -> tuple[object, ...]:
    own = in_order(unknowns(part.unknown))
    is_kernel, is_curved = part.unknown.has(algebra.KernelNorm), not isinstance(part.unknown, Entry)
    is_norm = any(each.is_norm for each in own)
    first = own[0].dummy_index if own else -1
    is_last = is_kernel or any(each.meaning == "the intercept" for each in own)
    return not is_norm, is_negative(part.factor), is_last, bool(own) and is_curved, first


def _regrouped(parts: list[Summand]) -> list[Summand]:
    """(y − ε)α − (y + ε)α* is taken apart, to be written y(α − α*) − ε(α + α*)."""
    are_many = sum(isinstance(each.factor, sympy.Add) and each.unknown != 1 for each in parts) > 1
    found = []
    for part in parts:
        has_selections = any(each.selection for each in part.factor.atoms(Quantity))
        if has_selections:
            terms = sympy.Add.make_args(sympy.expand_mul(part.factor, deep=False))
        else:
            terms = (
                sympy.Add.make_args(part.factor) if are_many or part.unknown == 1 else [part.factor]
            )
        found += [part._replace(factor=term) for term in terms]
    return found


def _with_positive_brackets(part: Summand) -> Summand:
    """−(τ − 1) is written (1 − τ), and a negative bracket never divides."""
    for each in sympy.Mul.make_args(part.factor):
        base, power = each.as_base_exp()
        is_turned = power == -1 or (power == 1 and is_negative(part.factor))
        if (
            is_turned
            and isinstance(base, sympy.Add)
            and not free_in(base)
            and algebra.sign_of(base) < 0
        ):
            return part._replace(factor=(-part.factor / each) * (-base) ** power)
    return part


def _lifted(part: Summand) -> Summand:
    """With any data that a function is multiplied or divided by among the factors."""
    factor, node, over = part
    if isinstance(node, algebra.PowerOver) and node.args[2] in (-1, 3, 4):
        a, c, q = node.args
        if not unknowns(c) and not c.has(algebra.Sum):
            return Summand(factor * c ** (1 - q), node.func(a, 1, q), over)
    if (
        isinstance(node, algebra.PowerOver | algebra.FormOver)
        and node.args[-1 if node.func is algebra.FormOver else 1] != 1
    ):
        is_form = isinstance(node, algebra.FormOver)
        divisor = node.args[2 if is_form else 1]
        if (
            (is_form or node.args[2] == 2)
            and not unknowns(divisor)
            and not divisor.has(algebra.Sum)
        ):
            plain = node.func(*node.args[:2], 1) if is_form else node.func(node.args[0], 1, 2)
            return Summand(factor / divisor, plain, over)
    return part


class Printer:
    """`functions` collects the names of those that the legend must define."""

    def __init__(
        self, style: Text, names: Names, models: Sequence[Model], *, quadratic: bool
    ) -> None:
        self.style, self._names, self._quadratic = style, names, quadratic
        self._models, self.functions = {model.gram: model for model in models}, set[str]()

    def scope(self, indices: Sequence[Index], outer: Scope | None = None) -> Scope:
        scope = dict(outer or {})
        for index in indices:
            letter = self.style.symbol(self._names.of_range(index.range))
            while letter in (text for other, text in scope.items() if other != index):
                letter += self.style.signs("′")
            scope[index] = letter
        return scope

    def running(self, index: Index, scope: Scope) -> str:
        """As it stands under a Σ."""
        if (subset := index.range.subset) is None:
            return scope[index]
        return f"{scope[index]} {self.style.signs('∈')} {self._set(subset)}"

    def _set(self, subset: Selection) -> str:
        return self.style.symbol(self._names.of_selection(subset, as_set=True))

    def __call__(self, expression: Expression, scope: Scope) -> str:
        groups = defaultdict[tuple[object, ...], list[Summand]](list)
        parts = [
            _with_positive_brackets(_lifted(each)) for each in _regrouped(summands(expression))
        ]
        for part in sorted(parts, key=_order):
            size = -part.factor if is_negative(part.factor) else part.factor
            is_alone = (
                not isinstance(part.unknown, Entry)
                or _selections(size)
                or (size == 1 and not part.over)
            )
            groups[(part,) if is_alone else (size, part.over)].append(part)
        text = ""
        for first, *others in groups.values():
            if others:
                inner = sum(each.factor / first.factor * each.unknown for each in (first, *others))
                first = first._replace(unknown=algebra.Bracket(inner))
            sign = "−" if is_negative(first.factor) else "+"
            written = self._summand(
                first._replace(factor=-first.factor if sign == "−" else first.factor), scope
            )
            text += (
                f" {self.style.signs(sign)} {written}"
                if text
                else self.style.signs(sign).strip("+") + written
            )
        return text or "0"

    def _summand(self, part: Summand, outer: Scope) -> str:
        style = self.style
        scope, under, indicators = self._contracted(part, outer)
        number, rest = part.factor.as_coeff_Mul()
        factors = [
            each for each in sympy.Mul.make_args(rest) if each != 1 and not _selections(each)
        ]
        kernels = [each for each in factors if isinstance(each, algebra.Named)]
        factors = [each for each in factors if each not in kernels]
        outside = [each for each in factors if not free_in(each) & set(part.over)]
        inside = [each for each in factors if each not in outside]
        last = (
            []
            if part.unknown == 1
            else sorted(sympy.Mul.make_args(part.unknown), key=lambda e: not isinstance(e, Entry))
        )
        last += kernels
        if not under:
            return self._product(
                number, factors, [*indicators, *(self.factor(e, scope) for e in last)], scope
            )
        is_free = not any(free_in(each) & set(part.over) for each in last)
        unknown = [self.factor(each, scope) for each in last]
        if any(_is_below(each) for each in inside):  # one fraction reads better than two
            number, outside, inside, inner_number = sympy.S.One, [], factors, number
        else:
            inner_number = sympy.S.One
        body = self._product(inner_number, inside, indicators + ([] if is_free else unknown), scope)
        front = self._product(number, outside, unknown if is_free else [], scope, before_sum=True)
        return style.product(
            [*([] if front == "1" else [front]), style.operator("sum", under) + body]
        )

    def _product(
        self,
        number: Expression,
        factors: list[Expression],
        last: list[str],
        scope: Scope,
        *,
        before_sum: bool = False,
    ) -> str:
        style = self.style
        factors = sorted(factors, key=_data_order)
        top = [self.factor(each, scope) for each in factors if not _is_below(each)] + last
        bottom = [self.factor(1 / each, scope) for each in factors if _is_below(each)]
        if number.q > 100 or number.p > 99_999:
            top.insert(0, self._decimal(number))
        elif number.q > 1 and not bottom and (before_sum or (top and number.q <= 4)):
            top.insert(0, style.ratio(number.p, number.q))
        else:
            top = [str(number.p)] * (number.p != 1) + top
            bottom = [str(number.q)] * (number.q != 1) + bottom
        return (
            style.fraction(style.product(top or ["1"]), bottom)
            if bottom
            else style.product(top or ["1"])
        )

    def _decimal(self, number: Expression) -> str:
        digits, _, exponent = f"{float(number):.12g}".partition("e")
        if len(digits.strip("0.")) > 7:  # it does not end
            return self.style.ratio(number.p, number.q)
        if not exponent:
            return digits
        power = self.style.high("10", self.style.signs(str(int(exponent)).replace("-", "−")))
        return power if digits == "1" else f"{digits}{self.style.signs('×')}{power}"

    def _contracted(self, part: Summand, outer: Scope) -> tuple[Scope, list[str], list[str]]:
        """A selection is written into the indices where it can be.

        Returns the scope, what stands under the Σ, and the conditions that are left as factors.
        """
        over = sorted(part.over, key=lambda each: each.range.meaning != "the rows")
        replaced, conditions = {}, []
        for entry in _selections(part.factor):
            selection, (*result, source) = entry.args[0].selection, entry.args[1:]
            is_simple = result and (
                result[0].range.subset is selection or selection.shift is not None
            )
            if source in over:
                replaced[source] = entry
            elif is_simple and result[0] in over:
                replaced[result[0]] = entry
            else:
                conditions.append(entry)
            over = [each for each in over if each not in replaced]
        scope, indicators = self.scope(over, outer), []

        def written(index: Index) -> str:
            if index in replaced:
                entry = replaced.pop(index)
                selection, (*result, source) = entry.args[0].selection, entry.args[1:]
                if index == source:
                    scope[index] = self._chosen(
                        selection, result, [written(each) for each in result]
                    )
                elif index.range.subset is selection:
                    scope[index] = written(source)
                    indicators.append(f"[{self.running(index, scope)}]")
                else:
                    self.functions.add("shift")
                    scope[index] = self._shifted(written(source), -selection.shift)
            return scope[index]

        for index in list(replaced):
            written(index)
        under = [self.running(each, scope) for each in over]
        for entry in conditions:
            *result, source = entry.args[1:]
            chosen = self._chosen(entry.args[0].selection, result, [scope[each] for each in result])
            if result and result[0] in over:
                under[over.index(result[0])] += f": {chosen} = {scope[source]}"
            else:
                indicators.append(f"[{scope[source]} = {chosen}]")
        if indicators:
            self.functions.add("indicator")
        return scope, under, indicators

    def _shifted(self, index: str, shift: int) -> str:
        return f"{index}{self.style.signs('+−'[shift < 0])}{abs(shift)}" if shift else index

    def _chosen(self, selection: Selection, result: Sequence[Index], written: Sequence[str]) -> str:
        """The source's index, for the result's. Entries are counted from one."""
        if not result:
            is_last = selection.chosen + 1 == selection.source.size and selection.source.count
            return self(selection.source.count, {}) if is_last else str(int(selection.chosen) + 1)
        if result[0].range.subset is selection:
            return written[0]
        if selection.shift is not None:
            return self._shifted(written[0], selection.shift)
        return self.style.symbol(self._names.of_selection(selection, as_set=False), written)

    def entry(self, own: Quantity, indices: Sequence[Index], scope: Scope) -> str:
        style, written = self.style, [scope[each] for each in indices]
        if own.part_of is not None:
            own, selection = own.part_of
            written = [self._chosen(selection, indices, written)]
            while own.part_of is not None:
                own, selection = own.part_of
                written = [style.symbol(self._names.of_selection(selection, as_set=False), written)]
        if own.is_norm:
            norm = style.signs("‖") + style.symbol(self._names.of(own.of)) + style.signs("‖")
            return norm if self._quadratic else style.low(norm, ["1"])
        if own.points is not None:
            return self.functional(
                own, written, style.symbol(self._names.of(own.of), written[own.has_rows :])
            )
        return style.symbol(self._names.of(own), written)

    def functional(self, own: Quantity, written: Sequence[str], function: str) -> str:
        """A function at a block's point, after any derivative."""
        style, (points, functionals) = self.style, own.points
        point = style.symbol(self._names.of(points), written[: own.has_rows])
        if functionals is not None and functionals.order:
            self.functions.add("derivative")
            sign = style.low(style.signs("∂"), [str(functionals.feature + 1)])
            function = (sign if functionals.order == 1 else style.high(sign, "2")) + function
        return f"{function}({point})"

    def _tight(self, expression: Expression, scope: Scope) -> str:
        """In brackets, unless it is one symbol."""
        is_one = (
            isinstance(expression, Entry | algebra.Norm | algebra.Maximum) or expression.is_Integer
        )
        text = self(expression, scope)
        return (
            text if is_one or isinstance(expression, algebra.Named) else self.style.brackets(text)
        )

    def _quotient(self, top: Expression, bottom: Expression, scope: Scope) -> str:
        if not unknowns(bottom) and not bottom.has(algebra.Sum) and len(summands(top)) == 1:
            return self(top / bottom, scope)
        if bottom == 1:
            return self(top, scope)
        return self.style.fraction(self._tight(top, scope), [self._tight(bottom, scope)])

    def _times(self, factor: Expression, text: str, scope: Scope) -> str:
        if factor == 1:
            return text
        is_product = (
            len(summands(factor)) == 1 and not is_negative(factor) and not factor.has(algebra.Sum)
        )
        return self.style.product(
            [self(factor, scope) if is_product else self._tight(factor, scope), text]
        )

    def _call(self, name: str, *arguments: str) -> str:
        self.functions.add(name)
        return self.style.word(name) + self.style.brackets(", ".join(arguments))

    def _vector(self, node: Expression, outer: Scope) -> str:
        """By its name alone, if it is all of one quantity."""
        body, scope = node.args[0], self.scope(bound_in(node), outer)
        for sign, entry in (("", body), (self.style.signs("−"), -body)):
            is_whole = isinstance(entry, Entry) and entry.args[1:] == bound_in(node)
            if is_whole and not (
                entry.args[0].points or entry.args[0].part_of or entry.args[0].is_norm
            ):
                return sign + self.style.symbol(self._names.of(entry.args[0]))
        if not bound_in(node):
            return self(body, scope)
        return self.style.low(
            self.style.brackets(self(body, scope)), [scope[i] for i in bound_in(node)]
        )

    def _form(self, matrix: str, vectors: Sequence[str]) -> str:
        is_plain = len(vectors) == 1 and not vectors[0].startswith(self.style.signs("−"))
        vector = (
            vectors[0]
            if is_plain and "^" not in vectors[0]
            else self.style.brackets(", ".join(vectors))
        )
        return f"{vector}{self.style.signs('ᵀ')}{matrix}{vector}"

    def _kernel(self, node: Expression, scope: Scope, *, squared: bool) -> str:
        style, model = self.style, self._models[node.args[0]]
        K = style.symbol(self._names.of(node.args[0]))
        vectors = [self._vector(each, scope) for each in node.args[1:]]
        if not self._quadratic:
            norm = style.low(
                style.signs("‖") + K + vectors[0] + style.signs("‖"), [style.signs("∞")]
            )
            norm = norm.replace("[∞]", "∞")
            return style.high(norm, "2") if squared else norm
        form = self._form(K, vectors)
        if model.outputs > 1:
            projector = style.signs("Π") * (model.projector is not None)
            self.functions.add("projector" if projector else "tr")
            form = self._call("tr", projector + form)
        return form if squared else style.root(form)

    def _power(self, node: Expression, scope: Scope) -> str:
        style, (a, c, q) = self.style, node.args
        a = a.args[0] if isinstance(a, algebra.Norm) and not bound_in(a) else a
        if q == 2:
            a = -a if len(summands(a)) == 1 and is_negative(a) else a
            if isinstance(a, algebra.KernelNorm):
                square = self._kernel(a, scope, squared=True)
            else:
                square = style.high(self._tight(a, scope), "2")
            return square if c == 1 else style.fraction(square, [self._tight(c, scope)])
        if q == sympy.S.Half and not unknowns(c):
            return style.root(self(a * c, scope))
        size = style.signs("|") + self._quotient(a, c, scope) + style.signs("|")
        return self._times(c, style.high(size, self(q, scope)), scope)

    def _norm(self, node: Expression, outer: Scope) -> str:
        style, scope, p = self.style, self.scope(bound_in(node), outer), node.args[1]
        body = (
            -node.args[0]
            if all(is_negative(e.factor) for e in summands(node.args[0]))
            else node.args[0]
        )
        size = style.signs("|") + self(body, scope) + style.signs("|")
        if not (under := [self.running(each, scope) for each in bound_in(node)]):
            return size
        if p in (1, sympy.oo):
            return style.brackets(style.operator("sum" if p == 1 else "max", under) + size)
        if p == 2:
            return style.root(
                self(algebra.Sum(algebra.PowerOver(body, 1, 2), *bound_in(node)), outer)
            )
        total = style.operator("sum", under) + style.high(size, self(p, scope))
        return style.high(style.brackets(total), self(1 / p, scope))

    def _named(self, node: Expression, scope: Scope) -> str:
        style, (name, *arguments) = self.style, node.args
        if isinstance(name, Quantity):
            self._names.used[name] = None
            price = arguments.pop() if name.term.value is not None else None
            places = [style.signs("·")] * len(arguments)
            settings = [self.factor(each, scope) for each in name.term.setting]
            function = style.word(name_of(name.term)) + style.brackets(", ".join(places + settings))
            if price is not None and price.args[0] != 1:
                function = style.product([self._vector(price, scope), function])
            listed = ", ".join(self.factor(each, scope) for each in arguments)
            return style.starred(style.brackets(function)) + style.brackets(listed)
        if name.name == "power":
            return style.high(self._tight(arguments[0], scope), self(arguments[1], scope))
        if name.name == "ratio":
            return style.fraction(self(arguments[0], scope), [self(arguments[1], scope)])
        if name.name == "entry":
            return style.low(
                self.factor(arguments[0], scope), [scope[each] for each in arguments[1:]]
            )
        if name.name in ("feature", "kernel"):
            return self._of_kernel(name.name, arguments, scope)
        if name.name == "inner":
            listed = ", ".join(self(each, scope) for each in arguments)
            return style.signs("⟨") + listed + style.signs("⟩")
        is_vector = isinstance(arguments[0], algebra.Vector)
        return self._call(
            name.name, *((self.factor if is_vector else self)(each, scope) for each in arguments)
        )

    def _of_kernel(self, name: str, arguments: Sequence[Expression], scope: Scope) -> str:
        """φ or k. The first argument says whose, and a further model's has its name."""
        style, model = self.style, self._models[arguments[0]]
        below = self._names.of(model.gram).below
        self.functions.add(f"{name} {model.name}")
        if name == "kernel":
            listed = ", ".join(self(each, scope) for each in arguments[1:])
            return style.symbol(Name("k", below)) + f"({listed})"
        own, written = arguments[1].args[0], [scope[each] for each in arguments[1].args[1:]]
        phi = style.symbol(Name("phi", below))
        if own.points:
            return self.functional(own, written, phi)
        return f"{phi}({style.symbol(self._names.of(model.rows), written[:1])})"

    def factor(self, node: Expression, scope: Scope) -> str:
        """One factor of a product."""
        style = self.style
        match node:
            case Entry():
                return self.entry(node.args[0], node.args[1:], scope)
            case algebra.Bracket():
                parts = summands(node.args[0])
                is_plain = len(parts) == 1 and parts[0].factor == 1 and not parts[0].over
                return (
                    self(node.args[0], scope)
                    if is_plain
                    else style.brackets(self(node.args[0], scope))
                )
            case algebra.Vector():
                return self._vector(node, scope)
            case algebra.KernelNorm():
                return self._kernel(node, scope, squared=False)
            case algebra.PowerOver():
                return self._power(node, scope)
            case algebra.Norm():
                return self._norm(node, scope)
            case algebra.Named():
                return self._named(node, scope)
            case algebra.Largest():
                inner = self.scope(bound_in(node), scope)
                under = [self.running(each, inner) for each in bound_in(node)]
                return style.operator("max", under) + self._tight(node.args[0], inner)
            case algebra.Maximum() if node.args[1:] == (0,):
                self.functions.add("+")
                return style.low(style.brackets(self(node.args[0], scope)), ["+"])
            case algebra.Maximum():
                return self._call("max", *(self(each, scope) for each in node.args))
            case algebra.FormOver():
                form = self._form(
                    style.symbol(self._names.of(node.args[0])), [self._vector(node.args[1], scope)]
                )
                return (
                    form
                    if node.args[2] == 1
                    else style.fraction(form, [self._tight(node.args[2], scope)])
                )
            case algebra.RelativeEntropy():
                return self._times(
                    node.args[0],
                    self._call("log", self._quotient(node.args[0], node.args[1], scope)),
                    scope,
                )
            case algebra.BinaryEntropy() | algebra.ExpOver():
                name = "exp" if isinstance(node, algebra.ExpOver) else "h"
                return self._times(
                    node.args[1],
                    self._call(name, self._quotient(node.args[0], node.args[1], scope)),
                    scope,
                )
            case sympy.Pow() if node.exp == sympy.S.Half:
                return style.root(self(node.base, scope))
            case sympy.Pow():
                base = (
                    self.factor(node.base, scope)
                    if isinstance(node.base, Entry)
                    else style.brackets(self(node.base, scope))
                )
                return style.high(base, self(node.exp, scope))
            case sympy.log() | sympy.exp():
                return self._call(node.func.__name__, self(node.args[0], scope))
            case sympy.Add() if not unknowns(node) and not node.has(algebra.Sum):
                return style.brackets(self._data_sum(node, scope))
        return style.brackets(self(node, scope))

    def _data_sum(self, node: Expression, scope: Scope) -> str:
        text = ""
        for part in sorted(node.args, key=lambda each: (is_negative(each), each.is_Number)):
            sign = self.style.signs("−" if is_negative(part) else "+")
            written = self._summand(
                Summand(-part if is_negative(part) else part, sympy.S.One, ()), scope
            )
            text += f" {sign} {written}" if text else sign.strip("+") + written
        return text


def _selections(factor: Expression) -> list[Expression]:
    own = [each for each in sympy.Mul.make_args(factor) if isinstance(each, Entry)]
    return [each for each in own if each.args[0].selection is not None]


def _is_below(factor: Expression) -> bool:
    exponent = factor.as_base_exp()[1]
    return bool(exponent.is_Number and exponent < 0) and not isinstance(factor, sympy.exp)


def _data_order(factor: Expression) -> tuple[object, ...]:
    """Parameters come first, and brackets last."""
    own = in_order(factor.atoms(Quantity))
    is_sum = isinstance(factor.as_base_exp()[0], sympy.Add)
    return (
        is_sum,
        bool(free_in(factor)),
        [(each.role != Role.PARAMETER, each.total is None, each.dummy_index) for each in own],
    )
