"""What all estimators share: kernel and solver parameters, validation, and fitted attributes."""

import copy
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
from scipy import sparse
from sklearn import exceptions
from sklearn.utils.validation import validate_data

from dualgap import errors
from dualgap._support.arrays import Floats, Indices, Rows, dot
from dualgap._support.lazy import Client
from dualgap._support.storage import PathLike
from dualgap._support.threads import thread_limit
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation
from dualgap.core.goal import Goal
from dualgap.core.methods import by_hand
from dualgap.errors import DataWarning, InputError
from dualgap.gram.expansion import Finish
from dualgap.inputs.checks import check_number
from dualgap.inputs.given import Given
from dualgap.inputs.preparation import Preparation
from dualgap.kernels import (
    RBF,
    Kernel,
    Laplacian,
    Linear,
    Polynomial,
    Precomputed,
    Sigmoid,
    as_kernel,
)
from dualgap.machines.machine import Machine
from dualgap.machines.model import Compression, Model
from dualgap.machines.training import Trainer
from dualgap.partitions import PartitionedRows, evaluate, is_precomputed, partitioned
from dualgap.partitions.cluster import check_client
from dualgap.proof.certificate import Certificate
from dualgap.solvers import SMO
from dualgap.solvers.choice import SolverLike, with_rank
from dualgap.svm.advice import advice
from dualgap.svm.client import WithClient
from dualgap.svm.scaling import RangeScaler

KERNEL_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed", "laplacian")
# "deprecated" is scikit-learn's default for `probability`, so its `get_params()` can be passed on.
_FLAGS = ("shrinking", "warm_start", "probability", "break_ties")


class FitWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """Caught by filters written for either library."""


def as_sklearn(model: Any) -> Any:
    """A copy of a fitted estimator or pipeline, with scikit-learn's steps in the place of ours."""
    if isinstance(model, RangeScaler) and not hasattr(model, "data_min_"):
        return (
            model._unfitted_peer()
        )  # a `ColumnTransformer` also keeps its steps as they were given
    if hasattr(model, "as_sklearn"):
        return model.as_sklearn()
    other = copy.copy(model)
    for name in ("steps", "transformer_list", "transformers", "transformers_"):
        if parts := getattr(model, name, None):
            setattr(other, name, [(own[0], as_sklearn(own[1]), *own[2:]) for own in parts])
    if hasattr(model, "remainder"):
        other.remainder = as_sklearn(model.remainder)
        other._remainder = (model._remainder[0], other.remainder, model._remainder[2])
    return copy.deepcopy(other)


def machine_and_rows(fitted: Any, *tables: Rows) -> tuple["KernelMachine", list[Rows]]:
    """The SVM that ends a search or a pipeline, and each table as it would reach that."""
    fitted = getattr(fitted, "best_estimator_", fitted)
    if hasattr(fitted, "steps"):
        rows = [fitted[:-1].transform(X) for X in tables] if len(fitted) > 1 else tables
        return machine_and_rows(fitted[-1], *rows)
    if not isinstance(fitted, KernelMachine):
        raise InputError(
            f"expected a fitted estimator from dualgap.svm, got {type(fitted).__name__}"
        )
    for X in tables:
        if hasattr(X, "columns"):
            validate_data(fitted, X, skip_check_array=True, reset=False)
    return fitted, list(tables)


def with_model(fitted: Any, model: Model) -> Any:
    """A copy of an estimator, a pipeline or a search's best, whose SVM holds `model`."""
    other = copy.copy(getattr(fitted, "best_estimator_", fitted))
    if hasattr(other, "steps"):
        name, last = other.steps[-1]
        other.steps = [*copy.deepcopy(other.steps[:-1]), (name, with_model(last, model))]
    else:
        other._adopt(model)
    return other


def _variance(rows: Rows) -> float:
    if not sparse.issparse(rows):
        return float(rows.var())
    count = rows.shape[0] * rows.shape[1]
    mean = rows.data.sum() / count
    return (dot(rows.data - mean, rows.data - mean) + (count - rows.nnz) * mean**2) / count


