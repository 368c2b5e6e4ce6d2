"""Estimators with one machine: regressors and the one-class SVM."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin, RegressorMixin

from dualgap import formulations
from dualgap._support.arrays import Floats, Labels, Rows
from dualgap._support.threads import thread_limit
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation, checked_formulation
from dualgap.core.instance import Instance
from dualgap.core.methods import is_vouched
from dualgap.inputs.given import Given
from dualgap.machines.gathering import gather
from dualgap.machines.training import Trainer
from dualgap.svm.base import KernelMachine


class _SingleMachine(KernelMachine):
    def _train(self, trainer: Trainer, data: Dataset, y: Any, sample_weight: Any) -> Self:
        instance = Instance.from_user(self._formulation(), data, y, sample_weight)
        previous = self._previous(data, math.prod(instance.shape[1:]))
        starts = [previous.of_problem(0, instance).as_start(data.size)] if previous else None
        machines = trainer.train([instance], starts)
        self._adopt(gather(machines, data))
        self._warn_of(machines)
        return self


class Regressor(RegressorMixin, _SingleMachine):  # type: ignore[misc]
    def fit(self, X: Rows, y: Any, sample_weight: ArrayLike | None = None, **given: Any) -> Self:
        """Train the machine, and return this estimator.

        Args:
            X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
                values.
            y: Each row's label or target. Novelty detection takes none.
            sample_weight: The non-negative weight of each row's loss. None weighs them all by 1.
            **given: Side data by name, for a primal that takes them. Each has a row for each row of
                X.
        """
        several = not is_vouched(self._formulation()) and np.ndim(y) == 2 and np.shape(y)[1] > 1
        with thread_limit(self.n_jobs):
            trainer = self._trainer()
            data, y = self._training_data(X, y, given, y_numeric=True, multi_output=several)
            return self._train(trainer, data, y, sample_weight)

    def predict(self, X: Rows, given: Given = None) -> Floats:
        """Each row's predicted target.

        Args:
            X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
                values.
            given: The columns that the formulation's `prediction` takes, for these rows.
        """
        values = self._values(X, given)
        return values[:, 0] if values.shape[1] == 1 else values

    def score(
        self, X: Rows, y: Any, sample_weight: ArrayLike | None = None, given: Given = None
    ) -> float:
        """R² on these rows.

        Args:
            X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
                values.
            y: Each row's label or target. Novelty detection takes none.
            sample_weight: The non-negative weight of each row's loss. None weighs them all by 1.
            given: The columns that the formulation's `prediction` takes, for these rows.
        """
        return RegressorMixin.score(self._with_given(given) if given else self, X, y, sample_weight)

    def _measure_noise(self, X: Rows, y: Any) -> None:
        """LIBSVM's Laplace model of the errors: their mean held-out size, without wild ones."""
        model = self._model
        instance = Instance.from_user(self._formulation(), Dataset(X, model.kernels[0]), y, None)
        errors = np.abs(instance.y - self._trainer().held_out([instance], model.machines(), [0])[0])
        tame = errors[errors <= 5 * np.sqrt(2) * errors.mean()]
        self._adopt(replace(model, noise_scale=float(tame.mean())))


