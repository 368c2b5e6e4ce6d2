"""From the machines' values to classes."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from dualgap._public.names import stored
from dualgap._support.arrays import Floats, Indices, Labels, Mask
from dualgap._support.compiled.jit import compiled_when_repaid
from dualgap._support.lazy import cached_property
from dualgap.inputs.labels import between_thresholds, probabilities
from dualgap.machines.probability import couple

#: No machine gives a probability below 1e-7.
LARGEST_LOGIT = float(np.log(1 / 1e-7 - 1))


def _sigmoid(values: Floats, sigmoids: Floats) -> Floats:
    p = np.multiply(values, sigmoids[:, 0], order="C")
    p += sigmoids[:, 1]
    np.exp(np.clip(p, -LARGEST_LOGIT, LARGEST_LOGIT, out=p), out=p)
    p += 1
    return np.reciprocal(p, out=p)


@compiled_when_repaid(lambda values, **_: 2 * values.size)
def _count_votes(
    values: Floats, positive: Indices, negative: Indices, rank: Indices, votes: Floats
) -> None:
    for m in range(len(values)):
        ayes, noes = votes[positive[m]], votes[negative[m]]
        ties_win = rank[positive[m]] > rank[negative[m]]
        for row in range(values.shape[1]):
            wins = (values[m, row] > 0) | (ties_win & (values[m, row] == 0))
            ayes[row], noes[row] = ayes[row] + wins, noes[row] + (1 - wins)


@stored
@dataclass(frozen=True, eq=False)
class Labelling:
    """Attributes:
    classes: The labels, sorted.
    code: Each class's side in each machine.
    rule: "vote", "winner", "hamming" or "loss".
    present: Which classes had any weight; the others are never predicted.
    priority: Class numbers in the order in which they win ties.
    support_class: The class number of each support vector.
    class_weight: The weight that each class was given.
    sigmoids: A and B of each machine's sigmoid, if probabilities were fitted.
    """

    classes: Labels
    code: Indices
    rule: str
    present: Mask
    priority: Indices
    support_class: Indices
    class_weight: Floats
    sigmoids: Floats | None = None

    @cached_property
    def sides(self) -> sparse.csr_array:
        """`code`, transposed: with many classes it is nearly all zeros."""
        return sparse.csr_array(sparse.csr_array(self.code).T)

    @cached_property
    def pairs(self) -> tuple[Indices, Indices]:
        """For voting: each machine's positive class and its negative class."""
        classes, signs = self.sides.indices.astype(np.int64), self.sides.data
        return classes[signs > 0], classes[signs < 0]

    @property
    def is_ordered(self) -> bool:
        """Whether machine m says if the class is beyond the m-th, as ordered levels' thresholds do."""
        sides = self.code[self.present]
        steps = 2 * np.tri(len(sides), sides.shape[1], -1) - 1
        return (
            self.rule == "hamming" and len(sides) == sides.shape[1] + 1 and (sides == steps).all()
        )

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _by_class(self, when_positive: Floats, when_negative: Floats) -> Floats:
        return when_positive @ (self.code > 0).T + when_negative @ (self.code < 0).T

    def votes(self, values: Floats) -> Floats:
        """A value of exactly 0 votes for the class of lower priority, as in LIBSVM."""
        votes = np.zeros((len(self.classes), len(values)))
        _count_votes(np.ascontiguousarray(values.T), *self.pairs, np.argsort(self.priority), votes)
        return votes.T

    def scores(self, values: Floats) -> Floats:
        """One column for each class; the largest is the best."""
        if self.rule == "winner":
            scores = np.zeros((len(values), len(self.classes)))
            scores[:, self.code.argmax(axis=0)] = values
        elif self.rule == "loss":
            scores = -self._by_class(np.maximum(1 - values, 0), np.maximum(1 + values, 0))
            scores -= (self.code == 0).sum(axis=1)
        else:
            whole = (
                self.votes(values)
                if self.rule == "vote"
                else (np.sign(values) @ self.code.T - values.shape[1]) / 2
            )
            # Summed values break ties, squashed so that they never outweigh a vote.
            confidence = values @ self.sides
            scores = whole + confidence / (
                (3 if self.rule == "vote" else 5) * (np.abs(confidence) + 1)
            )
        if not self.present.all():
            scores[:, ~self.present] = scores[:, self.present].min(axis=1, keepdims=True) - 1
        return scores

    def decisions(self, values: Floats, shape: str) -> Floats:
        """One value for two classes. For more, the scores; or if `shape` is "ovo", the values."""
        if len(self.classes) != 2:
            return np.ascontiguousarray(values) if shape == "ovo" else self.scores(values)
        return values[:, 0] if self.rule == "vote" else np.diff(self.scores(values))[:, 0]

    def merits(self, values: Floats, *, break_ties: bool = False) -> Floats:
        """What `best` chooses from."""
        by_vote = self.rule == "vote" and not (break_ties and len(self.classes) > 2)
        return self.votes(values) * self.present if by_vote else self.scores(values)

    def predict(self, values: Floats, *, break_ties: bool = False) -> Labels:
        return self.classes[self.winners(values, break_ties=break_ties)]

    def winners(self, values: Floats, *, break_ties: bool = False) -> Indices:
        """Each row's class number."""
        if self.rule == "vote" and len(self.classes) == 2 and self.present.all():
            first, second = self.priority  # one vote needs no counting
            return np.where(values[:, 0] * self.code[second, 0] >= 0, second, first)
        return self._first_best(self.merits(values, break_ties=break_ties))

    def _first_best(self, merit: Floats) -> Indices:
        return self.priority[merit[:, self.priority].argmax(axis=1)]

    def best(self, merit: Floats) -> Labels:
        return self.classes[self._first_best(merit)]

    def probabilities(self, values: Floats) -> Floats:
        assert self.sigmoids is not None
        positive_side = _sigmoid(values, self.sigmoids)
        count = len(self.classes)
        result = np.zeros((len(values), count))
        if self.rule == "vote":
            order = self.priority[self.present[self.priority]]
            place = np.full(count, -1)
            place[order] = np.arange(len(order))
            first, second = (place[side] for side in self.pairs)
            both = slice(None) if self.present.all() else (first >= 0) & (second >= 0)
            result[:, order] = couple(positive_side[:, both], first[both], second[both])
            return result
        if self.rule == "winner":  # the logits' softmax, which a clipped sigmoid would flatten
            logits = -(values * self.sigmoids[:, 0] + self.sigmoids[:, 1])
            result[:, self.present] = probabilities(logits @ (self.code > 0)[self.present].T)
            return result
        if self.is_ordered:
            result[:, self.present] = between_thresholds(positive_side)
            return result
        # The likelihood of each class's code word, taking the machines to be independent.
        likelihood = self._by_class(np.log(2 * positive_side), np.log(2 - 2 * positive_side))[
            :, self.present
        ]
        result[:, self.present] = probabilities(likelihood)
        return result
