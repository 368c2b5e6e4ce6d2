"""Everything that fitting leaves behind."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._public.names import pickled_in, stored
from dualgap._support.arrays import Floats, Indices, Rows, dense
from dualgap.core.instance import Instance
from dualgap.errors import InputError
from dualgap.gram.base import TILE_VALUES, slices
from dualgap.gram.expansion import Expansion, Finish
from dualgap.inputs.given import Given
from dualgap.kernels import Kernel, Linear, Precomputed
from dualgap.machines.labelling import Labelling
from dualgap.machines.machine import Machine
from dualgap.partitions import evaluate
from dualgap.partitions.rows import joined
from dualgap.prediction import Predictor
from dualgap.proof.certificate import Certificate


def with_width(rows: Rows, width: int) -> Rows:
    """The rows as CSR with `width` features, cut or padded with zeros."""
    csr = sparse.csr_array(rows)
    csr = csr[:, :width] if width < csr.shape[1] else csr
    return sparse.csr_array((csr.data, csr.indices, csr.indptr), (csr.shape[0], width))


def pooled_support(rows: Indices, size: int, row_class: Indices | None) -> tuple[Indices, Indices]:
    """The distinct rows, grouped by class if there are classes, and each one's place among them."""
    support = np.bincount(rows, minlength=size).nonzero()[0]
    if row_class is not None:
        support = support[row_class[support].argsort(kind="stable")]
    column = np.zeros(size, np.int64)
    column[support] = np.arange(len(support))
    return support, column


def by_rows(values: Floats, columns: Indices, counts: Indices, width: int) -> sparse.csr_array:
    """The matrix whose rows have `counts` of these entries, in turn."""
    starts = np.zeros(len(counts) + 1, np.int64)
    starts[1:] = counts.cumsum()
    return sparse.csr_array((values, columns, starts), (len(counts), width))


def _entries(matrix: Any, row: int) -> tuple[Indices, Floats]:
    stored = slice(*matrix.indptr[row : row + 2])
    return matrix.indices[stored], matrix.data[stored]


@pickled_in("dualgap.analysis")
@dataclass(frozen=True, eq=False)
class Compression:
    """What `compress` changed, as the `compression_` of its result reports it.

    Here w is the original model's weight vector, and w̃ is the compressed one's.

    See the guide `analysis.md`.

    Attributes:
        before: The number of support vectors in the original.
        after: The number of centres that take their place.
        distance: The greatest of `distances`.
        distances: ‖w − w̃‖ for each machine. It is computed exactly from the kernel, and not from a
            sample.
        norms: ‖w‖ for each machine.
        bound: The most that any machine's value can change, at any x whose k(x, x) is no larger
            than the largest in X. For an RBF kernel that is every x. Elsewhere the change is at
            most `distance` × √k(x, x).
        change: The largest change in any machine's value on the rows of X.
        rms_change: The root mean square of the changes on the rows of X.
    """

    before: int
    after: int
    distance: float
    distances: Floats
    norms: Floats
    bound: float
    change: float
    rms_change: float

    def __repr__(self) -> str:
        return (
            f"{self.before:,} centres became {self.after:,}. ‖w − w̃‖ = {self.distance:.3g} of "
            f"‖w‖ = {self.norms[self.distances.argmax()]:.3g}, so f changes by at most {self.bound:.3g}; "
            f"on X it changes by at most {self.change:.3g} (root mean square {self.rms_change:.3g})"
        )