def _already_valid(X: Rows, y: Any) -> bool:
    """Whether scikit-learn's validation, a fifth of a small fit, would pass these on as they are."""
    if type(X) is not np.ndarray or X.dtype != np.float64 or X.ndim != 2 or X.size == 0:
        return False
    plain_y = type(y) is np.ndarray and y.dtype.kind in "biuf" and y.shape == X.shape[:1]
    usable_y = np.isfinite(y).all() if plain_y else isinstance(y, str) and y == "no_validation"
    return bool(usable_y and X.flags.c_contiguous and -np.inf < X.min() <= X.max() < np.inf)


def named_kernel(kernel: Any, gamma: Any, degree: int, coef0: float, rows: Rows) -> Kernel:
    """The kernel that scikit-learn's parameters describe on these rows."""
    if not isinstance(kernel, str):
        return as_kernel(kernel)
    if kernel not in KERNEL_NAMES:
        raise InputError(
            f"kernel must be one of {', '.join(KERNEL_NAMES)}, a kernel object or a callable; got {kernel!r}"
        )
    if kernel in ("linear", "precomputed"):
        return Linear() if kernel == "linear" else Precomputed()
    if isinstance(gamma, str):
        if gamma not in ("scale", "auto"):
            raise InputError(f'gamma must be "scale", "auto" or a number, got {gamma!r}')
        spread = rows.shape[1] * (_variance(rows) if gamma == "scale" else 1.0)
        gamma = 1 / spread if spread else 1.0
    if kernel == "poly":
        return Polynomial(degree, gamma, coef0)
    if kernel == "sigmoid":
        return Sigmoid(gamma, coef0)
    return RBF(gamma) if kernel == "rbf" else Laplacian(gamma)


