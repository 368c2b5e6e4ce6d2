"""The work behind `dualgap train`."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline, make_pipeline

from dualgap import svm
from dualgap._support.progress import bar
from dualgap.cli import scoring
from dualgap.cli.inputs import as_input, remember_layout, renumber
from dualgap.errors import InputError
from dualgap.files.data import Samples
from dualgap.files.models import final_step, save
from dualgap.machines.pair_layout import PairLayout
from dualgap.machines.training import fold_numbers
from dualgap.svm.scaling import scaler_for

_ESTIMATORS: dict[str, Any] = {
    "c-svm": svm.SVC,
    "nu-svm": svm.NuSVC,
    "one-class": svm.OneClassSVM,
    "epsilon-svr": svm.SVR,
    "nu-svr": svm.NuSVR,
    "ls-svm": svm.LSSVC,
    "ls-svr": svm.LSSVR,
    "lp-svr": svm.LPSVR,
    "nu-lp-svr": svm.LPSVR,
}


def build(
    formulation: str, settings: dict[str, Any], samples: Samples, encoder: Any, *, scale: bool
) -> Any:
    if formulation == "one-class" and settings["probability"]:
        raise InputError("the one-class SVM has no probability estimates")
    if scale and settings["kernel"] == "precomputed":
        raise InputError("--scale does not apply to a precomputed kernel")
    estimator = _ESTIMATORS[formulation]()
    known = estimator.get_params()
    estimator.set_params(
        **{key: value for key, value in settings.items() if key in known and value is not None}
    )
    if formulation in ("lp-svr", "nu-lp-svr"):
        estimator.nu = (
            None if formulation == "lp-svr" else 0.5 if estimator.nu is None else estimator.nu
        )
    steps = [] if encoder is None else [encoder]
    if scale:
        steps.append(scaler_for(clone(encoder).fit_transform(samples.X) if steps else samples.X))
    return make_pipeline(*steps, estimator) if steps else estimator


def fit(model: Any, samples: Samples, *, measure_noise: bool = False) -> None:
    X, machine = as_input(samples), final_step(model)
    model.fit(X, samples.y)
    remember_layout(model, samples)
    if measure_noise:
        machine._measure_noise(
            model[:-1].transform(X) if isinstance(model, Pipeline) else X, samples.y
        )
    if samples.serials is not None:
        renumber(machine, samples.serials[machine._model.support])
    if (labelling := machine._model.labelling) is not None:
        # LIBSVM lists classes, and so breaks ties, in order of appearance, but puts +1 before −1.
        priority = np.argsort(np.unique(samples.y, return_index=True)[1])
        if labelling.classes.tolist() == [-1, 1]:
            priority = np.array([1, 0])
        machine._adopt(replace(machine._model, labelling=replace(labelling, priority=priority)))


def store(model: Any, path: str, file_format: str | None, *, plain: bool) -> None:
    plain = plain and final_step(model)._model.dual_points is None
    fits = plain and not path.endswith(".dualgap") and not hasattr(model, "feature_names_in_")
    if file_format is None and fits:
        with suppress(InputError):  # LIBSVM's format cannot hold this model
            return save(model, path, format="libsvm")
    return save(model, path, format=file_format or "dualgap")


def summary(model: Any) -> str:
    fitted, lines = final_step(model)._model, []
    labelling, certificates = fitted.labelling, fitted.certificate.machines
    order, sign = np.arange(len(certificates)), np.ones(len(fitted.intercepts))
    if labelling is not None and labelling.rule == "vote" and len(order) == len(sign):
        layout = PairLayout(labelling, labelling.priority)
        order, sign = np.argsort(layout.place), layout.sign
    supports = np.diff(
        (fitted.weights if fitted.dual_points is None else fitted.dual_points).indptr
    )
    if len(order) == len(sign):  # otherwise a class has no weight, and some machines are constant
        for n in order:
            lines += [
                f"optimization finished, #iter = {fitted.iterations[n]}",
                f"obj = {-certificates[n].dual / fitted.margins[n] ** 2:f}, rho = {-sign[n] * fitted.intercepts[n]:f}",
                f"nSV = {supports[n]}, nBSV = {fitted.bounded[n]}",
            ]
    if fitted.noise_scale is not None:
        lines.append(scoring.noise_lines(fitted.noise_scale))
    worst = f" (the worst of {len(certificates)} machines)" if len(certificates) > 1 else ""
    lines += [
        f"Total nSV = {len(fitted.support)}",
        f"relative gap = {fitted.certificate.relative_gap:.2e}{worst}",
    ]
    if fitted.certificate.rank is not None:
        lines.append(
            f"That gap is for {fitted.certificate.problem}; the model's SVs are its landmarks."
        )
    return "\n".join(lines)


def cross_validate(model: Any, samples: Samples, folds: int, seed: int, *, progress: bool) -> str:
    X, y = samples.X, np.ones(samples.X.shape[0]) if samples.y is None else samples.y
    if len(y) < 2:
        raise InputError("cross-validation needs at least two rows")
    fold = fold_numbers(y if is_classifier(model) else np.zeros(len(y)), folds, seed)
    predicted, precomputed = np.empty_like(y), final_step(model).kernel == "precomputed"
    with bar("cross-validation", fold.max() + 1, show=progress, unit=" folds") as display:
        for number in range(fold.max() + 1):
            test, rest = np.flatnonzero(fold == number), np.flatnonzero(fold != number)
            columns = X[:, rest] if precomputed else X
            if is_classifier(model) and len(set(y[rest])) == 1 < len(set(y)):
                predicted[test] = y[rest[0]]
            else:
                trained = clone(model)
                if weights := getattr(final_step(trained), "class_weight", None):
                    final_step(trained).class_weight = {
                        c: w for c, w in weights.items() if c in y[rest]
                    }
                fit(trained, Samples(columns[rest], y[rest]))
                predicted[test] = trained.predict(columns[test])
            display.update()
    if is_regressor(model):
        return "\n".join(
            f"Cross Validation {line}" for line in scoring.regression_lines(predicted, y)
        )
    return f"Cross Validation Accuracy = {100 * scoring.correct(predicted, y) / len(y):g}%"
