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
    """A search with the further parameters of a classifier."""

    class_weight: Any = None
    multiclass: str = "ovo"
    code: Any = None
    decoding: str = "loss"
    per_machine: bool = False
    probability: bool = False
    random_state: Any = None


@dataclass(kw_only=True, repr=False, eq=False)
class SVCCV(_ClassifierSearch):
    """An `SVC` whose C, gamma and kernel are chosen by cross-validation.

    A setting is one combination of the parameters' values. Every setting is scored on the same
    folds. Fits start from their neighbours' answers and share kernel values, so this is quicker
    than `GridSearchCV`, whose scores it gives up to the solver's tolerance.

    See the guide `selection.md`.

    Args:
        C: The price of the loss: a value or a list. None tries 2⁻⁵, 2⁻³ … 2¹⁵, and then steps of √2
            around the best.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed" or a kernel object,
            as `SVC` takes it; or a list of kernels to try.
        gamma: The kernel's gamma: a value or a list. None tries 2⁻¹⁵, 2⁻¹³ … 2³, and then steps of
            √2 around the best.
        degree: The power of the "poly" kernel: a value or a list.
        coef0: The constant in the "poly" and "sigmoid" kernels: a value or a list.
        cv: The number of folds, a splitter or a list of (train, test) row numbers, as in
            scikit-learn.
        scoring: A scorer, a scorer's name, or a list or dict of them, as in `GridSearchCV`. None is
            the accuracy.
        refit: Whether to fit the best setting on all the rows, which `predict` needs. With several
            scorers it must be the name of the one that chooses the best setting.
        scale: Whether to scale each feature to a common range with a `RangeScaler`, fitted inside
            each fold: True, False or "auto". "auto" scales if `gamma` is None, `C` is not a list,
            and the kernel is given by a name other than "precomputed".
        tol: The violation of the optimality (KKT) conditions at which each fit stops. It is ignored
            if `gap` is given.
        gap: If given, each fit stops at this relative duality gap, and not at `tol`.
        solver: The solver: "smo", "linear" (for the linear kernel), "direct", "low-rank",
            "chunking", "smo-textbook", the name of a CVXPY solver such as "clarabel", a solver
            object or a function. None chooses one to suit the problem.
        cache_size: The memory for blocks of the Gram matrix, in megabytes. The matrices that the
            folds share may take twice as much.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of the kernel, of at most this rank.
        max_time: The most seconds for each fit, and not for the whole search.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold before
            any scaling.
        class_weight: A dict from a label to the factor on the weights of its rows, or "balanced"
            for factors inversely proportional to the classes' sizes.
        multiclass: How more than two classes are split into two-class problems, called machines.
            "ovo" trains one for each pair of classes, "ovr" one for each class against the rest,
            and "ecoc" one for each column of `code`.
        code: For "ecoc" only: "exhaustive", "random", or a matrix with a row for each class and a
            column for each machine. Its entries are the class's side, 1 or −1, or 0 to leave the
            class out. None is "exhaustive" up to six classes, and "random" beyond.
        decoding: For "ecoc" only: how the nearest row of `code` is found. "loss" sums the hinge
            losses of the machines' values, and "hamming" counts their wrong signs.
        per_machine: Whether each machine gets the setting with which it made the fewest held-out
            errors. Otherwise all share one setting.
        probability: Whether the best estimator offers `predict_proba`.
        random_state: The seed for the folds behind the probabilities, and for a random code. None
            is a fixed seed. It does not shuffle the folds of `cv`.

    Attributes:
        best_estimator_: The estimator with the best setting, fitted on all the rows. It ends a
            pipeline if the rows were scaled or preprocessed.
        best_params_: The best setting, as a dict.
        best_score_: The mean held-out score of that setting. As the best of many, it is optimistic.
        best_index_: The place of that setting in `cv_results_`.
        cv_results_: A dict with the scores of every setting, as in `GridSearchCV`. It also has
            "max_gap", the worst relative duality gap among a setting's folds, and "error", the
            reason why a setting failed or else None.
        n_splits_: The number of folds.
        certificate_: The certificate of `best_estimator_`.
        classes_: The labels, in sorted order.
        machine_params_: With `per_machine`, each machine's setting. `best_score_` is then the score
            of that combination on the same folds, which is more optimistic still.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.selection import SVCCV
        >>> X, y = datasets.wine()
        >>> search = SVCCV(C=[0.01, 1], gamma=[0.5, 50]).fit(X, y)
        >>> search.best_params_, round(search.best_score_, 2)
        ({'C': 1, 'gamma': 0.5}, 0.98)
    """

    C: Any = None
    _kind = svm.SVC

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        return {"C": self.C}


