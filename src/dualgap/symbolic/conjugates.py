"""Each atom of the table in symbols: how it is written, and the same as a maximum over multipliers.

With its price c in the Lagrangian, a term is   c φ(a) = max over λ of   λᵀa − c φ*(λ/c).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import sympy

from dualgap.proof import atoms
from dualgap.symbolic.algebra import (
    BinaryEntropy,
    ExpOver,
    Expression,
    FormOver,
    Index,
    Largest,
    Maximum,
    Named,
    Norm,
    PowerOver,
    Quantity,
    RelativeEntropy,
    Role,
    Vector,
    quantity,
    summed,
    unknowns,
)
from dualgap.symbolic.primal import Relation, Term

_ONE, _ZERO = sympy.S.One, sympy.S.Zero


class Link(NamedTuple):
    """At the optimum `left` = `right`; or that holds where `positive` is, if it is given."""

    left: Expression
    right: Expression
    positive: Expression = None


@dataclass
class Conjugate:
    """One term as a maximum. `linear` and `rest` are summed over the term's own indices."""

    term: Term
    price: Expression
    linear: Expression = _ZERO
    rest: Expression = _ZERO
    multipliers: list[Quantity] = field(default_factory=list)
    constraints: list[Relation] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    @property
    def indices(self) -> tuple[Index, ...]:
        return self.term.value.indices if self.term.value is not None else ()

    @property
    def a(self) -> Expression:
        return self.term.arguments[0].entry

    def multiplier(self, indices: tuple[Index, ...] | None = None) -> Expression:
        own = (*self.indices, *self.term.along) if indices is None else indices
        self.multipliers.append(quantity(Role.MULTIPLIER, indices=own, term=self.term))
        return self.multipliers[-1].own

    def on_argument(self, sign: int = 1) -> Expression:
        """A multiplier λ for each entry of a, with ±λᵀa."""
        lam = self.multiplier()
        self.linear = sign * self.along(lam * self.a)
        return lam

    def along(self, body: Expression) -> Expression:
        return summed(body, self.term.along)

    def at_most(self, left: Expression, right: Expression, *, each: bool = True) -> None:
        """For each entry of a, or else for each of the term's values."""
        indices = (*self.indices, *self.term.along) if each else self.indices
        self.constraints.append(Relation(sympy.S(left - right), indices))

    def shares(self, lam: Expression) -> None:
        """λ ≥ 0 and Σλ = c."""
        self.at_most(0, lam)
        self.constraints.append(Relation(self.along(lam) - self.price, self.indices, True))

    def derivative(self, lam: Expression, slope: Expression) -> None:
        """For a smooth atom: λ = cφ′(a)."""
        self.links.append(Link(lam, self.price * slope))
        if unknowns(self.price):
            self.at_most(0, self.term.atom.convexity * self.price, each=False)  # type: ignore[union-attr]


def named(name: str, *arguments: Expression) -> Expression:
    return Named(sympy.Symbol(name), *arguments)


def _maximum(own: Conjugate, sign: int = 1) -> None:
    """The pieces' multipliers add up to c, so one of them, which is for a constant if possible, goes."""
    pieces, own.price = [sign * each.entry for each in own.term.arguments], sign * own.price
    if own.term.along:
        own.shares(lam := own.on_argument(sign))
        own.links.append(Link(lam, _ZERO, sign * (written(own.term) - own.a)))
        return
    last = pieces.pop(next((k for k, each in enumerate(pieces) if not unknowns(each)), -1))
    lams = [own.multiplier() for _ in pieces]
    own.linear = own.price * last + sum(
        lam * (a - last) for lam, a in zip(lams, pieces, strict=True)
    )
    for lam, a in zip(lams, pieces, strict=True):
        own.at_most(0, lam)
        if len(lams) == 1:
            own.links += [Link(lam, _ZERO, last - a), Link(lam, own.price, a - last)]
        else:
            own.links.append(Link(lam, _ZERO, sign * written(own.term) - a))
    if lams:
        own.at_most(sum(lams), own.price)


def _absolute(own: Conjugate) -> None:
    own.at_most(Norm(lam := own.on_argument(), _ONE), own.price)
    own.links += [Link(lam, own.price, own.a), Link(lam, -own.price, -own.a)]


def _norm(own: Conjugate, q: Expression) -> None:
    """By Hölder's inequality, where q is the dual exponent."""
    if not own.term.along:
        return _absolute(own)
    own.at_most(Norm(own.on_argument(), q, *own.term.along), own.price, each=False)
    own.links.append(Link(own.linear, own.price * written(own.term)))
    return None


def _squares(own: Conjugate) -> None:
    lam, divisor = own.on_argument(), own.term.setting
    own.rest = -own.along(PowerOver(lam, 4 * own.price / divisor, 2))
    own.derivative(lam, 2 * own.a / divisor)


def _quadratic_form(own: Conjugate) -> None:
    """With Pλ in the place of λ, P needs no inverse."""
    lam, P, along = own.multiplier(), own.term.setting, own.term.along
    others = {index: index.range.index() for index in along}
    paired = lam * P(*along, *others.values()) * own.a.xreplace(others)
    own.linear = summed(paired, (*along, *others.values()))
    own.rest = -FormOver(P, Vector(lam, *along), 4 * own.price)
    own.derivative(lam, 2 * own.a)


def _huber(own: Conjugate) -> None:
    lam, M = own.on_argument(), own.term.setting
    own.rest = -PowerOver(lam, 4 * own.price, 2)
    own.at_most(Norm(lam, _ONE), 2 * M * own.price)
    own.derivative(lam, 2 * named("clip", own.a, -M, M))


