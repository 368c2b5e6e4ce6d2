"""Outside solvers on a cone program: Clarabel, and SCS for a second opinion."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats
from dualgap._support.threads import interruptible
from dualgap.errors import SolverError
from dualgap.proof.cones import Cones, Semidefinite
from dualgap.proof.program import ConeProgram
from dualgap.proof.units import rescaled

_ACCURACY = 1e-10


class Result(NamedTuple):
    """`status` is only the solver's word. If it is "infeasible" z is a ray, and if "unbounded" v is."""

    status: str
    v: Floats
    z: Floats


@contextmanager
def panics_as(kind: type[Exception]) -> Iterator[None]:
    """Rust's panics come as a `BaseException` that cannot be imported."""
    try:
        yield
    except BaseException as error:
        if type(error).__module__ != "pyo3_runtime":
            raise
        raise kind(f"Clarabel failed: {error}") from None


def _clarabel_cones(cones: Cones) -> list[Any]:
    import clarabel

    return [
        clarabel.ZeroConeT(cones.zero),
        clarabel.NonnegativeConeT(cones.nonneg),
        *map(clarabel.SecondOrderConeT, cones.soc),
        *map(clarabel.PSDTriangleConeT, cones.psd),
        *(clarabel.ExponentialConeT() for _ in range(cones.exp)),
        *map(clarabel.PowerConeT, cones.p3d),
        *(clarabel.GenPowerConeT(list(alpha), 1) for alpha in cones.pnd),
    ]


def minimise(
    program: ConeProgram,
    seconds: float | None = None,
    *,
    dense: bool = False,
    careful: bool = False,
) -> Result:
    """`dense` is for many full columns. `careful` takes short steps to a tighter tolerance."""
    import clarabel

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.direct_solve_method = False, "auto" if dense else "qdldl"
    settings.chordal_decomposition_enable = False  # it would leave z to be completed
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = _ACCURACY / (1 + 99 * careful)
    settings.time_limit = np.inf if seconds is None else max(seconds, 1e-3)
    P, A = sparse.triu(program.P, format="csc"), sparse.csc_array(program.A)
    for fraction in (0.7,) if careful else (0.99, 0.8):  # shorter steps get past most stalls
        settings.max_step_fraction = fraction
        arguments = P, program.q, A, program.b, _clarabel_cones(program.cones), settings
        try:
            with panics_as(SolverError):
                found = interruptible(clarabel.DefaultSolver(*arguments).solve)
        except SolverError:
            return Result("solved", np.zeros(len(program.q)), np.zeros(len(program.b)))
        if str(found.status) not in ("InsufficientProgress", "NumericalError"):
            break
    statuses = {"PrimalInfeasible": "infeasible", "DualInfeasible": "unbounded"}
    status = statuses.get(str(found.status).removeprefix("Almost"), "solved")
    return Result(status, np.nan_to_num(found.x), np.nan_to_num(found.z))


def minimise_by_scs(program: ConeProgram, seconds: float | None = None) -> Result:
    import scs

    cones, order = program.cones, np.arange(len(program.b))
    if cones.pnd or not len(order):  # it has no general power cone, and needs a constraint
        return Result("failed", 0 * program.q, 0 * program.b)
    for cone in cones.curved:
        if isinstance(cone, Semidefinite):  # it takes the triangle row by row
            order[cone.index] = cone.index[:, np.lexsort(cone.triangle[::-1])]
    data = {
        "P": sparse.csc_matrix(sparse.triu(program.P)),
        "A": sparse.csc_matrix(program.A[order]),
        "b": program.b[order],
        "c": program.q,
    }
    sizes = {"q": list(cones.soc), "s": list(cones.psd), "ep": cones.exp, "p": list(cones.p3d)}
    limit = 0.0 if seconds is None else max(seconds, 1e-3)
    settings = {
        "eps_abs": _ACCURACY,
        "eps_rel": _ACCURACY,
        "max_iters": 20_000,
        "time_limit_secs": limit,
    }
    solver = scs.SCS(data, {"z": cones.zero, "l": cones.nonneg, **sizes}, verbose=False, **settings)
    found = interruptible(solver.solve)
    if found["info"]["status"] == "interrupted":
        raise KeyboardInterrupt
    status = "solved" if found["info"]["status"].startswith("solved") else "failed"
    return Result(status, np.nan_to_num(found["x"]), np.nan_to_num(found["y"])[np.argsort(order)])


ENGINES: dict[str, Callable[[ConeProgram, float | None], Result]] = {
    "clarabel": minimise,
    "scs": minimise_by_scs,
}


def attempts(
    program: ConeProgram, dense: bool = False, seconds: Callable[[], float | None] = lambda: None
) -> Iterator[Result]:
    """The program as it is, and then again in units taken from the last result.

    `seconds` is a function that gives the time left.
    """
    yield (found := minimise(program, seconds(), dense=dense))
    for careful in (False, True, False):
        scaled, units = rescaled(program, found.v if found.status == "solved" else None)
        status, v, z = minimise(scaled, seconds(), dense=dense, careful=careful)
        yield (found := Result(status, units.variables(v), units.multipliers(z)))
    yield minimise(program, seconds(), dense=dense, careful=True)
