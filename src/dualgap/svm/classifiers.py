"""Classifiers, for two classes or many."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from dualgap._support.arrays import Floats, Indices, Labels, Rows, same
from dualgap._support.threads import thread_limit
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation, checked_formulation
from dualgap.core.instance import Instance
from dualgap.errors import InfeasibleError, InputError
from dualgap.formulations import CSVM, LSSVM, NuSVM
from dualgap.inputs.checks import as_weights
from dualgap.inputs.given import Given
from dualgap.machines.batches import train_in_batches
from dualgap.machines.codes import code_matrix
from dualgap.machines.gathering import gather
from dualgap.machines.labelling import Labelling
from dualgap.machines.machine import Machine
from dualgap.machines.model import Model
from dualgap.machines.pair_layout import PairLayout, fits_pairs
from dualgap.machines.probability import fit_sigmoids, fit_softmax
from dualgap.machines.stack import stackable
from dualgap.machines.training import Trainer
from dualgap.svm.base import KernelMachine

_MACHINE_PARAMETERS = ("C", "nu", "formulation", "kernel", "gamma", "degree", "coef0")


class _NoProbabilitiesError(InputError, NotFittedError):  # type: ignore[misc]
    """scikit-learn raises its `NotFittedError` here."""


def _has_probabilities(estimator: "Classifier") -> bool:
    if not (
        estimator._calibrates or getattr(getattr(estimator, "formulation", None), "log_odds", False)
    ):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, KernelMachine):  # type: ignore[misc]
    """What the classifiers share: their parameters, and the training of their machines."""

    probability: bool = False
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None
    multiclass: str = "ovo"
    code: Any = None
    decoding: str = "loss"
    machine_params: Any = None

    @property
    def _calibrates(self) -> bool:
        return bool(self.probability) and str(self.probability) != "deprecated"

    def fit(self, X: Rows, y: Any, sample_weight: ArrayLike | None = None, **given: Any) -> Self:
        """Train the classifier.

        Args:
            X: The training rows: an array, a sparse matrix or a DataFrame. With a precomputed
                kernel, their Gram matrix.
            y: Each row's label. There must be at least two classes.
            sample_weight: A non-negative factor on each row's loss. None gives every row the weight
                1.
            **given: Further data that the formulation's primal takes by name, such as `query=` for
                a ranking. Each has one entry for each row of X.

        Returns:
            This estimator.
        """
        trainer = self._trainer().with_time_share(0.5 if self._calibrates else 1.0)
        with thread_limit(self.n_jobs):
            data, y = self._training_data(X, y, given)
            labelling, row_class, weights = self._labelling(y, as_weights(sample_weight, data.size))
            model, sigmoids, machines = self._train(trainer, data, labelling, row_class, weights)
        if not self._calibrates:
            sigmoids = (
                np.tile([-1.0, 0.0], (len(sigmoids), 1)) if self._formulation().log_odds else None
            )
        labelling = replace(labelling, support_class=row_class[model.support], sigmoids=sigmoids)
        self._adopt(replace(model, labelling=labelling))
        self._warn_of(machines)
        return self

    def _train(
        self,
        trainer: Trainer,
        data: Dataset,
        labelling: Labelling,
        row_class: Indices,
        weights: Floats,
    ) -> tuple[Model, Any, list[Machine]]:
        """The model, its sigmoids, and its machines unless stacks finished them all."""
        formulation, count = self._formulation(), labelling.code.shape[1]
        start = self._previous(data, count)
        stacked, solved, sigmoids = None, np.zeros(count, bool), np.zeros((count, 2))
        alike = not start and not data.given and self.machine_params is None
        foldable = not self._calibrates or np.bincount(row_class, weights > 0).min() > 1
        if (
            alike
            and foldable
            and stackable([formulation], trainer, data, labelling, row_class, True)
        ):
            seed = int(self._random().integers(2**31)) if self._calibrates else None
            if found := train_in_batches(
                formulation, trainer, data, labelling, row_class, weights, seed
            ):
                start, solved, sigmoids = stacked, _, _ = found
        if stacked and same(solved, True):
            return stacked, sigmoids, [] if stacked.converged else [Machine.untrained(data)]
        costs, rest = weights * labelling.class_weight[row_class], np.flatnonzero(~solved).tolist()
        posed = dict(
            zip(rest, self._instances(data, labelling, row_class, costs, rest), strict=False)
        )
        instances = {n: each for n, each in posed.items() if isinstance(each, Instance)}
        machines = {n: each for n, each in posed.items() if isinstance(each, Machine)}
        starts = None
        if start and not machines:
            starts = [
                start.of_problem(n, each).as_start(data.size) for n, each in instances.items()
            ]
        machines |= zip(instances, trainer.train(list(instances.values()), starts), strict=True)
        if self._calibrates:
            self._calibrate(trainer, instances, machines, weights, sigmoids)
        if stacked:
            for n, earlier in enumerate(map(stacked.trained, range(count))):
                later = machines.get(n)
                machines[n] = (
                    replace(later, iterations=later.iterations + earlier.iterations)
                    if later
                    else earlier
                )
        ordered = [machines[n] for n in sorted(machines)]
        return gather(ordered, data, row_class), sigmoids, ordered

    def _random(self) -> np.random.Generator:
        """Without a `random_state` the seed is fixed, so the same input gives the same model."""
        if self.random_state is None:
            return np.random.default_rng(0)
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31))

    def _labelling(self, y: Any, weights: Floats) -> tuple[Labelling, Indices, Floats]:
        if y.dtype.kind not in "iubU" and not (y.dtype.kind == "f" and (y == np.rint(y)).all()):
            check_classification_targets(y)
        if y.shape != weights.shape:
            raise InputError(f"y must have one label for each of the {len(weights)} rows of X")
        classes, row_class = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("The number of classes has to be greater than one; got 1 class")
        class_weight = np.ones(len(classes))
        if self.class_weight is not None:
            class_weight = compute_class_weight(self.class_weight, classes=classes, y=y)
            if not (np.isfinite(class_weight) & (class_weight >= 0)).all():
                raise InputError(
                    f"class weights must be finite and not negative, got {self.class_weight}"
                )
        present = np.bincount(row_class, weights) * class_weight > 0
        if np.count_nonzero(present) < 2:
            raise InputError(
                "fewer than two classes have a positive weight; a classifier needs two"
            )
        if self.decoding not in ("loss", "hamming"):
            raise InputError(f'decoding must be "loss" or "hamming", got {self.decoding!r}')
        if self.decision_function_shape not in ("ovo", "ovr"):
            raise InputError(
                f'decision_function_shape must be "ovo" or "ovr", got {self.decision_function_shape!r}'
            )
        labels, scheme = self._formulation().labels, self.multiclass
        if labels == "signs":
            code = code_matrix(len(classes), self.multiclass, self.code, self._random)
        elif self.machine_params is not None:
            raise InputError(
                f"{self._formulation()} is one problem for all classes, with no machine_params"
            )
        else:
            place, outputs = present.cumsum()[:, None] - 1, np.arange(present.sum())
            positive = place == outputs if labels == "classes" else place > outputs[:-1]
            code = np.where(positive, 1, -1) * present[:, None]
            scheme = "ovr" if labels == "classes" else "levels"
        plain_pair = len(classes) == 2 and code.tolist() == [[-1], [1]]
        rule = (
            "vote"
            if plain_pair
            else {"ovo": "vote", "ovr": "winner", "levels": "hamming"}.get(scheme, self.decoding)
        )
        order = np.arange(len(classes))
        return (
            Labelling(classes, code, rule, present, order, order[:0], class_weight),
            row_class,
            weights,
        )

    def _machine_settings(self, labelling: Labelling) -> list["Classifier"]:
        """For each machine, this estimator with that machine's own parameters."""
        count, given = labelling.code.shape[1], self.machine_params
        if given is None:
            return [self] * count
        if isinstance(given, Mapping):
            names = _machine_names(labelling)
            given = {
                frozenset(key) if isinstance(key, tuple) else key: value
                for key, value in given.items()
            }
            if unknown := [key for key in given if key not in names]:
                raise InputError(
                    f"machine_params names no machine with {unknown[0]!r}; use a pair of labels "
                    'for "ovo", a label for "ovr" and a column number for "ecoc"'
                )
            given = [given.get(name, {}) for name in names]
        if len(given) != count:
            raise InputError(
                f"machine_params must have {count} entries, one for each machine, got {len(given)}"
            )
        settings = [copy.copy(self) for _ in given]
        for setting, own in zip(settings, given, strict=True):
            allowed = [name for name in _MACHINE_PARAMETERS if hasattr(self, name)]
            if refused := set(own) - set(allowed):
                raise InputError(
                    f"a machine may have its own {', '.join(allowed)}; not {refused.pop()!r}"
                )
            setting.set_params(**own)
        return settings

    def _instances(
        self,
        data: Dataset,
        labelling: Labelling,
        row_class: Indices,
        weights: Floats,
        numbers: Sequence[int] | None = None,
    ) -> list[Instance | Machine]:
        """The problem of each machine in `numbers`, or a constant machine where a side has no weight."""
        if self._formulation().labels != "signs":
            return [Instance.from_user(self._formulation(), data, row_class, weights)]
        weighted = np.flatnonzero(weights)
        members = [weighted[row_class[weighted] == c] for c in range(len(labelling.classes))]
        datasets, posed = [data], list[Instance | Machine]()
        settings = self._machine_settings(labelling)
        for number in numbers or range(len(settings)):
            own, sides, setting = data, labelling.code[:, number], settings[number]
            if setting is not self:
                kernel = setting._kernel(data.rows)
                own = next((each for each in datasets if each.kernel == kernel), None) or Dataset(
                    data.rows, kernel, data.given, preparation=data.preparation
                )
                datasets.append(own)
            positive, negative = (bool(labelling.present[sides == side].any()) for side in (1, -1))
            if not (positive and negative):
                posed.append(Machine.constant(own.kernel, float(positive) - negative))
                continue
            kept = np.sort(np.concatenate([members[c] for c in np.flatnonzero(sides)]))
            try:
                posed.append(
                    Instance(
                        setting._formulation(),
                        own,
                        kept,
                        sides[row_class[kept]].astype(float),
                        weights[kept],
                    )
                )
            except InfeasibleError as error:
                split = (", ".join(map(str, labelling.classes[sides == side])) for side in (1, -1))
                raise InfeasibleError(f"{error} (classes {' against '.join(split)})") from None
        if not any(isinstance(each, Instance) for each in posed):
            raise InputError("no machine has weight on both its sides")
        return posed

    def _calibrate(
        self,
        trainer: Trainer,
        instances: dict[int, Instance],
        machines: Any,
        weights: Floats,
        sigmoids: Floats,
    ) -> None:
        """Fill in these problems' machines' `sigmoids`, from their held-out values."""
        posed, seeds = list(instances.values()), self._random().integers(2**31, size=len(instances))
        held_out = trainer.held_out(posed, [machines[n] for n in instances], seeds.tolist())
        for number, instance, values in zip(instances, posed, held_out, strict=True):
            y, s = instance.y, weights[instance.kept]
            if instance.labels == "classes":
                sigmoids[:] = fit_softmax(values, y.astype(int), s)
            elif instance.labels == "levels":
                sides = np.where(y > np.arange(len(sigmoids))[:, None], 1.0, -1.0)
                sigmoids[:] = fit_sigmoids(values.T, sides, np.tile(s, (len(sides), 1)))
            else:
                sigmoids[number] = fit_sigmoids(values[None], y[None], s[None])[0]

    @property
    def _labels(self) -> Labelling:
        labelling = self._model.labelling
        assert labelling is not None
        return labelling

    def decision_function(self, X: Rows, given: Given = None) -> Floats:
        """The decision values of some rows.

        With two classes each row has one value, which is positive for `classes_[1]`. With more, it
        has a score for each class, or each machine's value if `decision_function_shape` is "ovo".

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        shape = self.decision_function_shape
        return self._values(X, given, partial(self._labels.decisions, shape=shape))

    def predict(self, X: Rows, given: Given = None) -> Labels:
        """The predicted label of each row.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'")
        winners = partial(self._labels.winners, break_ties=self.break_ties)
        return self._labels.classes[self._values(X, given, winners)]

    def score(
        self, X: Rows, y: Any, sample_weight: ArrayLike | None = None, given: Given = None
    ) -> float:
        """The accuracy: the share of these rows whose label is predicted correctly.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            y: Their true labels.
            sample_weight: Each row's weight in the score. None weighs them equally.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        return ClassifierMixin.score(
            self._with_given(given) if given else self, X, y, sample_weight
        )

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Rows, given: Given = None) -> Floats:
        """The probability of each class, with a column for each of `classes_`.

        It needs `probability=True`, or a formulation whose f is a log-odds. `predict` does not use
        these probabilities, so its label can differ from the likeliest class.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        if self._labels.sigmoids is None:
            raise _NoProbabilitiesError(
                "predict_proba is not available when fitted with probability=False; fit it again"
            )
        return self._values(X, given, self._labels.probabilities)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Rows, given: Given = None) -> Floats:
        """The natural logarithm of `predict_proba`.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, given))

    @property
    def classes_(self) -> Labels:
        """The labels, in sorted order."""
        return self._labels.classes

    @property
    def class_weight_(self) -> Floats:
        """Each class's factor on the weights of its rows."""
        return self._labels.class_weight

    @property
    def code_(self) -> Indices:
        """The side, +1, −1 or 0, of each class (row) in each machine (column)."""
        return self._labels.code

    @property
    def n_support_(self) -> Indices:
        """The number of support vectors in each class."""
        return np.bincount(self._labels.support_class, minlength=len(self.classes_)).astype(
            np.int32
        )

    @property
    def dual_coef_(self) -> Any:
        """The coefficients β, in scikit-learn's layout for "ovo", or else a row for each machine."""
        if (
            self._labels.rule != "vote"
            or len(self.classes_) == 2
            or not fits_pairs(self._labels, self._model.weights)
        ):
            return super().dual_coef_
        layout = PairLayout(self._labels, np.arange(len(self.classes_)))
        return self._like_input(layout.pack(self._weights_on_rows))

    @property
    def probA_(self) -> Floats:
        """The slope A of each machine's sigmoid. It is empty without probabilities."""
        return np.empty(0) if self._labels.sigmoids is None else self._labels.sigmoids[:, 0]

    @property
    def probB_(self) -> Floats:
        """The offset B of each machine's sigmoid. With two classes it has LIBSVM's sign."""
        sign = -1 if len(self.classes_) == 2 else 1
        return np.empty(0) if self._labels.sigmoids is None else sign * self._labels.sigmoids[:, 1]


