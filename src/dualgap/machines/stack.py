"""Whether a model's machines can be solved as one stack, and the machines that come of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats, Indices, Mask, dot, filled, largest
from dualgap._support.compiled.jit import compiled_when_repaid
from dualgap._support.lazy import cached_property
from dualgap.core.dataset import Dataset
from dualgap.core.formulation import Formulation
from dualgap.core.instance import Instance, Operators
from dualgap.core.methods import is_vouched
from dualgap.core.task import Answer, Task
from dualgap.errors import InfeasibleError
from dualgap.formulations import CSVM, NuSVM
from dualgap.gram import Definiteness, Gram
from dualgap.machines.labelling import Labelling
from dualgap.machines.machine import Machine, normaliser
from dualgap.machines.training import Trainer
from dualgap.proof.certificate import Certificate
from dualgap.proof.classic import Values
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
    if not (soft or (len(path) == 1 and type(path[0]) is NuSVM)) or not all(map(is_vouched, path)):
        return False
    counts = np.bincount(row_class, minlength=len(labelling.classes))
    pairs = labelling.rule == "vote"  # of which there can be very many
    rows = sum(sorted(counts.tolist())[-2:]) if pairs else (counts @ abs(labelling.code)).max()
    in_runs = batched and pairs
    values = (3 * rows + 2 * _RUN_ROWS) ** 2 if in_runs else np.inf
    return bool(
        all(each is None for each in asked)
        and (goal.max_time is None or (in_runs and rows <= _UNTIMED_ROWS and machines > 100))
        and (goal.tol or 0) >= 1e-6
        and all(labelling.present.tolist())
        and rows <= (_LARGEST_ALONE if machines == 1 else _LARGEST_MACHINE)
        and 16 * min(data.size**2 + 4 * rows * machines, values) <= goal.memory_mb * 2**20
        and data.definiteness != Definiteness.INDEFINITE
        and 1e-6 < largest(data.gram.diagonal) < 1e6
    )


@compiled_when_repaid(lambda sides, weights, **_: 5 * len(sides) * len(weights))
def _lay_out(
    sides: Indices, row_class: Indices, weights: Floats, counts: Indices
) -> tuple[Indices, Floats, Floats]:
    """Each machine's rows, labels and weights, with `counts` of them before padding of no weight."""
    sizes, width = np.zeros(sides.shape[1], np.int64), 0
    for row in range(len(weights)):
        sizes[row_class[row]] += weights[row] > 0
    for m in range(len(sides)):
        for each in range(len(sizes)):
            counts[m] += sizes[each] * (sides[m, each] != 0)
        width = max(width, counts[m])
    rows = np.zeros((len(sides), width), np.int64)
    y, s = np.zeros(rows.shape, np.float64), np.zeros(rows.shape, np.float64)
    used = np.zeros(width + 1, np.int64)
    for m in range(len(sides)):
        count = 0
        for row in range(len(weights)):  # a row that is not used is overwritten, with no branch
            used[np.uint64(count)] = row
            count += (sides[m, np.uint64(row_class[row])] != 0) & (weights[row] > 0)
        for k in range(count):
            rows[m, k], y[m, k], s[m, k] = used[k], sides[m, row_class[used[k]]], weights[used[k]]
        for k in range(count, width):
            y[m, k] = 1.0
    return rows, y, s


@dataclass(frozen=True, eq=False)
class Stack:
    """Solved machines, indexed [place on the path, machine]. Those not `solved` are good starts."""

    instance: Instance
    outputs: StackOutputs
    answer: Answer
    values: Values
    solved: Mask
    steps: Indices

    @classmethod
    def train(
        cls,
        path: Sequence[Formulation],
        trainer: Trainer,
        data: Dataset,
        sides: Indices,
        row_class: Indices,
        weights: Floats,
        gram: Gram,
        held_out: Indices = _NO_ROWS,
    ) -> "Stack | None":
        """sides[m, c] is the label in machine m of the rows of `gram` in class c, or 0.

        None if ν is infeasible.
        """
        sides, counts = np.ascontiguousarray(sides, np.int8), np.zeros(len(sides), np.int64)
        rows, y, s = _lay_out(sides, row_class, weights, counts)
        # C multiplies the weights, so one formulation serves for the whole path.
        costs = np.array([getattr(each, "C", 1.0) for each in path], float)[:, None, None]
        formulation = CSVM() if hasattr(path[0], "C") else path[0]
        outputs = StackOutputs(gram, rows, counts, held_out, len(path))
        operators = Operators(gram=gram, outputs=outputs)
        try:
            instance = Instance(formulation, data, rows, y, costs * s, operators=operators)
        except InfeasibleError:
            return None
        answer, values, met, steps = solve_stack(Task(instance, trainer.goal), outputs)
        return cls(instance, outputs, answer, values, met & ~values.bounds.vanishes, steps)

    def certificates(self, place: int) -> list[Certificate]:
        """Each machine's."""
        columns = (each[place].tolist() for each in self.values.bounds.figures)
        return Certificate._for_each(zip(*columns, strict=True), self.instance.data.definiteness)

    @cached_property
    def gaps(self) -> Floats:
        """The size of each machine's relative gap."""
        bounds = self.values.bounds
        return abs(bounds.gap) / np.minimum(np.maximum(bounds.scale, 1e-300), 1e300)

    def machines(self, place: int) -> list[Machine | None]:
        """For a C-SVM: the machines that are solved."""
        coefs, certificates = self.answer.coef[place], self.certificates(place)
        norms = dot(coefs, self.values.outputs[place])

        def machine(number: int) -> Machine:
            used = coefs[number] != 0
            return Machine(
                kernel=self.instance.data.kernel,
                rows=self.outputs.rows[number, used],
                coef=coefs[number, used],
                intercept=self.answer.intercept[place, number],
                certificate=certificates[number],
                norm2=norms[number],
            )

        return [machine(n) if solved else None for n, solved in enumerate(self.solved[place])]

    @property
    def margins(self) -> Floats:
        """What each machine at the path's first place is to be divided by."""
        margins = normaliser(self.instance.formulation, self.values.widths, self.values.bounds)
        return filled(self.solved.shape, margins)[0]
