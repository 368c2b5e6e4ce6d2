"""Runs one of CVXPY's solvers on a problem, with the settings that suit it."""

from __future__ import annotations

import threading
import time
import warnings
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.lazy import cp
from dualgap._support.threads import interruptible
from dualgap.derivation.engines import panics_as

_TIME_LIMITS = {
    "CLARABEL": "time_limit",
    "OSQP": "time_limit",
    "HIGHS": "time_limit",
    "SCS": "time_limit_secs",
}


def _settings(
    solver: str, accuracy: float, max_iter: int | None, fixed_step: bool
) -> dict[str, Any]:
    if solver == "CLARABEL":
        tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), accuracy)
        return {
            **tolerances,
            "max_iter": max_iter or 200,
            "accept_unknown": True,
            "chordal_decomposition_enable": False,
        }
    if solver == "OSQP":
        # Its own scaling and adaptive step stall on Gram matrices of low rank; a fixed step does not.
        step = {"rho": 1.0, "adaptive_rho": False, "scaling": 0} if fixed_step else {}
        polish = {"polishing": True, "polish_refine_iter": 10}
        return {
            "eps_abs": accuracy,
            "eps_rel": accuracy,
            "max_iter": max_iter or 15_000,
            **step,
            **polish,
        }
    if solver == "SCS":
        return {"eps_abs": accuracy, "eps_rel": accuracy, "max_iters": max_iter or 20_000}
    if solver == "HIGHS":
        options = dict.fromkeys(
            ("primal_feasibility_tolerance", "dual_feasibility_tolerance"), max(accuracy, 1e-10)
        )
        limits = dict.fromkeys(
            ("simplex_iteration_limit", "qp_iteration_limit"), max_iter or 200_000
        )
        return {"highs_options": {**options, **limits, "small_matrix_value": 1e-12}}
    return {}


def run(
    problem: cp.Problem,
    solver: str,
    accuracy: float,
    max_iter: int | None = None,
    fixed_step: bool = True,
    seconds: float | None = None,
) -> bool:
    """Solve so that Ctrl-C works. Returns whether there is a point to read."""
    settings = _settings(solver, accuracy, max_iter, fixed_step)
    caller_has_left = threading.Event()

    def solve() -> None:
        began = time.perf_counter()
        data, chain, inverse = problem.get_problem_data(solver, solver_opts=settings)
        if caller_has_left.is_set():
            return
        if seconds is not None and solver in _TIME_LIMITS:
            left = max(seconds - (time.perf_counter() - began), 1e-3)  # to OSQP and SCS, 0 is none
            settings.get("highs_options", settings)[_TIME_LIMITS[solver]] = left
        if solver == "SCS" and (idle := data["b"] == np.inf).any():  # it refuses an infinite limit
            data["A"] = sparse.csc_array(sparse.diags_array(1.0 - idle) @ data["A"])
            data["b"] = np.where(idle, 1.0, data["b"])
        result = chain.solve_via_data(problem, data, False, False, settings)
        # OSQP and SCS take the Ctrl-C signal for themselves, and CVXPY would report a mere failure.
        status = (
            result.info.status if solver == "OSQP" else solver == "SCS" and result["info"]["status"]
        )
        if status == "interrupted":
            raise KeyboardInterrupt
        if not caller_has_left.is_set():  # or its warnings would reach the user, long after
            problem.unpack_results(result, chain, inverse)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about accuracy, which the certificate judges
        try:
            with panics_as(cp.SolverError):
                interruptible(solve)
        except (
            cp.SolverError,
            ValueError,
            AssertionError,
        ):  # CVXPY raises the last two on odd results
            return False
        finally:
            caller_has_left.set()
    values = [variable.value for variable in problem.variables()]
    values = [each.data if sparse.issparse(each) else each for each in values]
    return all(value is not None and np.isfinite(value).all() for value in values)
