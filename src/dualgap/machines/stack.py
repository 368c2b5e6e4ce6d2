"""Whether a model's machines can be solved as one stack, and the machines that come of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dualgap._support.arrays import Floats, Indices, Mask, column, dot, peak
from dualgap._support.lazy import cached_property
from dualgap.core.certificate import Assessment, Certificate
from dualgap.core.formulation import Formulation, trusted
from dualgap.core.instance import Dataset, Instance
from dualgap.core.task import Task
from dualgap.errors import InfeasibleError
from dualgap.formulations import CSVM, NuSVM
from dualgap.gram import Definiteness, Gram
from dualgap.machines.labelling import Labelling
from dualgap.machines.machine import Machine
from dualgap.machines.training import Trainer
from dualgap.solvers.smo.stack import StackOutputs, solve_stack

# A machine that is alone repays the float64 matrix only while it is smaller still.
_LARGEST_MACHINE, _LARGEST_ALONE = 1300, 500
# The rows in a run of classes: two runs' block of K stays in the CPU's cache.
_RUN_ROWS = 400
# A batch of machines this small is soon done, so the clock is read only between batches.
_UNTIMED_ROWS = 200
_NO_ROWS = np.zeros(0, np.int64)


def batches(labelling: Labelling, row_class: Indices) -> list[Indices]:
    """The machines in batches. One against one, a batch has those between two runs of classes."""
    every = np.arange(labelling.code.shape[1])
    if labelling.rule != "vote" or len(row_class) <= 4 * _RUN_ROWS:
        return [every]
    counts = np.bincount(row_class, minlength=len(labelling.classes))
    run = (counts.cumsum() - 1) // max(_RUN_ROWS, 3 * len(row_class) // len(counts))
    first, second = labelling.pairs
    key = run[first] * len(row_class) + run[second]
    order = np.argsort(key, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(key[order])) + 1)


def stackable(
    path: Sequence[Formulation],
    trainer: Trainer,
    data: Dataset,
    labelling: Labelling,
    row_class: Indices,
    batched: bool = False,
) -> bool:
    """Whether these are small C-SVMs along a rising C, or one ν-SVM, with no limit to watch.

    `row_class` has the class of each training row. Unless `batched`, all form one stack.
    """
    goal, machines = trainer.goal, labelling.code.shape[1] * len(path)
    asked = trainer.solver, trainer.checkpoint, trainer.client, goal.max_iter, goal.gap
    soft = all(type(each) is CSVM and not each.hard for each in path)
    if not (soft or (len(path) == 1 and type(path[0]) is NuSVM)) or not all(map(trusted, path)):
        return False
    counts = np.bincount(row_class, minlength=len(labelling.classes))
    pairs = labelling.rule == "vote"  # of which there can be very many
    rows = np.sort(counts)[-2:].sum() if pairs else (counts @ abs(labelling.code)).max()
    in_runs = batched and pairs
    values = (3 * rows + 2 * _RUN_ROWS) ** 2 if in_runs else np.inf
    return bool(
        all(each is None for each in asked)
        and (goal.max_time is None or (in_runs and rows <= _UNTIMED_ROWS and machines > 100))
        and (goal.tol or 0) >= 1e-6
        and labelling.present.all()
        and rows <= (_LARGEST_ALONE if machines == 1 else _LARGEST_MACHINE)
        and 16 * min(data.size**2 + 4 * rows * machines, values) <= goal.memory_mb * 2**20
        and data.definiteness != Definiteness.INDEFINITE
        and 1e-6 < data.gram.diagonal.max() < 1e6
    )


@dataclass(frozen=True, eq=False)
class Stack:
    """Solved machines, indexed [place on the path, machine]. Those not `solved` are good starts."""

    data: Dataset
    outputs: StackOutputs
    found: Assessment
    solved: Mask
    steps: Indices

    @classmethod
    def train(
        cls,
        path: Sequence[Formulation],
        trainer: Trainer,
        data: Dataset,
        sides: Indices,
        weights: Floats,
        gram: Gram,
        held_out: Indices = _NO_ROWS,
    ) -> "Stack | None":
        """sides[m, row] is the label in machine m of a row of `gram`, or 0. None if ν is infeasible."""
        sides = np.ascontiguousarray(sides)
        used = np.flatnonzero((sides != 0) & (weights > 0))
        starts = len(weights) * np.arange(len(sides) + 1)  # of each machine, in the flat array
        counts = np.diff(used.searchsorted(starts))
        real = np.arange(counts.max()) < column(counts)
        rows, y = np.zeros(real.shape, np.int64), np.ones(real.shape)
        rows[real] = used - np.repeat(starts[:-1], counts)
        y[real], s = sides.take(used), weights[rows] * real  # the padding has no weight
        # C multiplies the weights, so one formulation serves for the whole path.
        costs = np.array([getattr(each, "C", 1.0) for each in path], float)[:, None, None]
        try:
            instance = Instance(
                CSVM() if hasattr(path[0], "C") else path[0], data, rows, y, costs * s
            )
        except InfeasibleError:
            return None
        outputs = StackOutputs(gram, rows, counts, held_out)
        vars(instance).update(gram=gram, outputs=outputs)
        found, met, steps = solve_stack(
            Task(instance, replace(trainer.goal, max_time=None)), outputs
        )
        return cls(data, outputs, found, met & ~found.certificate.vanishes, steps)

    def certificates(self, place: int) -> list[Certificate]:
        """Each machine's, from the stack's one certificate, whose figures are arrays."""
        whole, found = self.found.certificate, []
        figures = whole.primal, whole.dual, whole.infeasibility, whole.kkt_violation, whole.rounding
        for a, b, c, d, e in zip(*(each[place].tolist() for each in figures), strict=True):  # type: ignore[index]
            own = dict(vars(whole), primal=a, dual=b, infeasibility=c, kkt_violation=d, rounding=e)
            found.append(object.__new__(Certificate))  # a frozen class's own __init__ is slow
            object.__setattr__(found[-1], "__dict__", own)
        return found

    @cached_property
    def widest_gaps(self) -> Floats:
        """For each place where all are solved: the largest size of a machine's relative gap."""
        whole = self.found.certificate
        with np.errstate(invalid="ignore"):
            return peak(whole.gap / np.where(whole.scale, whole.scale, 1.0))

    def machines(self, place: int) -> list[Machine | None]:
        """For a C-SVM: the machines that are solved."""
        answer, rows = self.found.answer, self.outputs.rows
        parts = zip(
            rows, answer.coef[place], answer.intercept[place], self.certificates(place),
            dot(answer.coef[place], self.found.outputs[place]), self.solved[place], strict=True,
        )  # fmt: skip
        return [
            Machine(self.data.kernel, own[coef != 0], coef[coef != 0], b, 1.0, proof, norm2=norm2)
            if solved
            else None
            for own, coef, b, proof, norm2, solved in parts
        ]

    @property
    def margins(self) -> Floats:
        """What each machine at the path's first place is to be divided by."""
        return np.full(self.solved.shape, self.found.margin)[0]
