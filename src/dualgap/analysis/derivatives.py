"""`sensitivity`: derivatives of a model's values, through its optimality conditions."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Floats, Indices, Rows
from dualgap._support.lazy import cached_property
from dualgap._support.resources import require_memory
from dualgap.analysis.jacobians import Jacobian, difference, jacobian
from dualgap.analysis.optimum import Optimum, has_exact_box, optimum_of
from dualgap.core.instance import Instance
from dualgap.derivation.active_set import TIE, ActiveSet
from dualgap.errors import DualgapWarning, InputError
from dualgap.gram.base import TILE_VALUES, slices
from dualgap.inputs.given import Given
from dualgap.kernel_derivatives import Parameter, is_number, parameters, with_value
from dualgap.kernels import Kernel
from dualgap.selection import LeaveOneOut


def sensitivity(
    solution: Any,
    X: Rows,
    y: ArrayLike | None = None,
    *,
    at: Rows = None,
    sample_weight: ArrayLike | None = None,
    given: Given = None,
) -> Sensitivity:
    """Differentiate a fitted model by its parameters, its sample weights and its targets.

    It refines the fit to the exact optimum, and differentiates the optimality conditions there, so
    nothing is fitted again at another setting. Where a row is about to enter or leave the support,
    the derivatives are one-sided, and it warns.

    See the guide `analysis.md`.

    Args:
        solution: A `Solution`, or a fitted regressor or two-class classifier. The estimator may end
            a pipeline, or be a search.
        X: The rows that it was fitted on.
        y: The labels or targets that it was fitted on.
        at: The rows whose decision values are differentiated. None is X.
        sample_weight: The weights that it was fitted with, if any.
        given: The further data that it was fitted with, by name, if any.

    Returns:
        The derivatives of the decision values and of the optimal objective.

    Examples:
        >>> from dualgap import solve
        >>> from dualgap.analysis import sensitivity
        >>> from dualgap.formulations import LSSVR
        >>> X, y = [[-1], [1]], [-1, 1]  # here f(1) = 2C / (1 + 2C)
        >>> found = sensitivity(solve(LSSVR(C=0.5), X, y), X, y, at=[[1]])
        >>> found.values.round(4).tolist(), found.parameters["C"].round(4).tolist()
        ([0.5], [0.5])
        >>> found.targets.round(4).tolist()
        [[0.25, 0.75]]
    """
    return Sensitivity(optimum_of(solution, X, y, at, sample_weight, given))


@dataclass(frozen=True, eq=False, repr=False)
class Derivatives:
    """The derivatives of the optimal objective, as `Sensitivity.objective` holds them.

    See the guide `analysis.md`.

    Attributes:
        parameters: A dict from the name of each numeric parameter to the derivative by it.
    """

    parameters: dict[str, Any]
    _whole: Sensitivity

    @cached_property
    def weights(self) -> Floats:
        """The derivative by each training row's weight. It is NaN for a row of weight zero."""
        return self._whole._by_rows("weights", self._whole._value_gradient[:, None])[0]

    @cached_property
    def targets(self) -> Floats:
        """The derivative by each training row's target. Only regression on one target has it."""
        return self._whole._by_rows("targets", self._whole._value_gradient[:, None])[0]

    def __repr__(self) -> str:
        return f"Derivatives(parameters={self.parameters})"


