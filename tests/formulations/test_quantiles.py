"""The weighted quantiles behind ρ and ε, against their definition in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

from dualgap.formulations.modelling import quantiles


def by_definition(values, weights, share):
    """The ends of the range of t that minimise the pinball loss, among the values with weight."""
    used = [(Fraction(v), Fraction(w)) for v, w in zip(values, weights, strict=True) if w > 0]

    def loss(t):
        return sum(w * max(share * (v - t), (share - 1) * (v - t)) for v, w in used)

    losses = {t: loss(t) for t, _ in used}
    best = [t for t in losses if losses[t] == min(losses.values())]
    return float(min(best)), float(max(best))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("share", ["1/1000", "1/10", "1/4", "1/3", "1/2", "9/10"])
def test_each_machine_gets_the_minimisers_of_its_pinball_loss(seed, share):
    random, share = np.random.default_rng(seed), Fraction(share)
    shape = (2, 2, int(random.integers(1, 25)))
    values = random.normal(size=shape).round(seed % 3)  # few digits give ties
    weights = random.integers(0, 3, shape) * 2.0 ** random.integers(-40, 40)
    weights[..., 0] += weights.sum(-1) == 0
    before = values.copy(), weights.copy()
    low, high = quantiles(values, weights, float(share))
    for at in np.ndindex(shape[:-1]):
        assert (low[at], high[at]) == by_definition(values[at], weights[at], share)
    np.testing.assert_array_equal((values, weights), before)


@pytest.mark.parametrize("order", [1, -1])
def test_sorted_rows_and_the_whole_weight(order):
    values, weights = np.arange(1000.0)[::order], np.full(1000, 0.1)
    assert quantiles(values, weights, 0.3) == (299.0, 300.0)
    assert quantiles(values, weights, 1.0) == (999.0, 999.0)


def test_values_that_are_not_numbers_end_the_search():
    assert np.isnan(quantiles(np.full(5, np.nan), np.ones(5), 0.5)).all()
