"""One formulation posed on a data set."""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Floats, Indices, Labels, Mask, Rows, largest
from dualgap._support.given import check_all_taken, with_given
from dualgap._support.inputs import as_classes, as_matrix, as_weights
from dualgap._support.lazy import Matrix, cached_property, cp
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation, checked_formulation, trusted, written
from dualgap.derivation.bounds import Derived
from dualgap.derivation.models import recording
from dualgap.derivation.reading import read
from dualgap.errors import InputError
from dualgap.gram import Definiteness, Gram
from dualgap.gram.outputs import Outputs
from dualgap.problems import BoxQP, LinearSystem, TubeLP


def _has_outputs(instance: Instance) -> bool:
    """Whether the primal has several outputs, whatever else goes wrong with it on these targets."""
    with recording() as models, suppress(ValueError):
        instance.state(cp.Parameter((instance.size, 2)))
    return not models or models[0].f.ndim > 1


class Instance:
    """A problem, with the forms that it offers to solvers. Each is None where it has no such form.

    Only the rows in `kept` take part: `y`, `s` and `gram` cover those, and s is positive.
    """

    #: Whether a dual that may be unbounded has been seen not to be.
    known_bounded = False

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
        check_all_taken(formulation.primal, data.given, formulation)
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
        return with_given(getattr(self.formulation, method), self.given, self.y, self.s)

    @cached_property
    def box_qp(self) -> BoxQP | None:
        return self._form("box_qp")

    @cached_property
    def linear_system(self) -> LinearSystem | None:
        return self._form("linear_system")

    @cached_property
    def tube_lp(self) -> TubeLP | None:
        return self._form("tube_lp")
