"""Training rows with their kernel, and one formulation posed on them."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Floats, Indices, Labels, Mask, Rows, largest
from dualgap._support.inputs import LARGEST_VALUE, as_classes, as_column, as_matrix, as_weights
from dualgap._support.lazy import Client, Matrix, cp
from dualgap.core.formulation import (
    Formulation,
    checked_formulation,
    columns_of,
    trusted,
    with_given,
    written,
)
from dualgap.derivation.bounds import Derived
from dualgap.derivation.dual import derived_dual
from dualgap.derivation.models import LinearModel, features, recording
from dualgap.derivation.reading import on_factor, read, stated
from dualgap.errors import InputError
from dualgap.gram import Definiteness, Gram
from dualgap.gram.general import StoredGram, is_semidefinite
from dualgap.gram.outputs import Outputs
from dualgap.kernels import Kernel, KernelLike, Linear, as_kernel
from dualgap.partitions import PartitionedRows, is_precomputed
from dualgap.partitions.cluster import ClusterRows
from dualgap.partitions.gram import PartitionedGram
from dualgap.problems import BoxQP, LinearSystem, TubeLP

# A Gram matrix of unknown definiteness is factorised up to this size, and sampled above it.
CHECKED_ROWS = 2000
_SAMPLED_ROWS = 300

#: What `given=` takes: side data by name, each with a row for each row of X.
Given: TypeAlias = Mapping[str, Rows] | None


class Dataset:
    """Checked rows with their kernel, shared by every problem posed on them."""

    def __init__(self, X: Rows, kernel: KernelLike, given: Given = None) -> None:
        self.kernel = as_kernel(kernel)
        self.rows: Rows = X if isinstance(X, PartitionedRows) else self.kernel.rows(X)
        self.size: int = self.rows.shape[0]
        if self.size == 0:
            raise InputError("X has no rows")
        if not isinstance(given, Mapping | None):
            raise InputError(f"given must map names to columns, got {type(given).__name__}")
        self.given = {
            name: as_column(name, each, self.size) for name, each in (given or {}).items()
        }

    def with_kernel(self, kernel: Kernel) -> Dataset:
        """These rows under another kernel of the same kind of input, without checking them again."""
        other = object.__new__(Dataset)
        other.kernel, other.rows, other.size, other.given = kernel, self.rows, self.size, self.given
        return other

    def storing(self, matrix: Floats) -> Dataset:
        """These rows, with kernel values read from `matrix`."""
        stored = copy.copy(self)
        vars(stored)["gram"] = StoredGram(matrix, self.gram.envelope)
        return stored

    def on_cluster(self, client: Client | None) -> Dataset:
        """These rows on a Dask client's workers. A precomputed matrix has nothing to compute there."""
        if client is None or isinstance(self.rows, PartitionedRows) or is_precomputed(self.kernel):
            return self
        remote = self.with_kernel(self.kernel)
        remote.rows = ClusterRows.of_local(self.rows, client)
        return remote

    @cached_property
    def gram(self) -> Gram:
        apart = isinstance(self.rows, PartitionedRows)
        gram = PartitionedGram(self.kernel, self.rows) if apart else self.kernel.gram(self.rows)
        if not largest(gram.diagonal) < LARGEST_VALUE:
            raise InputError("kernel values exceed 1e100 and would overflow: scale the features")
        return gram

    @cached_property
    def definiteness(self) -> Definiteness:
        known = self.kernel.definiteness
        if known == Definiteness.CONSTRUCTION:
            return known
        if self.size > _SAMPLED_ROWS:
            sample = np.linspace(0, self.size - 1, _SAMPLED_ROWS).astype(np.int64)
            if not is_semidefinite(self.gram.block(sample, sample)):
                return Definiteness.INDEFINITE
        if self.size > CHECKED_ROWS:
            return known
        semidefinite = is_semidefinite(self.gram.matrix())
        return Definiteness.CHECKED if semidefinite else Definiteness.INDEFINITE


def _has_outputs(instance: Instance) -> bool:
    """Whether the primal has several outputs, whatever else goes wrong with it on these targets."""
    with recording() as models, suppress(ValueError):
        instance.state(cp.Parameter((instance.size, 2)))
    return not models or models[0].f.ndim > 1


