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
from dualgap.selection.recognition import Recogniser, as_path
from dualgap.svm.base import with_model

#: Classic SVMs along a rising C, and the rows' weights in all of them.
_Path = tuple[Sequence[Formulation], Floats]


@dataclass(eq=False)
class Fold:
    """`costs` is each row's weight in training, with its class's, and 0 outside the training rows."""

    train: Indices
    test: Indices
    costs: Floats
    labelling: Labelling | None
    row_class: Indices
    targets: Any
    #: One serves all the folds of a search.
    recogniser: Recogniser
    #: Which paths of candidates have been found to be C-SVMs. No kernel changes that.
    recognised: dict[object, _Path | None] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        estimator: Any,
        y: Any,
        weights: Floats,
        train: Indices,
        test: Indices,
        recogniser: Recogniser,
    ) -> "Fold":
        costs, row_class, labelling = np.zeros(len(y)), np.zeros(len(y), np.int64), None
        own = weights[train]
        if hasattr(estimator, "_labelling"):
            labelling, row_class[train], _ = estimator._labelling(y[train], own)
            own = own * labelling.class_weight[row_class[train]]
        np.add.at(costs, train, own)  # a row drawn twice counts twice
        return cls(train, test, costs, labelling, row_class, y, recogniser)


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


def _stackable_path(estimators: list[Any], data: Dataset, fold: Fold) -> _Path | None:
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
    return _recognised(estimators, data, fold)


def _recognised(estimators: list[Any], data: Dataset, fold: Fold) -> _Path | None:
    """The C-SVMs that these candidates are in other words. The weights are 0 outside the fold."""
    key = tuple(map(_parameters, estimators))
    if key not in fold.recognised:
        fold.recognised[key] = _as_hinges(estimators, data, fold)
    return fold.recognised[key]


def _parameters(estimator: Any) -> object:
    """A key that candidates share if they differ only in their kernel."""
    formulation = estimator._formulation()
    parameters = tuple(formulation._attributes().items())
    is_comparable = all(value is None or np.isscalar(value) for _, value in parameters)
    return (type(formulation), parameters) if is_comparable else id(estimator)


def _as_hinges(estimators: list[Any], data: Dataset, fold: Fold) -> _Path | None:
    labels = fold.labelling, fold.row_class, fold.costs
    try:
        posed = [one for each in estimators for one in each._instances(data, *labels)]
        is_posed = all(isinstance(each, Instance) for each in posed)
        found = as_path(fold.recogniser.weights_along(posed)) if is_posed else None
    except (InputError, SolverError):
        return None  # a candidate's own fit will report that, and spare the others
    return found and (found[0], posed[0].on_all_rows(found[1]))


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
