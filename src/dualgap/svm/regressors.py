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
        """Train the regressor.

        Args:
            X: The training rows: an array, a sparse matrix or a DataFrame. With a precomputed
                kernel, their Gram matrix.
            y: Each row's target. A formulation with several outputs takes a column for each.
            sample_weight: A non-negative factor on each row's loss. None gives every row the weight
                1.
            **given: Further data that the formulation's primal takes by name, such as `query=` for
                a ranking. Each has one entry for each row of X.

        Returns:
            This estimator.
        """
        several = not is_vouched(self._formulation()) and np.ndim(y) == 2 and np.shape(y)[1] > 1
        with thread_limit(self.n_jobs):
            trainer = self._trainer()
            data, y = self._training_data(X, y, given, y_numeric=True, multi_output=several)
            return self._train(trainer, data, y, sample_weight)

    def predict(self, X: Rows, given: Given = None) -> Floats:
        """The predicted target of each row.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        values = self._values(X, given)
        return values[:, 0] if values.shape[1] == 1 else values

    def score(
        self, X: Rows, y: Any, sample_weight: ArrayLike | None = None, given: Given = None
    ) -> float:
        """The coefficient of determination R² on these rows.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            y: Their true targets.
            sample_weight: Each row's weight in the score. None weighs them equally.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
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
    """ε-support vector regression: a replacement for `sklearn.svm.SVR` that certifies its fit.

    It minimises ½‖w‖² + C Σ sᵢ max(0, |yᵢ − f(xᵢ)| − ε), where f(x) = wᵀφ(x) + b and sᵢ is the
    weight of row i.

    See the guide `estimators.md`.

    Args:
        C: The price of the loss against ½‖w‖². A larger C fits the training rows more closely.
            Infinity asks that every row lie in the tube.
        epsilon: The half-width ε of the tube within which an error costs nothing, in the units of
            y.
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
        max_iter: The most steps that the solver may take. With -1 its own limit holds.
        solver: The solver: "smo", "linear" (for the linear kernel), "direct", "low-rank",
            "chunking", "smo-textbook", the name of a CVXPY solver such as "clarabel", a solver
            object or a function. None chooses one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this rank.
            The certificate is then for that approximate problem.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.

    Attributes:
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors. With `rank`, they are
            the landmark rows on which the approximation is built.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors, as an array of one entry.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector.
        intercept_: The intercept b, as an array of one entry.
        coef_: The weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.svm import SVR
        >>> X, y = datasets.diabetes()
        >>> model = SVR(epsilon=0.3).fit(X[::2], y[::2])
        >>> round(model.score(X[1::2], y[1::2]), 2)  # R² on the other half
        0.45
        >>> bool(model.certificate_.relative_gap < 1e-3)
        True
    """

    C: float = 1.0
    epsilon: float = 0.1

    def _formulation(self) -> Formulation:
        return formulations.EpsilonSVR(self.C, self.epsilon)


@dataclass(kw_only=True, repr=False, eq=False)
class NuSVR(Regressor):
    """ν-support vector regression: a replacement for `sklearn.svm.NuSVR` that certifies its fit.

    The half-width ε ≥ 0 of the tube is a variable. It minimises ½‖w‖² + Cνε Σ sᵢ + C Σ sᵢ max(0,
    |yᵢ − f(xᵢ)| − ε), where f(x) = wᵀφ(x) + b and sᵢ is the weight of row i.

    See the guide `estimators.md`.

    Args:
        nu: A share of the rows, by weight, in (0, 1]. At most this share lie outside the tube. If
            the tube has any width, at least this share are support vectors.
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
        shrinking: Whether SMO sets aside variables that seem to have settled at a bound. This
            changes the speed, and not the optimum.
        cache_size: The memory for blocks of the Gram matrix, in megabytes.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps that the solver may take. With -1 its own limit holds.
        solver: The solver: "smo", "linear" (for the linear kernel), "direct", "low-rank",
            "chunking", "smo-textbook", the name of a CVXPY solver such as "clarabel", a solver
            object or a function. None chooses one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this rank.
            The certificate is then for that approximate problem.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.

    Attributes:
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors. With `rank`, they are
            the landmark rows on which the approximation is built.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors, as an array of one entry.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector.
        intercept_: The intercept b, as an array of one entry.
        coef_: The weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.svm import NuSVR
        >>> X, y = datasets.diabetes()
        >>> model = NuSVR(nu=0.3).fit(X[::2], y[::2])
        >>> round(model.score(X[1::2], y[1::2]), 2)  # R² on the other half
        0.44
        >>> bool(len(model.support_) >= 0.3 * len(X[::2]))
        True
    """

    nu: float = 0.5
    C: float = 1.0

    def _formulation(self) -> Formulation:
        return formulations.NuSVR(self.C, self.nu)