@dataclass(kw_only=True, repr=False, eq=False)
class KernelMachine(WithClient):
    """The parameters and fitted attributes that every estimator in `dualgap.svm` has."""

    kernel: Any = "rbf"
    degree: int = 3
    gamma: Any = "scale"
    coef0: float = 0.0
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool = False
    max_iter: int = -1
    solver: SolverLike = None
    gap: float | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    rank: int | None = None
    max_time: float | None = None
    checkpoint: PathLike | None = None
    client: Client | None = None

    # What a search or a study has done to X; and the columns to predict with, where no caller can pass them.
    _preparation = cast("Preparation | None", None)
    _given = cast("Given", None)

    def __sklearn_clone__(self) -> Self:
        other = super().__sklearn_clone__()
        if self._preparation is not None:
            other._preparation = self._preparation.for_clone()
        return other

    def _fitted_after(self, preparation: Preparation | None, *arguments: Any, **given: Any) -> Self:
        """`fit`, on rows that have been prepared. That is remembered only if the primal has points."""
        self._preparation = preparation
        self.fit(*arguments, **given)
        if not self._model.predictors:
            del self._preparation
        return self

    def _with_given(self, given: Given) -> Self:
        """A copy that predicts with these columns, for a scorer that knows nothing of them."""
        other = copy.copy(self)
        other._given = given
        return other

    def _formulation(self) -> Formulation:
        raise NotImplementedError

    def _kernel(self, rows: Rows) -> Kernel:
        return named_kernel(self.kernel, self.gamma, self.degree, self.coef0, rows)

    def _trainer(self) -> Trainer:
        for flag in _FLAGS:
            if getattr(self, flag, False) not in (True, False, "deprecated"):
                raise InputError(f"{flag} must be True or False, got {getattr(self, flag)!r}")
        check_number("tol", self.tol)
        check_number("cache_size", self.cache_size)
        check_number("max_iter", self.max_iter, -1, closed="[")
        check_client(self.client)
        max_iter = None if self.max_iter == -1 else self.max_iter
        goal = Goal(self.gap, self.tol, max_iter, self.cache_size, self.max_time)
        solver = with_rank(self.solver, self.rank)
        if (
            not self.shrinking
            and solver in (None, "smo")
            and "box_qp" in by_hand(self._formulation())
        ):
            solver = SMO(shrinking=False)
        return Trainer(solver, goal, bool(self.verbose), self.checkpoint, self.client)

    def _partitioned(self, X: Rows) -> Any:
        return partitioned(X, self.kernel, self.client, self.cache_size)

    def _takes_anything(self, X: Rows) -> bool:
        """Whether X is a list of objects, such as strings, for a kernel that compares them."""
        return (
            callable(self.kernel)
            and as_kernel(self.kernel).takes_objects
            and not isinstance(X, PartitionedRows)
            and as_kernel(self.kernel).rows(X).ndim == 1
        )

    def _training_data(
        self, X: Rows, y: Any = "no_validation", given: Given = None, **checks: Any
    ) -> tuple[Dataset, Any]:
        X = self._partitioned(X)
        if self._takes_anything(X):
            return Dataset(X, self.kernel, given, preparation=self._preparation), np.asarray(y)
        if isinstance(X, PartitionedRows):  # its values are checked where they are
            validate_data(self, X[:1], skip_check_array=True)
            wanted = not (isinstance(y, str) and y == "no_validation")
            rows, y = X, validate_data(self, y=y, **checks) if wanted else None
        elif _already_valid(X, y):
            rows, y, self.n_features_in_ = X, None if isinstance(y, str) else y, X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            checked = validate_data(
                self, X, y, accept_sparse="csr", dtype=np.float64, order="C", **checks
            )
            rows, y = checked if isinstance(checked, tuple) else (checked, None)
        names = getattr(X, "columns", None)
        data = Dataset(rows, self._kernel(rows), given, preparation=self._preparation, names=names)
        if message := advice(data):
            warnings.warn(message, DataWarning, stacklevel=3)
        if all(each is None for each in (self.solver, self.rank, self.client)):
            data = data.caching(self.cache_size)
        return data, y

    def _previous(self, data: Dataset, machines: int) -> Model | None:
        """The last fit, if it is to be started from and has the same rows and machines."""
        model: Model | None = getattr(self, "_fitted", None) if self.warm_start else None
        if model is None or model.training_shape is None or (model.support < 0).any():
            return None
        return (
            model
            if (model.training_shape[0], len(model.kernels)) == (data.size, machines)
            else None
        )

    def _warn_of(self, machines: list[Machine]) -> None:
        if complaints := [machine.complaint for machine in machines if machine.complaint]:
            share = f"{len(complaints)} of {len(machines)} machines: " if len(machines) > 1 else ""
            warnings.warn(share + complaints[0], FitWarning, stacklevel=3)

    def _values(self, X: Rows, given: Given = None, then: Finish = np.ascontiguousarray) -> Floats:
        model = self._model
        plain = (
            type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix)
            and X.dtype == np.float64
            and X.size > 0
            and X.shape[1:] == (model.training_shape or (0, 0))[1:]
            and not hasattr(self, "feature_names_in_")
        )  # scikit-learn's validation would take longer than predicting a row
        X = X if plain else self._partitioned(X)
        if isinstance(X, PartitionedRows):
            validate_data(self, X[:1], skip_check_array=True, reset=False)
            model = model.for_prediction()
        elif not plain and not self._takes_anything(X):
            X = validate_data(
                self, X, accept_sparse="csr", dtype=np.float64, order="C", reset=False
            )
        with thread_limit(self.n_jobs):
            if model.predictors:
                return then(self._model.predicted(X, self._given if given is None else given))
            return evaluate(partial(model.values, then=then), X)

    def as_sklearn(self) -> Any:
        """A fitted scikit-learn estimator that predicts the same, and does not need dualgap.

        It is an `SVC`, `SVR` or `OneClassSVM`, or several `SVR`s in a `OneVsRestClassifier` or a
        `MultiOutputRegressor`. Its predictions are checked on the rows that this model holds. If
        scikit-learn cannot express the model, as with a kernel that it lacks, this raises an
        `InputError` that gives the reason.

        See the guide `deploying.md`.
        """
        from dualgap.machines.exporting import faithful, to_sklearn

        task = self._formulation().task
        peer = to_sklearn(
            faithful(self._model, task),
            task,
            break_ties=bool(getattr(self, "break_ties", False)),
            shape=getattr(self, "decision_function_shape", "ovr"),
        )
        if hasattr(self, "feature_names_in_"):
            inner = getattr(peer, "estimators_", [getattr(peer, "estimator", peer)])
            for each in (peer, *inner, *(one.predict.__self__ for one in inner)):
                each.feature_names_in_ = self.feature_names_in_
        return peer

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.sparse = True
        return tags

    @property
    def _model(self) -> Model:
        if not hasattr(self, "_fitted"):
            raise exceptions.NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return self._fitted

    def _adopt(self, model: Model) -> None:
        self._fitted = model

    def _take_any_width(self) -> None:
        """As a model from a LIBSVM file does."""
        for name in {"n_features_in_", "feature_names_in_"} & vars(self).keys():
            delattr(self, name)
        self._adopt(replace(self._model, training_shape=None))

    def _like_input(self, matrix: Any) -> Any:
        """Sparse after a sparse fit, as in scikit-learn."""
        if sparse.issparse(self._model.centres):
            return sparse.csr_matrix(matrix)
        return matrix.toarray() if sparse.issparse(matrix) else matrix

    @property
    def certificate_(self) -> Certificate | None:
        """The certificate. Of several machines it is the worst one's, with all in `machines`.

        It is None after `compress`, and for a model read from a LIBSVM file, which `dualgap.audit`
        can certify.
        """
        return self._model.certificate

    @property
    def compression_(self) -> Compression | None:
        """What `dualgap.analysis.compress` changed, if it made this model."""
        return self._model.compression

    @property
    def support_(self) -> Indices:
        """The numbers of the training rows that are support vectors."""
        return self._model.support.astype(np.int32)

    @property
    def support_vectors_(self) -> Any:
        """The support vectors, one in each row. It is empty for a precomputed kernel."""
        if isinstance(self._model.kernels[0], Precomputed):
            return np.empty((0, 0))
        return self._like_input(self._model.centres)

    @property
    def n_support_(self) -> Indices:
        """The number of support vectors, as an array of one entry."""
        return np.array([len(self._model.support)], np.int32)

    @property
    def dual_coef_(self) -> Any:
        """The coefficients β, with a column for each support vector."""
        return self._like_input(self._weights_on_rows)

    @property
    def _weights_on_rows(self) -> Any:
        predictors = (self._model.predictors or {}).values()
        if any(each.rule or each.functions["f"].functionals for each in predictors):
            raise AttributeError(
                "dual_coef_ is not available, as the prediction is more than a sum over the training rows"
            )
        return self._model.weights

    @property
    def intercept_(self) -> Floats:
        """The intercept b of each machine or output."""
        return self._model.intercepts

    @property
    def coef_(self) -> Any:
        """The weights w in f(x) = wᵀx + b. Only the linear kernel has them."""
        if not all(isinstance(kernel, Linear) for kernel in self._model.kernels):
            raise AttributeError("coef_ is only available when using a linear kernel")
        if any(each.obstacle for each in (self._model.predictors or {}).values()):
            raise AttributeError("coef_ is not available, as the prediction is more than f")
        return self._like_input(self._model.as_kernel_sum("coef_").normals())

    @property
    def fit_status_(self) -> int:
        """0 if the fit reached the accuracy asked for, and otherwise 1."""
        return int(not self._model.converged)

    @property
    def shape_fit_(self) -> tuple[int, ...] | None:
        """The shape of the training X."""
        return self._model.training_shape

    @property
    def n_iter_(self) -> Any:
        """The number of steps that the solver took. A classifier has one for each machine."""
        iterations = self._model.iterations
        return iterations if iterations is None or self._model.labelling else int(iterations[0])
