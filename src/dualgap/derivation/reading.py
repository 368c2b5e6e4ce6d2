"""Takes the kernel out of a primal: Fw becomes a variable g, and ‖w‖ a variable t."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from scipy import sparse

from dualgap._support.arrays import Floats
from dualgap._support.labels import Coding
from dualgap._support.lazy import Matrix, cp
from dualgap.derivation.models import LinearModel, recording, shifted
from dualgap.errors import InputError, TooLargeError


class Reading(NamedTuple):
    """`problem` is the primal in each model's g and t. The model that predicts comes first."""

    problem: cp.Problem
    models: list[LinearModel]
    g: list[cp.Variable]
    t: list[cp.Variable]
    #: Whether Fw occurs outside its model's constraint, whose multiplier is then not all of β.
    bypassed: bool


def term(node: Any) -> str:
    """An expression or constraint as text, without its data."""
    text = re.sub(r"\[[^\[\]]*\d[^\[\]]* [^\[\]]*\]", "[…]", " ".join(str(node).split()))
    text = re.sub(r"\[(\[…\] ?|\.\.\. )+\]", "[…]", text)
    return text if len(text) < 160 else text[:157] + "…"


@cache
def _norm_variable() -> type:
    """Known to be non-negative without a constraint, so that a plain ½t² stays only that."""
    return type("Norm", (cp.Variable,), {"is_nonneg": lambda _: True})


def _not_convex(node: Any) -> Any:
    """The smallest part that breaks CVXPY's rules."""
    return next((_not_convex(part) for part in node.args if not part.is_dcp()), node)


def _check_convex(problem: Any, name: str) -> None:
    if not isinstance(problem, cp.Problem) or not isinstance(problem.objective, cp.Minimize):
        raise InputError(f"the primal of {name} must return cp.Problem(cp.Minimize(...), [...])")
    for variable in problem.variables():
        if variable.attributes["integer"] or variable.attributes["boolean"]:
            raise InputError(f"the primal of {name} is not convex: {variable} takes whole values")
    total = problem.objective.expr
    for part in total.args if type(total).__name__ == "AddExpression" else [total]:
        if not part.is_convex():
            raise InputError(
                f"the primal of {name} is not convex, by CVXPY's rules, in the term {term(_not_convex(part))}"
            )
    for rule in problem.constraints:
        if not rule.is_dcp():
            raise InputError(
                f"the primal of {name} is not convex, by CVXPY's rules, in the constraint {term(rule)}"
            )


def stated(
    state: Callable[[Matrix], cp.Problem], F: Matrix, **options: Any
) -> tuple[cp.Problem, list[LinearModel]]:
    """The primal on these features, and its models in a kernel: first the one on F."""
    with recording(**options) as models:
        problem = state(F)
    return problem, [each for each in models if each.F is F] + [
        each for each in models if each.kernel
    ]


def read(state: Callable[[Matrix], cp.Problem], rows: int, quadratic: bool, name: str) -> Reading:
    """`state` makes the primal from F. It gets a placeholder, which nothing is ever computed from."""
    F = cp.Parameter((rows, 2 if quadratic else rows), name="F")
    problem, models = stated(
        state, F, featurise=lambda _, own: cp.Parameter((own.shape[0], 2), name="F")
    )
    _check_convex(problem, name)
    if sum(each.F is F for each in models) != 1:
        raise InputError(
            f"the primal of {name} must call linear_model(F) once, on F as it is given; "
            "for several functions of the same rows, use outputs="
        )
    for model in models:
        used = any(variable is model.f for variable in problem.variables())
        if used and not any(rule is model.constraint for rule in problem.constraints):
            raise InputError(
                f"the primal of {name} lacks the constraint that linear_model returned with {model.w}"
            )
    rewriter = _Rewriter(models, quadratic, name)
    rules = [
        rewriter.constraint(rule)
        for rule in problem.constraints
        if not any(rule is model.constraint for model in models)
    ]
    value = rewriter.expression(problem.objective.expr)
    for each in (*rewriter.g, *rewriter.t, *(model.b for model in models if model.b is not None)):
        value = value + 0 * cp.sum(each)  # so that each has columns, even if it is not used
    return Reading(
        cp.Problem(cp.Minimize(value), rules), models, rewriter.g, rewriter.t, rewriter.bypassed
    )


def has_outputs(state: Callable[[Matrix], cp.Problem], rows: int) -> bool:
    """Whether the primal has several outputs, whatever else goes wrong with it on these targets."""
    with recording() as models, suppress(ValueError):
        state(cp.Parameter((rows, 2)))
    return not models or models[0].f.ndim > 1


