"""Certificates for models that were trained elsewhere."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import svm as peers
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from dualgap import svm
from dualgap._support.arrays import Floats, Indices, Rows
from dualgap.checking.liblinear import audit_liblinear
from dualgap.core.dataset import Dataset
from dualgap.core.instance import Instance
from dualgap.core.solution import Solution
from dualgap.core.task import Answer
from dualgap.errors import InputError
from dualgap.files.libsvm_data import feature_lines
from dualgap.formulations import NuSVM
from dualgap.inputs.checks import as_weights, check_count
from dualgap.inputs.given import Given
from dualgap.kernels import Precomputed
from dualgap.machines.machine import Machine
from dualgap.machines.model import Model
from dualgap.machines.pair_layout import from_pair_layout
from dualgap.proof.certificate import Certificate, worst
from dualgap.solving import certify_answer, pose
from dualgap.svm.base import KernelMachine, named_kernel
from dualgap.svm.classifiers import Classifier

_PEERS = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")


def audit(
    fitted: Any,
    X: Rows,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    sample: int | None = None,
    given: Given = None,
) -> Certificate:
    """Bound how far a fitted SVM is from the optimum on its training data.

    See the guide `certificate.md`.

    Args:
        fitted: A `Solution`, or an SVM estimator of dualgap's or scikit-learn's. The estimator may
            be the last step of a pipeline, or the result of a search. A LIBSVM file does not record
            C, nu or epsilon, so call `set_params` first on a model that was read from one.
        X: The rows that it was fitted on.
        y: The labels or targets that it was fitted on. Novelty detection takes none.
        sample_weight: The weights that it was fitted with, if any.
        sample: A low-rank model is judged on the exact kernel, which takes a kernel value for each
            pair of support vectors. To save that time, estimate the gap from a sample of this many
            rows, at least 10. The result is then no proof.
        given: The side data that it was fitted with, if any.

    Returns:
        A `Certificate`. If the model is made of several SVMs, this is the one with the widest
            relative gap, and all of them are in its `machines`.

    Examples:
        >>> from sklearn.svm import SVC
        >>> from dualgap import audit, datasets
        >>> X, y = datasets.breast_cancer()
        >>> bool(audit(SVC().fit(X, y), X, y).relative_gap < 1e-3)
        True
    """
    if sample is not None:
        check_count("sample", sample, least=10)
    if isinstance(fitted, Solution):
        instance = pose(fitted.formulation, X, y, fitted.kernel, sample_weight, given=given)
        if instance.data.size != fitted._size:
            raise InputError(
                f"it was solved on {fitted._size} rows, but X has {instance.data.size}"
            )
        point = None if np.array_equal(fitted.dual_point, fitted.coef) else fitted.dual_point
        answer = Answer(fitted.coef, fitted.intercept, dual_point=point)
        sampled = None if fitted.certificate.rank is None else sample
        return certify_answer(instance, answer, sampled, fitted._notes, fitted.further_coefs)
    fitted = getattr(fitted, "best_estimator_", fitted)
    if isinstance(fitted, Pipeline):
        return audit(
            fitted[-1],
            fitted[:-1].transform(X) if len(fitted) > 1 else X,
            y,
            sample_weight,
            sample=sample,
            given=given,
        )
    if isinstance(fitted, peers.LinearSVC):
        return audit_liblinear(fitted, X, y, sample_weight)
    estimator = fitted if isinstance(fitted, KernelMachine) else _adopted(fitted, X)
    model = estimator._model
    if (model.support < 0).any():
        raise InputError(
            "the model's centres are not training rows, so it has no dual point to audit"
        )
    rows, preparation = estimator._partitioned(X), estimator._preparation
    data = Dataset(rows, model.kernels[0], given, preparation=preparation)
    if model.training_shape is not None and data.size != model.training_shape[0]:
        raise InputError(
            f"the model was trained on {model.training_shape[0]} rows, but X has {data.size}"
        )
    if model.training_shape is None and not isinstance(data.kernel, Precomputed):
        model = replace(model, support=_locate(model, data.rows, y))
    elif model.centres.ndim == 2 and not _same_rows(model.centres, data.rows[model.support]):
        raise InputError(
            "the model's support vectors are not these rows of X: pass its training data"
        )

    posed: list[Instance | Machine]
    if isinstance(estimator, Classifier) and model.labelling is not None:
        # The model's own code and class weights: a random code could not be drawn again.
        setting = (
            clone(estimator).set_params(kernel=data.kernel)
            if estimator.machine_params is None
            else estimator
        )
        found, row_class, weights = setting._labelling(
            np.asarray(y).ravel(), as_weights(sample_weight, data.size)
        )
        if not np.array_equal(found.classes, model.labelling.classes):
            raise InputError(
                f"the model's classes are {model.labelling.classes}, but y has {found.classes}"
            )
        if (row_class[model.support] != model.labelling.support_class).any():
            raise InputError(
                "the model's support vectors have other labels in y: pass its training data"
            )
        labelling = replace(found, code=model.labelling.code)
        posed = setting._instances(
            data, labelling, row_class, weights * found.class_weight[row_class]
        )
    else:
        posed = [Instance.from_user(estimator._formulation(), data, y, sample_weight)]
    problems = {n: each for n, each in enumerate(posed) if isinstance(each, Instance)}
    found_for_each = [
        _certify(each, model.of_problem(n, each), sample) for n, each in problems.items()
    ]
    return worst(found_for_each)


def _certify(instance: Instance, machine: Machine, sample: int | None) -> Certificate:
    coef, point = machine.on_all_rows(instance.data.size), None
    intercepts = [each.intercept for each in machine.parts] or machine.intercept
    intercept = machine.margin * np.array(intercepts)[()]
    if machine.dual_point:
        point = machine.as_start(instance.data.size).coef
    elif isinstance(instance.formulation, NuSVM) and coef.any():  # undo the division by ρ
        scale = instance.formulation.nu * instance.s.sum() / np.abs(coef).sum()
        coef, intercept = scale * coef, scale * intercept
    answer = Answer(coef, intercept, dual_point=point)
    return certify_answer(instance, answer, sample if machine.dual_point else None, machine.notes)


def _same_rows(a: Rows, b: Rows) -> bool:
    return a.shape == b.shape and (
        not a.shape[0]
        or abs(sparse.csr_array(a) - sparse.csr_array(b)).max() <= 1e-6 * abs(a).max()
    )


def _adopted(peer: Any, X: Rows) -> KernelMachine:
    """Our estimator with a scikit-learn SVM's parameters and coefficients."""
    name = next((name for name in _PEERS if isinstance(peer, getattr(peers, name))), None)
    if name is None:
        raise InputError(
            f"audit takes a fitted {', '.join(_PEERS)}, LinearSVC or dualgap estimator, got {type(peer).__name__}"
        )
    check_is_fitted(peer)
    estimator = getattr(svm, name)()
    shared = estimator.get_params().keys() - {"probability"}
    estimator.set_params(
        **{key: value for key, value in peer.get_params().items() if key in shared}
    )
    kernel = named_kernel(peer.kernel, peer._gamma, peer.degree, peer.coef0, None)
    weights, intercepts = sparse.csr_array(peer.dual_coef_), peer.intercept_
    stored = isinstance(peer.kernel, str) and not isinstance(kernel, Precomputed)
    centres = kernel.rows(peer.support_vectors_) if stored and len(peer.support_) else peer.support_
    model = Model(
        [kernel] * len(intercepts), peer.support_, centres, weights, intercepts, peer.shape_fit_
    )
    if hasattr(peer, "classes_"):
        if weights.shape[0] != len(peer.classes_) - 1:
            raise InputError(
                "scikit-learn dropped a class of weight zero, and its attributes no longer fit together"
            )
        if len(peer.classes_) == 2:  # LIBSVM's signs are flipped, and subclasses leave it unsorted
            order = np.argsort(weights.toarray()[0] > 0, kind="stable")
            model = replace(
                model,
                support=model.support[order],
                centres=centres[order],
                weights=-weights[:, order],
                intercepts=-intercepts,
            )
        model = from_pair_layout(model, peer.classes_, peer.n_support_)
    estimator._adopt(model)
    return estimator


