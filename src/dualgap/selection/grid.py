"""Cross-validates a list of candidates, doing once whatever they have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dualgap._support.arrays import Indices, Rows
from dualgap._support.lazy import Client, cached_property
from dualgap._support.progress import bar
from dualgap._support.threads import parallel_map, thread_count
from dualgap.core.dataset import Dataset
from dualgap.errors import InputError
from dualgap.inputs.preparation import Preparation
from dualgap.kernels import Kernel
from dualgap.partitions import cluster
from dualgap.selection.folds import Fold, Scoring, Trial, along, stacks
from dualgap.selection.recognition import Recogniser
from dualgap.selection.sharing import SharedRows


@dataclass(frozen=True, eq=False)
class CrossValidation:
    data: Dataset
    scoring: Scoring
    splits: list[tuple[Indices, Indices]]
    #: Gives the steps before the SVM, fitted on some of the rows, and all the rows after them.
    prepare: Callable[[Indices], tuple[list[Any], Rows]] | None
    progress: bool
    client: Client | None = None

    def run(self, candidates: list[Any]) -> list[list[Trial]]:
        """For each candidate, an unfitted estimator or the error in making it, a trial on each fold."""
        valid = [n for n, each in enumerate(candidates) if not isinstance(each, Exception)]
        failures = [str(each) if isinstance(each, Exception) else "" for each in candidates]
        trials = [[Trial({}, failure=each)] * len(self.splits) for each in failures]
        if not valid:
            return trials
        folds = self._folds(candidates[valid[0]])
        numbers = list(range(len(folds)))
        with bar("search", len(valid) * len(folds), show=self.progress, unit=" fits") as display:
            # Preprocessing is fitted inside each fold, so then no two folds have the same rows.
            for sharing in [[n] for n in numbers] if self.prepare else [numbers]:
                self._run_on_same_rows(
                    {n: candidates[n] for n in valid},
                    {n: folds[n] for n in sharing},
                    trials,
                    display,
                )
        return trials

    def _folds(self, estimator: Any) -> list[Fold]:
        y, weights, recogniser = self.scoring.y, self.scoring.weights, Recogniser()
        try:
            return [Fold.of(estimator, y, weights, *split, recogniser) for split in self.splits]
        except InputError as error:
            raise InputError(f"in the training rows of a fold: {error}") from None

    def _run_on_same_rows(
        self,
        candidates: dict[int, Any],
        folds: dict[int, Fold],
        trials: list[list[Trial]],
        display: Any,
    ) -> None:
        data, first_fold = self.data, next(iter(folds.values()))
        if self.prepare:
            steps, rows = self.prepare(first_fold.train)
            data = Dataset(rows, None, data.given, preparation=Preparation(steps))
        example = next(iter(candidates.values()))
        lanes = thread_count() if self.client is None else cluster.slots(self.client)
        sharers = thread_count() if self.client is None else 1
        memory = example.cache_size * 2**20 * 2 / (1 + sharers)
        work = _Work(candidates, folds, self.scoring, data, memory, lanes)

        def record(results: list[tuple[int, int, Trial]]) -> None:
            for candidate, fold, trial in results:
                trials[candidate][fold] = trial
            display.update(len(results))

        if self.client is None:
            # CVXPY's own solvers, which a linear program may need, are not safe on threads.
            is_ours = example.solver in (None, "smo", "newton", "blocks", "subspace", "interior")
            own_solver = is_ours and example._formulation().quadratic
            work.shared  # noqa: B018  (built once, before the threads want it)
            parallel_map(
                lambda job: record(work.run(job)), work.jobs, threaded=own_solver, whole_jobs=True
            )
        else:
            jobs = [partial(_Work.run, job=job) for job in work.jobs]
            for _, results in cluster.spread(self.client, jobs, work):
                record(results)


class _Work:
    """The fits on one set of rows, cut into jobs: a kernel's number, and some folds' numbers."""

    def __init__(
        self,
        candidates: dict[int, Any],
        folds: dict[int, Fold],
        scoring: Scoring,
        data: Dataset,
        memory: float,
        lanes: int,
    ) -> None:
        self._candidates, self._folds, self._scoring = candidates, folds, scoring
        self._data, self._memory = data, memory
        self._kernels, self._members = _by_kernel(candidates, folds, data)
        # With few kernels, each fold is a job of its own, so that every lane has work.
        self._whole = len(self._kernels) >= 2 * lanes
        self.jobs = [
            (k, numbers)
            for k, by_fold in enumerate(self._members)
            for numbers in ([list(by_fold)] if self._whole else [[n] for n in by_fold])
        ][::-1]
        self._held: dict[int, Dataset] = {}

    @cached_property
    def shared(self) -> SharedRows:
        return SharedRows(self._data, self._kernels, self._memory)

    def __getstate__(self) -> dict[str, Any]:
        """A worker computes kernel values sooner than it receives them."""
        return {name: value for name, value in vars(self).items() if name != "shared"} | {
            "_held": {}
        }

    def _under(self, k: int, store: bool) -> Dataset:
        if self._whole:
            return self.shared.under(self._kernels[k], store=store)
        if (found := self._held.get(k)) is None:  # two threads may both build it, but rarely
            self._held.clear()
            found = self._held[k] = self.shared.under(self._kernels[k], store=store)
        return found

    def run(self, job: tuple[int, list[int]]) -> list[tuple[int, int, Trial]]:
        """(candidate, fold, trial) for each fit of the job."""
        (k, numbers), opening, own = job, None, None
        results = list[tuple[int, int, Trial]]()
        for number in numbers:
            chosen, fold = self._members[k][number], self._folds[number]
            estimators = [self._candidates[n] for n in chosen]
            try:
                own = own or self._under(
                    k, stacks(estimators, self._data.with_kernel(self._kernels[k]), fold)
                )
                trials, opening = along(estimators, own, fold, self._scoring, opening)
            except InputError as error:
                trials = [Trial({}, failure=str(error))] * len(chosen)
            results += [(n, number, trial) for n, trial in zip(chosen, trials, strict=True)]
        return results


def _by_kernel(
    candidates: dict[int, Any], folds: dict[int, Fold], data: Dataset
) -> tuple[list[Kernel], list[dict[int, list[int]]]]:
    """The distinct kernels; and for each, on each fold, its candidates in path order."""
    kernels: list[Kernel] = []
    members: list[dict[int, list[int]]] = []
    order = sorted(candidates, key=lambda n: _path_order(candidates[n]))
    from_rows = any(each.gamma == "scale" for each in candidates.values())
    for number, fold in folds.items():
        rows = data.rows[fold.train] if from_rows else data.rows
        for candidate in order:
            kernel = candidates[candidate]._kernel(rows)
            if kernel not in kernels:
                kernels.append(kernel)
                members.append({})
            members[kernels.index(kernel)].setdefault(number, []).append(candidate)
    return kernels, members


def _path_order(estimator: Any) -> tuple[Any, ...]:
    """Other parameters change slowest, and C rises fastest."""
    parameters = estimator._formulation()._attributes()
    cost = parameters.pop("C", 0.0)
    return (
        *(
            value
            for value in parameters.values()
            if np.isscalar(value) and not isinstance(value, str)
        ),
        cost,
    )
