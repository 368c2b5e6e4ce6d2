"""Trains and scores one kernel's candidates on cross-validation folds."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Indices
from dualgap._support.lazy import cached_property
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation
from dualgap.core.instance import Instance
from dualgap.core.methods import is_vouched
from dualgap.errors import InputError, SolverError
from dualgap.formulations import CSVM
from dualgap.gram.general import StoredGram
from dualgap.machines.gathering import gather
from dualgap.machines.labelling import Labelling
from dualgap.machines.machine import Machine
from dualgap.machines.stack import Stack, stackable
from dualgap.machines.warm import WarmPath
from dualgap.selection.recognition import as_path, hinge_weights
from dualgap.svm.base import with_model


@dataclass(frozen=True, eq=False)
class Fold:
    """`costs` is each row's weight in training, with its class's, and 0 outside the training rows."""

    train: Indices
    test: Indices
    costs: Floats
    labelling: Labelling | None
    row_class: Indices
    targets: Any
    #: The rows' weights in each candidate that is a C-SVM in other words. No kernel changes them.
    hinges: dict[object, Floats | None] = field(default_factory=dict)

    @classmethod
    def of(cls, estimator: Any, y: Any, weights: Floats, train: Indices, test: Indices) -> "Fold":
        costs, row_class, labelling = np.zeros(len(y)), np.zeros(len(y), np.int64), None
        own = weights[train]
        if hasattr(estimator, "_labelling"):
            labelling, row_class[train], _ = estimator._labelling(y[train], own)
            own = own * labelling.class_weight[row_class[train]]
        np.add.at(costs, train, own)  # a row drawn twice counts twice
        return cls(train, test, costs, labelling, row_class, y)


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate on one fold. `machine_errors` is each machine's weighted held-out error."""

    scores: dict[str, float]
    seconds: float = 0.0
    gap: float = np.nan
    machine_errors: Floats | None = None
    complaint: str | None = None
    failure: str | None = None


class _Solved(Sequence[Machine]):
    """A stack's machines at a place where it solved them all. Most are never looked at one by one."""

    def __init__(self, stack: Stack, place: int, held_out: Floats) -> None:
        self._stack, self._place = stack, place
        self.held_out, self.widest_gap = held_out, float(stack.gaps[place].max())

    @cached_property
    def _machines(self) -> list[Any]:
        return self._stack.machines(self._place)

    def __len__(self) -> int:
        return self.held_out.shape[1]

    def __getitem__(self, number: Any) -> Any:
        return self._machines[number]


@dataclass(frozen=True, eq=False)
class Scoring:
    """`scorer(estimator, rows)` scores a fitted estimator. None means accuracy, or R²."""

    y: Any
    weights: Floats
    scorer: Callable[[Any, Dataset, Indices], dict[str, float]] | None

    def trial(
        self,
        estimator: Any,
        data: Dataset,
        fold: Fold,
        machines: Sequence[Machine],
        seconds: float,
    ) -> Trial:
        if isinstance(machines, _Solved):
            values, gap, complaint = machines.held_out, machines.widest_gap, None
        else:
            values = np.column_stack(
                [machine.on_training_rows(data, fold.test) for machine in machines]
            )
            gap = max(abs(each.certificate.relative_gap) for each in machines if each.certificate)
            complaint = next((each.complaint for each in machines if each.complaint), None)
        y, weights, labelling, errors = (
            self.y[fold.test],
            self.weights[fold.test],
            fold.labelling,
            None,
        )
        if self.scorer is not None:
            model = gather(machines := list(machines), data, fold.row_class if labelling else None)
            if labelling:
                sigmoids = _sigmoids(estimator, data, fold, machines, self.weights)
                support_class = fold.row_class[model.support]
                model = replace(
                    model,
                    labelling=replace(labelling, support_class=support_class, sigmoids=sigmoids),
                )
            scores = self.scorer(with_model(estimator, model), data, fold.test)
        elif labelling:
            scores = {"score": np.average(labelling.predict(values) == y, weights=weights)}
        else:
            from sklearn.metrics import r2_score

            scores = {"score": r2_score(y, values[:, 0], sample_weight=weights)}
        if labelling:
            number = np.searchsorted(labelling.classes, y).clip(max=len(labelling.classes) - 1)
            sides = labelling.code[number] * (labelling.classes[number] == y)[:, None]
            errors = np.einsum("i,im->m", weights, (sides != 0) & ((values >= 0) != (sides > 0)))
        return Trial(scores, seconds, gap, errors, complaint)


def _sigmoids(
    estimator: Any, data: Dataset, fold: Fold, machines: list[Machine], weights: Floats
) -> Floats | None:
    assert fold.labelling is not None
    sigmoids = np.tile([-1.0, 0.0], (fold.labelling.code.shape[1], 1))
    if not estimator._calibrates:
        return sigmoids if estimator._formulation().log_odds else None
    posed = estimator._instances(data, fold.labelling, fold.row_class, fold.costs)
    instances = {n: each for n, each in enumerate(posed) if isinstance(each, Instance)}
    estimator._calibrate(estimator._trainer(), instances, machines, weights, sigmoids)
    return sigmoids