class LSSVCCV(SVCCV):
    """An `LSSVC` whose C, gamma and kernel are chosen by cross-validation.

    A setting is one combination of the parameters' values. Every setting is scored on the same
    folds. Fits start from their neighbours' answers and share kernel values, so this is quicker
    than `GridSearchCV`, whose scores it gives up to the solver's tolerance.

    See the guide `selection.md`.

    Args:
        C: The price of the loss: a value or a list. None tries 2⁻⁵, 2⁻³ … 2¹⁵, and then steps of √2
            around the best.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed" or a kernel object,
            as `SVC` takes it; or a list of kernels to try.
        gamma: The kernel's gamma: a value or a list. None tries 2⁻¹⁵, 2⁻¹³ … 2³, and then steps of
            √2 around the best.
        degree: The power of the "poly" kernel: a value or a list.
        coef0: The constant in the "poly" and "sigmoid" kernels: a value or a list.
        cv: The number of folds, a splitter or a list of (train, test) row numbers, as in
            scikit-learn.
        scoring: A scorer, a scorer's name, or a list or dict of them, as in `GridSearchCV`. None is
            the accuracy.
        refit: Whether to fit the best setting on all the rows, which `predict` needs. With several
            scorers it must be the name of the one that chooses the best setting.
        scale: Whether to scale each feature to a common range with a `RangeScaler`, fitted inside
            each fold: True, False or "auto". "auto" scales if `gamma` is None, `C` is not a list,
            and the kernel is given by a name other than "precomputed".
        tol: The violation of the optimality (KKT) conditions at which each fit stops. It is ignored
            if `gap` is given.
        gap: If given, each fit stops at this relative duality gap, and not at `tol`.
        solver: The solver: "direct", "cg", "smo", "linear" (for the linear kernel), "low-rank", the
            name of a CVXPY solver such as "clarabel", a solver object or a function. None chooses
            one to suit the problem.
        cache_size: The memory for blocks of the Gram matrix, in megabytes. The matrices that the
            folds share may take twice as much.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of the kernel, of at most this rank.
        max_time: The most seconds for each fit, and not for the whole search.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold before
            any scaling.
        class_weight: A dict from a label to the factor on the weights of its rows, or "balanced"
            for factors inversely proportional to the classes' sizes.
        multiclass: How more than two classes are split into two-class problems, called machines.
            "ovo" trains one for each pair of classes, "ovr" one for each class against the rest,
            and "ecoc" one for each column of `code`.
        code: For "ecoc" only: "exhaustive", "random", or a matrix with a row for each class and a
            column for each machine. Its entries are the class's side, 1 or −1, or 0 to leave the
            class out. None is "exhaustive" up to six classes, and "random" beyond.
        decoding: For "ecoc" only: how the nearest row of `code` is found. "loss" sums the hinge
            losses of the machines' values, and "hamming" counts their wrong signs.
        per_machine: Whether each machine gets the setting with which it made the fewest held-out
            errors. Otherwise all share one setting.
        probability: Whether the best estimator offers `predict_proba`.
        random_state: The seed for the folds behind the probabilities, and for a random code. None
            is a fixed seed. It does not shuffle the folds of `cv`.

    Attributes:
        best_estimator_: The estimator with the best setting, fitted on all the rows. It ends a
            pipeline if the rows were scaled or preprocessed.
        best_params_: The best setting, as a dict.
        best_score_: The mean held-out score of that setting. As the best of many, it is optimistic.
        best_index_: The place of that setting in `cv_results_`.
        cv_results_: A dict with the scores of every setting, as in `GridSearchCV`. It also has
            "max_gap", the worst relative duality gap among a setting's folds, and "error", the
            reason why a setting failed or else None.
        n_splits_: The number of folds.
        certificate_: The certificate of `best_estimator_`.
        classes_: The labels, in sorted order.
        machine_params_: With `per_machine`, each machine's setting. `best_score_` is then the score
            of that combination on the same folds, which is more optimistic still.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.selection import LSSVCCV
        >>> X, y = datasets.wine()
        >>> search = LSSVCCV(C=[0.01, 1], gamma=[0.5, 50]).fit(X, y)
        >>> search.best_params_, round(search.best_score_, 2)
        ({'C': 1, 'gamma': 0.5}, 0.98)
    """

    _kind = svm.LSSVC


