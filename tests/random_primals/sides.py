"""Side variables with every continuous attribute, and second models."""

import cvxpy as cp
import numpy as np

from .atoms import definite, flat, fold, ramp
from .draft import Quantity, inside_domain
from .samples import Kernel

PATTERN = ([0, 0, 1, 2, 2], [0, 2, 1, 0, 1])

_VECTOR = ramp(4, 0.3, 0.6)
_SIGNED = ramp(4, -0.2, 0.2)
_DEFINITE = 0.2 * definite(3) + 0.2 * np.eye(3)
_DIAGONAL = np.diag(ramp(3, 0.3, 0.5))
_SPARSE = np.zeros((3, 3))
_SPARSE[PATTERN] = 0.3
_HERMITIAN = _DEFINITE + 0.05j * (np.tri(3) - np.tri(3).T)

# The anchor and the attributes, with bounds in standard units.
ATTRIBUTES = {
    "free": (_SIGNED, {}),
    "free scalar": (0.1, {}),
    "free matrix": (_SPARSE[:, :2], {}),
    "nonneg": (_VECTOR, {"nonneg": True}),
    "nonneg scalar": (0.3, {"nonneg": True}),
    "nonpos": (-_VECTOR, {"nonpos": True}),
    "pos": (_VECTOR, {"pos": True}),
    "neg": (-_VECTOR, {"neg": True}),
    "bounds": (_SIGNED, {"bounds": (-0.3, 0.25)}),
    "bounds, scalar": (0.3, {"bounds": (0.2, 0.5)}),
    "bounds, one side": (_VECTOR, {"bounds": (0.1, None)}),
    "bounds, arrays": (_SIGNED, {"bounds": (_SIGNED - 0.1, np.array([0, np.inf, 0.2, np.inf]))}),
    "bounds, one entry fixed": (
        _SIGNED,
        {"bounds": (_SIGNED - [0, 1, 1, 1], _SIGNED + np.array([0, 0.1, 0.1, 1]))},
    ),
    "nonneg, bounds": (_VECTOR, {"nonneg": True, "bounds": (-1.0, 0.7)}),
    "symmetric": (_DEFINITE, {"symmetric": True}),
    "symmetric, nonneg": (_DEFINITE, {"symmetric": True, "nonneg": True}),
    "symmetric, bounds": (_DEFINITE, {"symmetric": True, "bounds": (-0.1, 0.5)}),
    "diag": (_DIAGONAL, {"diag": True}),
    "diag, nonneg": (_DIAGONAL, {"diag": True, "nonneg": True}),
    "diag, bounds": (_DIAGONAL, {"diag": True, "bounds": (-0.1, 0.6)}),
    "PSD": (_DEFINITE, {"PSD": True}),
    "PSD, nonneg": (_DEFINITE, {"PSD": True, "nonneg": True}),
    "PSD, bounds": (_DEFINITE, {"PSD": True, "bounds": (-0.1, 0.5)}),
    "NSD": (-_DEFINITE, {"NSD": True}),
    "NSD, nonpos": (-_DEFINITE, {"NSD": True, "nonpos": True}),
    "sparsity": (_SPARSE, {"sparsity": PATTERN}),
    "sparsity, nonpos": (-_SPARSE, {"sparsity": PATTERN, "nonpos": True}),
    "sparsity, bounds": (_SPARSE, {"sparsity": PATTERN, "bounds": (-0.1, 0.4)}),
    "complex": (_SIGNED + 0.1j, {"complex": True}),
    "imag": (1j * _VECTOR, {"imag": True}),
    "hermitian": (_HERMITIAN, {"hermitian": True}),
    "complex, PSD": (_HERMITIAN, {"complex": True, "PSD": True}),
}
# Few draws allow complex numbers, so those that do should use them.
SHARES = {name: 8 if np.iscomplexobj(anchor) else 1 for name, (anchor, _) in ATTRIBUTES.items()}

COMPLEX_VECTOR_COSTS = {
    "abs": cp.abs,
    "norm1": cp.norm1,
    "norm2": cp.norm,
    "norm_inf": cp.norm_inf,
}
COMPLEX_MATRIX_COSTS = {
    "normNuc": cp.normNuc,
    "sigma_max": cp.sigma_max,
    "eigenvalue range": lambda x: cp.lambda_max(x) + cp.lambda_max(-x),
}


