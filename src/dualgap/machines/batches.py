"""Trains a classifier's small machines as stacks, a few classes at a time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices, Mask, column
from dualgap._support.threads import parallel_map
from dualgap.core.certificate import Certificate, worst
from dualgap.core.formulation import Formulation
from dualgap.core.instance import Dataset
from dualgap.gram.general import StoredGram
from dualgap.machines.labelling import Labelling
from dualgap.machines.machine import no_bounds
from dualgap.machines.model import Model, pooled_support
from dualgap.machines.probability import fit_sigmoids
from dualgap.machines.stack import Stack, batches
from dualgap.machines.training import FOLDS, Trainer, fold_numbers


@dataclass(frozen=True, eq=False)
class _Batch:
    """What is kept of a stack. `rows` and `coef` list its support vectors, machine by machine."""

    rows: Indices
    coef: Floats
    counts: Indices
    intercepts: Floats
    margins: Floats
    bounded: Indices
    steps: Indices
    solved: Mask
    sigmoids: Floats
    certificates: Sequence[Certificate]


def train_in_batches(
    formulation: Formulation, trainer: Trainer, data: Dataset, labelling: Labelling,
    row_class: Indices, weights: Floats, seed: int | None,
) -> tuple[Model, Mask, Floats] | None:  # fmt: skip
    """The model, which of its machines need no more work (or have no time for it), and, given a `seed`, their sigmoids.

    None if some ν is infeasible.
    """
    costs = weights * labelling.class_weight[row_class]
    weighted = np.flatnonzero(costs)
    deadline = time.monotonic() + (
        np.inf if trainer.goal.max_time is None else trainer.goal.max_time
    )
    plan, fold = batches(labelling, row_class[weighted]), np.full(data.size, -1)
    if seed is not None:
        fold[weighted] = fold_numbers(row_class[weighted], FOLDS, seed)

    def train(machines: Indices) -> _Batch | None:
        if time.monotonic() > deadline:
            zeros, counts = np.zeros(len(machines)), np.zeros(len(machines), np.int64)
            nothing = [no_bounds(data)] * len(machines)
            return _Batch(
                counts[:0], zeros[:0], counts, zeros, zeros + 1, counts, counts, zeros == 0,
                np.zeros((len(machines), 2)), nothing,
            )  # fmt: skip
        code = labelling.code.T if len(plan) == 1 else labelling.sides[machines].toarray()
        rows = weighted[np.take(code.any(axis=0), row_class[weighted])]
        gram = data.gram if len(rows) == data.size else data.gram.subset(rows)
        gram, sides = StoredGram(gram.stored, gram.envelope), code[:, row_class[rows]]

        def stack_on(chosen: Mask | bool) -> Stack | None:
            return Stack.train([formulation], trainer, data, sides, costs[rows] * chosen, gram)

        if (stack := stack_on(True)) is None:
            return None
        found, own, (solved,) = stack.found, stack.outputs.rows, stack.solved
        sigmoids, at = np.zeros((len(machines), 2)), rows[own]
        if seed is not None:
            held_out = np.zeros(own.shape)
            for number in range(FOLDS):
                if (rest := stack_on(fold[rows] != number)) is None:
                    return None
                values = rest.outputs.at(own, stack.outputs.counts, rest.found.answer.coef)[0]
                values = (values + column(rest.found.answer.intercept[0])) / column(rest.margins)
                held_out = np.where(fold[at] == number, values, held_out)
                solved = solved & rest.solved[0]
            real = found.instance.s[0] > 0
            sigmoids = fit_sigmoids(held_out, found.instance.y, weights[at] * real)
        (coef,), margins = found.answer.coef, stack.margins
        used = coef != 0
        return _Batch(
            at[used], (coef / column(margins))[used], used.sum(axis=1),
            found.answer.intercept[0] / margins, margins,
            (used & (np.abs(coef) == found.instance.s[0])).sum(axis=1), stack.steps[0], solved,
            sigmoids, stack.certificates(0),
        )  # fmt: skip

    trained = parallel_map(train, plan)
    if not all(trained):
        return None
    order = np.argsort(np.concatenate(plan))

    def joined(name: str) -> Floats:
        return np.concatenate([getattr(batch, name) for batch in trained])

    support, place = pooled_support(joined("rows"), data.size, row_class)
    entries = joined("coef"), place[joined("rows")], np.append(0, joined("counts").cumsum())
    coef = sparse.csr_array(entries, (len(order), len(support)))
    if len(plan) > 1:  # one batch is already in order, and SciPy is slow to index
        coef = coef[order]
    certificates = [each for batch in trained if batch for each in batch.certificates]
    solved = joined("solved")[order]
    model = Model(
        [data.kernel] * len(order), support, data.kernel.centres(data.rows, support),
        coef, joined("intercepts")[order],
        data.rows.shape, certificate=worst([certificates[n] for n in order.tolist()]),
        converged=bool(solved.all()) and all(each.primal < np.inf for each in certificates),
        iterations=joined("steps")[order],
        margins=joined("margins")[order], bounded=joined("bounded")[order],
    )  # fmt: skip
    return model, solved, joined("sigmoids")[order]
