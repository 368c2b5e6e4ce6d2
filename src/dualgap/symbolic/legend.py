"""What each multiplier is called, and a line for every symbol that has been shown."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dualgap.symbolic.algebra import (
    Entry,
    Quantity,
    Range,
    Role,
    Selection,
    Vector,
    in_order,
    summands,
    unknowns,
)
from dualgap.symbolic.conjugates import name_of
from dualgap.symbolic.dual import Dual
from dualgap.symbolic.names import Name, Names
from dualgap.symbolic.primal import Model
from dualgap.symbolic.printing import Printer

_FUNCTIONS = {
    "+": "(t)₊ is max(t, 0).",
    "indicator": "[…] is 1 if it holds, and otherwise 0.",
    "shift": "An entry whose index is out of range is 0.",
    "tr": "tr is the trace: β has a column for each output.",
    "projector": "Π projects a row of outputs onto those that keep the relations between the columns of w.",
    "projected": "projected(…) applies Π to the outputs.",
    "huber": "huber(t, M) is t² up to |t| = M, and 2M|t| − M² beyond.",
    "clip": "clip(t, a, b) is the number between a and b that is nearest to t.",
    "derivative": "∂ is the derivative by the feature with that number, counted from 1.",
}
_FUNCTIONALS = "the values at", "the first derivatives at", "the second derivatives at"


def name_multipliers(dual: Dual) -> None:
    """α is for those on the rows that make up β. Any other is named after its constraint, if that has a name."""
    primal = dual.primal
    for number, model in enumerate(primal.models):
        stem = "beta" if primal.instance.quadratic else "u"
        for place, block in enumerate(model.blocks):
            beta = dual.of_blocks[block.values]
            beta.wanted = stem + f"{place + 1}" * bool(place) + f"_{model.name}" * bool(number)
            values = "the further values" if place else "the values"
            beta.meaning = f"the multiplier that ties {values} of {model.blocks[0].values.wanted} to {model.name}"
    shown = unknowns(dual.objective).union(
        *(unknowns(rule.expression) for rule in dual.constraints)
    )
    # A loss's multiplier comes before a constraint's, in the order in which the primal has them.
    own = [*(m for each in dual.conjugates[::-1] for m in each.multipliers), *dual.of_constraints]
    own.sort(key=lambda each: (each not in shown, bool(each.term and each.term.label)))
    parts = summands(dual.stationarity[0].expression)
    in_beta = {
        each.unknown.args[0]: each.factor for each in parts if isinstance(each.unknown, Entry)
    }
    alphas = [each for each in own if each in in_beta and each.indices]
    alphas = alphas[: 1 + (len(alphas) > 1 and in_beta[alphas[0]] + in_beta[alphas[1]] == 0)]
    for lam in own:
        label = lam.rule.label if lam.rule is not None else lam.term.label
        if lam.rule is not None:
            lam.meaning = f"the multiplier of the constraint {_label(dual, lam)}"
        else:
            where = f"the constraint “{label}”" if label else "the primal"
            lam.meaning = f"the multiplier of {_spoken(name_of(lam.term))} in {where}"
        if lam in alphas:
            lam.wanted = ["alpha", "alpha_star"][alphas.index(lam)]
        elif label:
            lam.wanted = f"lambda_{label}"


def _label(dual: Dual, lam: Quantity) -> str:
    return (
        f"“{lam.rule.label}”" if lam.rule.label else f"number {dual.of_constraints.index(lam) + 1}"
    )


def _spoken(name: str) -> str:
    """CVXPY's name for an atom, as users call it."""
    name = name.lower().removesuffix("approx").removesuffix("atom")
    words = {"quad_over_lin": "a sum of squares", "pnorm": "a norm", "power": "a power"}
    words |= {"max": "a maximum", "maximum": "a maximum", "abs": "an absolute value"}
    return words.get(name, f"the {name} term")