def _machine_names(labelling: Labelling) -> list[Any]:
    if labelling.rule == "vote":
        return [frozenset(labelling.classes[sides != 0].tolist()) for sides in labelling.code.T]
    return (
        labelling.classes.tolist()
        if labelling.rule == "winner"
        else list(range(labelling.code.shape[1]))
    )


@dataclass(kw_only=True, repr=False, eq=False)
class SVC(Classifier):
    """The C-SVM classifier: a replacement for `sklearn.svm.SVC` that certifies its fit.

    For two classes it minimises ½‖w‖² + C Σ sᵢ max(0, 1 − yᵢ f(xᵢ)), where f(x) = wᵀφ(x) + b, the
    labels yᵢ are ±1 and sᵢ is the weight of row i. More classes are split into several such
    problems, called machines.

    See the guide `estimators.md`.

    Args:
        C: The price of the loss against ½‖w‖². A larger C fits the training rows more closely.
            Infinity asks for a hard margin.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed". It may also be a
            kernel object, or a function that returns the kernel matrix of two sets of rows. Those
            two ignore `gamma`, `degree` and `coef0`.
        degree: The power of the "poly" kernel.
        gamma: The factor on the distance in "rbf" and "laplacian", or on the inner product in
            "poly" and "sigmoid". It is a number, "scale" for 1 / (features × the variance of X), or
            "auto" for 1 / features.
        coef0: The constant in the "poly" and "sigmoid" kernels.
        tol: Stop once the optimality (KKT) conditions are violated by at most this, as LIBSVM does,
            and the relative duality gap is at most 0.05. It is ignored if `gap` is given.
        shrinking: Whether SMO sets aside variables that seem to have settled at a bound. This
            changes the speed, and not the optimum.
        cache_size: The memory for blocks of the Gram matrix, in megabytes.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps that the solver may take for each machine. With -1 its own limit
            holds.
        solver: The solver: "smo", "linear" (for the linear kernel), "direct", "low-rank",
            "chunking", "smo-textbook", the name of a CVXPY solver such as "clarabel", a solver
            object or a function. None chooses one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows and
            machines.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this rank.
            The certificate is then for that approximate problem.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.
        probability: Whether to offer `predict_proba`. A sigmoid is then fitted to each machine's
            held-out values, which takes five more fits.
        class_weight: A dict from a label to the factor on the weights of its rows, or "balanced"
            for factors inversely proportional to the classes' sizes.
        decision_function_shape: What `decision_function` returns for more than two classes: "ovr"
            for a score for each class, or "ovo" for each machine's own value.
        break_ties: Whether a tied vote goes to the class with the largest score. Otherwise it goes
            to the first of the tied classes.
        random_state: The seed for the folds behind the probabilities, and for a random code. None
            is a fixed seed, so a fit can be repeated.
        multiclass: How more than two classes are split into two-class problems, called machines.
            "ovo" trains one for each pair of classes, "ovr" one for each class against the rest,
            and "ecoc" one for each column of `code`.
        code: For "ecoc" only: "exhaustive", "random", or a matrix with a row for each class and a
            column for each machine. Its entries are the class's side, 1 or −1, or 0 to leave the
            class out. None is "exhaustive" up to six classes, and "random" beyond.
        decoding: For "ecoc" only: how the nearest row of `code` is found. "loss" sums the hinge
            losses of the machines' values, and "hamming" counts their wrong signs.
        machine_params: Other values of `C`, `kernel`, `gamma`, `degree` or `coef0` for single
            machines. It is a list with a dict for each machine, or a dict of such dicts. The keys
            are then pairs of labels for "ovo", labels for "ovr" and column numbers for "ecoc".

    Attributes:
        classes_: The labels, in sorted order.
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. With several machines it is the worst one's, and its `machines` has
            them all. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors. With `rank`, they are
            the landmark rows on which the approximation is built.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors in each class.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector. For "ovo" the rows are laid out as in scikit-learn. Otherwise there is a row for
            each machine.
        intercept_: Each machine's intercept b.
        coef_: Each machine's weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took for each machine.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.
        class_weight_: Each class's factor on the weights of its rows.
        code_: The side, 1 or −1, of each class (row) in each machine (column), or 0 if it is left
            out.
        probA_: The slope A of each machine's sigmoid 1 / (1 + exp(Af + B)). It is empty without
            probabilities.
        probB_: The offset B of each machine's sigmoid. With two classes it has LIBSVM's sign, which
            is for the first class.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.svm import SVC
        >>> X, y = datasets.wine()
        >>> model = SVC(C=10).fit(X[::2], y[::2])
        >>> round(model.score(X[1::2], y[1::2]), 2)  # the accuracy on the other half
        0.99
        >>> bool(model.certificate_.relative_gap < 1e-3)
        True
    """

    C: float = 1.0

    def _formulation(self) -> Formulation:
        return CSVM(self.C)


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVC(Classifier):
    """The ν-SVM classifier: a replacement for `sklearn.svm.NuSVC` that certifies its fit.

    For two classes it minimises ½‖w‖² − νρ Σ sᵢ + Σ sᵢ max(0, ρ − yᵢ f(xᵢ)) over w, b and the
    margin ρ ≥ 0, where f(x) = wᵀφ(x) + b, the labels yᵢ are ±1 and sᵢ is the weight of row i. As in
    LIBSVM, f is then divided by ρ. More classes are split into several such problems, called
    machines.

    See the guide `estimators.md`.

    Args:
        nu: A share of the rows, by weight, in (0, 1]. At most this share violate the margin, and at
            least this share are support vectors. It cannot exceed twice the smaller class's share
            in any machine.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed". It may also be a
            kernel object, or a function that returns the kernel matrix of two sets of rows. Those
            two ignore `gamma`, `degree` and `coef0`.
        degree: The power of the "poly" kernel.
        gamma: The factor on the distance in "rbf" and "laplacian", or on the inner product in
            "poly" and "sigmoid". It is a number, "scale" for 1 / (features × the variance of X), or
            "auto" for 1 / features.
        coef0: The constant in the "poly" and "sigmoid" kernels.
        tol: Stop once the optimality (KKT) conditions are violated by at most this, as LIBSVM does,
            and the relative duality gap is at most 0.05. It is ignored if `gap` is given.
        shrinking: Whether SMO sets aside variables that seem to have settled at a bound. This
            changes the speed, and not the optimum.
        cache_size: The memory for blocks of the Gram matrix, in megabytes.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps that the solver may take for each machine. With -1 its own limit
            holds.
        solver: The solver: "smo", "linear" (for the linear kernel), "direct", "low-rank",
            "chunking", "smo-textbook", the name of a CVXPY solver such as "clarabel", a solver
            object or a function. None chooses one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows and
            machines.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this rank.
            The certificate is then for that approximate problem.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.
        probability: Whether to offer `predict_proba`. A sigmoid is then fitted to each machine's
            held-out values, which takes five more fits.
        class_weight: A dict from a label to the factor on the weights of its rows, or "balanced"
            for factors inversely proportional to the classes' sizes.
        decision_function_shape: What `decision_function` returns for more than two classes: "ovr"
            for a score for each class, or "ovo" for each machine's own value.
        break_ties: Whether a tied vote goes to the class with the largest score. Otherwise it goes
            to the first of the tied classes.
        random_state: The seed for the folds behind the probabilities, and for a random code. None
            is a fixed seed, so a fit can be repeated.
        multiclass: How more than two classes are split into two-class problems, called machines.
            "ovo" trains one for each pair of classes, "ovr" one for each class against the rest,
            and "ecoc" one for each column of `code`.
        code: For "ecoc" only: "exhaustive", "random", or a matrix with a row for each class and a
            column for each machine. Its entries are the class's side, 1 or −1, or 0 to leave the
            class out. None is "exhaustive" up to six classes, and "random" beyond.
        decoding: For "ecoc" only: how the nearest row of `code` is found. "loss" sums the hinge
            losses of the machines' values, and "hamming" counts their wrong signs.
        machine_params: Other values of `nu`, `kernel`, `gamma`, `degree` or `coef0` for single
            machines. It is a list with a dict for each machine, or a dict of such dicts. The keys
            are then pairs of labels for "ovo", labels for "ovr" and column numbers for "ecoc".

    Attributes:
        classes_: The labels, in sorted order.
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. With several machines it is the worst one's, and its `machines` has
            them all. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors. With `rank`, they are
            the landmark rows on which the approximation is built.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors in each class.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector. For "ovo" the rows are laid out as in scikit-learn. Otherwise there is a row for
            each machine.
        intercept_: Each machine's intercept b.
        coef_: Each machine's weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took for each machine.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.
        class_weight_: Each class's factor on the weights of its rows.
        code_: The side, 1 or −1, of each class (row) in each machine (column), or 0 if it is left
            out.
        probA_: The slope A of each machine's sigmoid 1 / (1 + exp(Af + B)). It is empty without
            probabilities.
        probB_: The offset B of each machine's sigmoid. With two classes it has LIBSVM's sign, which
            is for the first class.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.svm import NuSVC
        >>> X, y = datasets.breast_cancer()
        >>> model = NuSVC(nu=0.3).fit(X[::2], y[::2])
        >>> round(model.score(X[1::2], y[1::2]), 2)  # the accuracy on the other half
        0.95
        >>> bool(len(model.support_) >= 0.3 * len(X[::2]))
        True
    """

    nu: float = 0.5

    def _formulation(self) -> Formulation:
        return NuSVM(self.nu)