@dataclass(kw_only=True, repr=False, eq=False)
class LSSVR(Regressor):
    """Least-squares support vector regression: kernel ridge regression with a free intercept.

    It minimises ½‖w‖² + ½C Σ sᵢ (yᵢ − f(xᵢ))², where f(x) = wᵀφ(x) + b and sᵢ is the weight of row
    i. The fit is one linear system, and as a rule every row is a support vector.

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
        max_iter: The most steps that the solver may take. With -1 its own limit holds.
        solver: The solver: "direct", "cg", "smo", "linear" (for the linear kernel), "low-rank", the
            name of a CVXPY solver such as "clarabel", a solver object or a function. None chooses
            one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this rank.
            The certificate is then for that approximate problem.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.

    Attributes:
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors. With `rank`, they are
            the landmark rows on which the approximation is built.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors, as an array of one entry.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector.
        intercept_: The intercept b, as an array of one entry.
        coef_: The weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.svm import LSSVR
        >>> X, y = datasets.diabetes()
        >>> model = LSSVR(C=1).fit(X[::2], y[::2])
        >>> round(model.score(X[1::2], y[1::2]), 2)  # R² on the other half
        0.45
        >>> bool(model.certificate_.relative_gap < 1e-3)
        True
    """

    C: float = 1.0

    def _formulation(self) -> Formulation:
        return formulations.LSSVR(self.C)


