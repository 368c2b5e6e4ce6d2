"""One formulation posed on some rows: the one kind of problem that solvers and proofs are given."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dualgap._support.arrays import Floats, Indices, Labels, Mask, Rows, largest
from dualgap._support.lazy import Matrix, cached_property, cp
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation, checked_formulation
from dualgap.core.methods import VALUES, by_hand, is_vouched
from dualgap.core.provers import ByPrimal, ByValues, Prover
from dualgap.derivation.derived import Derived
from dualgap.errors import InputError
from dualgap.functionals import Extension
from dualgap.gram import Definiteness, Gram
from dualgap.gram.outputs import Outputs
from dualgap.inputs.checks import as_matrix, as_weights
from dualgap.inputs.given import check_all_taken, with_given
from dualgap.inputs.labels import coding_of, encoded, needs_outputs
from dualgap.kernels import Linear
from dualgap.partitions import PartitionedRows
from dualgap.problems import BoxQP, LinearSystem, TubeLP
from dualgap.proof.kernel_risk import Witness
from dualgap.proof.layered import LayeredRisk, Outline
from dualgap.proof.models import Setting, features, second_gram
from dualgap.proof.reading import Reading, Source, check_outputs, has_outputs, read
from dualgap.proof.risk import Lowering
from dualgap.proof.terms import Terms


class Operators(NamedTuple):
    """Each stands in for the `Instance` attribute of its name. `further` has further models' Grams."""

    gram: Gram | None = None
    further: list[Gram] | None = None
    outputs: Any = None
    correlations: Any = None
    radius: float | None = None