class Instance:
    """A problem, with the forms that it offers to solvers. Each is None where it has no such form.

    Only the rows in `kept` take part: `y`, `s` and `gram` cover those, and s is positive.
    """

    def __init__(
        self, formulation: Formulation, data: Dataset, kept: Indices, y: Floats, s: Floats,
        classes: Labels | None = None,
    ) -> None:  # fmt: skip
        self.formulation, self.data, self.kept, self.size = formulation, data, kept, kept.shape[-1]
        self.y, self.s, self.classes, self.quadratic = y, s, classes, formulation.quadratic
        #: As `Formulation.labels`; but more than two labels can only be classes.
        self.labels = (
            "classes"
            if formulation.labels == "signs" and len(() if classes is None else classes) > 2
            else formulation.labels
        )
        if (
            data.given
            and (taken := columns_of(formulation.primal)) is not None
            and (unused := data.given.keys() - taken.keys())
        ):
            raise InputError(
                f"{formulation} takes no given column {unused.pop()!r}; it takes {', '.join(taken) or 'none'}"
            )
        formulation.check_data(y, s)

    @classmethod
    def from_user(
        cls,
        formulation: Formulation,
        data: Dataset,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
    ) -> Instance:
        checked_formulation(formulation)
        weights, classes = as_weights(sample_weight, data.size), None
        if formulation.task == "novelty":
            factor = formulation.self_similarity(weights)
            targets = factor * data.gram.diagonal if factor else np.zeros(data.size)
        elif y is None:
            raise InputError(f"{type(formulation).__name__} needs targets y")
        elif formulation.task == "classification":
            targets, classes = as_classes(y, data.size)
        else:
            targets = as_matrix("y", y, data.size)
        kept = np.flatnonzero(weights)
        if classes is not None:  # a class of no weight is not there
            present, targets[kept] = np.unique(targets[kept], return_inverse=True)
            if len(present) == 1:
                raise InputError(
                    "only one class has a positive sample weight; a classifier needs two"
                )
            classes = classes[present.astype(int)]
            targets = (
                2 * targets - 1 if formulation.labels == "signs" and len(classes) == 2 else targets
            )
        several = targets.ndim > 1 or (
            formulation.labels == "signs" and len(() if classes is None else classes) > 2
        )
        if several and not (
            not trusted(formulation)
            and _has_outputs(cls(formulation, data, kept, targets[kept], weights[kept], classes))
        ):
            raise InputError(
                f"y must have one entry for each of the {data.size} rows of X, got shape {targets.shape}"
                if classes is None
                else f"y has {len(classes)} classes but this formulation takes two; "
                "use dualgap.svm.SVC for more, or a regression formulation for a numeric target"
            )
        return cls(formulation, data, kept, targets[kept], weights[kept], classes)

    def part(self, chosen: Mask | slice) -> Instance:
        """The same problem on some of the rows."""
        kept, y, s = self.kept[chosen], self.y[chosen], self.s[chosen]
        return Instance(self.formulation, self.data, kept, y, s, self.classes)

    def under(self, formulation: Formulation, data: Dataset | None = None) -> Instance:
        """The same rows and labels under another formulation, and perhaps another kernel."""
        data, factor = data or self.data, formulation.self_similarity(self.s)
        y = factor * data.gram.diagonal[self.kept] if factor else self.y
        return Instance(formulation, data, self.kept, y, self.s, self.classes)

    def fresh(self) -> Instance:
        """A copy that carries on from no earlier solve."""
        other = copy.copy(self)
        for name in ("outputs", "correlations", "risk"):
            vars(other).pop(name, None)
        return other

    def on_all_rows(self, values: Floats) -> Floats:
        spread = np.zeros((self.data.size, *values.shape[1:]))
        spread[self.kept] = values
        return spread

    @cached_property
    def gram(self) -> Gram:
        return self.data.gram if self.size == self.data.size else self.data.gram.subset(self.kept)

    @cached_property
    def outputs(self) -> Outputs:
        """Kβ. Another problem on the same rows and kernel may be given this to carry on from."""
        return Outputs(self.gram)

    @cached_property
    def correlations(self) -> Outputs:
        """Ku, for an LP's dual point."""
        return Outputs(self.gram)

    @cached_property
    def radius(self) -> float:
        return math.sqrt(largest(self.gram.diagonal))

    @cached_property
    def convex(self) -> bool:
        return not self.quadratic or self.data.definiteness != Definiteness.INDEFINITE

    @cached_property
    def trusted(self) -> bool:
        return trusted(self.formulation)

    @cached_property
    def given(self) -> dict[str, Rows]:
        return {name: values[self.kept] for name, values in self.data.given.items()}

    def state(self, F: Matrix, scale: float = 1.0) -> cp.Problem:
        """The primal on these features."""
        return with_given(self.formulation.primal, self.given, F, self.y, self.s / scale)

    @cached_property
    def risk(self) -> Derived:
        """What is derived from the primal alone. Raises `InputError` if that cannot be read."""
        reading, grams = (
            read(self.state, self.size, self.quadratic, str(self.formulation)),
            [self.gram],
        )
        for model in reading.models[1:]:
            data = Dataset(model.rows, model.kernel)
            if data.definiteness == Definiteness.INDEFINITE:
                raise InputError(
                    f"the kernel {model.kernel} of {model.w} is indefinite, so the problem is not convex"
                )
            grams.append(data.gram)
        grams = vars(self).get("grams", grams)  # a cross-check may bring its own
        shape = reading.g[0].shape
        if self.labels == "classes" and shape[1:] != (self.y.max() + 1,):
            raise InputError(
                f"the primal of {self.formulation} needs an output for each class: linear_model(F, outputs=...)"
            )
        if self.labels == "levels" and "thresholds" not in reading.problem.var_dict:
            raise InputError(
                f'the primal of {self.formulation} needs a variable named "thresholds"'
            )
        return Derived(reading, grams, self.outputs, self.quadratic)

    @cached_property
    def derives(self) -> bool:
        """Whether the bounds come from the primal. If not, they come from NumPy values: ours, or a
        user's where the primal is of no use, in which case they are not called a proof.
        """
        by_hand = all(
            written(self.formulation, name) for name in ("primal_value", "dual_value", "repair")
        )
        if self.trusted or (by_hand and not self.convex):
            return False
        with suppress(*[Exception] * by_hand):
            return self.risk is not None
        return False

    @property
    def shape(self) -> tuple[int, ...]:
        """That of f, and of the coefficients."""
        return self.risk.reading.g[0].shape if self.derives else (self.size,)

    def _form(self, method: str) -> Any:
        if not written(self.formulation, method):
            return None
        form = getattr(self.formulation, method)
        return (
            with_given(form, self.given, self.y, self.s)
            if self.data.given
            else form(self.y, self.s)
        )

    @cached_property
    def box_qp(self) -> BoxQP | None:
        return self._form("box_qp")

    @cached_property
    def linear_system(self) -> LinearSystem | None:
        return self._form("linear_system")

    @cached_property
    def tube_lp(self) -> TubeLP | None:
        return self._form("tube_lp")

    def statement(
        self, side: str, scale: float = 1.0, thin: list[Matrix] | None = None
    ) -> tuple[cp.Problem, list[LinearModel]]:
        """The CVXPY problem, and a primal's models. Multiplying K and dividing s by `scale` divides
        β and the value by it. `thin` has each model's F, or some columns of an LP's K, to use instead.
        """
        if side not in ("primal", "dual"):
            raise InputError(f'side must be "primal" or "dual", got {side!r}')
        if not self.convex:
            raise InputError(
                f"the kernel {self.data.kernel} is indefinite on these data, so the problem is not "
                'convex and CVXPY cannot state it; solver="smo" finds a stationary point'
            )
        by_hand = side == "dual" and written(self.formulation, "dual")

        def dual(K: Matrix) -> cp.Problem:
            return with_given(self.formulation.dual, self.given, K, self.y, self.s / scale)

        if (
            by_hand
            and self.quadratic
            and not thin
            and not (self.explicit and self.size > CHECKED_ROWS)
        ):
            return dual(
                cp.psd_wrap(scale * self.gram.matrix())
            ), []  # CVXPY's own test fails if singular
        F, *others = thin or [self.features if self.quadratic else self.gram.matrix()]
        F = F * (math.sqrt(scale) if self.quadratic else scale)
        if side == "primal":
            return stated(
                lambda F: self.state(F, scale),
                F,
                featurise=(lambda *_: others.pop(0)) if thin else features,
            )
        if by_hand:
            return on_factor(dual, F) if self.quadratic else dual(F.T), []
        models = self.risk.reading.models[1:]
        return derived_dual(
            self.risk,
            [F, *(others or [features(each.kernel, each.rows) for each in models if each.kernel])],
        ), []

    @property
    def explicit(self) -> bool:
        """Whether the features are the rows themselves, so that no program needs K."""
        return self.quadratic and isinstance(self.data.kernel, Linear)

    @cached_property
    def features(self) -> Matrix:
        """F with FFᵀ = K."""
        linear = isinstance(self.data.kernel, Linear)
        return features(self.data.kernel, self.data.rows[self.kept] if linear else None, self.gram)