def legend(dual: Dual, names: Names, write: Printer) -> list[str]:
    lines, done = list[str](), set[object]()
    while waiting := [each for each in names.used if each not in done]:  # a line may bring more
        done.update(waiting)
        quantities = in_order(each for each in waiting if isinstance(each, Quantity))
        parameters = [
            each for each in quantities if each.role == Role.PARAMETER and not each.meaning
        ]
        if parameters:
            symbols = [write.entry(each, (), {}) for each in parameters]
            wanted = [each.wanted for each in parameters]
            verb = (
                "is the formulation's parameter"
                if len(parameters) == 1
                else "are the formulation's parameters"
            )
            called = f" {_listed(wanted)}" * (symbols != wanted)
            lines.append(f"{_listed(symbols)} {verb}{called}.")
        for own in sorted(quantities, key=lambda each: each.role != Role.MULTIPLIER):
            if own not in parameters:
                lines.append(_of_quantity(dual, own, write))
        lines += [
            f"{write.style.symbol(names.of_range(e))} runs over {e.meaning}."
            for e in waiting
            if isinstance(e, Range)
        ]
        for each in waiting:
            if isinstance(each, Selection):
                lines += _of_selection(each, names, write)
    for model in dual.primal.models:
        phi, k = (
            write.style.symbol(Name(each, names.peek(model.gram).below)) for each in ("phi", "k")
        )
        if f"feature {model.name}" in write.functions:
            lines.append(f"{phi}(x) is the row x in the feature space of {model.kernel}.")
        if f"kernel {model.name}" in write.functions:
            lines.append(f"{k}(x, z) is the kernel {model.kernel}.")
    return lines + [line for name, line in _FUNCTIONS.items() if name in write.functions]


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _of_quantity(dual: Dual, own: Quantity, write: Printer) -> str:
    if own.role == Role.CONSTANT and own.term is not None:
        name = name_of(own.term)
        if own.term.value is None:
            return f"{name} is CVXPY's constraint, and * is the support function of its set."
        return f"{name} is CVXPY's atom, and * is the convex conjugate in the arguments marked ·."
    symbol = write.factor(Vector(own()), {})
    for model in dual.primal.models:
        if own == model.gram:
            return f"{symbol} is the Gram matrix of {model.kernel} on {_covered(model, write)}."
    if own.definition is not None:
        formula, indices = own.definition
        scope = write.scope(indices)
        return f"{write(own(*indices), scope)} = {write(formula, scope)}."
    if own.meaning:
        return f"{symbol} is {own.meaning}."
    if own.role == Role.VARIABLE:
        return (
            f"{symbol} is the primal's variable {own.wanted}."
            if own.wanted
            else f"{symbol} is a variable of the primal."
        )
    values = own.values()
    if not values.ndim:
        return (
            f"{symbol} is a constant that the primal computes: {float(values):.4g} on these data."
        )
    spread = (
        "±1"
        if own.is_sign
        else "0 or 1"
        if own.is_binary
        else f"from {np.min(values):.3g} to {np.max(values):.3g}"
    )
    return f"{symbol} is a constant that the primal computes: {spread} on these data."


def _covered(model: Model, write: Printer) -> str:
    parts = ["the rows" if model.is_on_rows else f"the rows of the model {model.name}"]
    for block in model.blocks[1:]:
        points, functionals = block.values.points
        by = f", by feature {functionals.feature + 1}" * bool(functionals.order)
        parts.append(f"{_FUNCTIONALS[functionals.order]} {write.entry(points, (), {})}{by}")
    return ", and then on ".join(parts)


def _of_selection(own: Selection, names: Names, write: Printer) -> Iterator[str]:
    for name in names.given_to(own):
        symbol = write.style.symbol(name)
        count, source = len(own.chosen), own.source.meaning
        picked = f"the {count:,} entries that the primal picks from {source}"
        if not name.stem.isupper():
            yield f"{symbol} lists the numbers of {count:,} entries, which the primal picks from {source}."
        else:
            yield f"{symbol} is the set of {own.meaning or picked}."
