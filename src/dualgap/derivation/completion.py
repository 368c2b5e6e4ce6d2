"""For a model that came alone: the best values of the other variables, and multipliers near its own."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, dot
from dualgap.derivation import cone
from dualgap.derivation.derived import Derived
from dualgap.derivation.equalities import onto_equalities
from dualgap.errors import InputError
from dualgap.proof.kernel_risk import KernelRisk, Witness
from dualgap.proof.lower import lower_bound
from dualgap.proof.upper import TOLERANCE, Point, upper_bound


def witness_for(
    risk: Derived,
    coef: Floats,
    intercept: Floats | float,
    dual_point: Floats | None = None,
    offered: Witness | None = None,
) -> Witness:
    """The model and the dual point are as written. An `offered` witness serves if it is for that
    model. If not, it still gives any further models and the multipliers.
    """
    if offered is not None and (offered.coef.shape, offered.x.shape) != (
        (risk.size,),
        risk.q.shape,
    ):
        offered = None
    if offered is not None and offered.z is not None and is_for(risk, offered, coef, intercept):
        return offered
    further = np.zeros(0) if offered is None else offered.coef[risk.spans[0].stop :]
    every = np.append(coef.ravel() / risk.unit, further)
    if every.size != risk.size:
        names = ", ".join(repr(model.w.name()) for model in risk.reading.models)
        raise InputError(
            f"a certificate for this primal needs {risk.size} coefficients, for all its outputs and "
            f"models; got {coef.size}" + f". Give a dict with those of {names}" * (risk.models > 1)
        )
    z = None if offered is None else offered.z
    if z is not None:
        beta = risk.beta(z)
    elif dual_point is not None and dual_point.size == risk.size:
        beta = dual_point.ravel() * risk.unit / risk.units.objective
    else:
        beta = None
    return completed(risk, risk.canonical(every), intercept, beta, z)


def is_for(risk: KernelRisk, witness: Witness, coef: Floats, intercept: Floats | float) -> bool:
    """Whether the witness has this first model, which is as written."""
    if np.isnan(witness.x).any():
        return False
    same_intercept = np.allclose(next(risk.intercepts(witness.x)), intercept, rtol=1e-12, atol=0)
    return same_intercept and np.array_equal(risk.unit * risk.main(witness.coef), coef)


def completed(
    risk: Derived,
    coef: Floats,
    intercept: Floats | float,
    beta: Floats | None,
    z: Floats | None = None,
) -> Witness:
    """`coef`, `beta` and `z` are in standard units, and the intercept is as written."""
    g, (x, moves) = risk.outputs(coef)[0], _with_intercept(risk, intercept)
    x[: risk.models] = risk.norms(coef, g)
    beta = _beta_of(risk, coef, g, x[0]) if beta is None else beta
    z = multipliers_for(risk, beta, coef) if z is None else z
    if risk.polyhedral and risk.reduction.by_coefficients and not risk.reading.has_coordinates:
        owner, free = risk.reduction.qp.owner, np.diff(moves.indptr) > 0
        pinned = np.flatnonzero(~free)[risk.models :]
        if moves.nnz == moves.shape[1] and np.isin(pinned, owner).all():
            shared = np.where(free[owner], np.nan, -x[owner])
            return Witness(coef, risk.reduction.primal(_variables(risk, coef), g, shared), z)
    best, least = Witness(coef, x, z), np.inf
    for slack in (0.0, TOLERANCE / 10, 10 * TOLERANCE):
        found = Witness(coef, cone.at_model(risk, g, x, moves, slack), z)
        upper = upper_bound(risk, found, beta, Point(risk, found, np.asarray(intercept)))
        if upper.valid and upper.estimate < least:
            best, least = found, upper.estimate
        if upper.valid and not upper.charge:
            break
    return best


def _with_intercept(risk: Derived, intercept: Floats | float) -> tuple[Floats, sparse.csr_array]:
    """An x that gives the first model this intercept, and the moves of x that keep it and the norms."""
    count, b = len(risk.q), risk.reading.models[0].b
    x, moves = np.zeros(count), sparse.eye_array(count, format="csr")
    places = np.zeros(0, np.int64) if b is None else risk.places[b.id]
    if b is not None:
        written = risk.units.columns[risk.size + places][:, risk.size :]
        inverse = np.linalg.inv(written[:, places].toarray())
        x[places] = inverse @ (np.ravel(intercept) - risk.units.origin[risk.size + places])
        moves = sparse.csr_array(moves - moves[:, places] @ sparse.csr_array(inverse) @ written)
    return x, moves[:, np.setdiff1d(np.arange(risk.models, count), places)]


def _beta_of(risk: Derived, coef: Floats, g: Floats, norm: float) -> Floats:
    """The multiple of the coefficients that would be β if they were optimal."""
    if risk.is_ridge or not norm or risk.models > 1:
        return risk.by_model(risk.curvature[: risk.models]) * coef
    point = cone.on_subspace(risk, [g[None] / norm]).solve()
    if point.status != "solved":
        return coef
    return coef * max(dot(risk.beta(point.z), g), 0.0) / norm**2


def _variables(risk: Derived, coef: Floats) -> Floats:
    """The reduction's variables that come nearest to giving these coefficients."""
    qp, y, slacks = risk.reduction.qp, risk.reduction.from_coef(coef), ~risk.reduction.on_rows
    if slacks.any():  # they take up what they can first
        taken = np.linalg.lstsq(qp.E[:, np.flatnonzero(slacks)].toarray(), qp.e - qp.E @ y)[0]
        y[slacks] = np.clip(taken, qp.lower[slacks], qp.upper[slacks])
    return onto_equalities(y, qp.E, qp.e, qp.lower, qp.upper)


def multipliers_for(risk: Derived, beta: Floats, coef: Floats) -> Floats:
    """z whose β is near this one, which goes with the model `coef`."""
    if risk.polyhedral and risk.reduction.by_coefficients:
        return risk.reduction.multipliers(_variables(risk, beta / risk.by_model(risk.ridges)))
    g = risk.outputs(coef)[0]
    point = cone.nearest_dual(risk, beta, g, risk.norms(coef, g))
    x = np.append(risk.norms(coef, g), point.x)
    if risk.is_ridge:
        return point.z
    # That step held the norms, so the multipliers of their own constraints are yet to be found.
    # An LP's bound is only as exact as ‖Ku‖∞, so a u that is feasible as it is may do better.
    candidates = [
        point.z,
        along(risk, risk.beta(point.z)),
        *([] if risk.quadratic else [along(risk, beta)]),
    ]
    bounds = [lower_bound(risk, Witness(coef, x, z)) for z in candidates if z is not None]
    best = max(bounds, key=lambda bound: bound.value).z
    assert best is not None
    return best


def along(risk: Derived, beta: Floats) -> Floats | None:
    """The best multipliers whose β is a multiple of this one, if any were found."""
    norms = risk.norms(beta, risk.outputs(beta, dual=True)[0], dual=True)
    point = cone.along(risk, beta, norms)
    return point.z if point.status == "solved" else None
