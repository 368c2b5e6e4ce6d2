"""What plain CVXPY makes of a drawn primal, on explicit features."""

import warnings
from dataclasses import dataclass
from functools import cache

import cvxpy as cp
import numpy as np

from .cases import explicit_model
from .compose import compose
from .draft import Draft
from .samples import Sample

AGREEMENT = 1e-7
VERDICTS = (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED)


def _clarabel(tolerance, **options):
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], tolerance)
    whole_cones = {"chordal_decomposition_enable": False}
    return {"solver": cp.CLARABEL, "max_iter": 500, **whole_cones, **tolerances, **options}


# Shorter steps get through most of the problems with power cones on which Clarabel stalls.
TIGHT = [
    _clarabel(1e-11),
    _clarabel(1e-10, max_step_fraction=0.8),
    _clarabel(1e-9, max_step_fraction=0.6),
]
SCS = {"solver": cp.SCS, "eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 20_000}


@dataclass(frozen=True)
class Reference:
    status: str  # "optimal", "infeasible", "unbounded" or "failed"
    value: float  # of the minimisation, and NaN if it failed
    trusted: bool


@cache
def reference(seed):
    """The optimum of the standard problem, trusted if a second solve agrees."""
    status, value, solver = _first_answer(seed)
    if status == "failed":
        return Reference(status, np.nan, False)
    # One of the two answers must be Clarabel's.
    for options in [*TIGHT, SCS] if solver == cp.CLARABEL else TIGHT:
        other_status, other = _solve(_problem(seed, rewritten=True), options)
        close = other == value or abs(other - value) <= AGREEMENT * abs(value)
        if _verdict(other_status) == status and close:
            return Reference(status, value, True)
    return Reference(status, value, False)


def plain_status(case):
    """CVXPY's status with Clarabel at its default settings, or "solver_error"."""
    sample = Sample.draw(case.formulation.seed)
    features = sample.kernel.features(case.X)
    problem = case.formulation.primal(features, case.y, sample.s, **case.options["given"])
    return _solve(problem, {"solver": cp.CLARABEL})[0]


def _first_answer(seed):
    """The first accurate verdict, or else the first of any kind, with its value and its solver."""
    inaccurate = []
    for options in [*TIGHT, SCS]:
        status, value = _solve(_problem(seed), options)
        answer = (_verdict(status), value, options["solver"])
        if status in VERDICTS:
            return answer
        if _verdict(status) != "failed":
            inaccurate.append(answer)
    return inaccurate[0] if inaccurate else ("failed", np.nan, None)


def _problem(seed, *, rewritten=False):
    d = Draft(seed, "standard", respelt=rewritten, exact=True)
    features = d.sample.kernel.features(d.sample.X)
    if rewritten:
        # Not every primal has another spelling, but each is the same on rotated features.
        width = features.shape[1]
        features = features @ np.linalg.qr(d.spelling.normal(width, width))[0]
    objective = compose(d, explicit_model, features, d.sample.y, d.sample.s)
    return cp.Problem(objective, list(d.constraints.values()))


def _solve(problem, options):
    """The status, and the solver's own value of the minimisation."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        settings = {key: value for key, value in options.items() if key != "solver"}
        data, chain, inverse = problem.get_problem_data(options["solver"], solver_opts=settings)
        try:
            answer = chain.solve_via_data(problem, data, solver_opts=settings)
        except BaseException as error:
            # Clarabel panics on an infinite limit beside a sparse semidefinite cone.
            if not isinstance(error, cp.SolverError) and type(error).__name__ != "PanicException":
                raise
            return cp.SOLVER_ERROR, np.nan
        # Problem.solve would evaluate the objective, which is NaN just outside a domain.
        solution = chain.invert(answer, inverse)
    if solution.opt_val is None:
        return solution.status, np.nan
    sign = -1 if isinstance(problem.objective, cp.Maximize) else 1
    return solution.status, sign * float(solution.opt_val)


def _verdict(status):
    verdict = status.removesuffix("_inaccurate")
    return verdict if verdict in VERDICTS else "failed"
