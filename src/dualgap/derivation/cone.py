"""Cone programs over the risk in which K has no part, or only a thin one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices
from dualgap.derivation.derived import Derived
from dualgap.derivation.engines import Result, minimise
from dualgap.proof.cones import Cones, Exponential, Power, SecondOrder, Semidefinite
from dualgap.proof.program import ConeProgram
from dualgap.proof.sizes import power_of_two


class Point(NamedTuple):
    """`own` has a program's own variables. If it is infeasible z is a ray, and if unbounded x is."""

    status: str
    own: Floats
    x: Floats
    z: Floats


class Thin(NamedTuple):
    """A program in `width` variables of its own, and then in x. The risk's are its `rows`.

    Its variables are the risk's divided by `units`, which take the kernels' sizes out of w and t.
    """

    program: ConeProgram
    width: int
    rows: Indices
    units: Floats

    def point(self, result: Result) -> Point:
        own, x = np.split(self.units * result.v, [self.width])
        return Point(result.status, own, x, result.z[self.rows])

    def solve(self, seconds: float | None = None) -> Point:
        dense = self.width >= 100 and self.program.A.nnz > 50 * len(self.program.b)
        return self.point(minimise(self.program, seconds, dense=dense))


def _extended(
    program: ConeProgram,
    count: int,
    signed: Sequence[sparse.sparray] = (),
    norms: Sequence[sparse.sparray] = (),
    units: Floats | None = None,
) -> Thin:
    """With more constraints: Sv ≥ 0 for each S in `signed`, and Nv in a second-order cone for `norms`."""
    cones, rows = program.cones, np.arange(len(program.b))
    first, last = cones.linear, cones.linear + sum(cones.soc)
    inequalities, lengths = sum(each.shape[0] for each in signed), [each.shape[0] for each in norms]
    blocks = [program.A[:first], *(-each for each in signed), program.A[first:last]]
    A = sparse.vstack([*blocks, *(-each for each in norms), program.A[last:]], format="csr")
    rows += inequalities * (rows >= first) + sum(lengths) * (rows >= last)
    b = np.zeros(A.shape[0])
    b[rows] = program.b
    cones = replace(cones, nonneg=cones.nonneg + inequalities, soc=(*cones.soc, *lengths))
    units = np.ones(len(program.q)) if units is None else units
    extended = replace(program, A=A, b=b, cones=cones)
    return Thin(extended, count, rows, units)


def _with_squares(program: ConeProgram, curvature: Floats) -> ConeProgram:
    """With ½ curvature v² added for the first variables."""
    diagonal = np.append(curvature, np.zeros(len(program.q) - len(curvature)))
    return replace(program, P=sparse.csr_array(program.P + sparse.diags_array(diagonal)))


def on_subspace(risk: Derived, bases: Sequence[Floats]) -> Thin:
    """The primal with each model's w confined to orthonormal functions, whose outputs are `bases`.

    For an LP, w is the non-negative weights of those functions.
    """
    blocks = [sparse.csr_array(basis.T) for basis in bases]
    T = sparse.block_diag([*blocks, sparse.eye_array(len(risk.q))], "csr")
    return _with_norms(risk, T, list(map(len, bases)))


def with_weights(risk: Derived, sizes: list[int]) -> Thin:
    """The primal in g, then so many entries of w for each model, and x. Nothing ties g to w."""
    no_part = sparse.csr_array((0, sum(sizes)))
    T = sparse.block_diag([sparse.eye_array(risk.size), no_part, sparse.eye_array(len(risk.q))])
    return _with_norms(risk, T, sizes)


def _with_norms(risk: Derived, T: sparse.sparray, sizes: list[int]) -> Thin:
    """The primal in u, where Tu is (g, x). u ends with each model's w, and then x."""
    count, weights = T.shape[1] - len(risk.q), power_of_two(1 / risk.radii)
    first, further = count - sum(sizes), len(risk.q) - risk.models
    units = np.concatenate([np.ones(first), np.repeat(weights, sizes), weights, np.ones(further)])
    program = risk.program.substituted(T.tocsr() @ sparse.diags_array(units), np.zeros(T.shape[0]))
    if risk.is_ridge:
        curvature = np.repeat(risk.curvature[: risk.models] * weights**2, sizes)
        program = _with_squares(program, np.append(np.zeros(first), curvature))
        return _extended(program, count, units=units)
    every = sparse.eye_array(len(units), format="csr")
    own = np.split(np.arange(first, count), np.cumsum(sizes)[:-1])
    norms = [every[np.append(count + model, places)] for model, places in enumerate(own)]
    if not risk.quadratic:  # t ≥ Σw
        totals = [sparse.csr_array(2 * each[:1].toarray() - each.sum(axis=0)) for each in norms]
        return _extended(program, count, [every[:count], *totals], units=units)
    # A t that nothing prices or limits would only drift away.
    norms = [each for each, unpriced in zip(norms, risk.unpriced, strict=True) if not unpriced]
    lone = [each for each in norms if each.shape[0] == 1]
    return _extended(program, count, lone, [each for each in norms if each.shape[0] > 1], units)


