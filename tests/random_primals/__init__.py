"""Random primals, written from the manual and CVXPY's list of atoms, and their optima.

    case = draw(seed)
    solution = solve(case.formulation, case.X, case.y, **case.options)
    optimum = case.factor * reference(seed).value  # negated if the primal is a Maximize

A primal is a penalty on w, one to three losses, up to three constraints and up to three side
variables with costs of their own. Every limit and domain is placed around one feasible point, and
every term is bounded below, so only a draw with a "flaw" in its description lacks an optimum.
A primal is tied to the rows that it was drawn with: it cannot be given a subset of them.

The keywords of `draw` change how the problem is written:

- `units="standard"` has everything of size about one. `"raw"` rescales side columns, variables,
  constraints and targets, shifts columns like dates, and has infinite or huge limits. A third of
  raw draws are "mild", with scales between 1/30 and 30 and no huge limits.
- `idle=True` adds a constraint that cannot bind.
- `respelt=True` writes the losses, the penalty and general power cones in another way.

Left out, because CVXPY with Clarabel cannot do it:

- Integer variables, FiniteSet, and the atoms that are only quasiconvex, log-log convex or smooth.
- OpRelEntrConeQuad, for which CVXPY refuses Clarabel.
- General power cones of different sizes in one problem.
- kl_div and rel_entr with a broadcast argument that is not a scalar.
- log, or a power cone, directly around a scalar sum_squares.
- cumsum inside quad_form.
- partial_optimize beside suppfunc, or in an objective with a quadratic term. It is drawn in a
  constraint.
- Matrix atoms directly on a diagonal variable, whose sparse value they cannot evaluate.
- perspective, suppfunc, partial_optimize, indicator and pnorm with p < 1 in a problem that has a
  complex number anywhere.

Before CVXPY 1.10, RSOC, block and huber with a scale are replaced by equivalents.
"""

from .cases import Case, draw
from .plain import Reference, plain_status, reference

__all__ = ["Case", "Reference", "draw", "plain_status", "reference"]
