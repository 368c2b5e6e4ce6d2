"""Estimators that choose their own parameters by cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualgap import svm
from dualgap.core.formulation import checked_formulation
from dualgap.selection.search import GUIDE_C, GUIDE_GAMMA, Search, listed

_KERNEL_AXES = ("kernel", "gamma", "degree", "coef0")


@dataclass(kw_only=True, repr=False, eq=False)
class _ClassifierSearch(Search):
    """
    Args:
        class_weight: A dict of each class's factor on its rows' weights, or "balanced".
        multiclass: "ovo", "ovr" or "ecoc", as in `SVC`.
        code: The code matrix for "ecoc", as in `SVC`.
        decoding: "loss" or "hamming", for "ecoc".
        per_machine: Whether each machine gets the setting with its own fewest held-out errors.
        probability: Whether the best estimator gives probabilities.
        random_state: The seed of its probabilities' folds, and of a random code.

    Attributes:
        classes_: The labels, in sorted order.
        machine_params_: With `per_machine`, each machine's setting.
    """

    class_weight: Any = None
    multiclass: str = "ovo"
    code: Any = None
    decoding: str = "loss"
    per_machine: bool = False
    probability: bool = False
    random_state: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class SVCCV(_ClassifierSearch):
    """`SVC`, with C, gamma and the kernel chosen by cross-validation.

    Fits start from their neighbours' answers and share kernel values, so this is far quicker
    than `GridSearchCV`, for the same scores.

    Args:
        C: A value or a list. None is the powers 2⁻⁵, 2⁻³ … 2¹⁵, and then a finer grid round the
            best.
        kernel: A kernel as `SVC` takes it, or a list of them.
        gamma: A value or a list. None is the powers 2⁻¹⁵, 2⁻¹³ … 2³, and then a finer grid
            round the best.
        degree: The polynomial kernel's power, or a list.
        coef0: The polynomial or sigmoid kernel's constant, or a list.
        cv: The number of folds, a splitter or a list of splits, as in scikit-learn.
        scoring: A scorer, its name or several, as in `GridSearchCV`. None is accuracy, or R².
        refit: Whether to fit the best setting on all the rows; or, of several scorers, which
            one chooses.
        scale: Whether to scale the features inside each fold. "auto" does if C and gamma are
            both None.
        tol: The KKT violation at which each fit stops, unless `gap` is given.
        gap: The relative duality gap at which each fit stops.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        n_jobs: The most threads to use. None is all cores.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of at most this rank.
        max_time: The most seconds for each fit.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold
            before any scaling.
        class_weight: A dict of each class's factor on its rows' weights, or "balanced".
        multiclass: "ovo", "ovr" or "ecoc", as in `SVC`.
        code: The code matrix for "ecoc", as in `SVC`.
        decoding: "loss" or "hamming", for "ecoc".
        per_machine: Whether each machine gets the setting with its own fewest held-out errors.
        probability: Whether the best estimator gives probabilities.
        random_state: The seed of its probabilities' folds, and of a random code.

    Attributes:
        best_estimator_: The best setting, fitted on all the rows; in a pipeline, if they are
            transformed.
        best_params_: That setting.
        best_score_: Its mean held-out score. As the best of many, it is optimistic.
        best_index_: Its place in `cv_results_`.
        cv_results_: As in `GridSearchCV`, with each setting's `max_gap` and the `error` of any
            that failed.
        n_splits_: The number of folds.
        certificate_: That of `best_estimator_`.
        classes_: The labels, in sorted order.
        machine_params_: With `per_machine`, each machine's setting.

    Examples:
        >>> from dualgap import datasets
        >>> search = SVCCV(C=[0.01, 1], gamma=[0.5, 50]).fit(*datasets.wine())
        >>> search.best_params_
        {'C': 1, 'gamma': 0.5}
    """

    C: Any = None
    _kind = svm.SVC

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        return {"C": self.C}


class LSSVCCV(SVCCV):
    """`LSSVC`, searched as `SVCCV` searches.

    Args:
        C: A value or a list. None is the powers 2⁻⁵, 2⁻³ … 2¹⁵, and then a finer grid round the
            best.
        kernel: A kernel as `SVC` takes it, or a list of them.
        gamma: A value or a list. None is the powers 2⁻¹⁵, 2⁻¹³ … 2³, and then a finer grid
            round the best.
        degree: The polynomial kernel's power, or a list.
        coef0: The polynomial or sigmoid kernel's constant, or a list.
        cv: The number of folds, a splitter or a list of splits, as in scikit-learn.
        scoring: A scorer, its name or several, as in `GridSearchCV`. None is accuracy, or R².
        refit: Whether to fit the best setting on all the rows; or, of several scorers, which
            one chooses.
        scale: Whether to scale the features inside each fold. "auto" does if C and gamma are
            both None.
        tol: The KKT violation at which each fit stops, unless `gap` is given.
        gap: The relative duality gap at which each fit stops.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        n_jobs: The most threads to use. None is all cores.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of at most this rank.
        max_time: The most seconds for each fit.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold
            before any scaling.
        class_weight: A dict of each class's factor on its rows' weights, or "balanced".
        multiclass: "ovo", "ovr" or "ecoc", as in `SVC`.
        code: The code matrix for "ecoc", as in `SVC`.
        decoding: "loss" or "hamming", for "ecoc".
        per_machine: Whether each machine gets the setting with its own fewest held-out errors.
        probability: Whether the best estimator gives probabilities.
        random_state: The seed of its probabilities' folds, and of a random code.

    Attributes:
        best_estimator_: The best setting, fitted on all the rows; in a pipeline, if they are
            transformed.
        best_params_: That setting.
        best_score_: Its mean held-out score. As the best of many, it is optimistic.
        best_index_: Its place in `cv_results_`.
        cv_results_: As in `GridSearchCV`, with each setting's `max_gap` and the `error` of any
            that failed.
        n_splits_: The number of folds.
        certificate_: That of `best_estimator_`.
        classes_: The labels, in sorted order.
        machine_params_: With `per_machine`, each machine's setting.
    """

    _kind = svm.LSSVC


@dataclass(kw_only=True, repr=False, eq=False)
class LSSVRCV(Search):
    """`LSSVR`, searched as `SVCCV` searches.

    Args:
        C: A value or a list. None is the powers 2⁻⁵, 2⁻³ … 2¹⁵, and then a finer grid round the
            best.
        kernel: A kernel as `SVC` takes it, or a list of them.
        gamma: A value or a list. None is the powers 2⁻¹⁵, 2⁻¹³ … 2³, and then a finer grid
            round the best.
        degree: The polynomial kernel's power, or a list.
        coef0: The polynomial or sigmoid kernel's constant, or a list.
        cv: The number of folds, a splitter or a list of splits, as in scikit-learn.
        scoring: A scorer, its name or several, as in `GridSearchCV`. None is accuracy, or R².
        refit: Whether to fit the best setting on all the rows; or, of several scorers, which
            one chooses.
        scale: Whether to scale the features inside each fold. "auto" does if C and gamma are
            both None.
        tol: The KKT violation at which each fit stops, unless `gap` is given.
        gap: The relative duality gap at which each fit stops.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        n_jobs: The most threads to use. None is all cores.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of at most this rank.
        max_time: The most seconds for each fit.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold
            before any scaling.

    Attributes:
        best_estimator_: The best setting, fitted on all the rows; in a pipeline, if they are
            transformed.
        best_params_: That setting.
        best_score_: Its mean held-out score. As the best of many, it is optimistic.
        best_index_: Its place in `cv_results_`.
        cv_results_: As in `GridSearchCV`, with each setting's `max_gap` and the `error` of any
            that failed.
        n_splits_: The number of folds.
        certificate_: That of `best_estimator_`.
    """

    C: Any = None
    _kind = svm.LSSVR

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        return {"C": self.C}


@dataclass(kw_only=True, repr=False, eq=False)
class SVRCV(Search):
    """`SVR`, searched as `SVCCV` searches.

    Args:
        C: A value or a list. None is y's standard deviation times 2⁻⁵, 2⁻³ … 2⁹, and then a
            finer grid.
        epsilon: A value or a list. None is a tenth of y's standard deviation.
        kernel: A kernel as `SVC` takes it, or a list of them.
        gamma: A value or a list. None is the powers 2⁻¹⁵, 2⁻¹³ … 2³, and then a finer grid
            round the best.
        degree: The polynomial kernel's power, or a list.
        coef0: The polynomial or sigmoid kernel's constant, or a list.
        cv: The number of folds, a splitter or a list of splits, as in scikit-learn.
        scoring: A scorer, its name or several, as in `GridSearchCV`. None is accuracy, or R².
        refit: Whether to fit the best setting on all the rows; or, of several scorers, which
            one chooses.
        scale: Whether to scale the features inside each fold. "auto" does if C and gamma are
            both None.
        tol: The KKT violation at which each fit stops, unless `gap` is given.
        gap: The relative duality gap at which each fit stops.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        n_jobs: The most threads to use. None is all cores.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of at most this rank.
        max_time: The most seconds for each fit.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold
            before any scaling.

    Attributes:
        best_estimator_: The best setting, fitted on all the rows; in a pipeline, if they are
            transformed.
        best_params_: That setting.
        best_score_: Its mean held-out score. As the best of many, it is optimistic.
        best_index_: Its place in `cv_results_`.
        cv_results_: As in `GridSearchCV`, with each setting's `max_gap` and the `error` of any
            that failed.
        n_splits_: The number of folds.
        certificate_: That of `best_estimator_`.
    """

    C: Any = None
    epsilon: Any = None
    _kind = svm.SVR

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        return {
            "C": self.C,
            "epsilon": float(np.std(y)) / 10 if self.epsilon is None else self.epsilon,
        }

    def _guide(self, name: str, y: Any) -> list[float]:
        return [float(np.std(y) or 1.0) * C for C in GUIDE_C[:8]] if name == "C" else GUIDE_GAMMA


@dataclass(repr=False, eq=False)
class FormulationCV(_ClassifierSearch):
    """Any classification or regression formulation, searched as `SVCCV` searches.

    Args:
        formulation: What to solve, such as `CSVM(C=1.0)`.
        grid: A list of values for each of the formulation's parameters, such as `{"nu": [0.1,
            0.3]}`.
        kernel: A kernel as `SVC` takes it, or a list of them.
        gamma: A value or a list. None is the powers 2⁻¹⁵, 2⁻¹³ … 2³, and then a finer grid
            round the best.
        degree: The polynomial kernel's power, or a list.
        coef0: The polynomial or sigmoid kernel's constant, or a list.
        cv: The number of folds, a splitter or a list of splits, as in scikit-learn.
        scoring: A scorer, its name or several, as in `GridSearchCV`. None is accuracy, or R².
        refit: Whether to fit the best setting on all the rows; or, of several scorers, which
            one chooses.
        scale: Whether to scale the features inside each fold. "auto" does if C and gamma are
            both None.
        tol: The KKT violation at which each fit stops, unless `gap` is given.
        gap: The relative duality gap at which each fit stops.
        solver: A solver's name, a solver object or a function. None is the fastest that
            applies.
        cache_size: The megabytes that blocks of the Gram matrix may take.
        n_jobs: The most threads to use. None is all cores.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of at most this rank.
        max_time: The most seconds for each fit.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold
            before any scaling.
        class_weight: A dict of each class's factor on its rows' weights, or "balanced".
        multiclass: "ovo", "ovr" or "ecoc", as in `SVC`.
        code: The code matrix for "ecoc", as in `SVC`.
        decoding: "loss" or "hamming", for "ecoc".
        per_machine: Whether each machine gets the setting with its own fewest held-out errors.
        probability: Whether the best estimator gives probabilities.
        random_state: The seed of its probabilities' folds, and of a random code.

    Attributes:
        best_estimator_: The best setting, fitted on all the rows; in a pipeline, if they are
            transformed.
        best_params_: That setting.
        best_score_: Its mean held-out score. As the best of many, it is optimistic.
        best_index_: Its place in `cv_results_`.
        cv_results_: As in `GridSearchCV`, with each setting's `max_gap` and the `error` of any
            that failed.
        n_splits_: The number of folds.
        certificate_: That of `best_estimator_`.
        classes_: The labels, in sorted order.
        machine_params_: With `per_machine`, each machine's setting.
    """

    formulation: Any
    grid: Any = None

    @property
    def _kind(self) -> Any:
        regression = getattr(self.formulation, "task", None) == "regression"
        return svm.FormulationRegressor if regression else svm.FormulationClassifier

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        checked_formulation(self.formulation).with_parameters(
            **{name: getattr(self.formulation, name, None) for name in self.grid or {}},
        )
        return {
            "formulation__" * (name in _KERNEL_AXES) + name: listed(values)
            for name, values in (self.grid or {}).items()
        }

    def _own_parameters(self, setting: dict[str, Any]) -> dict[str, Any]:
        # A formulation's own gamma or kernel is kept apart from the search's by a prefix.
        own = {
            name.removeprefix("formulation__"): v
            for name, v in setting.items()
            if name not in _KERNEL_AXES
        }
        shared = {name: value for name, value in setting.items() if name in _KERNEL_AXES}
        return {**shared, "formulation": self.formulation.with_parameters(**own)}
