"""What the solvers of the box QP have in common."""

from dualgap.core.instance import Instance
from dualgap.core.task import Solver


class BoxSolver(Solver):
    def refusal(self, instance: Instance) -> str | None:
        qp = instance.box_qp
        if qp is None:
            return "it needs a box QP, and this formulation has none"
        if not qp.groups:
            return "it needs an intercept, and this box QP has no totals"
        if not instance.convex and (qp.upper - qp.lower).max() == float("inf"):
            return "the kernel is indefinite and the multipliers unbounded, so there is no optimum"
        return None
