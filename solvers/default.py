"""The fastest solver for a problem, by the forms that it offers."""

from collections.abc import Iterator

import numpy as np

from dualgap._support.threads import abandoned_after
from dualgap.core.driver import Method
from dualgap.core.instance import Instance
from dualgap.core.task import Task
from dualgap.partitions import PartitionedRows
from dualgap.proof.atoms import Identity
from dualgap.proof.layered import LayeredRisk
from dualgap.solvers.base import Iterative, Solver
from dualgap.solvers.derived.blocks import Blocks
from dualgap.solvers.derived.explicit import is_tiny, last_resort
from dualgap.solvers.derived.interior.solver import Interior
from dualgap.solvers.derived.newton.smoothing import kinked
from dualgap.solvers.derived.newton.solver import Newton, stored_features, thin_features
from dualgap.solvers.derived.newton.thresholding import penalties
from dualgap.solvers.derived.newton.weights import NARROW
from dualgap.solvers.derived.subspace import Subspace
from dualgap.solvers.general import Cvxpy
from dualgap.solvers.generation import Generation
from dualgap.solvers.linear import Coordinate
from dualgap.solvers.smo import SMO

# SMO takes up to about this many variables as one block, which nothing beats.
_FEW_ROWS = 1000


class _Persistent(Cvxpy):
    """For a primal in ‖β‖₁: the outside solver, and then the last resort if that falls short."""

    def methods(self, task: Task) -> Iterator[Method]:
        yield self._method(task, [])
        yield from last_resort(task)


def fastest(instance: Instance, seconds: float | None = None) -> Solver:
    """Choosing may take a factor of K. With no time for one, it is a solver that needs none."""
    if "tube_lp" in instance.by_hand:
        return Generation()
    if "box_qp" in instance.by_hand:
        return _for_boxes(instance)
    if not instance.prover.takes_witness:  # the primal cannot be read, so it has no risk
        return Cvxpy() if instance.quadratic else Cvxpy("clarabel", "primal")
    with abandoned_after(seconds):
        return _for_primal(instance)
    return Subspace()


def _for_primal(instance: Instance) -> Solver:
    newton = Newton(then=_InCones()) if _suits_newton(instance) else None
    if _suits_blocks(instance):
        return Blocks(then=newton or _InCones())
    return newton or in_cones(instance)


def _suits_blocks(instance: Instance) -> bool:
    if Blocks().refusal(instance) or (risk := instance.layered) is None:
        return False
    return instance.gram.parts is None and _has_many_values(risk)


def _has_many_values(risk: LayeredRisk) -> bool:
    """With explicit features each output counts, as SMO would have a variable for it."""
    outputs = len(risk.functions) if risk.grams[0].features else 1
    return risk.rows * outputs > _FEW_ROWS


class _InCones(Subspace):
    """The choice among the others is put off, as making it takes the cone program."""

    def methods(self, task: Task) -> Iterator[Method]:
        return in_cones(task.instance).methods(task)


def _suits_newton(instance: Instance) -> bool:
    if Newton().refusal(instance) or (risk := instance.layered) is None:
        return False
    if not any(kinked(risk.layers)):
        return True
    features = stored_features(risk)
    if features is not None and features.width * len(risk.functions) > NARROW:
        return bool(penalties(risk))
    if not _has_many_values(risk):
        return False
    if features is not None:  # a piecewise linear loss with no ridge is an LP
        return risk.is_ridge or bool(penalties(risk))
    has_sums = any(isinstance(layer.atom, Identity) for layer in risk.layers.layers)
    has_many_equalities = len(risk.outline.origin) > 2 * len(risk.functions)
    is_hard_for_smo = risk.reading.goes_beyond_rows or has_sums or has_many_equalities
    return _ties_rows(risk) or (is_hard_for_smo and thin_features(risk) is not None)


def _ties_rows(risk: LayeredRisk) -> bool:
    """Whether the dual's variables each move several coefficients, which makes SMO's pairs slow.

    That is so for a relation between outputs, and for squares of differences along a graph.
    """
    entries = np.diff(risk.outline.on_g.indptr)
    in_squares = (
        (entries[layer.rows] > 1).sum() > risk.rows
        for layer in risk.layers.layers
        if layer.slopes is None
    )
    has_relations = any(each is not None for each in risk.reading.projectors)
    return risk.grams[0].parts is None and (has_relations or any(in_squares))


def in_cones(instance: Instance) -> Iterative:
    """The fastest of the solvers that work on the cone program."""
    risk = instance.risk
    if not instance.quadratic:
        is_lp = not (risk.beyond_box.any() or risk.P.nnz)
        return _Persistent("highs" if is_lp else "clarabel", "primal")
    usual = _for_boxes(instance) if risk.polyhedral else Subspace()
    interior = Interior(then=usual)
    return interior if _is_hard_for_others(instance) and not interior.refusal(instance) else usual


def _is_hard_for_others(instance: Instance) -> bool:
    """Further functionals make the dual ill-conditioned, and "subspace" takes many rounds."""
    risk = instance.risk
    if risk.reading.goes_beyond_rows:
        return True
    if isinstance(instance.data.rows, PartitionedRows):  # F would have to be in one place
        return False
    if risk.polyhedral:  # SMO meets further equalities, and squared sums, only by penalties
        qp = risk.reduction.qp
        is_plain = len(risk.functions) > 1 or (len(qp.e) <= 2 and not qp.B.nnz)
        return risk.rows > _FEW_ROWS and not is_plain
    return not is_tiny(instance)


def _for_boxes(instance: Instance) -> Iterative:
    many = instance.size > _FEW_ROWS and not instance.formulation.may_be_unbounded
    return Coordinate() if many and instance.data.gram.features else SMO()
