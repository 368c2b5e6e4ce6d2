"""Whether a model's machines can be solved as one stack, and the machines that come of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Mask, column, dot
from dualgap.core.bounds import Assessment
from dualgap.core.certificate import worst
from dualgap.core.formulation import Formulation, trusted
from dualgap.core.instance import Dataset, Instance
from dualgap.core.task import Task
from dualgap.errors import InfeasibleError
from dualgap.formulations import CSVM, NuSVM
from dualgap.gram import Definiteness
from dualgap.machines.labelling import Labelling
from dualgap.machines.machine import Machine
from dualgap.machines.model import Model, pooled_support
from dualgap.machines.training import Trainer
from dualgap.solvers.smo.stack import StackOutputs, solve_stack

# A machine that is alone repays the float64 matrix only while it is smaller still.
_LARGEST_MACHINE, _LARGEST_ALONE = 1300, 500


def stackable(
    path: Sequence[Formulation],
    trainer: Trainer,
    data: Dataset,
    labelling: Labelling,
    row_class: Indices,
) -> bool:
    """Whether these are small C-SVMs along a rising C, or one ν-SVM, with no limit to watch.

    `row_class` has the class of each training row.
    """
    goal, machines = trainer.goal, labelling.code.shape[1]
    asked = (
        trainer.solver,
        trainer.checkpoint,
        trainer.client,
        goal.max_iter,
        goal.max_time,
        goal.gap,
    )
    soft = all(type(each) is CSVM and not each.hard for each in path)
    if not (soft or (len(path) == 1 and type(path[0]) is NuSVM)) or not all(map(trusted, path)):
        return False
    rows = (np.bincount(row_class, minlength=len(labelling.classes)) @ np.abs(labelling.code)).max()
    return bool(
        all(each is None for each in asked)
        and (goal.tol or 0) >= 1e-6
        and labelling.present.all()
        and rows <= (_LARGEST_ALONE if machines * len(path) == 1 else _LARGEST_MACHINE)
        and 16 * (data.size**2 + 4 * rows * machines * len(path)) <= goal.memory_mb * 2**20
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
    ) -> "Stack | None":
        """sides[m, row] is the row's label in machine m, or 0. None if some ν is infeasible."""
        sides = np.ascontiguousarray(sides)
        used = (sides != 0) & (weights > 0)
        counts = used.sum(axis=1)
        real, rows = (
            np.arange(counts.max()) < column(counts),
            np.zeros((len(counts), counts.max()), np.int64),
        )
        rows[real] = np.flatnonzero(used) % used.shape[1]
        y, s = np.ones(rows.shape), weights[rows] * real  # the padding has no weight
        y[real] = sides[used]
        # C multiplies the weights, so one formulation serves for the whole path.
        costs = np.array([getattr(each, "C", 1.0) for each in path], float)[:, None, None]
        try:
            instance = Instance(
                CSVM() if hasattr(path[0], "C") else path[0], data, rows, y, costs * s
            )
        except InfeasibleError:
            return None
        outputs = StackOutputs(data.gram, rows, counts)
        vars(instance).update(gram=data.gram, outputs=outputs)
        found, met, steps = solve_stack(Task(instance, trainer.goal), outputs)
        return cls(data, outputs, found, met & ~found.certificate.vanishes, steps)

    def machines(self, place: int) -> list[Machine | None]:
        """For a C-SVM: the machines that are solved."""
        answer, rows = self.found.answer, self.outputs.rows
        parts = zip(
            rows, answer.coef[place], answer.intercept[place], self.found.certificate.each(place),
            dot(answer.coef[place], self.found.outputs[place]), self.solved[place], strict=True,
        )  # fmt: skip
        return [
            Machine(self.data.kernel, own[coef != 0], coef[coef != 0], b, 1.0, proof, norm2=norm2)
            if solved
            else None
            for own, coef, b, proof, norm2, solved in parts
        ]

    def model(self, row_class: Indices) -> Model:
        data, (coef,), (intercepts,) = (
            self.data,
            self.found.answer.coef,
            self.found.answer.intercept,
        )
        margins, used = np.broadcast_to(self.found.margin, self.solved.shape)[0].copy(), coef != 0
        support, place = pooled_support(self.outputs.rows[used], data.size, row_class)
        starts = np.append(0, used.sum(axis=1).cumsum())
        entries = (coef / column(margins))[used], place[self.outputs.rows[used]], starts
        return Model(
            [data.kernel] * len(coef), support, data.kernel.centres(data.rows, support),
            sparse.csr_array(entries, (len(coef), len(support))), intercepts / margins, data.rows.shape,
            certificate=worst(self.found.certificate.each(0)), converged=bool(self.solved.all()),
            iterations=self.steps[0], margins=margins,
            bounded=(used & (np.abs(coef) == self.found.instance.s[0])).sum(axis=1),
        )  # fmt: skip
