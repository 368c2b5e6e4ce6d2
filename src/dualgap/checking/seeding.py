"""The stated CVXPY programs on all the rows, without a Gram matrix.

If Z contains the optimal β, the thin F = KZ(ZᵀKZ)^(−½) has the same optimum as the whole problem,
and ‖Fᵀβ‖² is βᵀKβ. Another route's answer is the seed of Z. It cannot vouch for itself: every kernel
value here is plain NumPy's, and the lower bound is the dual at the seed under those values.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._support.arrays import Floats, Indices
from dualgap._support.lazy import cached_property, cp
from dualgap.checking.plain import PlainGram
from dualgap.core.assessment import PrimalAssessment
from dualgap.core.dataset import Dataset
from dualgap.core.instance import Instance, Operators
from dualgap.core.outcome import Outcome
from dualgap.core.task import Answer, Task
from dualgap.functionals import Extension
from dualgap.proof.models import LinearModel
from dualgap.solvers import Cvxpy
from dualgap.solvers.derived.basis import answer_of, restored
from dualgap.solvers.statement import statement

# Random directions, or an LP's spare columns, let the programs improve on a seed that is wrong.
_RANDOM_DIRECTIONS, _SPARE_COLUMNS, _BUNDLES = 3, 20, 8
# Wider rows seldom repeat.
_MERGED_FEATURES = 32


def _plain(data: Dataset, kept: Indices, extension: Extension | None) -> PlainGram:
    if extension is None:
        return PlainGram(data, kept)
    data, every = Dataset(extension.points, data.kernel), np.arange(extension.size)
    has_derivatives = any(block.order for block in extension.blocks)
    return PlainGram(data, every, extension.gram if has_derivatives else None)


class Seed:
    """`instance` is the problem under the plain kernels."""

    def __init__(self, outcome: Outcome, converged: bool) -> None:
        self.outcome, self.converged, given = outcome, converged, outcome.task.instance
        self.witness = outcome.assessment.witness
        self._grams: list[Any] = [_plain(given.data, given.kept, given.extension)]
        if self.witness is not None:
            reading = given.reading
            for model, own in zip(reading.models[1:], reading.extensions[1:], strict=True):
                every = np.arange(model.F.shape[0])
                self._grams.append(_plain(Dataset(model.rows, model.kernel), every, own))
        self.instance = given.using(Operators(gram=self._grams[0], further=self._grams[1:]))

    @cached_property
    def bases(self) -> list[tuple[Floats, Floats]]:
        """For each model, F and the coefficients of its columns."""
        vectors = [self.outcome.answer.coef[None]]
        if isinstance(found := self.outcome.assessment, PrimalAssessment):
            both = np.array([found.bounds.point.coef, found.bounds.lower.beta])
            vectors = [
                np.vstack([each[span].reshape(gram.size, -1).T for each in both])
                for span, gram in zip(found.bounds.risk.spans, self._grams, strict=True)
            ]
        random, bases = np.random.default_rng(0), []
        for own, gram in zip(vectors, self._grams, strict=True):
            used = own.any(axis=0) | (np.arange(gram.size) < 10)
            own = np.vstack(
                [own[own.any(axis=1)], random.normal(size=(_RANDOM_DIRECTIONS, gram.size)) * used]
            )
            gram.expect(own / np.abs(own).max(axis=1, keepdims=True))
            inner = gram.vectors @ gram.outputs.T
            scale = 1 / np.sqrt(np.maximum(inner.diagonal(), 1e-300))
            values, rotation = np.linalg.eigh((inner + inner.T) / 2 * np.outer(scale, scale))
            keep = values >= min(1e-11 * values[-1], values[-1])
            mix = scale[:, None] * rotation[:, keep] / np.sqrt(np.maximum(values[keep], 1e-300))
            bases.append((gram.outputs.T @ mix, gram.vectors.T @ mix))
        return bases

    @cached_property
    def merged(self) -> tuple[Instance, Indices | slice]:
        """The problem with equal rows as one, of their summed weight, and the rows that stand for them.

        That is the same problem only where each loss is known to be a weighted sum over the rows.
        """
        own, rows = self.instance, self.instance.data.rows
        narrow = (
            isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.shape[1] <= _MERGED_FEATURES
        )
        if not (own.prover.vouched and own.quadratic and narrow):
            return own, slice(None)
        labelled = np.column_stack([rows[own.kept], own.y])
        _, first, owner = np.unique(labelled, axis=0, return_index=True, return_inverse=True)
        weights = np.bincount(owner.ravel(), own.s)
        return Instance(own.formulation, own.data, own.kept[first], own.y[first], weights), first

    @cached_property
    def columns(self) -> tuple[Floats, sparse.csc_array]:
        """For an LP: KZ and Z, whose columns are the seed's functions and those nearest to entering.

        Where only ‖β‖₁ and f are known to count, the seed's are bundled. Columns of unit 1-norm that
        share no row keep the norm: ‖Zc‖₁ = ‖c‖₁.
        """
        answer, size = self.outcome.answer, self.instance.size
        used = np.flatnonzero(answer.coef)
        nearness = np.abs(self.instance.correlations(answer.beta)) * (answer.coef == 0)
        spare = np.setdiff1d(np.argsort(-nearness)[:_SPARE_COLUMNS], used)
        rows, column, share = np.append(used, spare), np.arange(len(used)), np.ones(len(used))
        if self.instance.prover.vouched:
            column %= _BUNDLES
            share = answer.coef[used] / np.bincount(column, np.abs(answer.coef[used]))[column]
        column = np.append(column, column.max(initial=-1) + 1 + np.arange(len(spare)))
        Z = sparse.csc_array(
            (np.append(share, np.ones(len(spare))), (rows, column)), (size, column.max() + 1)
        )
        return self._grams[0].products(np.arange(size), rows, Z[rows].toarray().T).T, Z


@dataclass(frozen=True)
class Seeded(Cvxpy):
    seed: Seed = field(kw_only=True)

    def bytes_needed(self, instance: Instance) -> float:
        width = (
            10 * self.seed.outcome.answer.coef[0].size ** 2
            if instance.quadratic
            else self.seed.columns[0].shape[1]
        )
        return 400.0 * instance.size * width

    def _in_standard_units(self, task: Task) -> Iterator[Answer]:
        """Nothing, as that needs all of F."""
        return iter(())

    def _posed(self, task: Task) -> Instance:
        return self.seed.merged[0]

    def _statement(self, task: Task, scale: float) -> tuple[cp.Problem, list[LinearModel]]:
        if task.instance.quadratic:
            posed, rows = self.seed.merged
            return statement(posed, self.side, scale, [F[rows] for F, _ in self.seed.bases])
        return statement(task.instance, self.side, scale, [self.seed.columns[0]])

    def _answer(
        self,
        task: Task,
        coef: Floats,
        points: list[Floats],
        intercept: Floats,
        models: list[LinearModel],
    ) -> Answer:
        seed, instance = self.seed, task.instance
        if not instance.quadratic:
            return Answer(seed.columns[1] @ coef, intercept, dual_point=seed.outcome.answer.beta)
        coefs = [
            Z @ (F[seed.merged[1]].T @ beta)
            for (F, Z), beta in zip(seed.bases, points, strict=True)
        ]
        if seed.witness is None:
            return Answer(coefs[0], intercept, dual_point=seed.outcome.answer.coef)
        seeded = replace(seed.witness, coef=np.concatenate([each.ravel() for each in coefs]))
        witness = restored(instance.risk, instance.for_cones(seeded))
        if seeded.plane is not None:
            written = instance.risk.to_written(witness)
            witness = replace(seeded, coef=written.coef, x=written.x[: len(seeded.x)])
        return answer_of(task, witness, 0)