def check_outputs(reading: Reading, labels: Coding, y: Floats, name: str) -> None:
    """Require what predictions will be read from."""
    if labels == "classes" and reading.g[0].shape[1:] != (y.max() + 1,):
        raise InputError(
            f"the primal of {name} needs an output for each class: linear_model(F, outputs=...)"
        )
    if labels == "levels" and "thresholds" not in reading.problem.var_dict:
        raise InputError(f'the primal of {name} needs a variable named "thresholds"')


class _Rewriter:
    def __init__(self, models: list[LinearModel], quadratic: bool, name: str) -> None:
        self._models, self._quadratic, self._name, self.bypassed = models, quadratic, name, False
        self.g = [cp.Variable(model.f.shape, name=model.f.name()) for model in models]
        self.t = [_norm_variable()(name=f"‖{model.w}‖") for model in models]
        self._done: dict[int, Any] = {}

    def constraint(self, rule: Any) -> Any:
        return rule.copy([self.expression(part, rule) for part in rule.args]).set_label(rule.label)

    def expression(self, node: Any, within: Any = None) -> Any:
        """`within` is what to name if w turns up where it should not."""
        if id(node) not in self._done:
            self._done[id(node)] = self._rewritten(node, within)
        return self._done[id(node)]

    def _rewritten(self, node: Any, within: Any) -> Any:
        for model, g, t in zip(self._models, self.g, self.t, strict=True):
            product = (
                type(node).__name__ == "MulExpression"
                and node.args[0] is model.F
                and node.args[1] is model.w
            )
            if product or node is model.f:
                self.bypassed |= product
                # Not g itself, or CVXPY would keep a square of it out of the constraints.
                return shifted(1.0 * g, None if product else model.b)
            if (norm := self._as_norm(node, model.w, t)) is not None:
                return norm
            if node is model.w or node is model.F:
                norm = "cp.sum_squares(w) or cp.norm(w)" if self._quadratic else "cp.norm1(beta)"
                raise InputError(
                    f"the primal of {self._name} uses {node} in {term(node if within is None else within)}, "
                    f"which a kernel cannot express: only f and {norm} mean the same in every feature space"
                )
        keeps = (
            within is not None and node.is_atom_affine()
            if hasattr(node, "is_atom_affine")
            else True
        )
        within = within if keeps and type(within).__name__ != "AddExpression" else node
        parts = [self.expression(part, within) for part in node.args]
        return (
            node
            if all(new is old for new, old in zip(parts, node.args, strict=True))
            else node.copy(parts)
        )

    def _as_norm(self, node: Any, w: Any, t: Any) -> Any:
        """The node in terms of t, if it is a norm of all of w or that squared."""
        kind = type(node).__name__.removesuffix("Approx")
        if not node.args or node.size != 1:
            return None
        inner, power = _whole(node.args[0]), None
        if kind == "Sum" and type(inner).__name__.removesuffix("Approx") in ("Power", "abs"):
            inner, power = (
                _whole(inner.args[0]),
                float(inner.p.value) if hasattr(inner, "p") else 1.0,
            )
        if inner is not w:
            return None
        if not self._quadratic:
            found = t if kind == "norm1" or power == 1 else None
        elif kind == "QuadForm":
            P = sparse.csr_array(node.args[1].value)
            found = (
                P[0, 0] * cp.square(t)
                if not (P - P[0, 0] * sparse.eye_array(w.size)).count_nonzero()
                else None
            )
        elif kind == "quad_over_lin":
            below = node.args[1]
            found = (
                cp.square(t) / below
                if below.is_constant()
                else cp.quad_over_lin(t, self.expression(below))
            )
        else:
            found = cp.square(t) if power == 2 else t if kind == "Pnorm" and node.p == 2 else None
        return found if found is None or not node.ndim else cp.reshape(found, node.shape, order="C")


def on_factor(state: Callable[[Matrix], cp.Problem], F: Matrix) -> cp.Problem:
    """The dual that `state` makes from K, with FFᵀ in its place and never multiplied out."""
    K = cp.Parameter((F.shape[0], F.shape[0]), PSD=True, name="K")

    def rewritten(node: Any) -> Any:
        if type(node).__name__ == "QuadForm" and node.args[1] is K:
            return cp.sum_squares(F.T @ node.args[0])
        if node is K:
            raise TooLargeError(
                "the dual uses K other than in cp.quad_form(..., K), so it needs the whole matrix"
            )
        parts = [rewritten(part) for part in node.args]
        return (
            node
            if all(new is old for new, old in zip(parts, node.args, strict=True))
            else node.copy(parts)
        )

    problem = state(K)
    return cp.Problem(
        rewritten(problem.objective),
        [rewritten(rule).set_label(rule.label) for rule in problem.constraints],
    )


def _whole(node: Any) -> Any:
    """The expression under any change of shape."""
    while type(node).__name__ in ("reshape", "transpose"):
        node = node.args[0]
    return node
