"""Removes from a dual the multipliers that a textbook removes. No step changes the optimum."""

from __future__ import annotations

from typing import NamedTuple

import sympy

from dualgap.proof import atoms
from dualgap.symbolic.algebra import (
    Entry,
    Expression,
    KernelNorm,
    Maximum,
    Norm,
    PowerOver,
    Quantity,
    Summand,
    collected,
    free_in,
    numbers,
    sign_of,
    summands,
    unknowns,
    with_value,
)
from dualgap.symbolic.conjugates import Link
from dualgap.symbolic.dual import Dual
from dualgap.symbolic.primal import Relation


def tidy(dual: Dual) -> None:
    _drop_what_is_implied(dual)
    while _solve_an_equality(dual) or _lower_a_multiplier(dual) or _merge_with_beta(dual):
        _drop_what_is_implied(dual)
    _without_idle_sizes(dual)
    _balance_in_alpha(dual)


class _Isolated(NamedTuple):
    """factor · multiplier + rest is the expression, in the multiplier's own indices."""

    factor: Expression
    rest: Expression

    @property
    def value(self) -> Expression:
        return collected(-self.rest / self.factor)


def _isolated(
    expression: Expression, indices: tuple[object, ...], lam: Quantity
) -> _Isolated | None:
    """None unless each entry of the expression has just its own entry of the multiplier."""
    parts = summands(expression)
    own = [each for each in parts if each.unknown.has(lam)]
    if len(own) != 1 or own[0].over or not isinstance(entry := own[0].unknown, Entry):
        return None
    is_nonzero = sign_of(own[0].factor ** 2, strictly=True) > 0
    if set(entry.args[1:]) != set(indices) or not is_nonzero:
        return None
    names = dict(zip(entry.args[1:], lam.indices, strict=True))
    rest = sympy.Add(*(each.whole for each in parts if each is not own[0]))
    return _Isolated(own[0].factor.xreplace(names), rest.xreplace(names))


def _substitute(
    dual: Dual, lam: Quantity, value: Expression, origin: Quantity | None = None
) -> None:
    """The constraints that were on the multiplier now come from the variable `origin`."""
    dual.removed.append(Link(lam.own, value))
    dual.objective = collected(with_value(dual.objective, lam, value))
    for place, rule in enumerate(dual.constraints):
        if rule.expression.has(lam):
            changed = collected(with_value(rule.expression, lam, value))
            dual.constraints[place] = rule._replace(
                expression=changed, origin=rule.origin or origin
            )


def _definitions(dual: Dual) -> list[Relation]:
    """The equalities that give each β."""
    return [rule for rule in dual.constraints if rule.is_equality and rule.origin in dual.of_blocks]


def _solve_an_equality(dual: Dual) -> bool:
    """A slack's equality gives the multiplier of its sign, whose own sign then leaves a box."""
    in_beta = {each for rule in _definitions(dual) for each in unknowns(rule.expression)}

    intercepts = [model.intercept for model in dual.primal.models]

    def is_smooth(lam: Quantity) -> bool:
        return lam.term is not None and not isinstance(lam.term.atom, atoms.OneNorm | atoms.MaxNorm)

    for lam in sorted(dual.multipliers, key=is_smooth):
        for rule in dual.constraints:
            is_open = rule.is_equality and rule.origin is not None and lam not in in_beta
            # An intercept's equality stays, unless the intercept has a penalty.
            is_open &= rule.origin not in intercepts or lam.term is not None
            if is_open and (found := _isolated(rule.expression, rule.indices, lam)):
                _substitute(dual, lam, found.value, rule.origin)
                return True
    return False


def _lower_a_multiplier(dual: Dual) -> bool:
    """One that only costs, and is only bounded from below, takes the value of that bound."""
    for lam in dual.multipliers:
        rules = [rule for rule in dual.constraints if rule.expression.has(lam)]
        if not rules or any(rule.is_equality for rule in rules):
            continue
        bounds, costs = list[Expression](), summands(-dual.objective)
        on_size = False
        for rule in rules:
            found = _isolated(rule.expression, rule.indices, lam)
            if found and sign_of(found.factor) < 0:
                bounds.append(found.value)
            elif (size := _least_size(rule, lam)) is not None and len(rules) == 1:
                bounds, on_size = [size], True
            else:
                costs += summands(rule.expression)
        costs = [each for each in costs if each.unknown.has(lam)]
        are_even = [_is_even(each.unknown, lam) for each in costs]
        grow = (
            sign_of(each.factor) > 0
            and (is_even or (isinstance(each.unknown, Entry) and not on_size))
            for each, is_even in zip(costs, are_even, strict=True)
        )
        if not (bounds and all(grow)):
            continue
        if all(are_even):
            bounds.append(sympy.S.Zero)
        has_sign = any(_is_nonnegative(dual, each) for each in bounds)
        if any(are_even) and not has_sign:
            continue
        kept = [each for each in bounds if each != 0]
        for each in kept[::-1]:
            if any(_is_nonnegative(dual, other - each) for other in kept if other is not each):
                kept.remove(each)
        if 0 in bounds and not any(_is_nonnegative(dual, each) for each in kept):
            kept.append(sympy.S.Zero)
        lower = [rule for rule in rules if on_size or _is_lower_bound(rule, lam)]
        dual.constraints = [rule for rule in dual.constraints if rule not in lower]
        _substitute(dual, lam, kept[0] if len(kept) == 1 else Maximum(*kept))
        if on_size:
            dual.removed[-1] = dual.removed[-1]._replace(left=Norm(lam.own, 1))
        return True
    return False


def _is_lower_bound(rule: Relation, lam: Quantity) -> bool:
    found = _isolated(rule.expression, rule.indices, lam)
    return found is not None and sign_of(found.factor) < 0