class Instance:
    """A problem, with the forms that it offers to solvers and the `prover` that judges answers.

    Every problem offers its `risk`. A `box_qp`, a `linear_system` or a `tube_lp` is a short cut, and
    is None where there is none. Only the rows in `kept` take part: `y`, `s` and `gram` cover those,
    and s is positive. An instance that is `like` another takes its lowered primal from there.
    """

    def __init__(
        self,
        formulation: Formulation,
        data: Dataset,
        kept: Indices,
        y: Floats,
        s: Floats,
        classes: Labels | None = None,
        *,
        operators: Operators = Operators(),  # noqa: B008  (it is immutable)
        like: Instance | None = None,
    ) -> None:
        self.formulation, self.quadratic = formulation, formulation.quadratic
        self.data, self.kept, self.size = data, kept, kept.shape[-1]
        self.y, self.s = y, s
        self.classes, self.labels = classes, coding_of(formulation.labels, classes)
        self._operators, self._like = operators, like
        #: The formulation's optional methods that belong to its primal.
        self.by_hand = by_hand(formulation)
        #: Whether a dual that may be unbounded has been seen not to be.
        self.known_bounded: bool = like is not None and like.known_bounded
        if factor := formulation.self_similarity(s):
            self.y = factor * data.gram.diagonal[kept]
        check_all_taken(formulation.primal, data.given, formulation)
        formulation.check_data(self.y, s)

    @classmethod
    def from_user(
        cls, formulation: Formulation, data: Dataset, y: ArrayLike | None, weights: ArrayLike | None
    ) -> Instance:
        task, s = checked_formulation(formulation).task, as_weights(weights, data.size)
        kept, classes = np.flatnonzero(s), None
        if task == "novelty":
            targets = np.zeros(len(kept))
        elif y is None:
            raise InputError(f"{type(formulation).__name__} needs targets y")
        elif task == "classification":
            targets, classes = encoded(y, s > 0, formulation.labels)
        else:
            targets = as_matrix("y", y, data.size)[kept]
        excess = needs_outputs(targets, classes, formulation.labels)
        if excess and is_vouched(formulation):
            raise InputError(excess)
        instance = cls(formulation, data, kept, targets, s[kept], classes)
        if excess and not has_outputs(instance.state, len(kept)):
            raise InputError(excess)
        return instance

    def part(self, chosen: Mask | slice) -> Instance:
        """The same problem on some of the rows."""
        kept, y, s = self.kept[chosen], self.y[chosen], self.s[chosen]
        return Instance(self.formulation, self.data, kept, y, s, self.classes)

    def under(self, formulation: Formulation, data: Dataset | None = None) -> Instance:
        """The same rows and labels under another formulation, and perhaps another kernel."""
        return Instance(formulation, data or self.data, self.kept, self.y, self.s, self.classes)

    def using(self, operators: Operators) -> Instance:
        """The same problem, in the same standard units, through other operators."""
        posed = self.formulation, self.data, self.kept, self.y, self.s, self.classes
        return Instance(*posed, operators=operators, like=self)

    def fresh(self) -> Instance:
        """A copy that carries on from no earlier solve."""
        return self.using(Operators(gram=self.gram, further=self._operators.further))

    @cached_property
    def extension(self) -> Extension | None:
        """The first model's further functionals, if the primal has any."""
        return self.reading.extensions[0] if self.prover.takes_witness else None

    def on_all_rows(self, coef: Floats) -> Floats:
        """Coefficients as users see them: for every row of the data, and then each further functional."""
        spread = np.zeros((self.data.size, *coef.shape[1:]))
        spread[self.kept] = coef[: self.size]
        if self.extension is None:
            return spread
        return np.concatenate([spread, (coef.T * self.extension.scales).T[self.size :]])

    def from_all_rows(self, coef: Floats) -> Floats:
        """The inverse of `on_all_rows`. Further functionals get zeros unless `coef` has them all."""
        own = coef[self.kept]
        if self.extension is None:
            return own
        further = coef[self.data.size :]
        if self.size + len(further) != self.extension.size:
            further = np.zeros((self.extension.size - self.size, *coef.shape[1:]))
        return (np.concatenate([own, further]).T / self.extension.scales).T

    @cached_property
    def given(self) -> dict[str, Rows]:
        return {name: values[self.kept] for name, values in self.data.given.items()}

    # The kernel

    @cached_property
    def gram(self) -> Gram:
        """Of the rows, and then of any further functionals."""
        if self._operators.gram is not None:
            return self._operators.gram
        if self.extension is not None:
            return self.extension.gram
        return self.data.gram if self.size == self.data.size else self.data.gram.subset(self.kept)

    @cached_property
    def grams(self) -> list[Gram]:
        """Each model's."""
        if self._operators.further is not None:
            return [self.gram, *self._operators.further]
        further = zip(self.reading.models[1:], self.reading.extensions[1:], strict=True)
        return [
            self.gram,
            *(second_gram(m.kernel, m.rows, own.gram if own else None) for m, own in further),
        ]

    @cached_property
    def outputs(self) -> Outputs:
        """Kβ. Another problem on the same rows and kernel may be given this to carry on from."""
        return self._operators.outputs or Outputs(self.gram)

    @cached_property
    def correlations(self) -> Outputs:
        """Ku, for an LP's dual point."""
        return self._operators.correlations or Outputs(self.gram)

    @cached_property
    def radius(self) -> float:
        """The root of the largest k(x, x)."""
        return self._operators.radius or float(np.sqrt(largest(self.gram.diagonal)))

    @cached_property
    def convex(self) -> bool:
        return not self.quadratic or self.data.definiteness != Definiteness.INDEFINITE

    @property
    def is_explicit(self) -> bool:
        """Whether the features are the rows themselves, so that no program needs K."""
        return self.quadratic and isinstance(self.data.kernel, Linear)

    @cached_property
    def features(self) -> Matrix:
        """F with FFᵀ = K."""
        if self._like is not None and self._like.gram is self.gram:
            return self._like.features
        if self.is_explicit and self.extension:
            return self.extension.linear_rows
        rows = self.data.rows[self.kept] if self.is_explicit else None
        return features(self.data.kernel, rows, self.gram)

    def further_features(self) -> list[Matrix]:
        """The same for each further model."""
        if not self.prover.takes_witness:
            return []
        found, reading = [], self.reading
        for model, own, gram in list(
            zip(reading.models, reading.extensions, self.grams, strict=True)
        )[1:]:
            assert model.kernel is not None
            is_extended = own is not None and isinstance(model.kernel, Linear)
            found.append(
                own.linear_rows if own and is_extended else features(model.kernel, model.rows, gram)
            )
        return found

    # The primal

    def state(self, F: Matrix, scale: float = 1.0) -> cp.Problem:
        """The primal on these features."""
        return with_given(self.formulation.primal, self.given, F, self.y, self.s / scale)

    @property
    def setting(self) -> Setting:
        """What F stands for."""
        data = self.data
        return Setting(
            data.kernel,
            self._rows,
            data.rows.shape[1:],
            self.quadratic,
            data.preparation,
            data.names,
        )

    @property
    def source(self) -> Source:
        return Source(self.state, str(self.formulation), self.size, self.setting)

    def _rows(self) -> Rows:
        is_whole = self.size == self.data.size and not isinstance(self.data.rows, PartitionedRows)
        return self.data.rows if is_whole else self.data.rows[self.kept]

    @cached_property
    def reading(self) -> Reading:
        """The primal without its kernel. Raises `InputError` if it cannot be read."""
        if self._like is not None:
            return self._like.reading
        reading = read(self.source)
        check_outputs(reading, self.labels, self.y)
        if self.by_hand and any(reading.extensions):
            raise InputError(
                f"the {min(self.by_hand)} of {self.formulation} has only the training rows' K, but "
                "its primal uses other points, derivatives or the entries of w; remove it"
            )
        return reading

    @cached_property
    def terms(self) -> Terms:
        return self._like.terms if self._like else Terms(self.reading.problem, self.reading.leading)

    @cached_property
    def _outline(self) -> Outline | None:
        return self._like._outline if self._like else Outline.of(self.reading, self.terms)

    @cached_property
    def layered(self) -> LayeredRisk | None:
        """The risk without cones, if it has such a form."""
        return LayeredRisk(self._outline, self.grams, self.outputs) if self._outline else None

    def risk_of(self, witness: Witness) -> Derived | LayeredRisk:
        """The one that it is for."""
        return (self.layered if witness.plane is not None else None) or self.risk

    def for_cones(self, witness: Witness) -> Witness:
        """A witness for `risk` with the same models and further variables, but perhaps no dual point."""
        if witness.plane is None:
            return witness
        x = np.pad(witness.x, (0, len(self.risk.q) - len(witness.x)))
        return self.risk.from_written(Witness(witness.coef, x, None))

    @cached_property
    def _as_written(self) -> Lowering:
        if self._like is not None:
            return self._like._as_written
        return Lowering.of(self.reading, self.terms, self.grams)

    @cached_property
    def _standard(self) -> Lowering:
        return self._like._standard if self._like else self._as_written.in_standard_units()

    @cached_property
    def risk(self) -> Derived:
        """What is derived from the primal alone, in standard units."""
        return Derived(self._standard, self.grams, self.outputs)

    @cached_property
    def written_risk(self) -> Derived:
        """The same in the primal's own units, to show or to differentiate."""
        return Derived(self._as_written, self.grams, self.outputs)

    @cached_property
    def prover(self) -> Prover:
        """The one place that chooses how answers are judged.

        A user's own NumPy values serve only where the primal cannot, and then give no proof.
        """
        if is_vouched(self.formulation):
            return ByValues(vouched=True)
        has_values = self.by_hand.issuperset(VALUES)
        if has_values and not (self.convex and self._is_readable()):
            return ByValues(vouched=False)
        return ByPrimal(self.reading.g[0].shape[1:])

    def _is_readable(self) -> bool:
        try:
            return self.reading is not None
        except InputError:
            return False

    @property
    def shape(self) -> tuple[int, ...]:
        """That of f, and of the coefficients."""
        return self.extension.size if self.extension else self.size, *self.prover.outputs

    # The short cuts

    def _form(self, method: str) -> Any:
        if method not in self.by_hand:
            return None
        form, y, s = getattr(self.formulation, method), self.y, self.s
        return with_given(form, self.given, y, s) if self.data.given else form(y, s)

    @cached_property
    def box_qp(self) -> BoxQP | None:
        qp = self._form("box_qp") if self.quadratic else None
        if qp is not None and qp.row.max() != self.size - 1:
            raise InputError(
                f"the box_qp of {self.formulation} must have variables for {self.size} rows"
            )
        return qp

    @cached_property
    def linear_system(self) -> LinearSystem | None:
        return self._form("linear_system")

    @cached_property
    def tube_lp(self) -> TubeLP | None:
        return self._form("tube_lp")
