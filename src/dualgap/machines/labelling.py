"""From the machines' values to classes."""

from dataclasses import dataclass

import numpy as np

from dualgap._support.arrays import Floats, Indices, Labels, Mask
from dualgap.gram.base import slices
from dualgap.machines.probability import couple, logistic

_LEAST_PROBABILITY = 1e-7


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

    @property
    def pairs(self) -> tuple[Indices, Indices]:
        """For voting: each machine's positive class and its negative class."""
        return self.code.argmax(axis=0), self.code.argmin(axis=0)

    def _by_class(self, when_positive: Floats, when_negative: Floats) -> Floats:
        return when_positive @ (self.code > 0).T + when_negative @ (self.code < 0).T

    def votes(self, values: Floats) -> Floats:
        """A value of exactly 0 votes for the class of lower priority, as in LIBSVM."""
        rank = np.argsort(self.priority)
        positive, negative = self.pairs
        wins = values > np.where(rank[positive] < rank[negative], 0.0, -5e-324)
        slots = np.where(wins, positive, negative) + len(rank) * np.arange(len(values))[:, None]
        return (
            np.bincount(slots.ravel(), minlength=len(values) * len(rank))
            .reshape(-1, len(rank))
            .astype(float)
        )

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
            confidence = values @ self.code.T
            scores = whole + confidence / (
                (3 if self.rule == "vote" else 5) * (np.abs(confidence) + 1)
            )
        if not self.present.all():
            scores[:, ~self.present] = scores[:, self.present].min(axis=1, keepdims=True) - 1
        return scores

    def predict(self, values: Floats, *, break_ties: bool = False) -> Labels:
        by_vote = self.rule == "vote" and not (break_ties and len(self.classes) > 2)
        merit = self.votes(values) * self.present if by_vote else self.scores(values)
        return self.best(merit)

    def best(self, merit: Floats) -> Labels:
        return self.classes[self.priority[merit[:, self.priority].argmax(axis=1)]]

    def probabilities(self, values: Floats) -> Floats:
        assert self.sigmoids is not None
        positive_side = logistic(-(self.sigmoids[:, 0] * values + self.sigmoids[:, 1]))
        positive_side = np.clip(positive_side, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        count = len(self.classes)
        result = np.zeros((len(values), count))
        if self.rule == "vote":
            order = self.priority[self.present[self.priority]]
            positive, negative = self.pairs
            for part in slices(len(values), 2**20 // count**2):
                beats = np.zeros((part.stop - part.start, count, count))
                beats[:, positive, negative] = positive_side[part]
                beats[:, negative, positive] = 1 - positive_side[part]
                result[part, order] = couple(beats[:, order[:, None], order])
            return result
        # The likelihood of each class's code word, taking the machines to be independent.
        likelihood = self._by_class(np.log(2 * positive_side), np.log(2 - 2 * positive_side))[
            :, self.present
        ]
        result[:, self.present] = np.exp(likelihood - likelihood.max(axis=1, keepdims=True))
        return result / result.sum(axis=1, keepdims=True)
