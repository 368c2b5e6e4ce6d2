"""Says that a primal is infeasible or unbounded, once a ray that shows it has been checked."""

import math

import numpy as np

from dualgap._support.arrays import Floats, dot, largest
from dualgap.core.task import Task
from dualgap.derivation import cone
from dualgap.errors import InfeasibleError
from dualgap.proof.feasibility import is_unbounded
from dualgap.proof.lower import least_norm
from dualgap.proof.trees import term

# As for the hard margin: a feasible f needs terms this many times its own size, and is lost in rounding.
_HOPELESS = 1e6


def _culprits(sizes: dict[str, float]) -> str:
    """Those with a real share in the ray. An interior-point method gives some to any that can have it."""
    most = max(sizes.values(), default=0.0)
    return ", ".join(name for name, size in sizes.items() if size >= 0.05 * most > 0)


def check_feasible(task: Task, ray: Floats, *, last_resort: bool) -> None:
    """As a `last_resort`, constraints that only an enormous ‖w‖ could meet count as infeasible too."""
    risk = task.instance.risk
    least, ray = least_norm(risk, ray)
    radius = max(np.sqrt(largest(gram.diagonal)) for gram in risk.grams) or 1.0
    size = dot(np.abs(risk.b), np.abs(ray)) / max(np.abs(risk.G.T @ ray).sum(), 1e-300)
    if not (least == math.inf or (last_resort and least * radius >= _HOPELESS * size > 0)):
        return
    # It may be infeasible with any f at all, which gives the plainest reason.
    plainest = least_norm(risk, cone.least_violation(risk, task.seconds_left).z)
    if plainest[0] == math.inf:
        least, ray = plainest
    shares, units = risk.multipliers(ray), risk.multipliers(np.ones(len(ray)))
    sizes = {
        rule.label or term(rule): largest(shares[rule.id]) / (largest(units[rule.id]) or 1.0)
        for rule in risk.problem.constraints
        if rule.id in shares
    }
    models = "model" if least == math.inf else f"model with ‖w‖ below {least * risk.unit:.1e}"
    raise InfeasibleError(
        f"the primal of {task.formulation} is infeasible with this kernel: no {models} meets "
        f"{_culprits(sizes) or 'the domains of its terms'}"
    )


def check_bounded(task: Task, thin: cone.Thin, ray: cone.Point) -> None:
    if not is_unbounded(thin.program, np.append(ray.own, ray.x) / thin.units):
        return
    risk = task.instance.risk
    moves = risk.values(np.append(np.zeros(risk.size), ray.x))  # in standard units
    sizes = {each.name(): largest(moves[each.id]) for each in risk.reading.further}
    raise InfeasibleError(
        f"the primal of {task.formulation} is unbounded: its objective falls without end "
        f"as {_culprits(sizes | {'w': largest(ray.own / thin.units[: thin.width])})} runs off to infinity"
    )
