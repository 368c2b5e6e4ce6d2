"""What the cross-validated estimators share: their grid, their fit and their results."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import clone, config_context, exceptions
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.pipeline import make_pipeline
from sklearn.utils import ClassifierTags, RegressorTags, _safe_indexing, check_X_y
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from dualgap._support.arrays import Floats, Indices, Labels, Rows
from dualgap._support.lazy import Axes, Client
from dualgap._support.threads import thread_limit
from dualgap.core.dataset import Dataset
from dualgap.errors import DualgapWarning, InputError
from dualgap.inputs.checks import as_weights
from dualgap.inputs.given import Given, taken_by
from dualgap.inputs.preparation import Preparation
from dualgap.partitions import is_precomputed
from dualgap.partitions.cluster import check_client
from dualgap.selection.folds import Scoring, Trial
from dualgap.selection.grid import CrossValidation
from dualgap.selection.results import heat_map, tabulate
from dualgap.solvers.choice import SolverLike
from dualgap.svm.base import FitWarning, as_sklearn
from dualgap.svm.client import WithClient
from dualgap.svm.scaling import scaler_for

# The coarse grid of Hsu, Chang and Lin's practical guide, and the steps of the fine one.
GUIDE_C = (2.0 ** np.arange(-5, 16, 2)).tolist()
GUIDE_GAMMA = (2.0 ** np.arange(-15, 4, 2)).tolist()
_FINE_STEPS = 2.0 ** np.arange(-1.5, 2, 0.5)
_PASSED_ON = (
    "tol",
    "gap",
    "solver",
    "rank",
    "max_time",
    "cache_size",
    "n_jobs",
    "class_weight",
    "multiclass",
    "code",
    "decoding",
    "random_state",
)


class SettingFailedWarning(DualgapWarning, exceptions.FitFailedWarning):  # type: ignore[misc]
    """A setting could not be fitted. Its score is NaN, and the search went on."""


def _takes_weights(scorer: Any) -> bool:
    """A plain function without such a parameter scores each row alike, as in `GridSearchCV`."""
    return bool(taken_by(scorer, {"sample_weight": None}, leading=0))


def _is_list(values: Any) -> bool:
    return isinstance(values, list | tuple | range | np.ndarray)


def listed(values: Any) -> list[Any]:
    items = list(values) if _is_list(values) else [values]
    return [value.item() if isinstance(value, np.generic) else value for value in items]


@dataclass(kw_only=True, repr=False, eq=False)
class Search(WithClient):
    """The parameters and methods that every cross-validated estimator has."""

    kernel: Any = "rbf"
    gamma: Any = None
    degree: Any = 3
    coef0: Any = 0.0
    cv: Any = 5
    scoring: Any = None
    refit: bool | str = True
    scale: bool | str = "auto"
    tol: float = 1e-3
    gap: float | None = None
    solver: SolverLike = None
    cache_size: float = 200
    n_jobs: int | None = None
    verbose: bool = False
    rank: int | None = None
    max_time: float | None = None
    client: Client | None = None
    preprocess: Any = None

    _kind: ClassVar[Any]

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        """The values of each of the formulation's parameters. None asks for the guide's."""
        raise NotImplementedError

    def _guide(self, name: str, y: Any) -> list[float]:
        return GUIDE_C if name == "C" else GUIDE_GAMMA

    def _own_parameters(self, setting: dict[str, Any]) -> dict[str, Any]:
        return setting

    def _estimator(self, setting: dict[str, Any]) -> Any:
        estimator = self._kind()
        shared = [name for name in _PASSED_ON if hasattr(self, name) and hasattr(estimator, name)]
        settings = {name: getattr(self, name) for name in shared}
        settings |= {name: listed(getattr(self, name))[0] for name in ("kernel", "degree", "coef0")}
        for name, value in (settings | self._own_parameters(setting)).items():
            setattr(estimator, name, value)  # `set_params` would take longer than a small fit
        if self.scoring is not None and getattr(self, "probability", False):
            estimator.probability = True  # the scorer may ask for them
        return estimator

    def _axes(self, y: Any) -> dict[str, list[Any] | None]:
        axes = {
            name: None if values is None else listed(values)
            for name, values in self._formulation_axes(y).items()
        }
        kernels = listed(self.kernel)
        if any(kernel in ("rbf", "poly", "sigmoid", "laplacian") for kernel in kernels):
            axes["gamma"] = None if self.gamma is None else listed(self.gamma)
        for name in ("kernel", "degree", "coef0"):
            if _is_list(getattr(self, name)):
                axes[name] = listed(getattr(self, name))
        if empty := [name for name, values in axes.items() if values == []]:
            raise InputError(f"{empty[0]} is an empty list")
        return axes

    def _trials(
        self, validation: CrossValidation, settings: list[dict[str, Any]]
    ) -> list[list[Trial]]:
        def candidate(setting: dict[str, Any]) -> Any:
            try:
                estimator = self._estimator(setting)
                estimator._formulation(), estimator._kernel(validation.data.rows[:2])
            except InputError as error:
                return error
            return estimator

        return validation.run([candidate(setting) for setting in settings])

    def _validation(
        self, X: Rows, y: Any, groups: Any, sample_weight: Any, given: Given
    ) -> CrossValidation:
        example = self._estimator({})
        example._trainer()
        check_client(self.client)
        raw = sparse.csr_array(X) if sparse.issparse(X) else X
        if self.preprocess is not None:
            validate_data(self, X, skip_check_array=True)
            X, y = check_X_y(clone(self.preprocess).fit_transform(X, y), y, accept_sparse="csr")
        elif not example._takes_anything(X):
            X, y = validate_data(
                self, X, y, accept_sparse="csr", dtype=np.float64, y_numeric=not is_classifier(self)
            )
        data, y = (
            Dataset(X, example.kernel if callable(example.kernel) else None, given),
            np.asarray(y),
        )
        weights = as_weights(sample_weight, data.size)
        if is_classifier(self):
            example._labelling(y, weights)
        pairwise = example.__sklearn_tags__().input_tags.pairwise
        if self.scale not in (True, False, "auto") or (
            self.scale is True and (pairwise or data.rows.ndim == 1)
        ):
            raise InputError('scale must be True, False or "auto", and needs rows of features')
        untouched = self.gamma is None and all(
            values is None
            for values in self._formulation_axes(y).values()
            if not np.isscalar(values)
        )
        scale = (
            untouched and isinstance(example.kernel, str) and not pairwise
            if self.scale == "auto"
            else self.scale
        )
        splits = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, groups))
        if not splits:
            raise InputError("cv gave no folds")
        every, scorer = (
            np.arange(data.size),
            None if self.scoring is None else check_scoring(example, self.scoring),
        )

        weighs = sample_weight is not None and scorer is not None and _takes_weights(scorer)

        def score(estimator: Any, own: Dataset, rows: Indices) -> dict[str, float]:
            extra = {"sample_weight": weights[rows]} if weighs else {}
            estimator = estimator._with_given(
                {name: each[rows] for name, each in own.given.items()}
            )
            with config_context(enable_metadata_routing=False):
                scores = scorer(estimator, own.rows[rows], y[rows], **extra)  # type: ignore[misc]
            return scores if isinstance(scores, dict) else {"score": scores}

        def prepare(train: Indices) -> tuple[list[Any], Rows]:
            steps, rows = [], raw
            for step in [self.preprocess] * (self.preprocess is not None) + [
                scaler_for(data.rows)
            ] * bool(scale):
                steps.append(clone(step).fit(_safe_indexing(rows, train), y[train]))
                rows = steps[-1].transform(rows)
            return steps, rows

        scoring = Scoring(y, weights, score if scorer else None)
        return CrossValidation(
            data,
            scoring,
            [(every[a], every[b]) for a, b in splits],
            prepare if scale or self.preprocess is not None else None,
            bool(self.verbose),
            self.client,
        )

    def fit(
        self,
        X: Rows,
        y: Any,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **given: Any,
    ) -> Self:
        """Cross-validate every setting and, unless `refit` is False, fit the best on all the rows.

        A setting that cannot be fitted gets the score NaN, with a warning, and the search goes on.

        Args:
            X: The training rows: an array, a sparse matrix or a DataFrame. With a precomputed
                kernel, their Gram matrix.
            y: Each row's label or target.
            groups: Each row's group, for a `cv` that needs them, such as `GroupKFold`.
            sample_weight: Each row's non-negative weight, both in the loss and in the held-out
                score, if the scorer takes weights. None gives every row the weight 1.
            **given: Further data that the formulation's primal takes by name, such as `query=` for
                a ranking. Each has one entry for each row of X.

        Returns:
            This search.
        """
        with thread_limit(self.n_jobs):
            validation = self._validation(X, y, groups, sample_weight, given)
            axes = self._axes(validation.scoring.y)
            grid = {
                name: values or self._guide(name, validation.scoring.y)
                for name, values in axes.items()
            }
            settings = list(ParameterGrid(grid))
            trials = self._trials(validation, settings)
            self._choose(settings, trials)
            if None in axes.values():
                fine = {
                    name: [best] if axes[name] else (best * _FINE_STEPS).tolist()
                    for name, best in self.best_params_.items()
                }
                more = [setting for setting in ParameterGrid(fine) if setting not in settings]
                settings, trials = settings + more, trials + self._trials(validation, more)
                self._choose(settings, trials)
            self._report(settings, trials)
            best = self._estimator(self.best_params_)
            if getattr(self, "per_machine", False):
                self._choose_for_each_machine(best, validation, settings, trials)
        self.n_splits_ = len(validation.splits)
        self.__dict__.pop("best_estimator_", None)
        if self.refit:
            best.client = self.client
            if hasattr(self, "probability"):
                best.probability = self.probability
            # Step by step, because how a pipeline passes on weights depends on a global setting.
            every = np.arange(validation.data.size)
            steps, rows = validation.prepare(every) if validation.prepare else ([], X)
            preparation = Preparation(steps) if steps else None
            best._fitted_after(preparation, rows, validation.scoring.y, sample_weight, **given)
            self.best_estimator_ = make_pipeline(*steps, best) if steps else best
        return self

    @property
    def _metric(self) -> str:
        return self.refit if isinstance(self.refit, str) else "score"

    def _choose(self, settings: list[dict[str, Any]], trials: list[list[Trial]]) -> None:
        results = tabulate(settings, trials)
        if all(results["error"]):
            raise InputError(
                f"every setting failed; the first, {settings[0]}: {results['error'][0]}"
            )
        if f"mean_test_{self._metric}" not in results:
            raise InputError("with several metrics, refit must name the one to choose by")
        self.cv_results_, self.best_index_ = (
            results,
            int(results[f"rank_test_{self._metric}"].argmin()),
        )
        self.best_params_ = settings[self.best_index_]
        self.best_score_ = float(results[f"mean_test_{self._metric}"][self.best_index_])

    def _report(self, settings: list[dict[str, Any]], trials: list[list[Trial]]) -> None:
        for field, verb, kind in (
            ("failure", "failed", SettingFailedWarning),
            ("complaint", "fell short", FitWarning),
        ):
            notes = [
                (s, note)
                for s, row in zip(settings, trials, strict=True)
                if (note := next(filter(None, (getattr(t, field) for t in row)), None))
            ]
            if notes:
                message = f"{len(notes)} of {len(settings)} settings {verb}; the first, {notes[0][0]}: {notes[0][1]}"
                warnings.warn(message, kind, stacklevel=3)

    def _choose_for_each_machine(
        self,
        best: Any,
        validation: CrossValidation,
        settings: list[dict[str, Any]],
        trials: list[list[Trial]],
    ) -> None:
        """Each machine takes its fewest held-out errors. Ties go to the setting best for all."""
        usable = [
            n
            for n in np.argsort(self.cv_results_[f"rank_test_{self._metric}"], kind="stable")
            if not self.cv_results_["error"][n]
        ]
        classes = len(np.unique(validation.scoring.y))
        if any(
            len(np.unique(validation.scoring.y[train])) < classes for train, _ in validation.splits
        ):
            raise InputError("per_machine needs every class in the training rows of every fold")
        errors = np.array(
            [np.sum([trial.machine_errors for trial in trials[n]], axis=0) for n in usable]
        )
        self.machine_params_ = [settings[usable[n]] for n in errors.argmin(axis=0)]
        best.machine_params = [self._own_parameters(setting) for setting in self.machine_params_]
        (combined,) = validation.run([best])
        self.best_score_ = float(np.mean([trial.scores[self._metric] for trial in combined]))

    @property
    def _best(self) -> Any:
        check_is_fitted(
            self, "best_estimator_", msg="This %(name)s is not fitted yet, or has refit=False."
        )
        return self.best_estimator_

    def _best_with(self, given: Given) -> Any:
        """The best estimator, with the columns for its next prediction."""
        if not given:
            return self._best
        if not hasattr(self._best, "steps"):
            return self._best._with_given(given)
        *steps, last = (step for _, step in self._best.steps)
        return make_pipeline(*steps, last._with_given(given))

    def predict(self, X: Rows, given: Given = None) -> Labels:
        """The best estimator's predictions.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        return self._best_with(given).predict(X)

    def score(
        self, X: Rows, y: Any, sample_weight: ArrayLike | None = None, given: Given = None
    ) -> float:
        """The best estimator's score on these rows, by the scorer that chose it.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            y: Their true labels or targets.
            sample_weight: Each row's weight in the score, if the scorer takes weights.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        best = self._best_with(given)
        scorer = check_scoring(best, self.scoring)
        weighs = sample_weight is not None and _takes_weights(scorer)
        with config_context(enable_metadata_routing=False):
            scores = scorer(best, X, y, **({"sample_weight": sample_weight} if weighs else {}))
        return scores[self._metric] if isinstance(scores, dict) else scores

    @available_if(lambda self: is_classifier(self))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Rows, given: Given = None) -> Floats:
        """The best estimator's decision values. Only a classifier has them.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        return self._best_with(given).decision_function(X)

    @available_if(
        lambda self: (
            getattr(self, "probability", False)
            or getattr(getattr(self, "formulation", None), "log_odds", False)
        )
    )  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Rows, given: Given = None) -> Floats:
        """The best estimator's probabilities, with a column for each of `classes_`.

        It needs `probability=True`, or a formulation whose f is a log-odds.

        Args:
            X: The rows, with the same columns as in training. With a precomputed kernel, the kernel
                values between these rows and the training rows.
            given: Further columns for these rows, by name, if the formulation has a `prediction`
                method that takes any.
        """
        return self._best_with(given).predict_proba(X)

    @property
    def classes_(self) -> Labels:
        """A classifier's labels, in sorted order."""
        return self._best.classes_

    @property
    def certificate_(self) -> Any:
        """The best estimator's certificate. The folds' gaps are in `cv_results_["max_gap"]`."""
        return (self._best[-1] if hasattr(self._best, "steps") else self._best).certificate_

    def as_sklearn(self) -> Any:
        """The refitted model, as scikit-learn's own estimators, which predict without dualgap."""
        return as_sklearn(self._best)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the held-out scores as a heat map, with a star on the best setting.

        The axes are the two numeric parameters with the most values. Each point shows the best
        score over any other parameters.

        Args:
            ax: The Matplotlib axes to draw on. None makes a new figure.

        Returns:
            The axes.
        """
        check_is_fitted(self, "cv_results_")
        return heat_map(self.cv_results_, self._metric, self.best_index_, ax)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        if issubclass(self._kind, ClassifierMixin):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