class Sensitivity:
    """The result of `sensitivity`: decision values at the rows `at`, and their derivatives.

    The first axis of each array of values or their derivatives is for those rows. A model with
    several outputs has a second axis for the outputs. `weights` and `targets` are computed when
    they are first read.

    See the guide `analysis.md`.

    Attributes:
        values: The exact optimum's decision values at the rows `at`.
        parameters: A dict from the name of each numeric parameter, of the formulation or the
            kernel, to the derivatives of `values` by it. If both have the same name, the
            formulation's gets the prefix `formulation__`.
        objective: The `Derivatives` of the optimal objective.
        one_sided: Whether the derivatives hold in one direction only, because the support changes
            here or the intercept is not unique. They are then for the direction in which the
            `changing` rows stay as they are.
        changing: The numbers of the training rows that are about to enter or leave the support, or
            to reach or leave their bound.
    """

    def __init__(self, _optimum: Optimum) -> None:
        optimum = self._optimum = _optimum
        self._instance, self._active = optimum.instance, optimum.active
        active, own = self._active, self._active.conditions
        self._coef, self._jacobians = own.coef(active.u), dict[str, Jacobian]()
        self._margin = own.margin @ active.u if optimum.normalised else 1.0
        self.values = self._shaped(self._raw_values(self._coef, active.u) / self._margin)
        by_value, by_objective = dict[str, list[Floats]](), dict[str, list[Any]]()
        self._broken = np.zeros(len(active.u), bool)
        for name, unit, (values, objective) in self._parameter_changes():
            by_value.setdefault(name, []).append(self._shaped(values / unit))
            by_objective.setdefault(name, []).append(objective / unit)
        self.parameters, self.objective = (
            _stacked(by_value),
            Derivatives(_stacked(by_objective), self),
        )
        for name in ("weights", "targets")[: 1 + self._regression] if active.tied.any() else ():
            terms, values, units = self._by_row(name)
            random = units * np.random.default_rng(0).uniform(-1, 1, len(units))
            self._follow(difference(lambda step: terms(values + step * random)))  # noqa: B023
        entries = abs(own.W) @ self._broken
        rows = [
            np.flatnonzero(entries[at])
            for gram, at in own.functions
            if gram.size == self._instance.size
        ]
        self.changing: Indices = self._instance.kept[np.unique(np.concatenate(rows))]
        self.one_sided = bool(self._broken.any() or not active.determined)
        if self.one_sided or optimum.error > 100 * TIE:
            warnings.warn(self._caveat(), DualgapWarning, stacklevel=3)

    def _caveat(self) -> str:
        if not self._active.determined:
            return (
                "no free support vector pins the intercept, so it is not unique and the derivatives "
                "are one-sided at best; they hold the intercept fixed"
            )
        if self.one_sided:
            where = f" (rows {self.changing[:5].tolist()})" if len(self.changing) else ""
            return f"the support changes at this point{where}, so the derivatives are one-sided"
        return f"the optimality conditions hold only to {self._optimum.error:.0e}, so the derivatives may be off"

    @property
    def _regression(self) -> bool:
        return self._instance.formulation.task == "regression" and self._instance.y.ndim == 1

    @property
    def _outputs(self) -> list[Indices]:
        own = self._active.conditions
        return [entries for _, entries in own.functions[: len(own.intercepts)]]

    def _shaped(self, values: Floats) -> Floats:
        return values[:, 0] if len(self._outputs) == 1 else values

    def _expand(self, kernel: Kernel, coef: Floats) -> Floats:
        """Σ coef k(xᵢ, new row), with a column for each output."""
        instance, new = self._instance, self._optimum.at
        values = np.zeros((new.shape[0], len(self._outputs)))
        for n, entries in enumerate(self._outputs):
            if len(used := np.flatnonzero(coef[entries])):
                basis = kernel.basis(kernel.centres(instance.data.rows, instance.kept[used]))
                values[:, n] = basis.expand(new, coef[entries[used]])
        return values

    def _raw_values(self, coef: Floats, u: Floats) -> Floats:
        return (
            self._expand(self._instance.data.kernel, coef) + self._active.conditions.intercepts @ u
        )

    def _terms(self, instance: Instance) -> Floats:
        """All that depends on the problem's data, with u and g held: coef, r, bounds and Lagrangian."""
        active, other = self._active, self._optimum.conditions(instance)
        if other.S.shape != active.conditions.S.shape:
            raise InputError(
                f"the primal of {instance.formulation} changes its shape here, so it has no derivative"
            )
        u, g = active.u, active.g
        return np.concatenate(
            [
                other.coef(u),
                other.residual(u, g),
                active.bounds(other),
                other.lagrangian_terms(u, g),
            ]
        )

    @cached_property
    def _value_gradient(self) -> Floats:
        """By `_terms`. The Lagrangian is stationary, so of u only the held part counts."""
        active, own = self._active, self._active.conditions
        ones = np.ones(len(active.u) + len(self._coef) + 1)
        return np.concatenate(
            [own.pairing @ active.g / 2, 0 * active.u, own.sense * active.r, ones]
        )

    def _follow(self, change: Floats, by_kernel: Floats | None = None) -> tuple[Floats, Floats]:
        """The changes in coef and in u that follow a change in `_terms`, and in g."""
        active, own = self._active, self._active.conditions
        coef, residual, bounds, _ = np.split(change, len(self._coef) + len(active.u) * np.arange(3))
        g = own.outputs(coef, np.flatnonzero(~active.held | active.tied))
        residual = residual + own.V @ g
        if by_kernel is not None:
            residual += own.kernel_shares * (own.V @ by_kernel)
        step = active.response(residual, bounds)
        self._broken |= active.leaves(residual, bounds, step)
        return coef + own.W @ step, step

    def _change_in_values(self, coef: Floats, step: Floats, direct: Floats | float = 0.0) -> Floats:
        margin = self._active.conditions.margin @ step * self._optimum.normalised
        values = self.values.reshape(len(self.values), -1)
        return (self._raw_values(coef, step) + direct - values * margin) / self._margin

    def _by_kernel(self, kernel: Callable[[float], Kernel]) -> tuple[Floats, Any]:
        instance, active, own = self._instance, self._active, self._active.conditions
        needed = np.flatnonzero(~active.held | active.tied | (abs(own.W).T @ (self._coef != 0) > 0))

        def outputs(step: float) -> Floats:
            other = self._optimum.conditions(
                instance.under(instance.formulation, instance.data.with_kernel(kernel(step)))
            )
            return other.outputs(self._coef, needed)

        g, direct = (
            difference(outputs),
            difference(lambda step: self._expand(kernel(step), self._coef)),
        )
        values = self._change_in_values(*self._follow(0 * self._value_gradient, g), direct)
        return values, self._coef @ (own.pairing @ g) / 2

    def _parameter_changes(self) -> Iterator[tuple[str, float, tuple[Floats, Any]]]:
        instance, formulation = self._instance, self._instance.formulation
        of_kernel = list(parameters(instance.data.kernel))
        for name, value in formulation._parameters().items():
            if is_number(value):
                unit = abs(value) or 1e-2

                def terms(
                    step: float, name: str = name, value: float = value, unit: float = unit
                ) -> Floats:
                    return self._terms(
                        instance.under(formulation.with_parameters(**{name: value + step * unit}))
                    )

                try:
                    change = difference(terms)
                except TypeError:  # a count
                    continue
                prefix = "formulation__" * any(name == each.name for each in of_kernel)
                found = self._change_in_values(*self._follow(change)), self._value_gradient @ change
                yield prefix + name, unit, found
        for parameter in of_kernel:
            unit = abs(parameter.value) or 1e-2
            shifted = partial(_shifted, instance.data.kernel, parameter, unit)
            yield parameter.name, unit, self._by_kernel(shifted)

    def _by_row(self, name: str) -> tuple[Callable[[Floats], Floats], Floats, Floats]:
        """`_terms` as a function of the weights or the targets; those; and their units."""
        own = self._instance
        pose = partial(Instance, own.formulation, own.data, own.kept, classes=own.classes)
        if name == "weights":
            return lambda s: self._terms(pose(own.y, s)), own.s, own.s
        if not self._regression:
            raise AttributeError("only a regression on one target has derivatives by its targets")
        return lambda y: self._terms(pose(y, own.s)), own.y, np.full(own.size, own.y.std() or 1.0)

    def _by_rows(self, name: str, gradients: Floats) -> Floats:
        """From gradients by `_terms` (columns) to gradients by every row's weight or target."""
        if name not in self._jacobians:
            self._jacobians[name] = jacobian(*self._by_row(name))
        instance, weights = self._instance, name == "weights"
        found = np.full((gradients.shape[1], instance.data.size), np.nan if weights else 0.0)
        found[:, instance.kept] = self._jacobians[name].after(gradients)
        return found * self._optimum.class_weight if weights else found

    def _gradients(self, part: Any, output: int) -> Floats:
        """Those of some values by `_terms`: one transposed solve for each."""
        instance, active, own = self._instance, self._active, self._active.conditions
        kernel, values = (
            instance.data.kernel,
            self.values.reshape(len(self.values), -1)[part, output],
        )
        by_coef = np.zeros((len(self._coef), len(values)))
        basis = kernel.basis(kernel.centres(instance.data.rows, instance.kept))
        by_coef[self._outputs[output]] = basis.against(self._optimum.at[part]).T
        by_u = (
            own.intercepts[output][:, None]
            - np.outer(own.margin, values) * self._optimum.normalised
        )
        by_residual, by_g = active.adjoint(by_coef, by_u)
        by_coef += own.outputs(by_g)
        by_bounds = (own.W.T @ by_coef + by_u + own.S.T @ by_residual) * active.held[:, None]
        unused = np.zeros((len(active.u) + len(self._coef) + 1, len(values)))
        return np.vstack([by_coef, by_residual, by_bounds, unused]) / self._margin

    def _matrix(self, name: str) -> Floats:
        shape = len(self.values), len(self._outputs), self._instance.data.size
        what = f"{shape[0]:,} x {shape[2]:,} derivatives"
        require_memory(8.0 * float(np.prod(shape)), what, "pass fewer rows as at=")
        found = np.empty(shape)
        for part in slices(shape[0], 8 * TILE_VALUES // len(self._active.u)):
            for output in range(shape[1]):
                found[part, output] = self._by_rows(name, self._gradients(part, output))
        return self._shaped(found)

    @cached_property
    def weights(self) -> Floats:
        """The derivative of each value (row) by each training row's weight (column).

        It is NaN for a training row of weight zero.
        """
        return self._matrix("weights")

    @cached_property
    def targets(self) -> Floats:
        """The derivative of each value (row) by each training row's target (column).

        Only regression on one target has it.
        """
        return self._matrix("targets")

    def influence(self, row: int = 0, output: int = 0) -> Any:
        """Rank the training rows by how much they move one prediction.

        A row's influence is the change in the decision value, to first order, if its weight were
        doubled. Under a hinge loss a support vector that is not at its bound has none, as it lies
        on the margin whatever its weight.

        Args:
            row: The number of the row in `at` whose prediction is explained.
            output: Which output to take, if the model has several.

        Returns:
            A pandas Series indexed by training row, with the largest in size first.
        """
        import pandas as pd

        if not -len(self.values) <= row < len(self.values):
            raise InputError(f"row {row} is not among the {len(self.values)} rows of at=")
        kept = self._instance.kept
        slopes = self._by_rows("weights", self._gradients([row], output))[0]
        pulls = pd.Series(slopes[kept] / self._optimum.class_weight[kept] * self._instance.s, kept)
        return (
            pulls.rename("influence")
            .rename_axis("training row")
            .sort_values(key=abs, ascending=False)
        )

    def leave_one_out(self) -> LeaveOneOut:
        """Estimate the leave-one-out error without a refit. This is the span estimate.

        It assumes that leaving out a row makes no other row enter or leave the support, or reach or
        leave its bound. That is exact for `LSSVM` and `LSSVR`, and an approximation for `CSVM` and
        `EpsilonSVR`. Other formulations are refused.

        Returns:
            The same record as `dualgap.selection.leave_one_out` gives, for this C alone.
        """
        instance, own = self._instance, self._active.conditions
        if (
            not has_exact_box(instance) or own.constant[own.sense > 0].any()
        ):  # the ν forms have totals
            raise InputError(
                "the estimate of leave-one-out is for the C-SVM, the ε-SVR and the LS-SVM"
            )
        f = self._active.g + own.intercepts[0] @ self._active.u - self._coef * _spans(self._active)
        losses = (f - instance.y) ** 2 if self._regression else (f >= 0) != (instance.y > 0)
        values = np.full((1, instance.data.size), np.nan)
        values[0, instance.kept] = f
        error, support = (
            np.average([each], axis=1, weights=instance.s) for each in (losses, self._coef != 0)
        )
        return LeaveOneOut(
            np.array([getattr(instance.formulation, "C", np.nan)]), values, error, support, 0
        )

    def __repr__(self) -> str:
        names = [*self.parameters, "weights", *["targets"] * self._regression]
        side = ", one-sided" * self.one_sided
        return f"Sensitivity of {len(self.values)} values to {', '.join(names)}{side}"


def _shifted(kernel: Kernel, parameter: Parameter, unit: float, step: float) -> Kernel:
    return with_value(kernel, parameter.path, parameter.value + step * unit)


def _stacked(found: dict[str, list[Any]]) -> dict[str, Any]:
    return {name: each[0] if len(each) == 1 else np.stack(each, -1) for name, each in found.items()}


def _spans(active: ActiveSet) -> Floats:
    """For each support vector of a box QP, the fall in its f for each unit taken from its β.

    That is its squared distance, in feature space, from the affine hull of the other free ones.
    """
    own, free = active.conditions, np.flatnonzero(~active.held)
    (gram, _), rows = own.functions[0], np.append(own.V.indices, np.zeros(len(active.u), int))
    spans, variables = np.zeros(gram.size), np.flatnonzero(active.u[: own.V.nnz])
    for part in slices(len(variables), 8 * TILE_VALUES // len(active.u)):
        at = variables[part]
        every, units = np.arange(len(at)), np.zeros((len(active.u), len(at)))
        units[at, every] = 1.0
        rhs, held = units * ~active.held[at], active.held[at]
        rhs[free] += active.curvature(units * held, free)
        inverse = np.einsum("ij,ij->j", rhs, active.solve(rhs))
        alone = -1 / np.minimum(inverse, -1e-300) - own.S.diagonal()[at]
        spans[rows[at]] = np.where(
            held, gram.diagonal[rows[at]] + inverse, np.minimum(alone, 1e100)
        )
    return spans
