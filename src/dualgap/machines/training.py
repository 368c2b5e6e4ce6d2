"""Trains a model's machines side by side."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dualgap._support.arrays import Floats, Indices
from dualgap._support.lazy import Client
from dualgap._support.progress import bar
from dualgap._support.storage import PathLike
from dualgap._support.threads import thread_count
from dualgap.core.checkpoint import Checkpoint, Slot
from dualgap.core.goal import Goal
from dualgap.core.instance import Instance
from dualgap.core.outcome import Outcome
from dualgap.core.progress import gap_display
from dualgap.core.start import Start
from dualgap.errors import InfeasibleError
from dualgap.machines.dispatch import dispatch, travels
from dualgap.machines.machine import Machine
from dualgap.partitions import cluster
from dualgap.solvers import Direct, Solver
from dualgap.solvers.choice import SolverLike, choose
from dualgap.solvers.direct import Factorisation
from dualgap.solving import run, run_together

# Up to this many rows one Cholesky factor is the quickest way to a least-squares SVM.
DIRECT_ROWS = 4000
FOLDS = 5

_Start = Callable[[int], Start | None]


@dataclass(frozen=True)
class Trainer:
    """`solver`, `checkpoint` and `client` are whatever `solve` accepts."""

    solver: SolverLike
    goal: Goal
    progress: bool = False
    checkpoint: PathLike | None = None
    client: Client | None = None

    def with_time_share(self, share: float) -> "Trainer":
        if self.goal.max_time is None:
            return self
        return replace(self, goal=replace(self.goal, max_time=share * self.goal.max_time))

    def _solver(self, instance: Instance) -> Solver:
        if (
            self.solver is None
            and instance.linear_system
            and (instance.size <= DIRECT_ROWS or not instance.convex)
        ):
            return Direct()
        return choose(self.solver, instance, max_time=self.goal.max_time)

    def train(
        self, instances: list[Instance], starts: Sequence[Start | None] | None = None
    ) -> list[Machine]:
        """`starts` has one for each instance."""
        began = time.perf_counter()

        def remaining() -> Trainer:
            return replace(self, goal=self.goal.after(time.perf_counter() - began))

        solvers = [remaining()._solver(instance) for instance in instances]
        approximations = [each.approximation for each in solvers]
        with Checkpoint(self.checkpoint, instances, approximations) as slots:

            def start(number: int) -> Start | None:
                given = starts[number] if starts else None
                return slots[number].start(given) if slots else given

            one_system = solvers[0].shares_passes and all(_same_matrix(instances))
            if len(instances) > 1 and not one_system:
                return remaining()._side_by_side(instances, solvers, start, slots)
            outcomes = remaining()._as_one(instances, solvers[0], start, slots)
            return [Machine.of(each) for each in outcomes]

    def _as_one(
        self, instances: list[Instance], solver: Solver, start: _Start, slots: dict[int, Slot]
    ) -> list[Outcome]:
        if self.client is not None:
            data = instances[0].data.on_cluster(self.client)
            instances = [each.under(each.formulation, data) for each in instances]
        numbers = range(len(instances))
        starts, own = [start(n) for n in numbers], [slots.get(n) for n in numbers]
        with gap_display(self.progress) as observer:
            return run_together(instances, solver, self.goal, starts, observer, own)

    def _side_by_side(
        self,
        instances: list[Instance],
        solvers: list[Solver],
        start: _Start,
        slots: dict[int, Slot],
    ) -> list[Machine]:
        remote, machines = travels(instances, self.client), dict[int, Machine]()
        solvers = solvers if remote else _share_factor(instances, solvers)
        threaded = _thread_safe(instances, solvers.__getitem__)
        threads = min(thread_count(), len(instances))
        goal = self.goal if remote else replace(self.goal, memory_mb=self.goal.memory_mb / threads)
        lanes = cluster.slots(self.client) if remote else threads if threaded else 1
        timetable = _Timetable(goal, len(instances), lanes, queued=remote)

        def job_for(number: int) -> Callable[[Instance], Machine]:
            slot = None if remote else slots.get(number)
            return partial(_train_one, solvers[number], timetable.next(), start(number), slot)

        with bar("training", len(instances), show=self.progress, unit=" machines") as display:

            def done(number: int, machine: Machine) -> None:
                data = instances[number].data
                machines[number] = replace(machine, kernel=data.kernel) if remote else machine
                if remote and slots:  # a worker has no slot to keep its answer in
                    reached = machine.as_start(data.size)
                    slots[number].keep(instances[number].from_all_rows(reached.coef), reached.notes)
                if machine.certificate:
                    gap = machine.certificate.relative_gap
                    display.set_postfix_str(f"gap {gap:.1e}", refresh=False)
                display.update()

            dispatch(instances, job_for, done, threaded=threaded, client=self.client)
        return [machines[number] for number in range(len(instances))]

    def held_out(
        self, instances: list[Instance], machines: list[Machine], seeds: Sequence[int]
    ) -> list[Floats]:
        """For each machine, each row's value when it is trained without that row's fold."""
        values = dict[int, Floats]()
        local = replace(self.with_time_share(1 / (FOLDS * len(instances))), client=None)
        dispatch(
            instances,
            lambda number: partial(local._held_out, machines[number], seeds[number]),
            values.__setitem__,
            threaded=_thread_safe(instances, lambda number: self._solver(instances[number])),
            client=self.client,
        )
        return [values[number] for number in range(len(instances))]

    def _held_out(self, machine: Machine, seed: int, instance: Instance) -> Floats:
        classes = instance.y if instance.formulation.task == "classification" else 0 * instance.y
        fold = fold_numbers(classes, FOLDS, seed)
        values = np.zeros((instance.size, len(machine.parts)) if machine.parts else instance.size)
        start = machine.as_start(instance.data.size)
        for number in range(min(FOLDS, instance.size)):
            out, rest = fold == number, fold != number
            trained = machine  # stands in if the fold leaves too little to train on
            if len(np.unique(classes[rest])) == len(np.unique(classes)):
                with suppress(InfeasibleError):
                    part = instance.part(rest)
                    trained = Machine.of(run(part, self._solver(part), self.goal, start))
            values[out] = trained.on_training_rows(instance.data, instance.kept[out])
        return values


class _Timetable:
    """Gives each machine its share of `max_time`, so that the last is trained like the first.

    Time that one leaves unused goes to the rest, unless all are `queued` before any has begun.
    """

    def __init__(self, goal: Goal, machines: int, lanes: int, *, queued: bool) -> None:
        self._goal, self._waiting, self._lanes, self._queued = goal, machines, lanes, queued
        self._began = time.perf_counter()

    def next(self) -> Goal:
        left = self._goal.after(time.perf_counter() - self._began).max_time
        if left is None:
            return self._goal
        turns = -(-self._waiting // self._lanes)
        self._waiting -= not self._queued
        return replace(self._goal, max_time=left / turns)


def _train_one(
    solver: Solver, goal: Goal, start: Start | None, slot: Slot | None, instance: Instance
) -> Machine:
    if goal.max_time == 0 and start is None:  # even a certificate for β = 0 would take time
        return Machine.untrained(instance.data)
    return Machine.of(run(instance, solver, goal, start, None, slot))


def _thread_safe(instances: list[Instance], solver_for: Callable[[int], Solver]) -> bool:
    """CVXPY's own solvers are not safe on threads, and several large factors may not fit in memory."""
    largest = max(range(len(instances)), key=lambda number: instances[number].size)
    return solver_for(largest).thread_safe(instances[largest])


def fold_numbers(classes: Any, folds: int, seed: int) -> Indices:
    """A random fold for each row, with every class spread evenly."""
    order = np.random.default_rng(seed).permutation(len(classes))
    return np.argsort(order[np.argsort(classes[order], kind="stable")]) % folds


def _same_matrix(instances: list[Instance]) -> list[bool]:
    """Which are least-squares machines with the first one's rows, kernel and ridge."""
    first, system = instances[0], instances[0].linear_system

    def alike(instance: Instance) -> bool:
        same_rows = instance.data is first.data and np.array_equal(instance.kept, first.kept)
        other = instance.linear_system if same_rows else None
        return bool(system and other and np.array_equal(other.ridge, system.ridge))

    return [alike(instance) for instance in instances]


def _share_factor(instances: list[Instance], solvers: list[Solver]) -> list[Solver]:
    """One factorisation serves all the machines that have the same matrix."""
    system = instances[0].linear_system if solvers[0] == Direct() else None
    if system is None or sum(alike := _same_matrix(instances)) == 1:
        return solvers
    shared = Direct(Factorisation(instances[0], system.ridge))
    return [shared if same else solver for same, solver in zip(alike, solvers, strict=True)]