def inward(cones: Cones, rows: int) -> Floats:
    """A direction from any point of the cones to their interior."""
    direction = np.zeros(rows)
    direction[cones.inequalities] = 1.0
    for cone in cones.curved:
        if isinstance(cone, SecondOrder):
            direction[cone.index[:, 0]] = 1.0
        elif isinstance(cone, Semidefinite):
            direction[cone.index] = np.equal(*cone.triangle)
        elif isinstance(cone, Exponential):
            direction[cone.index] = -1.0, 1.0, 1.0
        elif isinstance(cone, Power):
            direction[cone.index[:, :-1]] = 1.0
    return direction


def at_model(
    risk: Derived, g: Floats, x: Floats, moves: sparse.sparray, slack: float = 0.0
) -> Floats:
    """The best point x + moves @ u for a model. Each inequality is eased by a share `slack`."""
    T = sparse.vstack([sparse.csr_array((risk.size, moves.shape[1])), moves], format="csr")
    program = risk.program.substituted(T, np.append(g, x))
    easing, terms = inward(risk.cones, len(risk.b)), abs(risk.G) @ np.abs(g) + np.abs(risk.b)
    # A row with nothing left to choose is judged afterwards, by the stated constraint.
    idle = (np.diff(program.A.indptr) == 0) & (np.arange(len(risk.b)) < risk.cones.linear)
    b = np.where(idle, easing, program.b + slack * easing * terms)
    return x + moves @ minimise(replace(program, b=b)).v if moves.shape[1] else x


def least_violation(risk: Derived, seconds: float | None) -> Result:
    """Minimises s ≥ 0, by which every inequality is eased, over any values g of the models.

    If s stays positive the multipliers are a ray, with no share for a constraint that is not at fault.
    """
    program, count = risk.program, len(risk.program.q) + 1
    easing = sparse.csr_array(inward(risk.cones, len(risk.b))[:, None])
    last = sparse.eye_array(1, count, k=count - 1, format="csr")
    eased = ConeProgram(
        P=sparse.csr_array((count, count)),
        q=last.toarray()[0],
        A=sparse.hstack([program.A, -easing], format="csr"),
        b=program.b,
        cones=program.cones,
    )
    thin = _extended(eased, 0, signed=[last])
    result = minimise(thin.program, seconds)
    return result._replace(z=result.z[thin.rows])


def nearest_dual(risk: Derived, beta: Floats, g: Floats, t: Floats) -> Point:
    """Multipliers whose β is this one if it is feasible: a proximal step on the dual, from g = Kβ.

    `t` has the models' norms, which its x lacks. The step is too short to lower the dual value.
    """
    traces = [np.abs(gram.diagonal).sum() or 1.0 for gram in risk.grams]
    count = risk.size + len(risk.q)
    moving = np.delete(np.arange(count), slice(risk.size, risk.size + risk.models))
    origin = np.concatenate([g, t, np.zeros(len(risk.q) - risk.models)])
    program = risk.program.substituted(sparse.eye_array(count, format="csc")[:, moving], origin)
    program = _with_squares(program, risk.by_model(risk.ridges / traces))
    tilted = replace(program, q=program.q + np.append(beta, np.zeros(len(moving) - risk.size)))
    return _extended(tilted, risk.size).solve()


def along(risk: Derived, beta: Floats, norms: Floats) -> Point:
    """The best multipliers whose β is a multiple of this one: g = Fw is relaxed to βᵀg ≤ ‖β‖ t."""
    cuts, units = (
        np.zeros((2 * risk.models, risk.size + len(risk.q))),
        np.ones(risk.size + len(risk.q)),
    )
    for model, span in enumerate(risk.spans):
        t = risk.size + model
        units[t] = power_of_two(1 / risk.radii[model])
        cuts[model, span] = -beta[span] / (norms[model] or 1.0) / units[t]
        cuts[model, t], cuts[risk.models + model, t] = 1.0 * (norms[model] > 0), 1.0
    program = risk.program.substituted(sparse.diags_array(units), np.zeros(len(units)))
    return _extended(program, risk.size, [sparse.csr_array(cuts)], units=units).solve()