@dataclass(kw_only=True, repr=False, eq=False)
class LSSVRCV(Search):
    """An `LSSVR` whose C, gamma and kernel are chosen by cross-validation.

    A setting is one combination of the parameters' values. Every setting is scored on the same
    folds. Fits start from their neighbours' answers and share kernel values, so this is quicker
    than `GridSearchCV`, whose scores it gives up to the solver's tolerance.

    See the guide `selection.md`.

    Args:
        C: The price of the loss: a value or a list. None tries 2⁻⁵, 2⁻³ … 2¹⁵, and then steps of √2
            around the best.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed" or a kernel object,
            as `SVC` takes it; or a list of kernels to try.
        gamma: The kernel's gamma: a value or a list. None tries 2⁻¹⁵, 2⁻¹³ … 2³, and then steps of
            √2 around the best.
        degree: The power of the "poly" kernel: a value or a list.
        coef0: The constant in the "poly" and "sigmoid" kernels: a value or a list.
        cv: The number of folds, a splitter or a list of (train, test) row numbers, as in
            scikit-learn.
        scoring: A scorer, a scorer's name, or a list or dict of them, as in `GridSearchCV`. None is
            R².
        refit: Whether to fit the best setting on all the rows, which `predict` needs. With several
            scorers it must be the name of the one that chooses the best setting.
        scale: Whether to scale each feature to a common range with a `RangeScaler`, fitted inside
            each fold: True, False or "auto". "auto" scales if `gamma` is None, `C` is not a list,
            and the kernel is given by a name other than "precomputed".
        tol: The violation of the optimality (KKT) conditions at which each fit stops. It is ignored
            if `gap` is given.
        gap: If given, each fit stops at this relative duality gap, and not at `tol`.
        solver: The solver: "direct", "cg", "smo", "linear" (for the linear kernel), "low-rank", the
            name of a CVXPY solver such as "clarabel", a solver object or a function. None chooses
            one to suit the problem.
        cache_size: The memory for blocks of the Gram matrix, in megabytes. The matrices that the
            folds share may take twice as much.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of the kernel, of at most this rank.
        max_time: The most seconds for each fit, and not for the whole search.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold before
            any scaling.

    Attributes:
        best_estimator_: The estimator with the best setting, fitted on all the rows. It ends a
            pipeline if the rows were scaled or preprocessed.
        best_params_: The best setting, as a dict.
        best_score_: The mean held-out score of that setting. As the best of many, it is optimistic.
        best_index_: The place of that setting in `cv_results_`.
        cv_results_: A dict with the scores of every setting, as in `GridSearchCV`. It also has
            "max_gap", the worst relative duality gap among a setting's folds, and "error", the
            reason why a setting failed or else None.
        n_splits_: The number of folds.
        certificate_: The certificate of `best_estimator_`.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.selection import LSSVRCV
        >>> X, y = datasets.diabetes()
        >>> search = LSSVRCV(C=[0.01, 1], gamma=[0.2, 20]).fit(X, y)
        >>> search.best_params_, round(search.best_score_, 2)
        ({'C': 1, 'gamma': 0.2}, 0.5)
    """

    C: Any = None
    _kind = svm.LSSVR

    def _formulation_axes(self, y: Any) -> dict[str, Any]:
        return {"C": self.C}


