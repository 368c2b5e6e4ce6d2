"""Put the pieces of one primal together."""

import cvxpy as cp
import numpy as np

from . import losses, rules, sides
from .atoms import flat
from .draft import Quantity
from .samples import Dice

COMPLEX_SHARE = 0.15

USE_W = {"robust", "norm of w with outputs", "far ball"}
COMPLEX = {"complex", "imag", "hermitian", "complex, PSD", "PSD, hermitian", "real, imag, conj"}
# CVXPY fails on these, though they are real, if anything else in the problem is complex.
REAL_ONLY = {
    *("perspective", "support function", "partial_optimize", "indicator"),
    *("harmonic_mean", "pnorm 0.5", "pnorm -2", "pnorm 0.7, power cone", "pnorm -0.5, power cone"),
}
EXCLUDES = {
    # Two equalities could pin a narrow model, and be consistent only up to rounding.
    rules.equality: {"equality"},
    # CVXPY fails on a problem with both.
    losses.partial_minimum: {"support function"},
    losses.support_function: {"partial_optimize"},
}


def compose(d, make_model, F, y, s, *, idle=False):
    """Write the primal into the draft, and return its objective.

    `make_model(rows, name, kernel, intercept, outputs)` stands for `linear_model`.
    """
    d.make_model = make_model
    d.s = s
    flaw = d.choose("flaw", rules.FLAWS) if d.dice.chance(0.03) else None
    d.unbounded = flaw is rules.overpaid_margin
    uses_w = d.sample.kernel.name != "linear" or d.dice.chance(0.85)
    if not uses_w:
        d.barred |= USE_W
    d.barred |= REAL_ONLY if d.dice.chance(COMPLEX_SHARE) else COMPLEX

    _add_model(d, F)
    variables = _add_side_variables(d)
    if d.dice.chance(0.08):
        d.description.append("second model: added to the outputs")
        d.score = d.score + sides.second_model(d, intercept=False, outputs=d.sample.outputs)
        d.barred.add("modelled slack")
    d.error = _error(d, y)

    if uses_w:
        _add(d, "penalty", losses.PENALTIES)
    else:
        d.description.append("penalty: none")
    _add(d, "loss", losses.ROW_LOSSES)
    for variable, entries, in_score in variables:
        _price(d, variable, entries, in_score)
    for _ in range(d.dice.integer(0, 2)):
        _add(d, "term", losses.TERMS)
    for _ in range(d.dice.pick(range(4), [3, 4, 2, 1])):
        _add(d, "constraint", rules.RULES)
    if flaw:
        flaw(d)
    objective = _objective(d)
    if idle:
        d.dice = Dice(d.seed, "idle")
        _add(d, "idle", rules.IDLE_RULES)
    return objective


def _add(d, role, table):
    piece, _ = d.choose(role, table, {name: share for name, (_, share) in table.items()})
    piece(d)
    d.barred |= EXCLUDES.get(piece, set())


def _add_model(d, F):
    sample = d.sample
    intercept = d.dice.chance(0.75)
    d.description += [f"task: {sample.kind}", f"kernel: {sample.kernel.name}"]
    if sample.outputs:
        d.description.append("model: several outputs")
    if not intercept:
        d.description.append("model: no intercept")
    d.w, f, model = d.make_model(F, "w", None, intercept, sample.outputs)
    d.constraints["model"] = model
    d.score = Quantity(f, d.units.target, sample.anchor)
    if intercept:
        (b,) = (variable for variable in model.variables() if variable.name() == "b")
        d.b = Quantity(b, d.units.target, np.zeros(b.shape))


def _add_side_variables(d):
    count = d.dice.pick(range(4), [7, 8, 4, 1])
    if count and d.dice.chance(0.3):
        sides.add_trend(d)
        count -= 1
    variables = []
    for _ in range(count):
        variable, entries = sides.side_variable(d)
        in_score = d.dice.chance(0.6)
        if in_score:
            sides.add_to_score(d, entries)
        variables.append((variable, entries, in_score))
    return variables


def _price(d, variable, entries, in_score):
    """Give a side variable a cost, so that it has something to trade against."""
    if not in_score:
        sides.tie_to_score(d, entries)
    shape = variable.expr.shape
    if np.iscomplexobj(variable.anchor):
        costs = sides.COMPLEX_MATRIX_COSTS if len(shape) == 2 else sides.COMPLEX_VECTOR_COSTS
        d.pay(variable.through(d.choose("complex cost", costs)), d.dice.size(0.1, 1))
    elif shape and d.dice.chance(0.6):
        losses.pay_for_atom(d, *sides.own_argument(d, variable, entries))
    elif shape:
        d.pay(d.apply(losses.SQUARES, variable.through(flat)), d.dice.size(0.1, 1))


def _error(d, y):
    """Each row's residual, or what it lacks of a margin of one."""
    sample, score = d.sample, d.score
    if sample.kind == "binary":
        return Quantity(1 - cp.multiply(y, score.expr), 1.0, 1 - sample.y * score.anchor)
    if sample.kind == "classes":
        own = np.eye(sample.outputs)[np.asarray(y, dtype=int)]
        leads = score.through(lambda f: f - cp.sum(cp.multiply(own, f), axis=1, keepdims=True))
        return leads.plus(1 - own)
    # A vector of targets is broadcast over several outputs.
    shape = (d.rows, -1) if sample.outputs else (d.rows,)
    residual = np.reshape(y, shape) - score.expr
    return Quantity(residual, score.unit, sample.y.reshape(shape) - score.anchor)


def _objective(d):
    total = sum(d.costs[1:], d.costs[0])
    if d.dice.chance(0.15):
        d.description.append("objective: Maximize")
        return cp.Maximize(-total)
    return cp.Minimize(total)
