"""Cone programs over the risk in which K has no part, or only a thin one. Clarabel solves them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Mask
from dualgap._support.threads import interruptible
from dualgap.derivation.risk import Risk

_ACCURACY = 1e-10


class Point(NamedTuple):
    """`own` has a program's own variables. If it is infeasible z is a ray, and if unbounded x is."""

    status: str
    own: Floats
    x: Floats
    z: Floats


def _solve(
    risk: Risk, columns: sparse.sparray, cost: Floats, *, curvature: Floats | float = 0.0, b: Floats | None = None,
    extra: Sequence[tuple[sparse.sparray, str]] = (), free: Mask | None = None, seconds: float | None = None,
) -> Point:  # fmt: skip
    """The risk in x and in further variables, which have these `columns` in place of G.

    `cost` covers both. `extra` has more cones, each the rows of a matrix times the variables.
    Only the `free` entries of x take part.
    """
    import clarabel
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

    count, chosen = columns.shape[1], slice(None) if free is None else np.flatnonzero(free)
    matrix = sparse.vstack(
        [sparse.hstack([columns, risk.A[:, chosen]]), *(-rows for rows, _ in extra)], "csc"
    )
    sides = np.append(risk.b if b is None else b, np.zeros(matrix.shape[0] - len(risk.b)))
    cones = dims_to_solver_cones(risk.cones) + [
        getattr(clarabel, kind)(rows.shape[0]) for rows, kind in extra
    ]
    P = sparse.block_diag(
        [sparse.diags_array(np.zeros(count) + curvature), risk.P[chosen][:, chosen]]
    )
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.direct_solve_method = (
        False,
        "qdldl" if count < 100 or count >= risk.size else "auto",
    )
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = _ACCURACY
    settings.time_limit = np.inf if seconds is None else max(seconds, 1e-3)
    for fraction in (0.99, 0.8):  # shorter steps get past most stalls in the curved cones
        settings.max_step_fraction = fraction
        arguments = sparse.triu(P, format="csc"), cost, matrix, sides, cones, settings
        found = interruptible(clarabel.DefaultSolver(*arguments).solve)
        if str(found.status) not in ("InsufficientProgress", "NumericalError"):
            break
    values, status = np.array(found.x), str(found.status).removeprefix("Almost")
    status = {"PrimalInfeasible": "infeasible", "DualInfeasible": "unbounded"}.get(status, "solved")
    return Point(status, values[:count], values[count:], np.array(found.z)[: len(risk.b)])


def on_subspace(risk: Risk, bases: Sequence[Floats], seconds: float | None = None) -> Point:
    """The primal with each model's w confined to orthonormal functions, whose outputs are `bases`."""
    outputs = sparse.block_diag([sparse.csr_array(basis.T) for basis in bases], "csr")
    count, sizes = outputs.shape[1], [len(basis) for basis in bases]
    cost, every = (
        np.append(outputs.T @ risk.h, risk.q),
        sparse.eye_array(count + len(risk.q), format="csr"),
    )
    if risk.ridged:
        curvature = np.repeat(risk.curvature[: risk.models], sizes)
        return _solve(risk, risk.G @ outputs, cost, curvature=curvature, seconds=seconds)
    own = np.split(np.arange(count), np.cumsum(sizes)[:-1])
    kinds = ["SecondOrderConeT" if size else "NonnegativeConeT" for size in sizes]
    norms = [(every[np.append(count + m, own[m])], kinds[m]) for m in range(risk.models)]
    return _solve(risk, risk.G @ outputs, cost, extra=norms, seconds=seconds)


def at_model(risk: Risk, g: Floats, x: Floats, free: Mask, slack: float = 0.0) -> Point:
    """The best `free` entries of x for a model. Each inequality is eased by a share `slack`."""
    fixed = x * ~free
    b, terms = risk.b - risk.G @ g - risk.A @ fixed, abs(risk.G) @ np.abs(g) + np.abs(risk.b)
    cones, easing = risk.cones, np.zeros(len(b))
    first = cones.zero + cones.nonneg
    last = first + sum(cones.soc) + sum(side * (side + 1) // 2 for side in cones.psd)
    easing[cones.zero : first] = easing[first + np.cumsum([0, *cones.soc])[:-1]] = 1.0
    easing[last + 2 : last + 3 * cones.exp : 3] = 1.0
    # A row with nothing left to choose is judged afterwards, by the stated constraint.
    idle = (np.diff(risk.A[:, np.flatnonzero(free)].indptr) == 0) & (np.arange(len(b)) < first)
    b = np.where(idle, easing, b + slack * easing * terms)
    cost = (risk.q + risk.P @ fixed)[free]
    found = _solve(
        risk, sparse.csr_array((len(b), 1)), np.append(0.0, cost), curvature=1.0, b=b, free=free
    )
    fixed[free] = found.x
    return found._replace(x=fixed)


def nearest_dual(risk: Risk, beta: Floats, g: Floats, t: Floats) -> Point:
    """Multipliers whose β is this one if it is feasible: a proximal step on the dual, from g = Kβ.

    `t` has the models' norms. The step is too short to lower the dual value.
    """
    traces = [np.abs(gram.diagonal).sum() or 1.0 for gram in risk.grams]
    step = risk.by_model(risk.ridges / traces)
    free = np.arange(len(risk.q)) >= risk.models
    b = risk.b - risk.G @ g - risk.A[:, : risk.models] @ t
    return _solve(
        risk, risk.G, np.append(risk.h + beta, risk.q[free]), curvature=step, b=b, free=free
    )


def along(risk: Risk, beta: Floats, norms: Floats) -> Point:
    """The best multipliers whose β is a multiple of this one: g = Fw is relaxed to βᵀg ≤ ‖β‖ t."""
    cuts = np.zeros((2 * risk.models, risk.size + len(risk.q)))
    for m, span in enumerate(risk.spans):
        cuts[m, span], cuts[m, risk.size + m] = (
            -beta[span] / (norms[m] or 1.0),
            1.0 * (norms[m] > 0),
        )
        cuts[risk.models + m, risk.size + m] = 1.0
    return _solve(
        risk,
        risk.G,
        np.append(risk.h, risk.q),
        extra=[(sparse.csr_array(cuts), "NonnegativeConeT")],
    )