def _locate(model: Model, rows: Rows, y: Any) -> Indices:
    """The training row of each support vector, which a LIBSVM file gives only to 8 digits."""
    labelling, count = model.labelling, rows.shape[0]
    targets: Floats = np.zeros(count) if y is None else np.ravel(y)
    if len(targets) != count:
        raise InputError(f"y must have one entry for each of the {count} rows of X")
    candidates, vectors = defaultdict(list), defaultdict(list)
    for row, text in enumerate(feature_lines(rows, ".8g")):
        candidates[text, targets[row] if labelling else None].append(row)
    for vector, text in enumerate(feature_lines(model.centres, ".8g")):
        vectors[
            text, labelling.classes[labelling.support_class[vector]] if labelling else None
        ].append(vector)
    coef, support = model.weights[[0]].toarray()[0], np.zeros(len(model.support), np.int64)
    for key, equal in vectors.items():
        if len(candidates[key]) < len(equal):
            raise InputError(
                f"support vector {equal[-1] + 1} ({key[0][:60].strip()}) is not a row of the data: "
                "pass the training data, scaled as they were for training"
            )
        # Among equal rows of a regression, higher targets have the higher coefficients.
        by_target = sorted(candidates[key], key=lambda row: targets[row])
        for place, vector in enumerate(sorted(equal, key=lambda vector: coef[vector])):
            support[vector] = by_target[place if coef[vector] < 0 else place - len(equal)]
    return support