def side_variable(d):
    """A variable, and its entries as a real vector."""
    anchor, attributes = d.choose("variable", ATTRIBUTES, SHARES)
    unit = d.units.target / d.units.scale()
    if "bounds" in attributes:
        bounds = [_in_units(d, bound, unit) for bound in attributes["bounds"]]
        attributes = {**attributes, "bounds": bounds}
    variable = d.variable("side", unit, anchor, **attributes)
    entries = variable.through(flat)
    if np.iscomplexobj(anchor):
        entries = entries.through(lambda x: cp.hstack([cp.real(x), cp.imag(x)]))
    d.sides.append(entries)
    return variable, entries


def _in_units(d, bound, unit):
    if bound is None:
        return None
    if np.isscalar(bound):
        return bound * unit
    return np.where(np.isinf(bound), d.no_limit(), bound) * unit


def add_to_score(d, entries):
    """Make the entries the coefficients of side columns."""
    standard = d.dice.normal(d.rows, entries.expr.size) / np.sqrt(entries.expr.size)
    columns = d.column("z", standard, d.score.unit / entries.unit)
    effect = Quantity(columns @ entries.expr, d.score.unit, standard @ entries.anchor)
    if d.sample.outputs:
        loadings = ramp(d.sample.outputs, -0.5, 1.0)[None, :]
        effect = effect.through(lambda x: x[:, None] @ loadings)
    d.score = d.score + effect


def tie_to_score(d, entries):
    """Charge for the distance between the entries and some functions of the outputs."""
    distance = entries - d.moments(entries.expr.size)
    d.pay(distance.through(d.dice.pick([cp.norm, cp.norm1, cp.norm_inf])), d.dice.size(0.3, 2))


def own_argument(d, variable, entries):
    """An atom that suits the variable, and the variable as its argument."""
    anchor = variable.anchor
    if variable.expr.attributes["diag"]:
        # Its value is a sparse matrix, which most atoms cannot evaluate.
        variable = entries.through(lambda x: fold(x, 3))
    kinds = ["vector", "unmapped vector", "positive vector"]
    if anchor.ndim == 2:
        kinds = ["matrix"]
        if anchor.shape == (3, 3) and np.array_equal(anchor, anchor.T):
            kinds = d.dice.pick([kinds, ["symmetric", "definite"]], [1, 3])
    kind, atom = d.any_atom("atom", kinds)
    return atom, inside_domain(variable if anchor.ndim == 2 else entries, kind)


def add_trend(d):
    """Add free slopes on columns such as dates, whose shift a free intercept absorbs."""
    d.description.append("variable: trend")
    standard = d.dice.normal(d.rows, d.dice.integer(1, 2))
    standard /= standard.std(axis=0)
    unit, shift = d.units.calendar()
    columns = d.column("date", standard, unit, shift)
    outputs = d.score.expr.shape[1:]
    slope = d.variable("slope", d.score.unit / unit, np.zeros((standard.shape[1], *outputs)))
    d.score = d.score + Quantity(columns @ slope.expr, d.score.unit, 0.0)
    if d.b is None:
        d.score = d.score + d.variable("offset", d.score.unit, np.zeros(outputs))
    d.b = None  # nothing else may use it now


def second_model(d, *, intercept, outputs):
    """Add a model on other rows with its penalty, and return its outputs."""
    kernel = Kernel.draw(d.dice)
    unit = d.units.scale(0.5)
    rows = d.column("rows", d.dice.normal(d.rows, 2), unit)
    v, g, model = d.make_model(rows, "v", kernel.for_rows_in(unit), intercept, outputs)
    d.constraints["second_model"] = model
    weights_unit = d.units.target / unit if kernel.name == "linear" else d.units.target
    if d.dice.chance(0.7):
        d.pay(Quantity(cp.sum_squares(v), weights_unit**2, 0.0), d.dice.size(0.3, 2))
    else:
        d.pay(Quantity(frobenius(v), weights_unit, 0.0), d.dice.size(0.5, 2))
    return Quantity(g, d.units.target, np.zeros(g.shape))


def frobenius(w):
    return cp.norm(w) if w.ndim == 1 else cp.norm(w, "fro")
