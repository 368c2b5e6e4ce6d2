"""Estimators that descend a smooth cross-validated loss (Keerthi, Sindhwani and Chapelle, 2007)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.validation import check_is_fitted, validate_data

from dualgap import svm
from dualgap._support.arrays import Floats, Indices, Labels, Rows
from dualgap._support.progress import bar
from dualgap._support.resources import require_memory
from dualgap._support.threads import thread_limit
from dualgap.core.dataset import Dataset
from dualgap.core.goal import Goal
from dualgap.core.instance import Instance
from dualgap.derivation.active_set import ActiveSet
from dualgap.derivation.conditions import conditions_of_box, point_of_box
from dualgap.errors import InputError
from dualgap.gram.base import TILE_VALUES, slices
from dualgap.inputs.checks import as_weights, check_count, check_number
from dualgap.kernel_derivatives import squared_differences
from dualgap.kernels import ARD, RBF
from dualgap.machines.machine import Machine
from dualgap.machines.warm import WarmPath
from dualgap.proof.certificate import Certificate
from dualgap.solvers.choice import choose
from dualgap.solving import run

# How far each logarithm may go from its start: log C, log gamma, log ε.
_REACH = np.array([9.0, 8.0, 5.0])
_GAP = 1e-7
# A feature counts as in use once it has a tenth of an equal share of the distance.
_AUDIBLE = 10.0
# This share of the way to the length scales is always gone, so that noise is still turned down.
_LEAST_BELIEF = 0.5


class _Objective:
    """The held-out loss and its gradient in θ = (log C, log gamma, log ε, log of each feature's weight).

    The kernel is exp(−gamma Σ weightₖ (xₖ − zₖ)²).
    """

    def __init__(self, example: Any, X: Floats, y: Any, weights: Floats, splits: list[Any]) -> None:
        self._example, self._X, self._y, self._splits = example, X - X.mean(axis=0), y, splits
        self._weights, self.fits = weights, 0
        self._paths = [WarmPath() for _ in splits]

    def _machines(
        self, data: Dataset, train: Indices, test: Indices
    ) -> list[tuple[Instance, Indices, Floats]]:
        """Each problem of a fold, with the held-out rows that it is judged on and their targets."""
        example, weights = self._example, self._weights * np.isin(np.arange(data.size), train)
        if not is_classifier(example):
            return [
                (
                    Instance.from_user(example._formulation(), data, self._y, weights),
                    test,
                    self._y[test],
                )
            ]
        labelling, row_class, _ = example._labelling(self._y, weights)
        posed, sides = (
            example._instances(data, labelling, row_class, weights),
            labelling.code[row_class[test]].T,
        )
        return [
            (each, test[side != 0], side[side != 0])
            for each, side in zip(posed, sides, strict=True)
            if isinstance(each, Instance) and side.any()
        ]

    def nats(self, loss: float) -> tuple[float, float]:
        """Minus the held-out log-likelihood at this log loss, and its slope."""
        count = np.count_nonzero(self._weights)
        return (
            (count * np.exp(loss),) * 2
            if is_classifier(self._example)
            else (count * loss / 2, count / 2)
        )

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        (C, gamma, epsilon), example = np.exp(theta[:3]), self._example
        rows = self._X * np.sqrt(gamma * np.exp(theta[3:]))
        data, fitted = Dataset(rows, RBF(1.0)), []
        example.set_params(C=C, **({} if is_classifier(example) else {"epsilon": epsilon}))
        for path, split in zip(self._paths, self._splits, strict=True):
            self.fits += 1
            machines = []
            for number, (posed, test, targets) in enumerate(self._machines(data, *split)):
                instance, start = path.next(posed, number)
                outcome = run(instance, choose(None, instance), Goal(gap=_GAP), start)
                machines.append(Machine.of(outcome))
                fitted.append((outcome, test, targets, machines[-1].on_training_rows(data, test)))
            path.solved(example._formulation(), machines)
        tests, targets, values = (
            np.concatenate(each) for each in list(zip(*fitted, strict=True))[1:]
        )
        loss, slopes = (_log_loss if is_classifier(example) else _log_error)(
            values, targets, self._weights[tests]
        )
        parts = np.split(slopes, np.cumsum([len(each[1]) for each in fitted]))
        gradients = [
            _gradient(*each[:2], part, epsilon) for each, part in zip(fitted, parts, strict=False)
        ]
        return loss, np.sum(gradients, axis=0)


def _gradient(outcome: Any, test: Indices, slopes: Floats, epsilon: float) -> Floats:
    """Of Σ slopes f(test rows), by every parameter at once: one transposed solve."""
    instance, qp, g = outcome.task.instance, outcome.task.box_qp, outcome.assessment.outputs
    own, data, kept = conditions_of_box(qp, instance.gram), instance.data, instance.kept
    u = point_of_box(qp, outcome.answer.coef, g, outcome.answer.intercept)
    active, by_coef = ActiveSet(own, u, g), data.gram.product(kept, test, slopes)[:, None]
    by_u = own.intercepts.T * slopes.sum()
    by_residual, by_g = active.adjoint(by_coef, by_u)
    by_bounds = own.W.T @ (by_coef + own.outputs(by_g)) + by_u + own.S.T @ by_residual
    by_C = by_bounds[:, 0] @ active.bounds(own)  # the bounds are proportional to C
    by_epsilon = epsilon * by_residual[:-1, 0] @ np.sign(own.lower[:-1] + own.upper[:-1])
    # ∂K[i, j] / ∂ log weightₖ = −K[i, j] (xᵢₖ − xⱼₖ)², summed with the factors left[i] β[j].
    free, used = np.flatnonzero(by_g), np.flatnonzero(coef := outcome.answer.coef)
    at, left = np.append(test, kept[free]), np.append(slopes, by_g[free, 0])
    Z, by_features = data.rows[kept[used]], np.zeros(data.rows.shape[1])
    for part in slices(len(at) * bool(len(used)), TILE_VALUES // max(len(used), 1)):
        weights = left[part, None] * data.gram.block(at[part], kept[used]) * coef[used]
        by_features -= squared_differences(weights, data.rows[at[part]], Z)
    return np.append(
        [by_C, by_features.sum(), by_epsilon * (instance.formulation.task == "regression")],
        by_features,
    )


def _log_loss(f: Floats, y: Floats, weights: Floats) -> tuple[float, Floats]:
    """The log of the logistic loss at its best slope, which makes it blind to the scale of f.

    Labels are softened as Platt's are, so that separable data has a best slope too.
    """
    share, doubt, margins = weights / weights.sum(), 1 / (len(f) + 2), y * f / (f.std() or 1.0)

    def loss(log_slope: float) -> float:
        z = np.exp(log_slope) * margins
        return share @ (np.logaddexp(0, -z) + doubt * z)

    best = optimize.minimize_scalar(loss, bounds=(-6, 6), method="bounded", options={"xatol": 1e-9})
    slope = np.exp(best.x)
    slopes = share * y * (doubt - special.expit(-slope * margins)) * slope / (f.std() or 1.0)
    return np.log(best.fun), slopes / best.fun


def _occam(log_weights: Floats) -> tuple[float, Floats]:
    """A price in nats for the features in use, and its gradient. It is concave in their shares of
    the distance, so one that does little for the loss is turned down, and not just left alone.
    """
    shares = special.softmax(log_weights) if len(log_weights) else log_weights
    sizes = _AUDIBLE * len(shares) * shares
    slopes = sizes / (1 + sizes) / 2
    return float(np.log1p(sizes).sum() / 2), slopes - shares * slopes.sum()


def _log_error(f: Floats, y: Floats, weights: Floats) -> tuple[float, Floats]:
    """The log of the mean squared error."""
    total = weights @ (f - y) ** 2 + 1e-300
    return np.log(total / weights.sum()), 2 * weights * (f - y) / total


@dataclass(kw_only=True, repr=False, eq=False)
class _GradientSearch(BaseEstimator):  # type: ignore[misc]
    """The descent, and the parameters and methods, that `GradientSVC` and `GradientSVR` share."""

    per_feature: bool = True
    cv: Any = 5
    max_evaluations: int = 15
    penalty: float = 1.5
    n_jobs: int | None = None
    verbose: bool = False

    def fit(
        self,
        X: Rows,
        y: Any,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Tune the parameters, and then fit the best of them on all the rows.

        Args:
            X: The training rows: an array, a DataFrame, or a sparse matrix, which is made dense.
            y: Each row's label or target.
            sample_weight: A non-negative factor on each row's loss, both in training and when it is
                held out. None gives every row the weight 1.
            groups: Each row's group, for a `cv` that needs them, such as `GroupKFold`.

        Returns:
            This estimator.
        """
        check_count("max_evaluations", self.max_evaluations, least=1)
        check_number("penalty", self.penalty, closed="[")
        regression = not is_classifier(self)
        table, (X, y) = (
            X,
            validate_data(self, X, y, accept_sparse="csr", dtype=np.float64, y_numeric=regression),
        )
        require_memory(
            32.0 * X.shape[0] * X.shape[1], f"{X.shape[0]:,} x {X.shape[1]:,} dense values"
        )
        rows, weights = X.toarray() if sparse.issparse(X) else X, as_weights(sample_weight, len(y))
        example = svm.SVR() if regression else svm.SVC()
        if not regression:
            example._labelling(y, weights)
        splits = list(check_cv(self.cv, y, classifier=not regression).split(X, y, groups))
        if not splits:
            raise InputError("cv gave no folds")
        # With a scale for each feature, their units should not matter even at the start.
        spreads = (
            rows.std(axis=0)
            if self.per_feature
            else np.full(X.shape[1], np.sqrt(rows.var(axis=0).mean()))
        )
        unit = (y.std() or 1.0) if regression else 1.0
        spreads = np.where(spreads > 0, spreads, 1.0)
        theta = np.log(np.append([2 * unit, 1 / X.shape[1], unit / 10], spreads**-2))
        objective = _Objective(example, rows, y, weights, splits)
        with thread_limit(self.n_jobs):
            loss, theta = self._descend(objective, theta, 3, self.max_evaluations, 0.0)
            if self.per_feature and X.shape[1] > 1:
                loss, theta = self._each_feature(objective, loss, theta)
            (C, gamma, epsilon), scales = (
                np.exp(theta[:3]).tolist(),
                (2 * np.exp(theta[1] + theta[3:])) ** -0.5,
            )
            own = {"C": C, "epsilon": epsilon} if regression else {"C": C}
            gamma = float(0.5 / scales[0] ** 2)
            kernel = {"kernel": ARD(tuple(scales))} if self.per_feature else {"gamma": gamma}
            self.best_estimator_ = type(example)(**own, **kernel).fit(table, y, sample_weight)
        self.best_params_ = own | ({"length_scales": scales} if self.per_feature else kernel)
        self.best_loss_, self.relevance_, self.n_fits_ = (
            float(np.exp(loss)),
            rows.std(axis=0) / scales,
            objective.fits,
        )
        return self

    def _each_feature(
        self, objective: _Objective, loss: float, common: Floats
    ) -> tuple[float, Floats]:
        """Descend from the best `common` gamma, and then go back towards it as James and Stein would.

        A free scale gains about a nat on the folds by chance alone. Only the rest of the gain is believed.
        """
        budget = 2 * self.max_evaluations - 1
        lower, theta = self._descend(objective, common, len(common), budget, self.penalty)
        gain = objective.nats(loss)[0] - objective.nats(lower)[0]
        chance = min(self.penalty, 1.0) * (len(common) - 3)
        theta = common + max(1 - chance / max(gain, 1e-9), _LEAST_BELIEF) * (theta - common)
        return objective(theta)[0], theta

    def _descend(
        self, objective: _Objective, start: Floats, moving: int, budget: int, prior: float
    ) -> tuple[float, Floats]:
        """The best loss and θ of `budget` evaluations, with the first `moving` of θ free.

        The loss has a kink wherever a row changes sides, and a line search is caught by them.
        Adam's steps (Kingma and Ba, 2015) average the slope, and shrink to nothing.
        """
        seen, reach = [], np.append(_REACH, np.full(moving - 3, 10.0))
        (moved, mean, square), pace = np.zeros((3, moving)), 1.0 if moving == 3 else 1.5
        with bar("descent", budget, show=self.verbose, unit=" evaluations") as display:
            for count in range(1, budget + 1):
                theta = start + np.append(moved, np.zeros(len(start) - moving))
                loss, gradient = objective(theta)
                (nats, slope), (cost, slopes) = objective.nats(loss), _occam(moved[3:])
                seen.append((nats + prior * cost, loss, theta))
                gradient = slope * gradient[:moving] + np.append(np.zeros(3), prior * slopes)
                # A feature whose slope is slight, as noise's is, must not move as fast as the rest.
                sizes = gradient**2
                sizes[3:] = np.maximum(sizes[3:], sizes[3:].sum() / max(moving - 3, 1))
                mean, square = (mean + gradient) / 2, 0.9 * square + 0.1 * sizes
                step = mean / (1 - 0.5**count) / (np.sqrt(square / (1 - 0.9**count)) + 1e-9)
                moved = np.clip(moved - pace * (1 - (count - 1) / budget) * step, -reach, reach)
                display.update()
        return min(seen, key=lambda each: each[0])[1:]

    def _rows(self, X: Rows) -> Rows:
        check_is_fitted(self)
        validate_data(self, X, accept_sparse="csr", reset=False)
        return X

    def predict(self, X: Rows) -> Labels:
        """The best estimator's predictions.

        Args:
            X: The rows, with the same columns as in training.
        """
        rows = self._rows(X)
        return self.best_estimator_.predict(rows)

    @property
    def certificate_(self) -> Certificate | None:
        """The best estimator's certificate. The search itself is not convex, and has none."""
        return self.best_estimator_.certificate_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class GradientSVC(ClassifierMixin, _GradientSearch):  # type: ignore[misc]
    """An `SVC` with an RBF kernel, whose C and length scales are tuned by gradient descent.

    It descends the cross-validated logistic loss of the decision values. The gradient by all the
    parameters takes one linear solve for each fit, so it can tune a length scale for every feature,
    which a grid cannot. With more than two classes, the machines for all pairs of classes share
    their parameters.

    See the guide `analysis.md`.

    Args:
        per_feature: Whether to learn a length scale for each feature, after one gamma for them all.
        cv: The number of folds, a splitter or a list of (train, test) row numbers, as in
            scikit-learn.
        max_evaluations: How many cross-validations to spend on finding one gamma. The length scales
            get twice as many again.
        penalty: The price of each feature in use, roughly in nats of held-out log-likelihood. It
            turns down features that help little. With 0 the length scales overfit the folds sooner.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        verbose: Whether to show progress on standard error.

    Attributes:
        best_estimator_: The `SVC` with the best parameters, fitted on all the rows.
        best_params_: A dict of "C" and "length_scales", or "gamma" if `per_feature` is False.
        best_loss_: The cross-validated logistic loss with those parameters. It is optimistic, since
            it was minimised.
        relevance_: Each feature's standard deviation divided by its length scale. The larger it is,
            the more the feature counts in the kernel.
        certificate_: The certificate of `best_estimator_`. The search itself is not convex, and has
            none.
        n_fits_: How many models were fitted on folds.
        classes_: The labels, in sorted order.

    Examples:
        >>> import numpy as np
        >>> from dualgap.analysis import GradientSVC
        >>> X = np.random.default_rng(0).normal(size=(150, 4))
        >>> model = GradientSVC().fit(X, X[:, 2] ** 2 > 0.5)
        >>> int(model.relevance_.argmax())  # the feature that the labels depend on
        2
    """

    def decision_function(self, X: Rows) -> Floats:
        """The best estimator's decision values.

        Args:
            X: The rows, with the same columns as in training.
        """
        rows = self._rows(X)
        return self.best_estimator_.decision_function(rows)

    @property
    def classes_(self) -> Labels:
        """The labels, in sorted order."""
        return self.best_estimator_.classes_


class GradientSVR(RegressorMixin, _GradientSearch):  # type: ignore[misc]
    """An `SVR` with an RBF kernel, whose C, ε and length scales are tuned by gradient descent.

    It descends the cross-validated mean squared error. The gradient by all the parameters takes one
    linear solve for each fit, so it can tune a length scale for every feature, which a grid cannot.

    See the guide `analysis.md`.

    Args:
        per_feature: Whether to learn a length scale for each feature, after one gamma for them all.
        cv: The number of folds, a splitter or a list of (train, test) row numbers, as in
            scikit-learn.
        max_evaluations: How many cross-validations to spend on finding one gamma. The length scales
            get twice as many again.
        penalty: The price of each feature in use, roughly in nats of held-out log-likelihood. It
            turns down features that help little. With 0 the length scales overfit the folds sooner.
        n_jobs: The most threads to use. None or -1 is all cores, and -2 is all but one.
        verbose: Whether to show progress on standard error.

    Attributes:
        best_estimator_: The `SVR` with the best parameters, fitted on all the rows.
        best_params_: A dict of "C", "epsilon" and "length_scales", or "gamma" if `per_feature` is
            False.
        best_loss_: The cross-validated mean squared error with those parameters. It is optimistic,
            since it was minimised.
        relevance_: Each feature's standard deviation divided by its length scale. The larger it is,
            the more the feature counts in the kernel.
        certificate_: The certificate of `best_estimator_`. The search itself is not convex, and has
            none.
        n_fits_: How many models were fitted on folds.

    Examples:
        >>> import numpy as np
        >>> from dualgap.analysis import GradientSVR
        >>> random = np.random.default_rng(0)
        >>> X, noise = random.normal(size=(80, 3)), random.normal(scale=0.1, size=80)
        >>> model = GradientSVR(cv=3).fit(X, np.sin(2 * X[:, 1]) + noise)
        >>> int(model.relevance_.argmax())  # the feature that the targets depend on
        1
    """