def stacks(estimators: list[Any], data: Dataset, fold: Fold) -> bool:
    """Whether one compiled pass along C can train these candidates."""
    return _stackable_path(estimators, data, fold) is not None


def _stackable_path(
    estimators: list[Any], data: Dataset, fold: Fold
) -> tuple[Sequence[Formulation], Floats] | None:
    """The candidates as classic SVMs that a stack can train, and the rows' weights in them."""
    first, path = estimators[0], [each._formulation() for each in estimators]
    if fold.labelling is None or first.machine_params or path[0].labels != "signs":
        return None
    can_stack = partial(
        stackable,
        trainer=first._trainer(),
        data=data,
        labelling=fold.labelling,
        row_class=fold.row_class[fold.train],
    )
    if is_vouched(path[0]):
        return (path, fold.costs) if hasattr(path[0], "C") and can_stack(path) else None
    if fold.labelling.code.shape[1] > 1 or not can_stack([CSVM()] * len(path)):
        return None
    return as_path(_hinge_weights(each, data, fold) for each in estimators)


def _hinge_weights(estimator: Any, data: Dataset, fold: Fold) -> Floats | None:
    """Each row's weight in the C-SVM that the candidate is, if it is one; 0 outside the fold."""
    formulation = estimator._formulation()
    parameters = tuple(formulation._attributes().items())
    # Candidates that differ only in their kernel share a key, so the primal is read once for them.
    is_comparable = all(value is None or np.isscalar(value) for _, value in parameters)
    key = (type(formulation), parameters) if is_comparable else id(estimator)
    if key not in fold.hinges:
        try:
            (posed,) = estimator._instances(data, fold.labelling, fold.row_class, fold.costs)
            own = hinge_weights(posed) if isinstance(posed, Instance) else None
        except (InputError, SolverError):  # its own fit will report that, and spare the others
            own = None
        fold.hinges[key] = None if own is None else posed.on_all_rows(own)
    return fold.hinges[key]


def _stacked(
    estimators: list[Any], data: Dataset, fold: Fold
) -> Iterator[Sequence[Machine | None]]:
    """For each candidate in turn, the machines that a stack solved."""
    binary = fold.labelling and estimators[0]._formulation().labels == "signs"
    code, stack = fold.labelling.code if fold.labelling and binary else np.ones((1, 1)), None
    if isinstance(data.gram, StoredGram) and (found := _stackable_path(estimators, data, fold)):
        (path, costs), trainer = found, estimators[0]._trainer()
        # Any given columns have gone into the costs.
        rows = data if is_vouched(estimators[0]._formulation()) else data.without_given()
        stack = Stack.train(
            path, trainer, rows, code.T, fold.row_class, costs, data.gram, fold.test
        )
    if stack is None:
        for _ in estimators:
            yield [None] * code.shape[1]
        return
    answer = stack.answer
    for place, values in enumerate(stack.outputs.held_out(answer.coef)):
        if stack.solved[place].all():
            yield _Solved(stack, place, values.T + answer.intercept[place])
        else:
            yield stack.machines(place)


def along(
    estimators: list[Any],
    data: Dataset,
    fold: Fold,
    scoring: Scoring,
    opening: list[Machine] | None,
) -> tuple[list[Trial], list[Machine] | None]:
    """Candidates with one kernel, in order of rising C, each started from the one before.

    The first starts from `opening`, the first of another fold; this fold's first is returned.
    """
    trials, first, path = [], None, WarmPath(opening)
    ready, began = _stacked(estimators, data, fold), time.perf_counter()
    for estimator, machines in zip(estimators, ready, strict=True):
        try:
            done = _completed(estimator, data, fold, machines, path)
        except (InputError, SolverError) as error:
            trials.append(Trial({}, failure=str(error)))
            continue
        path.solved(estimator._formulation(), done)
        trials.append(scoring.trial(estimator, data, fold, done, time.perf_counter() - began))
        first, began = first or list(done), time.perf_counter()
    return trials, first


def _completed(
    estimator: Any, data: Dataset, fold: Fold, machines: Any, path: WarmPath
) -> Sequence[Machine]:
    """With each machine that is None trained."""
    if isinstance(machines, _Solved):
        return machines
    if fold.labelling:
        posed = estimator._instances(data, fold.labelling, fold.row_class, fold.costs)
    else:
        posed = [Instance.from_user(estimator._formulation(), data, fold.targets, fold.costs)]
    machines = [done or each for done, each in zip(machines, posed, strict=True)]
    missing = [n for n, each in enumerate(machines) if isinstance(each, Instance)]
    instances, starts = zip(*(path.next(machines[n], n) for n in missing), strict=True)
    trained = estimator._trainer().train(list(instances), starts)
    for number, machine in zip(missing, trained, strict=True):
        machines[number] = machine
    return machines