@dataclass(kw_only=True, repr=False, eq=False)
class LSSVC(Classifier):
    """The least-squares SVM classifier, whose fit is one linear system.

    For two classes it minimises ½‖w‖² + ½C Σ sᵢ (yᵢ − f(xᵢ))², where f(x) = wᵀφ(x) + b, the labels
    yᵢ are ±1 and sᵢ is the weight of row i. As a rule every row is a support vector. More classes
    are split into several such problems, called machines.

    See the guide `estimators.md`.

    Args:
        C: The price of the loss against ½‖w‖². A larger C fits the training rows more closely.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed". It may also be a
            kernel object, or a function that returns the kernel matrix of two sets of rows. Those
            two ignore `gamma`, `degree` and `coef0`.
        degree: The power of the "poly" kernel.
        gamma: The factor on the distance in "rbf" and "laplacian", or on the inner product in
            "poly" and "sigmoid". It is a number, "scale" for 1 / (features × the variance of X), or
            "auto" for 1 / features.
        coef0: The constant in the "poly" and "sigmoid" kernels.
        tol: Stop once the optimality (KKT) conditions are violated by at most this, as LIBSVM does,
            and the relative duality gap is at most 0.05. It is ignored if `gap` is given.
        shrinking: Whether SMO, if it is the solver, sets aside variables that seem to have settled.
            False also makes SMO the default solver.
        cache_size: The memory for blocks of the Gram matrix, in megabytes.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps that the solver may take for each machine. With -1 its own limit
            holds.
        solver: The solver: "direct", "cg", "smo", "linear" (for the linear kernel), "low-rank", the
            name of a CVXPY solver such as "clarabel", a solver object or a function. None chooses
            one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows and
            machines.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this rank.
            The certificate is then for that approximate problem.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.
        probability: Whether to offer `predict_proba`. A sigmoid is then fitted to each machine's
            held-out values, which takes five more fits.
        class_weight: A dict from a label to the factor on the weights of its rows, or "balanced"
            for factors inversely proportional to the classes' sizes.
        decision_function_shape: What `decision_function` returns for more than two classes: "ovr"
            for a score for each class, or "ovo" for each machine's own value.
        break_ties: Whether a tied vote goes to the class with the largest score. Otherwise it goes
            to the first of the tied classes.
        random_state: The seed for the folds behind the probabilities, and for a random code. None
            is a fixed seed, so a fit can be repeated.
        multiclass: How more than two classes are split into two-class problems, called machines.
            "ovo" trains one for each pair of classes, "ovr" one for each class against the rest,
            and "ecoc" one for each column of `code`.
        code: For "ecoc" only: "exhaustive", "random", or a matrix with a row for each class and a
            column for each machine. Its entries are the class's side, 1 or −1, or 0 to leave the
            class out. None is "exhaustive" up to six classes, and "random" beyond.
        decoding: For "ecoc" only: how the nearest row of `code` is found. "loss" sums the hinge
            losses of the machines' values, and "hamming" counts their wrong signs.
        machine_params: Other values of `C`, `kernel`, `gamma`, `degree` or `coef0` for single
            machines. It is a list with a dict for each machine, or a dict of such dicts. The keys
            are then pairs of labels for "ovo", labels for "ovr" and column numbers for "ecoc".

    Attributes:
        classes_: The labels, in sorted order.
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. With several machines it is the worst one's, and its `machines` has
            them all. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors. With `rank`, they are
            the landmark rows on which the approximation is built.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors in each class.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector. For "ovo" the rows are laid out as in scikit-learn. Otherwise there is a row for
            each machine.
        intercept_: Each machine's intercept b.
        coef_: Each machine's weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took for each machine.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.
        class_weight_: Each class's factor on the weights of its rows.
        code_: The side, 1 or −1, of each class (row) in each machine (column), or 0 if it is left
            out.
        probA_: The slope A of each machine's sigmoid 1 / (1 + exp(Af + B)). It is empty without
            probabilities.
        probB_: The offset B of each machine's sigmoid. With two classes it has LIBSVM's sign, which
            is for the first class.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.svm import LSSVC
        >>> X, y = datasets.wine()
        >>> model = LSSVC(C=10).fit(X[::2], y[::2])
        >>> round(model.score(X[1::2], y[1::2]), 2)  # the accuracy on the other half
        0.99
        >>> len(model.support_), len(X[::2])
        (89, 89)
    """

    C: float = 1.0

    def _formulation(self) -> Formulation:
        return LSSVM(self.C)


