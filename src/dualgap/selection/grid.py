"""Cross-validates a list of candidates, doing once whatever they have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dualgap.arrays import Indices
from dualgap.contract import has_box_qp
from dualgap.dataset import Dataset
from dualgap.errors import InputError
from dualgap.kernels import Kernel
from dualgap.progress import bar
from dualgap.selection.folds import Fold, Judge, Trial, along, stackable
from dualgap.selection.sharing import SharedRows
from dualgap.svm.scaling import scaler_for
from dualgap.threads import parallel_map, thread_count


@dataclass(frozen=True, eq=False)
class CrossValidation:
    data: Dataset
    judge: Judge
    splits: list[tuple[Indices, Indices]]
    scale: bool
    progress: bool

    def run(self, candidates: list[Any]) -> list[list[Trial]]:
        """For each candidate, an unfitted estimator or the error in making it, a trial on each fold."""
        valid = [n for n, each in enumerate(candidates) if not isinstance(each, Exception)]
        trials = [[Trial({}, failure=str(each))] * len(self.splits) for each in candidates]
        if not valid:
            return trials
        folds = [self._fold(candidates[valid[0]], *split) for split in self.splits]
        numbers = list(range(len(folds)))
        with bar("search", len(valid) * len(folds), show=self.progress, unit=" fits") as display:
            # Scaling is fitted inside each fold, so then no two folds have the same rows.
            for sharing in [[n] for n in numbers] if self.scale else [numbers]:
                self._run_on_same_rows(
                    {n: candidates[n] for n in valid},
                    {n: folds[n] for n in sharing},
                    trials,
                    display,
                )
        return trials

    def _fold(self, estimator: Any, train: Indices, test: Indices) -> Fold:
        try:
            return Fold.of(estimator, self.judge.y, self.judge.weights, train, test)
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
        if self.scale:
            data = Dataset(
                scaler_for(data.rows).fit(data.rows[first_fold.train]).transform(data.rows), None
            )
        kernels, members = _by_kernel(candidates, folds, data)
        example, threads = next(iter(candidates.values())), thread_count()
        shared = SharedRows(data, kernels, example.cache_size * 2**20 * 2 / (1 + threads))
        # With few kernels, each fold is a job of its own, so that every thread has work.
        whole = len(kernels) >= 2 * threads
        jobs = (
            [(k, list(by_fold)) for k, by_fold in enumerate(members)]
            if whole
            else [(k, [n]) for k, by_fold in enumerate(members) for n in by_fold]
        )
        held: dict[int, Dataset] = {}

        def under(k: int, store: bool) -> Dataset:
            if whole:
                return shared.under(kernels[k], store=store)
            if (found := held.get(k)) is None:  # two threads may both build it, but rarely
                held.clear()
                found = held[k] = shared.under(kernels[k], store=store)
            return found

        def work(job: tuple[int, list[int]]) -> None:
            k, opening, own = job[0], None, None
            for number in job[1]:
                chosen = members[k][number]
                estimators = [candidates[n] for n in chosen]
                try:
                    own = own or under(k, stackable(estimators, folds[number]))
                    results, opening = along(estimators, own, folds[number], self.judge, opening)
                except InputError as error:
                    results = [Trial({}, failure=str(error))] * len(chosen)
                for candidate, trial in zip(chosen, results, strict=True):
                    trials[candidate][number] = trial
                display.update(len(chosen))

        own_solver = example.solver in (None, "smo") and has_box_qp(example._formulation())
        parallel_map(work, jobs[::-1], threaded=own_solver, whole_jobs=True)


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
    parameters = dict(vars(estimator._formulation()))
    cost = parameters.pop("C", 0.0)
    return (
        *(
            value
            for value in parameters.values()
            if np.isscalar(value) and not isinstance(value, str)
        ),
        cost,
    )