@stored
@dataclass(frozen=True, eq=False)
class Model:
    """Machine m computes Σⱼ weights[m, j] kernels[m](centres[j], x) + intercepts[m].

    Attributes:
        support: The training row behind each centre.
        weights: CSR, with a row for each machine.
        training_shape: The shape of X. None if, as in a LIBSVM file, any width is accepted.
        margins: What each machine's solution was divided by: ρ for the ν-SVM, otherwise 1.
        bounded: How many of each machine's support vectors are at their bound.
        noise_scale: The Laplace scale of a regression's held-out errors, if it was measured.
        dual_points: At low rank, where the centres are landmarks: CSR, with each machine's β.
        notes: Each machine's, for a warm start or an audit. They are not saved.
        predictors: Each gives the values of one problem's machines, from the one with its number on.
    """

    kernels: list[Kernel]
    support: Indices
    centres: Rows
    weights: Any
    intercepts: Floats
    training_shape: tuple[int, ...] | None
    labelling: Labelling | None = None
    certificate: Certificate | None = None
    converged: bool = True
    iterations: Indices | None = None
    margins: Floats | None = None
    bounded: Indices | None = None
    noise_scale: float | None = None
    dual_points: Any = None
    compression: Compression | None = None
    predictors: dict[int, Predictor] | None = None
    notes: list[Floats | None] | None = field(default=None, repr=False, metadata={"saved": False})
    _prepared: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prepared": {}, "notes": None}

    @property
    def width(self) -> int:
        """The number of columns in X, or the least that the model needs."""
        if self.training_shape:
            return self.training_shape[1]
        precomputed = isinstance(self.kernels[0], Precomputed)
        return int(self.support.max(initial=0)) + 1 if precomputed else self.centres.shape[1]

    def machine(self, number: int) -> Machine:
        columns, coef = _entries(self.weights, number)
        rows, margin = self.support[columns], 1.0 if self.margins is None else self.margins[number]
        point = None if self.dual_points is None else _entries(self.dual_points, number)
        return Machine(
            self.kernels[number],
            rows,
            coef,
            self.intercepts[number],
            margin,
            dual_point=point,
            notes=self.notes[number] if self.notes else None,
            predictor=(self.predictors or {}).get(number),
        )

    def of_problem(self, number: int, instance: Instance) -> Machine:
        """The machine that solves one of its problems, which may be one for all the outputs."""
        if len(instance.shape) > 1:
            return Machine.of_outputs(self.machines())
        if (
            instance.labels == "levels"
        ):  # its machines share f, and their intercepts hold the thresholds
            return replace(self.machine(0), intercept=0.0)
        return self.machine(number)

    def trained(self, number: int) -> Machine:
        """`machine`, with its record of training."""
        assert self.certificate
        assert self.iterations is not None
        assert self.bounded is not None
        return replace(
            self.machine(number),
            certificate=self.certificate.machines[number],
            iterations=self.iterations[number],
            bounded=self.bounded[number],
        )

    def machines(self) -> list[Machine]:
        return [self.machine(number) for number in range(len(self.kernels))]

    def values(self, X: Rows, then: Finish = np.ascontiguousarray) -> Floats:
        """Every machine's value on every row; or what `then` makes of them, some rows at a time."""
        shape = None if self.training_shape is None else self.training_shape[1:]
        if shape is None:
            X, shape = self._fit_widths(self.kernels[0].rows(X))
        groups = self._prepared.get(shape)
        if groups is None:
            groups = self._expansions(shape)
            self._prepared.clear()
            self._prepared[shape] = groups
        if len(groups) == 1:
            return groups[0][1](X, then)
        order = np.argsort(np.concatenate([machines for machines, _ in groups]))
        rows = self.kernels[0].rows(X)
        parts = [rows[at] for at in slices(rows.shape[0], TILE_VALUES // len(order))] or [rows]
        return np.concatenate(
            [then(np.hstack([each(part) for _, each in groups])[:, order]) for part in parts]
        )

    def predicted(self, X: Rows, given: Given) -> Floats:
        """`values`, for a model that has `predictors`. X may be in parts."""
        assert self.predictors
        found = {first: each(X, given, evaluate) for first, each in self.predictors.items()}
        found = {first: each if each.ndim > 1 else each[:, None] for first, each in found.items()}
        if self.labelling is None:
            return found[0]
        values = evaluate(replace(self.for_prediction(), predictors=None).values, X)
        for first, own in found.items():
            wanted = self.predictors[first].machines
            if own.shape[1] != wanted:
                raise InputError(
                    f"prediction must give {wanted} values for each row, not {own.shape[1]}"
                )
            values[:, first : first + own.shape[1]] = own
        return values

    def as_kernel_sum(self, purpose: str) -> "Model":
        """The same model without `predictors`, with their points as centres. Raises if there is none."""
        if not self.predictors:
            return self
        centres, weights = [self.centres], [self.weights]
        for first, predictor in self.predictors.items():
            if predictor.obstacle:
                raise InputError(
                    f"{purpose} needs a weighted sum of kernel values, but {predictor.obstacle}"
                )
            function = predictor.functions["f"]
            for block, own in zip(function.functionals, function.weights, strict=True):
                placed = np.zeros((len(self.kernels), len(block)))
                placed[first : first + predictor.machines] = own.T
                is_sparse = sparse.issparse(self.centres)
                centres.append(sparse.csr_array(block.points) if is_sparse else dense(block.points))
                weights.append(sparse.csr_array(placed))
        model = self.recentred(joined(centres), sparse.hstack(weights, format="csr"))
        return replace(model, certificate=self.certificate)

    def for_prediction(self) -> "Model":
        """Without the record of training, which can be far larger than the centres."""
        return replace(self, certificate=None, dual_points=None, labelling=None)

    def recentred(
        self,
        centres: Rows,
        weights: Any,
        support: Indices | None = None,
        *,
        machines: Indices | None = None,
    ) -> "Model":
        """These `machines`, or all, on other centres, and without the record of training.

        `support` is −1, by default, for a centre that is no training row.
        """
        chosen = np.arange(len(self.kernels)) if machines is None else machines
        weights, labelling = sparse.csr_array(weights), self.labelling if machines is None else None
        support = np.full(centres.shape[0], -1) if support is None else support
        if labelling:  # a centre goes with the class that it pulls for most
            pulls = (labelling.sides.T @ weights).toarray()
            labelling = replace(labelling, support_class=pulls.argmax(axis=0))
        kernels = [self.kernels[n] for n in chosen]
        return Model(
            kernels,
            support,
            centres,
            weights,
            self.intercepts[chosen],
            self.training_shape,
            labelling,
            converged=self.converged,
            noise_scale=self.noise_scale,
        )

    def normals(self) -> Any:
        """For the linear kernel: each machine's w as a row, summed just as it is for predicting."""
        own = self._expansions(self.centres.shape[1:])[0][1].normals
        w = self.weights @ self.centres if own is None else own.T
        return sparse.csr_array(w) if sparse.issparse(self.centres) else np.ascontiguousarray(w)

    def as_normals(self) -> "Model":
        """For the linear kernel: the same functions, with each machine's w as its one centre."""
        if not all(isinstance(kernel, Linear) for kernel in self.kernels):
            raise InputError(f"only a linear model has a w to keep, and this has {self.kernels[0]}")
        if self.predictors:
            return self.as_kernel_sum("keeping only w").as_normals()
        model = self.recentred(self.normals(), sparse.eye_array(len(self.kernels)))
        return replace(model, certificate=self.certificate)

    def _fit_widths(self, rows: Rows) -> tuple[Rows, tuple[int, ...]]:
        """A feature that one side lacks is zero there."""
        if isinstance(self.kernels[0], Precomputed):
            if rows.shape[1] <= self.support.max(initial=0):
                raise InputError(
                    f"the model needs the kernel value for training row {self.support.max() + 1}, "
                    f"but X has only {rows.shape[1]}"
                )
            return rows, rows.shape[1:]
        width = max(rows.shape[1], self.centres.shape[1])
        return (rows if rows.shape[1] == width else with_width(rows, width)), (width,)

    def _expansions(self, shape: tuple[int, ...]) -> list[tuple[Indices, Expansion]]:
        """Machines with the same kernel share its values."""
        centres = self.centres
        if centres.ndim == 2 and centres.shape[1:] != shape:
            centres = with_width(centres, shape[0])
        first = np.array([self.kernels.index(kernel) for kernel in self.kernels])
        groups = []
        for leader in np.unique(first):
            machines = np.flatnonzero(first == leader)
            weights, used = self.weights, centres
            if len(machines) < len(first):
                columns = np.unique(weights[machines].indices)
                weights, used = weights[machines][:, columns], centres[columns]
            if len(machines) == 1 or weights.nnz > 0.3 * np.prod(weights.shape):
                weights = weights.toarray()
            expansion = Expansion(
                self.kernels[leader], used, weights, self.intercepts[machines], shape
            )
            groups.append((machines, expansion))
        return groups