def _least_size(rule: Relation, lam: Quantity) -> Expression | None:
    """|λ − e| ≤ r says that |λ| ≥ |e| − r, which is soft thresholding."""
    own = [each for each in summands(rule.expression) if unknowns(each.unknown)]
    if len(own) != 1 or own[0].factor != 1 or own[0].over:
        return None
    size = own[0].unknown
    if not isinstance(size, Norm) or len(size.args) > 2 or len(unknowns(size)) < 2:
        return None
    found = _isolated(size.args[0], rule.indices, lam)
    if found is None or found.factor**2 != 1:
        return None
    entry = next(each for each in size.atoms(Entry) if each.args[0] == lam)
    reach = collected(size - rule.expression).xreplace(
        dict(zip(entry.args[1:], lam.indices, strict=True))
    )
    return Norm(found.value, 1) - reach


def _is_even(unknown: Expression, lam: Quantity) -> bool:
    """Whether it grows with the size of the multiplier, and ignores its sign."""
    if isinstance(unknown, PowerOver):
        if unknown.args[1].has(lam) or not numbers(unknown.args[2], []) > 1:
            return False
    elif not isinstance(unknown, Norm):
        return False
    parts = summands(unknown.args[0])
    return len(parts) == 1 and isinstance(parts[0].unknown, Entry) and not parts[0].over


def _is_nonnegative(dual: Dual, expression: Expression, without: Relation | None = None) -> bool:
    signed = set()
    for rule in dual.constraints:
        entry = -rule.expression
        if rule is not without and not rule.is_equality and isinstance(entry, Entry):
            signed.add(entry.args[0])

    def has_sign(part: Summand) -> bool:
        own = part.unknown
        is_positive = own == 1 or isinstance(own, Norm | KernelNorm)
        is_positive |= isinstance(own, Entry) and own.args[0] in signed
        is_positive |= isinstance(own, Maximum) and any(
            _is_nonnegative(dual, each, without) for each in own.args
        )
        return is_positive and sign_of(part.factor) > 0

    return all(map(has_sign, summands(expression)))


def _merge_with_beta(dual: Dual) -> bool:
    """Where β is one multiplier, shifted or scaled by a number, only one of the two is needed."""
    betas = list(dual.of_blocks.values())
    firsts = [dual.of_blocks[model.blocks[0].values] for model in dual.primal.models]
    earlier: dict[Quantity, Expression] = {}
    for rule in _definitions(dual):
        assert rule.origin is not None
        beta = dual.of_blocks[rule.origin]
        if (own := _isolated(rule.expression, rule.indices, beta)) is None:
            continue
        # Several kernels that are added up have one β.
        if (
            twin := next((b for b, v in earlier.items() if _is_same(b, v, beta, own.value)), None)
        ) is not None:
            dual.constraints.remove(rule)
            _substitute(dual, beta, twin(*beta.indices))
            return True
        earlier[beta], others = own.value, unknowns(own.value)
        found = _isolated(rule.expression, rule.indices, lam := min(others, default=beta, key=id))
        if len(others) > 1 or (others and (found is None or not found.factor.is_Number)):
            continue
        is_plain = isinstance(own.value, Entry) or isinstance(-own.value, Entry)
        if not others or lam in betas or (is_plain and beta not in firsts):
            _substitute(dual, beta, own.value)
        else:
            assert found is not None
            _substitute(dual, lam, found.value)
        return True
    return False


def _is_same(first: Quantity, value: Expression, second: Quantity, other: Expression) -> bool:
    if [each.range for each in first.indices] != [each.range for each in second.indices]:
        return False
    return (
        collected(value.xreplace(dict(zip(first.indices, second.indices, strict=True))) - other)
        == 0
    )


def _without_idle_sizes(dual: Dual) -> None:
    """|α| ≤ c is α ≤ c, beside α ≥ 0."""
    for place, rule in enumerate(dual.constraints):
        sizes = [each for each in rule.expression.atoms(Norm) if len(each.args) == 2]
        plain = {e: e.args[0] for e in sizes if _is_nonnegative(dual, e.args[0], rule)}
        dual.constraints[place] = rule._replace(
            expression=collected(rule.expression.xreplace(plain))
        )


def _balance_in_alpha(dual: Dual) -> None:
    """Σβ = 0 is written Σyα = 0."""
    for rule in _definitions(dual):
        assert rule.origin is not None
        beta = dual.of_blocks[rule.origin]
        own = _isolated(rule.expression, rule.indices, beta)
        if own is None or len(summands(own.value)) > 1:
            continue
        for place, other in enumerate(dual.constraints):
            if (
                other.is_equality
                and other.origin not in dual.of_blocks
                and not summands(own.value)[0].over
            ):
                changed = collected(with_value(other.expression, beta, own.value))
                dual.constraints[place] = other._replace(expression=changed)


def _drop_what_is_implied(dual: Dual) -> None:
    dual.constraints = [
        rule._replace(expression=collected(rule.expression)) for rule in dual.constraints
    ]
    for rule in dual.constraints[::-1]:
        others = [each for each in dual.constraints if each is not rule]
        if rule.expression == 0 or any(_follows(dual, rule, each) for each in [None, *others]):
            dual.constraints = others


def _follows(dual: Dual, rule: Relation, other: Relation | None) -> bool:
    """Whether it is the other inequality, or 0 ≤ 0, less something that is never negative."""
    if rule.is_equality or (other is not None and other.is_equality):
        return False
    if other is None:
        return _is_nonnegative(dual, -rule.expression, rule)
    if not free_in(rule.expression) <= set(other.indices) or not unknowns(
        rule.expression
    ) <= unknowns(other.expression):
        return False
    return _is_nonnegative(dual, other.expression - rule.expression, rule)