@dataclass(kw_only=True, repr=False, eq=False)
class SVR(Regressor):
    """ε-support vector regression, in the place of `sklearn.svm.SVR`, with a certificate.

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
        epsilon: The half-width of the tube within which an error costs nothing, in the units of
            y.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed"; or a kernel
            object or a callable on two sets of rows, which ignore `gamma`, `degree` and
            `coef0`.
        degree: The power of the polynomial kernel.
        gamma: The kernel's factor on distances or inner products. "scale" is 1 / (features ×
            the variance of X), and "auto" is 1 / features.
        coef0: The constant in the polynomial and sigmoid kernels.
        tol: The KKT violation at which to stop, as in LIBSVM, unless `gap` is given.
        shrinking: Whether to set aside variables that seem to have settled. The optimum is the
            same.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps for each machine. With -1 the solver's own limit holds.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        gap: The relative duality gap at which to stop, in place of `tol`.
        warm_start: Whether to start from the last fit, if that had as many rows and machines.
        n_jobs: The most threads to use. None is all cores.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this
            rank.
        max_time: Seconds after which to keep the best model so far, with a warning.
        checkpoint: A file in which to save progress, and from which to resume.
        client: A Dask client, on whose workers the kernel values are computed.

    Attributes:
        certificate_: The duality gap, recomputed from the data; of several machines, the worst.
        support_: The numbers of the training rows that are support vectors.
        support_vectors_: Those rows.
        n_support_: How many there are; for a classifier, in each class.
        dual_coef_: Their coefficients β.
        intercept_: Each machine's intercept b.
        coef_: Each machine's w. Only the linear kernel has it.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The solver's steps; for a classifier, for each machine.
        shape_fit_: The shape of the training rows.
        n_features_in_: Their number of features.
        feature_names_in_: Their columns' names, if they had any.
        compression_: What `dualgap.analysis.compress` changed, if it made this model; otherwise
            None.

    Examples:
        >>> from dualgap import datasets
        >>> X, y = datasets.diabetes()
        >>> model = SVR(epsilon=0.3).fit(X, y)
        >>> round(model.score(X, y), 2), bool(model.certificate_.relative_gap < 1e-3)
        (0.6, True)
    """

    C: float = 1.0
    epsilon: float = 0.1

    def _formulation(self) -> Formulation:
        return formulations.EpsilonSVR(self.C, self.epsilon)


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVR(Regressor):
    """Regression that chooses its tube's width, in the place of `sklearn.svm.NuSVR`, with a
    certificate.

    Args:
        nu: In (0, 1]: at most this share of the weight has slack, and at least it is on support
            vectors.
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed"; or a kernel
            object or a callable on two sets of rows, which ignore `gamma`, `degree` and
            `coef0`.
        degree: The power of the polynomial kernel.
        gamma: The kernel's factor on distances or inner products. "scale" is 1 / (features ×
            the variance of X), and "auto" is 1 / features.
        coef0: The constant in the polynomial and sigmoid kernels.
        tol: The KKT violation at which to stop, as in LIBSVM, unless `gap` is given.
        shrinking: Whether to set aside variables that seem to have settled. The optimum is the
            same.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps for each machine. With -1 the solver's own limit holds.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        gap: The relative duality gap at which to stop, in place of `tol`.
        warm_start: Whether to start from the last fit, if that had as many rows and machines.
        n_jobs: The most threads to use. None is all cores.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this
            rank.
        max_time: Seconds after which to keep the best model so far, with a warning.
        checkpoint: A file in which to save progress, and from which to resume.
        client: A Dask client, on whose workers the kernel values are computed.

    Attributes:
        certificate_: The duality gap, recomputed from the data; of several machines, the worst.
        support_: The numbers of the training rows that are support vectors.
        support_vectors_: Those rows.
        n_support_: How many there are; for a classifier, in each class.
        dual_coef_: Their coefficients β.
        intercept_: Each machine's intercept b.
        coef_: Each machine's w. Only the linear kernel has it.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The solver's steps; for a classifier, for each machine.
        shape_fit_: The shape of the training rows.
        n_features_in_: Their number of features.
        feature_names_in_: Their columns' names, if they had any.
        compression_: What `dualgap.analysis.compress` changed, if it made this model; otherwise
            None.
    """

    nu: float = 0.5
    C: float = 1.0

    def _formulation(self) -> Formulation:
        return formulations.NuSVR(self.C, self.nu)