def _power(own: Conjugate) -> None:
    lam, p = own.on_argument(), own.term.setting
    own.rest = -(p - 1) / p * PowerOver(lam, p * own.price, p / (p - 1))
    own.derivative(lam, p * named("sign", own.a) * PowerOver(own.a, _ONE, p - 1))


def _falling_power(own: Conjugate) -> None:
    """aᵖ for p < 1. Times its price it falls, so the sign is turned to make λ ≥ 0."""
    lam, p = own.on_argument(-1), own.term.setting
    own.rest = (p - 1) / p * PowerOver(lam, -p * own.price, p / (p - 1))
    own.at_most(0, lam)
    own.derivative(lam, -p * named("power", own.a, p - 1))


def _exp(own: Conjugate) -> None:
    lam = own.on_argument()
    own.rest = lam - RelativeEntropy(lam, own.price)
    own.at_most(0, lam)
    own.derivative(lam, named("exp", own.a))


def _log(own: Conjugate) -> None:
    lam = own.on_argument(-1)
    own.rest = -own.price - RelativeEntropy(-own.price, lam)
    own.at_most(0, lam)
    own.derivative(lam, -named("power", own.a, -_ONE))


def _entropy(own: Conjugate) -> None:
    lam = own.on_argument()
    own.rest = -ExpOver(lam + own.price, -own.price)
    own.derivative(lam, -1 - named("log", own.a))


def _logistic(own: Conjugate) -> None:
    lam = own.on_argument()
    own.rest = BinaryEntropy(lam, own.price)
    own.at_most(0, lam)
    own.at_most(lam, own.price)
    own.derivative(lam, named("power", 1 + named("exp", -own.a), -_ONE))


def _log_sum_exp(own: Conjugate) -> None:
    own.shares(lam := own.on_argument())
    own.rest = -own.along(RelativeEntropy(lam, own.price))
    own.derivative(lam, named("exp", own.a - written(own.term)))


def _by_name(own: Conjugate) -> None:
    """An atom or a constraint that the table lacks."""
    term, vectors = own.term, []
    for argument in term.arguments:
        lam = own.multiplier(argument.indices)
        own.linear += summed(lam * argument.entry, argument.indices)
        vectors.append(Vector(lam, *argument.indices))
    if term.value is not None:
        vectors.append(Vector(own.price, *own.indices))
    own.rest = -Named(quantity(Role.CONSTANT, term=term, is_lazy=True), *vectors)


class _Rule(NamedTuple):
    """How an atom is `written`, from its argument and its term, and its `conjugate`."""

    written: Callable[[Expression, Term], Expression]
    conjugate: Callable[[Conjugate], None]


def _largest(term: Term, sign: int) -> Expression:
    pieces = sorted((each.entry for each in term.arguments), key=lambda each: not unknowns(each))
    if term.along:
        return sign * Largest(sign * pieces[0], *term.along)
    return Maximum(*pieces) if sign > 0 else named("min", *pieces)


RULES: dict[type[atoms.Atom], _Rule] = {
    atoms.Max: _Rule(lambda a, term: _largest(term, 1), _maximum),
    atoms.Min: _Rule(lambda a, term: _largest(term, -1), lambda own: _maximum(own, -1)),
    atoms.MaxNorm: _Rule(
        lambda a, term: Norm(a, sympy.oo, *term.along), lambda own: _norm(own, _ONE)
    ),
    atoms.OneNorm: _Rule(lambda a, term: summed(Norm(a, _ONE), term.along), _absolute),
    atoms.Norm: _Rule(
        lambda a, term: Norm(a, term.setting, *term.along),
        lambda own: _norm(own, own.term.setting / (own.term.setting - 1)),
    ),
    atoms.Squares: _Rule(
        lambda a, term: summed(PowerOver(a, term.setting, 2), term.along), _squares
    ),
    atoms.QuadraticForm: _Rule(
        lambda a, term: FormOver(term.setting, Vector(a, *term.along), _ONE), _quadratic_form
    ),
    atoms.Huber: _Rule(lambda a, term: named("huber", a, term.setting), _huber),
    atoms.Power: _Rule(lambda a, term: PowerOver(a, _ONE, term.setting), _power),
    atoms.Root: _Rule(lambda a, term: named("power", a, term.setting), _falling_power),
    atoms.Reciprocal: _Rule(lambda a, term: named("power", a, term.setting), _falling_power),
    atoms.Exp: _Rule(lambda a, term: named("exp", a), _exp),
    atoms.Log: _Rule(lambda a, term: named("log", a), _log),
    atoms.Entropy: _Rule(lambda a, term: -RelativeEntropy(a, _ONE), _entropy),
    atoms.Logistic: _Rule(lambda a, term: named("log", 1 + named("exp", a)), _logistic),
    atoms.LogSumExp: _Rule(
        lambda a, term: named("log", summed(named("exp", a), term.along)), _log_sum_exp
    ),
}


def name_of(term: Term) -> str:
    """CVXPY's, for its atom or its constraint."""
    return type(term.node).__name__


def written(term: Term) -> Expression:
    """The term's value, as a function of its arguments."""
    if term.atom is not None:
        return RULES[type(term.atom)].written(term.arguments[0].entry, term)
    whole = named(
        name_of(term),
        *(Vector(each.entry, *each.indices) for each in term.arguments),
        *term.setting,
    )
    return (
        named("entry", whole, *term.value.indices) if term.value and term.value.indices else whole
    )


def conjugate(term: Term, price: Expression) -> Conjugate:
    own = Conjugate(term, price)
    if term.atom is None:
        _by_name(own)
    else:
        RULES[type(term.atom)].conjugate(own)
        own.linear, own.rest = summed(own.linear, own.indices), summed(own.rest, own.indices)
    return own
