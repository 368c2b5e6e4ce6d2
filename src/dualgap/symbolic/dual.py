"""The Lagrangian of a symbolic primal, and the dual that it gives before any multiplier is removed."""

from __future__ import annotations

import sympy

from dualgap.proof.atoms import Squares
from dualgap.symbolic.algebra import (
    Expression,
    KernelNorm,
    PowerOver,
    Quantity,
    Role,
    Vector,
    collected,
    quantity,
    slope,
    summands,
    summed,
    unknowns,
    with_value,
)
from dualgap.symbolic.conjugates import Conjugate, Link, conjugate
from dualgap.symbolic.primal import Block, Model, Primal, Relation, Term


class Dual:
    """maximise `objective` subject to `constraints`.

    Attributes:
        lagrangian: Its part that is linear in the variables. The `conjugates` have the rest.
        stationarity: Its slope in each variable, which is to be zero.
        of_constraints, of_blocks: The multipliers of the primal's constraints, and of each f = Fw + b.
        ridges: The c of each model whose ‖w‖ occurs only as ½c‖w‖², by its name.
        removed: The multipliers that `tidying` has taken out, each with its value.
    """

    def __init__(self, primal: Primal) -> None:
        self.primal, self.constraints, self.removed = primal, list[Relation](), list[Link]()
        self.conjugates, self.ridges = list[Conjugate](), dict[str, Expression]()
        self.of_constraints, self.of_blocks = list[Quantity](), dict[Quantity, Quantity]()
        self.lagrangian: Expression = primal.objective + sum(
            map(self._with_multiplier, primal.constraints)
        )
        for model in primal.models:
            for block in model.blocks:
                self.lagrangian += self._tied(model, block)
        for term in reversed(primal.terms):
            self._replace(term)
        parts = summands(self.lagrangian)
        self.objective: Expression = sum(each.rest for each in self.conjugates) + sum(
            each.whole for each in parts if not _has_variables(each.unknown)
        )
        variables = [block.values for model in primal.models for block in model.blocks]
        variables += [model.w for model in primal.models if model.has_coordinates]
        variables += [model.intercept for model in primal.models if model.intercept is not None]
        self.stationarity = [
            Relation(slope(parts, each), each.indices, is_equality=True, origin=each)
            for each in (*variables, *primal.variables)
        ]
        #: For each other model, the limit on the length of Σβφ.
        self.limits = {
            model.name: slope(parts, model.norm)
            for model in primal.models
            if not (model.has_coordinates or model.name in self.ridges)
        }
        for model in primal.models:
            if model.name in self.ridges:  # the least of ½c‖w‖² − ⟨w, Σβφ⟩
                self.objective -= PowerOver(self.length(model), 2 * self.ridges[model.name], 2)
            elif model.name in self.limits:
                self.constraints.append(Relation(self.length(model) - self.limits[model.name], ()))
        self.objective = collected(self.objective)
        self.constraints += self.stationarity

    @property
    def multipliers(self) -> list[Quantity]:
        """Other than the models' own."""
        return [*self.of_constraints, *(m for each in self.conjugates for m in each.multipliers)]

    def length(self, model: Model) -> Expression:
        own = [self.of_blocks[block.values] for block in model.blocks]
        return KernelNorm(model.gram, *(Vector(each.own, *each.indices) for each in own))

    def _with_multiplier(self, rule: Relation) -> Expression:
        lam = quantity(Role.MULTIPLIER, indices=rule.indices, rule=rule)
        self.of_constraints.append(lam)
        if not rule.is_equality:
            self.constraints.append(Relation(-lam.own, rule.indices))
        return summed(lam.own * rule.expression, rule.indices)

    def _tied(self, model: Model, block: Block) -> Expression:
        """Σβ(f − Fw − b). A kernel's Fw is left to the model's `length`."""
        beta = self.of_blocks[block.values] = quantity(
            Role.MULTIPLIER, indices=block.values.indices
        )
        return summed(beta.own * (block.values.own - block.definition), beta.indices)

    def _replace(self, term: Term) -> None:
        price = sympy.S.One
        if term.value is not None:
            price = slope(summands(self.lagrangian), term.value)
            self.lagrangian = with_value(self.lagrangian, term.value, sympy.S.Zero)
            if price == 0 and term.atom is not None:
                return
        for model in self.primal.models:
            if not unknowns(price) and (factor := self._as_ridge(term, model)) is not None:
                self.ridges[model.name] = collected(2 * price * factor)
                return
        self.conjugates.append(own := conjugate(term, price))
        self.lagrangian += own.linear
        self.constraints += own.constraints

    def _as_ridge(self, term: Term, model: Model) -> Expression | None:
        """k, if the term is k‖w‖² and nothing else has that norm."""
        primal = self.primal
        if not (isinstance(term.atom, Squares) and primal.instance.quadratic):
            return None
        others = [a.entry for each in primal.terms if each is not term for a in each.arguments]
        others += [primal.objective, *(rule.expression for rule in primal.constraints)]
        factor = term.arguments[0].entry / model.norm.own
        is_alone = not (unknowns(factor) or any(each.has(model.norm) for each in others))
        return factor**2 / term.setting if is_alone and not term.arguments[0].indices else None


def _has_variables(expression: Expression) -> bool:
    return any(each.role == Role.VARIABLE for each in unknowns(expression))