@dataclass(kw_only=True, repr=False, eq=False)
class SVRCV(Search):
    """An `SVR` whose C, ε, gamma and kernel are chosen by cross-validation.

    A setting is one combination of the parameters' values. Every setting is scored on the same
    folds. Fits start from their neighbours' answers and share kernel values, so this is quicker
    than `GridSearchCV`, whose scores it gives up to the solver's tolerance.

    See the guide `selection.md`.

    Args:
        C: The price of the loss: a value or a list. None tries the standard deviation of y times
            2⁻⁵, 2⁻³ … 2⁹, and then steps of √2 around the best.
        epsilon: The half-width of the tube, in the units of y: a value or a list. None is a tenth
            of the standard deviation of y.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed" or a kernel object,
            as `SVC` takes it; or a list of kernels to try.
        gamma: The kernel's gamma: a value or a list. None tries 2⁻¹⁵, 2⁻¹³ … 2³, and then steps of
            √2 around the best.
        degree: The power of the "poly" kernel: a value or a list.
        coef0: The constant in the "poly" and "sigmoid" kernels: a value or a list.
        cv: The number of folds, a splitter or a list of (train, test) row numbers, as in
            scikit-learn.
        scoring: A scorer, a scorer's name, or a list or dict of them, as in `GridSearchCV`. None is
            R².
        refit: Whether to fit the best setting on all the rows, which `predict` needs. With several
            scorers it must be the name of the one that chooses the best setting.
        scale: Whether to scale each feature to a common range with a `RangeScaler`, fitted inside
            each fold: True, False or "auto". "auto" scales if `gamma` is None, neither `C` nor
            `epsilon` is a list, and the kernel is given by a name other than "precomputed".
        tol: The violation of the optimality (KKT) conditions at which each fit stops. It is ignored
            if `gap` is given.
        gap: If given, each fit stops at this relative duality gap, and not at `tol`.
        solver: The solver: "smo", "linear" (for the linear kernel), "direct", "low-rank",
            "chunking", "smo-textbook", the name of a CVXPY solver such as "clarabel", a solver
            object or a function. None chooses one to suit the problem.
        cache_size: The memory for blocks of the Gram matrix, in megabytes. The matrices that the
            folds share may take twice as much.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of the kernel, of at most this rank.
        max_time: The most seconds for each fit, and not for the whole search.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold before
            any scaling.

    Attributes:
        best_estimator_: The estimator with the best setting, fitted on all the rows. It ends a
            pipeline if the rows were scaled or preprocessed.
        best_params_: The best setting, as a dict.
        best_score_: The mean held-out score of that setting. As the best of many, it is optimistic.
        best_index_: The place of that setting in `cv_results_`.
        cv_results_: A dict with the scores of every setting, as in `GridSearchCV`. It also has
            "max_gap", the worst relative duality gap among a setting's folds, and "error", the
            reason why a setting failed or else None.
        n_splits_: The number of folds.
        certificate_: The certificate of `best_estimator_`.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.selection import SVRCV
        >>> X, y = datasets.diabetes()
        >>> search = SVRCV(C=[0.01, 1], epsilon=0.3, gamma=[0.2, 20]).fit(X, y)
        >>> search.best_params_, round(search.best_score_, 2)
        ({'C': 1, 'epsilon': 0.3, 'gamma': 0.2}, 0.5)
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
    """Any formulation, with its parameters and its kernel chosen by cross-validation.

    A setting is one combination of the parameters' values. Every setting is scored on the same
    folds, as in `SVCCV`. The best estimator is a `FormulationClassifier` or a
    `FormulationRegressor`, by the formulation's task. The parameters from `class_weight` on are for
    classification only.

    See the guide `selection.md`.

    Args:
        formulation: A formulation whose task is classification or regression.
        grid: A dict from the names of the formulation's parameters to lists of values, such as
            `{"nu": [0.1, 0.3]}`. A parameter that is left out keeps its value. One called kernel,
            gamma, degree or coef0 gets the prefix `formulation__` in the results.
        kernel: "rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed" or a kernel object,
            as `SVC` takes it; or a list of kernels to try.
        gamma: The kernel's gamma: a value or a list. None tries 2⁻¹⁵, 2⁻¹³ … 2³, and then steps of
            √2 around the best.
        degree: The power of the "poly" kernel: a value or a list.
        coef0: The constant in the "poly" and "sigmoid" kernels: a value or a list.
        cv: The number of folds, a splitter or a list of (train, test) row numbers, as in
            scikit-learn.
        scoring: A scorer, a scorer's name, or a list or dict of them, as in `GridSearchCV`. None is
            the accuracy, or R² for regression.
        refit: Whether to fit the best setting on all the rows, which `predict` needs. With several
            scorers it must be the name of the one that chooses the best setting.
        scale: Whether to scale each feature to a common range with a `RangeScaler`, fitted inside
            each fold: True, False or "auto". "auto" scales if `gamma` is None, there is no `grid`,
            and the kernel is given by a name other than "precomputed".
        tol: The violation of the optimality (KKT) conditions at which each fit stops. It is ignored
            if `gap` is given.
        gap: If given, each fit stops at this relative duality gap, and not at `tol`.
        solver: A solver's name, such as "smo", "newton" or "clarabel", a solver object or a
            function, as `dualgap.solve` takes them. None chooses one to suit the problem.
        cache_size: The memory for blocks of the Gram matrix, in megabytes. The matrices that the
            folds share may take twice as much.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        verbose: Whether to show progress on standard error.
        rank: If given, each fit uses a Nyström approximation of the kernel, of at most this rank.
        max_time: The most seconds for each fit, and not for the whole search.
        client: A Dask client, over whose workers the fits are spread.
        preprocess: A scikit-learn transformer, such as an encoder, to fit inside each fold before
            any scaling.
        class_weight: A dict from a label to the factor on the weights of its rows, or "balanced"
            for factors inversely proportional to the classes' sizes.
        multiclass: How more than two classes are split into two-class problems, called machines.
            "ovo" trains one for each pair of classes, "ovr" one for each class against the rest,
            and "ecoc" one for each column of `code`.
        code: For "ecoc" only: "exhaustive", "random", or a matrix with a row for each class and a
            column for each machine. Its entries are the class's side, 1 or −1, or 0 to leave the
            class out. None is "exhaustive" up to six classes, and "random" beyond.
        decoding: For "ecoc" only: how the nearest row of `code` is found. "loss" sums the hinge
            losses of the machines' values, and "hamming" counts their wrong signs.
        per_machine: Whether each machine gets the setting with which it made the fewest held-out
            errors. Otherwise all share one setting.
        probability: Whether the best estimator offers `predict_proba`.
        random_state: The seed for the folds behind the probabilities, and for a random code. None
            is a fixed seed. It does not shuffle the folds of `cv`.

    Attributes:
        best_estimator_: The estimator with the best setting, fitted on all the rows. It ends a
            pipeline if the rows were scaled or preprocessed.
        best_params_: The best setting, as a dict.
        best_score_: The mean held-out score of that setting. As the best of many, it is optimistic.
        best_index_: The place of that setting in `cv_results_`.
        cv_results_: A dict with the scores of every setting, as in `GridSearchCV`. It also has
            "max_gap", the worst relative duality gap among a setting's folds, and "error", the
            reason why a setting failed or else None.
        n_splits_: The number of folds.
        certificate_: The certificate of `best_estimator_`.
        classes_: A classifier's labels, in sorted order.
        machine_params_: With `per_machine`, each machine's setting. `best_score_` is then the score
            of that combination on the same folds, which is more optimistic still.

    Examples:
        >>> from dualgap import datasets
        >>> from dualgap.formulations import NuSVM
        >>> from dualgap.selection import FormulationCV
        >>> X, y = datasets.wine()
        >>> search = FormulationCV(NuSVM(), {"nu": [0.2, 0.7]}, gamma=0.5).fit(X, y)
        >>> search.best_params_, round(search.best_score_, 2)
        ({'gamma': 0.5, 'nu': 0.2}, 0.98)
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
