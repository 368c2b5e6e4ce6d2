"""Trains a model's machines side by side, and gathers them into a `Model`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from dualgap.arrays import Floats, Indices
from dualgap.certificate import worst
from dualgap.dataset import Dataset
from dualgap.errors import InfeasibleError
from dualgap.instance import Instance
from dualgap.machines.machine import Machine
from dualgap.machines.model import Model, pooled_support
from dualgap.progress import bar, gap_display
from dualgap.running import run
from dualgap.solvers import Direct, Solver
from dualgap.solvers.choice import choose
from dualgap.solvers.direct import Factorisation, linear_system_of
from dualgap.task import Goal
from dualgap.threads import parallel_map, thread_count

# Up to this many rows one Cholesky factor is the quickest way to a least-squares SVM.
DIRECT_ROWS = 4000
_FOLDS = 5


@dataclass(frozen=True)
class Trainer:
    """`solver` is whatever `solve` accepts."""

    solver: Any
    goal: Goal
    progress: bool = False

    def _solver(self, instance: Instance) -> Solver:
        if (
            self.solver is None
            and linear_system_of(instance)
            and (instance.size <= DIRECT_ROWS or not instance.convex)
        ):
            return Direct()
        return choose(self.solver, instance)

    def thread_safe(self, instances: list[Instance], solvers: list[Solver] | None = None) -> bool:
        """CVXPY is not safe on threads, and several large factors may not fit in memory."""
        largest = max(range(len(instances)), key=lambda number: instances[number].size)
        solver = solvers[largest] if solvers else self._solver(instances[largest].fresh())
        return solver.thread_safe(instances[largest])

    def train(
        self, instances: list[Instance], starts: Sequence[Machine | None] | None = None
    ) -> list[Machine]:
        """`starts` has a machine to start each instance from."""
        solvers = _share_factor(instances, [self._solver(instance) for instance in instances])

        def start(number: int) -> Floats | None:
            machine = starts[number] if starts else None
            return machine.as_start(instances[0].data.size) if machine else None

        if len(instances) == 1:
            with gap_display(self.progress) as observer:
                return [Machine.of(run(instances[0], solvers[0], self.goal, start(0), observer))]
        goal = replace(
            self.goal, memory_mb=self.goal.memory_mb / min(thread_count(), len(instances))
        )
        # Largest first, so that no thread is left alone with a big machine at the end.
        order = sorted(range(len(instances)), key=lambda number: -instances[number].size)
        with bar("training", len(instances), show=self.progress, unit=" machines") as display:

            def train_one(number: int) -> Machine:
                instance = instances[number].fresh()
                machine = Machine.of(run(instance, solvers[number], goal, start(number)))
                if machine.certificate:
                    display.set_postfix_str(
                        f"gap {machine.certificate.relative_gap:.1e}", refresh=False
                    )
                display.update()
                return machine

            machines = parallel_map(
                train_one, order, threaded=self.thread_safe(instances, solvers), whole_jobs=True
            )
        return [machines[position] for position in np.argsort(order)]

    def held_out(self, instance: Instance, machine: Machine, seed: int) -> Floats:
        """Each row's value from a machine that was trained without its fold."""
        classes = instance.y if instance.formulation.task == "classification" else 0 * instance.y
        fold = fold_numbers(classes, _FOLDS, seed)
        values, start = np.zeros(instance.size), machine.as_start(instance.data.size)
        for number in range(min(_FOLDS, instance.size)):
            out, rest = fold == number, fold != number
            trained = machine  # stands in if the fold leaves too little to train on
            if rest.any() and (
                instance.formulation.task == "regression" or np.ptp(instance.y[rest])
            ):
                with suppress(InfeasibleError):
                    part = instance.part(rest)
                    trained = Machine.of(run(part, self._solver(part), self.goal, start))
            values[out] = trained.on_training_rows(instance.data, instance.kept[out])
        return values


def fold_numbers(classes: Any, folds: int, seed: int) -> Indices:
    """A random fold for each row, with every class spread evenly."""
    order = np.random.default_rng(seed).permutation(len(classes))
    return np.argsort(order[np.argsort(classes[order], kind="stable")]) % folds


def _share_factor(instances: list[Instance], solvers: list[Solver]) -> list[Solver]:
    """One factorisation serves all least-squares machines on the same rows, kernel and ridge."""
    first, system = instances[0], linear_system_of(instances[0])
    if len(instances) == 1 or system is None or not isinstance(solvers[0], Direct):
        return solvers

    def alike(instance: Instance) -> bool:
        other = linear_system_of(instance)
        same_rows = instance.data is first.data and np.array_equal(instance.kept, first.kept)
        return same_rows and other is not None and np.array_equal(other.ridge, system.ridge)

    if not any(alike(instance) for instance in instances[1:]):
        return solvers
    shared = Direct(Factorisation(first, system.ridge))
    return [
        shared if alike(each) else solver for each, solver in zip(instances, solvers, strict=True)
    ]


def gather(machines: list[Machine], data: Dataset, row_class: Indices | None = None) -> Model:
    """Pool the machines' support vectors, grouped by class if there are classes."""
    rows = np.concatenate([machine.rows for machine in machines])
    support, column = pooled_support(rows, data.size, row_class)
    starts = np.cumsum([0, *(len(machine.rows) for machine in machines)])
    coef = np.concatenate([machine.coef for machine in machines])
    return Model(
        [machine.kernel for machine in machines],
        support,
        data.kernel.centres(data.rows, support),
        sparse.csr_array((coef, column[rows], starts), (len(machines), len(support))),
        np.array([machine.intercept for machine in machines]),
        data.rows.shape,
        certificate=worst([machine.certificate for machine in machines if machine.certificate]),
        converged=all(machine.converged for machine in machines),
        iterations=np.array([machine.iterations for machine in machines], np.int64),
        margins=np.array([machine.margin for machine in machines]),
        bounded=np.array([machine.bounded for machine in machines]),
    )