@dataclass(kw_only=True, repr=False, eq=False)
class LSSVR(Regressor):
    """Least-squares support vector regression: kernel ridge regression with a free intercept.

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed"; or a kernel
            object or a callable on two sets of rows, which ignore `gamma`, `degree` and
            `coef0`.
        degree: The power of the polynomial kernel.
        gamma: The kernel's factor on distances or inner products. "scale" is 1 / (features ×
            the variance of X), and "auto" is 1 / features.
        coef0: The constant in the polynomial and sigmoid kernels.
        tol: The KKT violation at which to stop, as in LIBSVM, unless `gap` is given.
        shrinking: Whether to set aside variables that seem to have settled. The optimum is the
            same.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps for each machine. With -1 the solver's own limit holds.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        gap: The relative duality gap at which to stop, in place of `tol`.
        warm_start: Whether to start from the last fit, if that had as many rows and machines.
        n_jobs: The most threads to use. None is all cores.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this
            rank.
        max_time: Seconds after which to keep the best model so far, with a warning.
        checkpoint: A file in which to save progress, and from which to resume.
        client: A Dask client, on whose workers the kernel values are computed.

    Attributes:
        certificate_: The duality gap, recomputed from the data; of several machines, the worst.
        support_: The numbers of the training rows that are support vectors.
        support_vectors_: Those rows.
        n_support_: How many there are; for a classifier, in each class.
        dual_coef_: Their coefficients β.
        intercept_: Each machine's intercept b.
        coef_: Each machine's w. Only the linear kernel has it.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The solver's steps; for a classifier, for each machine.
        shape_fit_: The shape of the training rows.
        n_features_in_: Their number of features.
        feature_names_in_: Their columns' names, if they had any.
        compression_: What `dualgap.analysis.compress` changed, if it made this model; otherwise
            None.
    """

    C: float = 1.0

    def _formulation(self) -> Formulation:
        return formulations.LSSVR(self.C)


@dataclass(kw_only=True, repr=False, eq=False)
class LPSVR(Regressor):
    """Regression by a linear program, whose penalty ‖β‖₁ keeps very few support vectors.

    Args:
        C: The price of loss against the size of w. A larger one fits the training rows more
            closely.
        epsilon: The half-width of the tube within which an error costs nothing, in the units of
            y.
        nu: If given, `epsilon` is chosen so that at most this share of the rows lie outside the
            tube.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed"; or a kernel
            object or a callable on two sets of rows, which ignore `gamma`, `degree` and
            `coef0`.
        degree: The power of the polynomial kernel.
        gamma: The kernel's factor on distances or inner products. "scale" is 1 / (features ×
            the variance of X), and "auto" is 1 / features.
        coef0: The constant in the polynomial and sigmoid kernels.
        tol: The KKT violation at which to stop, as in LIBSVM, unless `gap` is given.
        shrinking: Whether to set aside variables that seem to have settled. The optimum is the
            same.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps for each machine. With -1 the solver's own limit holds.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        gap: The relative duality gap at which to stop, in place of `tol`.
        warm_start: Whether to start from the last fit, if that had as many rows and machines.
        n_jobs: The most threads to use. None is all cores.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this
            rank.
        max_time: Seconds after which to keep the best model so far, with a warning.
        checkpoint: A file in which to save progress, and from which to resume.
        client: A Dask client, on whose workers the kernel values are computed.

    Attributes:
        certificate_: The duality gap, recomputed from the data; of several machines, the worst.
        support_: The numbers of the training rows that are support vectors.
        support_vectors_: Those rows.
        n_support_: How many there are; for a classifier, in each class.
        dual_coef_: Their coefficients β.
        intercept_: Each machine's intercept b.
        coef_: Each machine's w. Only the linear kernel has it.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The solver's steps; for a classifier, for each machine.
        shape_fit_: The shape of the training rows.
        n_features_in_: Their number of features.
        feature_names_in_: Their columns' names, if they had any.
        compression_: What `dualgap.analysis.compress` changed, if it made this model; otherwise
            None.
    """

    C: float = 1.0
    epsilon: float = 0.1
    nu: float | None = None

    def _formulation(self) -> Formulation:
        if self.nu is None:
            return formulations.LPSVR(self.C, self.epsilon)
        return formulations.NuLPSVR(self.C, self.nu)