@dataclass(kw_only=True, repr=False, eq=False)
class LPSVR(Regressor):
    """Regression by a linear program, which tends to keep few support vectors.

    It minimises ‖β‖₁ + C Σ sᵢ max(0, |yᵢ − f(xᵢ)| − ε), where f(x) = Σ βⱼ k(xⱼ, x) + b and sᵢ is
    the weight of row i.

    See the guide `estimators.md`.

    Args:
        C: The price of the loss against ‖β‖₁. A larger C fits the training rows more closely.
        epsilon: The half-width ε of the tube within which an error costs nothing, in the units of
            y.
        nu: If given, `epsilon` is ignored, and the tube's width is a variable. It is a share in
            (0, 1]: at most this share of the rows, by weight, lie outside the tube.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian" or "precomputed". It may also be a
            kernel object, or a function that returns the kernel matrix of two sets of rows. Those
            two ignore `gamma`, `degree` and `coef0`.
        degree: The power of the "poly" kernel.
        gamma: The factor on the distance in "rbf" and "laplacian", or on the inner product in
            "poly" and "sigmoid". It is a number, "scale" for 1 / (features × the variance of X), or
            "auto" for 1 / features.
        coef0: The constant in the "poly" and "sigmoid" kernels.
        tol: Stop once the optimality (KKT) conditions are violated by at most this, and the
            relative duality gap is at most 0.05. It is ignored if `gap` is given.
        shrinking: Not used, as SMO does not solve linear programs.
        cache_size: The memory for blocks of the Gram matrix, in megabytes.
        verbose: Whether to show progress on standard error.
        max_iter: The most steps that the solver may take. With -1 its own limit holds.
        solver: The solver: "generation", "direct", the name of a CVXPY solver such as "clarabel", a
            solver object or a function. None chooses one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: Must be None, as a linear program has no low-rank solver.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.

    Attributes:
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors, as an array of one entry.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector.
        intercept_: The intercept b, as an array of one entry.
        coef_: The weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.svm import LPSVR
        >>> X, y = datasets.diabetes()
        >>> model = LPSVR(epsilon=0.3).fit(X[::2], y[::2])
        >>> round(model.score(X[1::2], y[1::2]), 2)  # R² on the other half
        0.45
        >>> bool(len(model.support_) < len(X[::2]) / 5)
        True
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
    """A scikit-learn regressor for any formulation, your own included.

    See the guide `extending.md`.

    Args:
        formulation: A formulation whose task is regression. None is `EpsilonSVR()`.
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
        max_iter: The most steps that the solver may take. With -1 its own limit holds.
        solver: A solver's name, such as "smo", "newton" or "clarabel", a solver object or a
            function, as `dualgap.solve` takes them. None chooses one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this rank.
            The certificate is then for that approximate problem.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.

    Attributes:
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors. With `rank`, they are
            the landmark rows on which the approximation is built.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors, as an array of one entry.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector. It has a row for each output. A model that is more than this sum, as one with
            constraints on derivatives is, does not have it.
        intercept_: The intercept b of each output.
        coef_: The weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.formulations import NuLPSVR
        >>> from dualgap.svm import FormulationRegressor
        >>> X, y = datasets.diabetes()
        >>> model = FormulationRegressor(NuLPSVR(C=1, nu=0.3)).fit(X[::2], y[::2])
        >>> round(model.score(X[1::2], y[1::2]), 2)  # R² on the other half
        0.42
        >>> bool(model.certificate_.relative_gap < 1e-3)
        True
    """

    formulation: Any = None

    def _formulation(self) -> Formulation:
        return checked_formulation(self.formulation or formulations.EpsilonSVR(), "regression")


@dataclass(kw_only=True, repr=False, eq=False)
class OneClassSVM(OutlierMixin, _SingleMachine):  # type: ignore[misc]
    """Novelty detection: a replacement for `sklearn.svm.OneClassSVM` that certifies its fit.

    It finds a region f(x) ≥ 0 that holds most of the rows, where f(x) = wᵀφ(x) − ρ. To do so it
    minimises ½‖w‖² − νρ Σ sᵢ + Σ sᵢ max(0, −f(xᵢ)), where sᵢ is the weight of row i.

    See the guide `estimators.md`.

    Args:
        nu: A share of the rows, by weight, in (0, 1]. At most this share lie outside the region,
            and at least this share are support vectors.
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
        max_iter: The most steps that the solver may take. With -1 its own limit holds.
        solver: The solver: "smo", "linear" (for the linear kernel), "direct", "low-rank",
            "chunking", "smo-textbook", the name of a CVXPY solver such as "clarabel", a solver
            object or a function. None chooses one to suit the problem.
        gap: If given, stop at this relative duality gap, and not at `tol`.
        warm_start: Whether `fit` starts from the last fit's answer, if that had as many rows.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        rank: If given, the kernel is replaced by its Nyström approximation of at most this rank.
            The certificate is then for that approximate problem.
        max_time: The seconds after which `fit` stops, keeps the best model so far, and warns.
        checkpoint: A file in which `fit` saves its progress, and from which it resumes if the file
            exists.
        client: A Dask client, whose workers then do the computing.

    Attributes:
        certificate_: The `Certificate`: bounds on the optimum, recomputed from the data, and the
            gap between them. It is None after `compress`, or for a model read from a LIBSVM file.
        support_: The numbers of the training rows that are support vectors. With `rank`, they are
            the landmark rows on which the approximation is built.
        support_vectors_: Those rows. It is empty for a precomputed kernel.
        n_support_: The number of support vectors, as an array of one entry.
        dual_coef_: The coefficients β in f(x) = Σ βᵢ k(xᵢ, x) + b, with a column for each support
            vector.
        intercept_: The intercept b = −ρ, as an array of one entry.
        coef_: The weights w in f(x) = wᵀx + b. Only the linear kernel has them.
        fit_status_: 0 if the fit reached the accuracy asked for, and otherwise 1.
        n_iter_: The number of steps that the solver took.
        shape_fit_: The shape of the training X.
        n_features_in_: The number of features in the training X.
        feature_names_in_: The names of those features, if X had any.
        compression_: A `Compression` if `dualgap.analysis.compress` made this model, and otherwise
            None.
        offset_: The offset ρ, which is `score_samples` minus `decision_function`.

    Examples:
        >>> import numpy as np
        >>> from dualgap.svm import OneClassSVM
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = OneClassSVM(nu=0.1, gamma=0.1).fit(X)
        >>> model.predict([[0, 0], [5, 5]]).tolist()
        [1, -1]
    """

    nu: float = 0.5

    def _formulation(self) -> Formulation:
        return formulations.OneClass(self.nu)

    def fit(
        self, X: Rows, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the region that holds most of the rows.

        Args:
            X: The training rows: an array, a sparse matrix or a DataFrame. With a precomputed
                kernel, their Gram matrix.
            y: Not used. It is there for scikit-learn's pipelines.
            sample_weight: A non-negative factor on each row's loss. None gives every row the weight
                1.

        Returns:
            This estimator.
        """
        with thread_limit(self.n_jobs):
            return self._train(self._trainer(), self._training_data(X)[0], None, sample_weight)

    def decision_function(self, X: Rows) -> Floats:
        """The value f(x) of each row: positive inside the region, and negative outside.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
        """
        return self._values(X)[:, 0]

    def score_samples(self, X: Rows) -> Floats:
        """The value wᵀφ(x) of each row, which is `decision_function` plus `offset_`.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Rows) -> Labels:
        """1 for each row inside the region or on its edge, and −1 for each row outside.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
        """
        return np.where(self.decision_function(X) >= 0, 1, -1)

    @property
    def offset_(self) -> Floats:
        """The offset ρ, which is `score_samples` minus `decision_function`."""
        return -self.intercept_
