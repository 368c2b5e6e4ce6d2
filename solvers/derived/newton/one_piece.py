"""A row-wise loss with one quadratic piece between straight ones, as the squared hinge and Huber's have.

Its slope is −ℓ′(f) = clip(h − D(f − t), lower, upper), for any t in that piece. So the quadratic
model at t, within those bounds, is the whole dual, and one step by SMO reaches the optimum.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dualgap._support.arrays import Floats, largest
from dualgap.core.driver import Steps
from dualgap.core.task import Answer, Task
from dualgap.problems import BoxQP
from dualgap.proof.atoms import Huber, Squares
from dualgap.solvers.derived.basis import starting_point
from dualgap.solvers.derived.newton.rowwise import RowwiseLoss
from dualgap.solvers.smo.descent import Decomposition
from dualgap.solvers.smo.tolerances import smo_descents


class Piece(NamedTuple):
    """For each row, a point t of the piece, h = −ℓ′(t), D = ℓ″(t), and the ends of −ℓ′."""

    t: Floats
    h: Floats
    D: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, loss: RowwiseLoss) -> Piece | None:
        """None if the loss has another form. One that is missed here only stalls the steps."""
        curved = [layer.atom for layer in loss.risk.layers.layers if layer.slopes is None]
        if not all(isinstance(atom, Squares | Huber) for atom in curved):
            return None
        zero = np.zeros(loss.risk.size)
        right, left = loss.tangent(zero + loss.farthest), loss.tangent(zero - loss.farthest)
        t, here = zero, loss.tangent(zero)
        if not loss.curvatures(here).all():  # f = 0 is off the piece, so look for its middle slope
            t = loss.touching((loss.coef(right) + loss.coef(left)) / 2, zero)
            here = loss.tangent(t)
        piece = cls(
            t=t,
            h=loss.coef(here),
            D=loss.curvatures(here),
            lower=np.where(loss.curvatures(right) > 0, -np.inf, loss.coef(right)),
            upper=np.where(loss.curvatures(left) > 0, np.inf, loss.coef(left)),
        )
        return piece if piece.D.all() and piece._describes(loss) else None

    def _describes(self, loss: RowwiseLoss) -> bool:
        """Seen at random points, near the piece and far from it."""
        spreads = loss.size_of_f * np.array([[1e-3], [0.1], [1.0], [50.0]])
        for f in self.t + spreads * np.random.default_rng(0).normal(size=len(self.t)):
            modelled = np.clip(self.h - self.D * (f - self.t), self.lower, self.upper)
            if largest(modelled - loss.coef_at(f)) > 1e-9 * largest(modelled):
                return False
        return True

    def dual(self) -> BoxQP:
        """minimise ½ pᵀKp + Σ (p − h)²/2D − tᵀp"""
        return BoxQP(-self.t - self.h / self.D, self.lower, self.upper, ridge=1 / self.D)

    def touching(self, p: Floats, f: Floats) -> Floats:
        """The point nearest to f at which −ℓ′ = p."""
        on_piece = self.t + (self.h - p) / self.D
        beyond = np.where(p == self.lower, f > on_piece, (p == self.upper) & (f < on_piece))
        return np.where(beyond, f, on_piece)


def steps_on_piece(task: Task, loss: RowwiseLoss, piece: Piece) -> Steps:
    risk, qp = loss.risk, piece.dual()
    start = qp.start(starting_point(task, risk))
    descent = Decomposition(task.inner(task.observer), qp, risk.operators[0], start, shrinking=True)
    descent.on_round = task.offer

    def answer() -> Answer:
        p = descent.variables
        g = risk.outputs(p)[0]
        b = float(qp.multipliers(p, qp.gradient(p, g))[0])
        return loss.answer(p, b, loss.level_plane(piece.touching(p, g + b)), descent.rounds.steps)

    return smo_descents(task, descent, answer)