@dataclass(repr=False, eq=False)
class FormulationRegressor(Regressor):
    """A regressor for any formulation, your own included.

    Args:
        formulation: One whose task is regression. None is `EpsilonSVR()`.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed"; or a kernel
            object or a callable on two sets of rows, which ignore `gamma`, `degree` and
            `coef0`.
        degree: The power of the polynomial kernel.
        gamma: The kernel's factor on distances or inner products. "scale" is 1 / (features ×
            the variance of X), and "auto" is 1 / features.
        coef0: The constant in the polynomial and sigmoid kernels.
        tol: The KKT violation at which to stop, as in LIBSVM, unless `gap` is given.
        shrinking: Whether to set aside variables that seem to have settled. The optimum is the
            same.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps for each machine. With -1 the solver's own limit holds.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        gap: The relative duality gap at which to stop, in place of `tol`.
        warm_start: Whether to start from the last fit, if that had as many rows and machines.
        n_jobs: The most threads to use. None is all cores.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this
            rank.
        max_time: Seconds after which to keep the best model so far, with a warning.
        checkpoint: A file in which to save progress, and from which to resume.
        client: A Dask client, on whose workers the kernel values are computed.

    Attributes:
        certificate_: The duality gap, recomputed from the data; of several machines, the worst.
        support_: The numbers of the training rows that are support vectors.
        support_vectors_: Those rows.
        n_support_: How many there are; for a classifier, in each class.
        dual_coef_: Their coefficients β.
        intercept_: Each machine's intercept b.
        coef_: Each machine's w. Only the linear kernel has it.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The solver's steps; for a classifier, for each machine.
        shape_fit_: The shape of the training rows.
        n_features_in_: Their number of features.
        feature_names_in_: Their columns' names, if they had any.
        compression_: What `dualgap.analysis.compress` changed, if it made this model; otherwise
            None.
    """

    formulation: Any = None

    def _formulation(self) -> Formulation:
        return checked_formulation(self.formulation or formulations.EpsilonSVR(), "regression")


@dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, _SingleMachine):  # type: ignore[misc]
    """Novelty detection, in the place of `sklearn.svm.OneClassSVM`, with a certificate.

    Args:
        nu: In (0, 1]: at most this share of the weight has slack, and at least it is on support
            vectors.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed"; or a kernel
            object or a callable on two sets of rows, which ignore `gamma`, `degree` and
            `coef0`.
        degree: The power of the polynomial kernel.
        gamma: The kernel's factor on distances or inner products. "scale" is 1 / (features ×
            the variance of X), and "auto" is 1 / features.
        coef0: The constant in the polynomial and sigmoid kernels.
        tol: The KKT violation at which to stop, as in LIBSVM, unless `gap` is given.
        shrinking: Whether to set aside variables that seem to have settled. The optimum is the
            same.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps for each machine. With -1 the solver's own limit holds.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        gap: The relative duality gap at which to stop, in place of `tol`.
        warm_start: Whether to start from the last fit, if that had as many rows and machines.
        n_jobs: The most threads to use. None is all cores.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this
            rank.
        max_time: Seconds after which to keep the best model so far, with a warning.
        checkpoint: A file in which to save progress, and from which to resume.
        client: A Dask client, on whose workers the kernel values are computed.

    Attributes:
        certificate_: The duality gap, recomputed from the data; of several machines, the worst.
        support_: The numbers of the training rows that are support vectors.
        support_vectors_: Those rows.
        n_support_: How many there are; for a classifier, in each class.
        dual_coef_: Their coefficients β.
        intercept_: Each machine's intercept b.
        coef_: Each machine's w. Only the linear kernel has it.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The solver's steps; for a classifier, for each machine.
        shape_fit_: The shape of the training rows.
        n_features_in_: Their number of features.
        feature_names_in_: Their columns' names, if they had any.
        compression_: What `dualgap.analysis.compress` changed, if it made this model; otherwise
            None.
        offset_: ρ, which is `score_samples` less `decision_function`.
    """

    nu: float = 0.5

    def _formulation(self) -> Formulation:
        return formulations.OneClass(self.nu)

    def fit(
        self, X: Rows, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the region that holds most rows, and return this estimator.

        Args:
            X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
                values.
            y: Each row's label or target. Novelty detection takes none.
            sample_weight: The non-negative weight of each row's loss. None weighs them all by 1.
        """
        with thread_limit(self.n_jobs):
            return self._train(self._trainer(), self._training_data(X)[0], None, sample_weight)

    def decision_function(self, X: Rows) -> Floats:
        """Each row's value: positive inside the region, and negative outside.

        Args:
            X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
                values.
        """
        return self._values(X)[:, 0]

    def score_samples(self, X: Rows) -> Floats:
        """Each row's value before the offset is taken off.

        Args:
            X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
                values.
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Rows) -> Labels:
        """1 for each row inside the region, and −1 for each outside.

        Args:
            X: The rows: an array, a sparse matrix or a DataFrame. For a precomputed kernel, its
                values.
        """
        return np.where(self.decision_function(X) >= 0, 1, -1)

    @property
    def offset_(self) -> Floats:
        return -self.intercept_