@dataclass(repr=False, eq=False)
class FormulationClassifier(Classifier):
    """A scikit-learn classifier for any formulation, your own included.

    A two-class formulation is extended to more classes as `SVC` is, by several two-class problems,
    called machines. One that has an output for each class, or ordered levels, is solved once for
    all the classes. It then ignores `multiclass` and takes no `machine_params`.

    See the guide `extending.md`.

    Args:
        formulation: A formulation whose task is classification. None is `CSVM()`.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed". It may also be a
            kernel object, or a function that returns the kernel matrix of two sets of rows. Those
            two ignore `gamma`, `degree` and `coef0`.
        degree: The power of the "poly" kernel.
        gamma: The factor on the distance in "rbf" and "laplacian", or on the inner product in
            "poly" and "sigmoid". It is a number, "scale" for 1 / (features × the variance of X), or
            "auto" for 1 / features.
        coef0: The constant in the "poly" and "sigmoid" kernels.
        tol: Stop once the optimality (KKT) conditions are violated by at most this, as LIBSVM does,
            and the relative duality gap is at most 0.05. It is ignored if `gap` is given. Where the
            certificate has no KKT violation, the fit goes on to a relative gap of 1e-6.
        shrinking: Whether SMO sets aside variables that seem to have settled at a bound. This
            changes the speed, and not the optimum. It applies only to a formulation with a `box_qp`
            method, as the built-in quadratic ones have.
        cache_size: The memory for blocks of the Gram matrix, in megabytes.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps that the solver may take for each machine. With -1 its own limit
            holds.
        solver: A solver's name, such as "smo", "newton" or "clarabel", a solver object or a
            function, as `dualgap.solve` takes them. None chooses one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows and
            machines.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this rank.
            The certificate is then for that approximate problem.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.
        probability: Whether to offer `predict_proba`. A sigmoid is then fitted to each machine's
            held-out values, which takes five more fits. A formulation whose f is a log-odds, such
            as `Logistic`, has `predict_proba` without it.
        class_weight: A dict from a label to the factor on the weights of its rows, or "balanced"
            for factors inversely proportional to the classes' sizes.
        decision_function_shape: What `decision_function` returns for more than two classes: "ovr"
            for a score for each class, or "ovo" for each machine's own value.
        break_ties: Whether a tied vote goes to the class with the largest score. Otherwise it goes
            to the first of the tied classes.
        random_state: The seed for the folds behind the probabilities, and for a random code. None
            is a fixed seed, so a fit can be repeated.
        multiclass: How more than two classes are split into two-class problems, called machines.
            "ovo" trains one for each pair of classes, "ovr" one for each class against the rest,
            and "ecoc" one for each column of `code`.
        code: For "ecoc" only: "exhaustive", "random", or a matrix with a row for each class and a
            column for each machine. Its entries are the class's side, 1 or −1, or 0 to leave the
            class out. None is "exhaustive" up to six classes, and "random" beyond.
        decoding: For "ecoc" only: how the nearest row of `code` is found. "loss" sums the hinge
            losses of the machines' values, and "hamming" counts their wrong signs.
        machine_params: Other values of `formulation`, `kernel`, `gamma`, `degree` or `coef0` for
            single machines. It is a list with a dict for each machine, or a dict of such dicts. The
            keys are then pairs of labels for "ovo", labels for "ovr" and column numbers for "ecoc".

    Attributes:
        classes_: The labels, in sorted order.
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. With several machines it is the worst one's, and its `machines` has
            them all. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors. With `rank`, they are
            the landmark rows on which the approximation is built.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors in each class.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector. For "ovo" the rows are laid out as in scikit-learn. Otherwise there is a row for
            each machine.
        intercept_: Each machine's intercept b.
        coef_: Each machine's weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took for each machine.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.
        class_weight_: Each class's factor on the weights of its rows.
        code_: The side, 1 or −1, of each class (row) in each machine (column), or 0 if it is left
            out.
        probA_: The slope A of each machine's sigmoid 1 / (1 + exp(Af + B)). It is empty without
            probabilities.
        probB_: The offset B of each machine's sigmoid. With two classes it has LIBSVM's sign, which
            is for the first class.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.formulations import Logistic
        >>> from dualgap.svm import FormulationClassifier
        >>> X, y = datasets.wine()
        >>> model = FormulationClassifier(Logistic(C=10)).fit(X[::2], y[::2])
        >>> round(model.score(X[1::2], y[1::2]), 2)  # the accuracy on the other half
        0.99
        >>> model.predict_proba(X[:2]).shape
        (2, 3)
    """

    formulation: Any = None

    def _formulation(self) -> Formulation:
        return checked_formulation(self.formulation or CSVM(), "classification")
