from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from woodlot.blend.calibration import (
    calibrate_probabilities,
    choose_decision_weights,
    conformal_intervals,
)
from woodlot.errors import WoodlotError
from woodlot.evaluation.metrics import METRICS, Scored
from woodlot.runtime.layers import apply_layers


def two_classes(chance):
    return np.column_stack([1 - chance, chance])


def test_overconfident_probabilities_are_brought_back_to_the_truth():
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.05, 0.95, 20_000)
    y = (rng.random(len(chance)) < chance).astype(int)
    bold = two_classes(expit(2 * logit(chance)))
    layers = calibrate_probabilities(bold, y, np.ones(len(y)), np.array([0.5, 0.5]), True)
    assert np.abs(apply_layers(layers, bold)[:, 1] - chance).max() < 0.03


@pytest.mark.parametrize("positive", [0, 1])
def test_the_threshold_for_f1_is_half_the_best_f1(positive):
    """Lipton, Elkan and Naryanaswamy (2014) prove this for calibrated probabilities."""
    rng = np.random.default_rng(0)
    chance = rng.beta(1, 6, 50_000)
    proba = two_classes(chance if positive else 1 - chance)
    y = (rng.random(len(chance)) < proba[:, 1]).astype(int)
    scored = Scored(y, y, proba, None, positive)
    weights = choose_decision_weights(scored, proba.mean(axis=0), METRICS["f1"])
    best = METRICS["f1"].score(replace(scored, predicted=(proba * weights).argmax(axis=1)))
    assert 1 - weights[positive] == pytest.approx(best / 2, abs=0.03)


def test_intervals_cover_small_and_large_amounts_alike():
    rng = np.random.default_rng(0)
    predicted = rng.uniform(1, 100, (2, 10_000))
    y = predicted * rng.gamma(9, 1 / 9, predicted.shape)
    low, high = conformal_intervals(predicted[0], y[0]).around(predicted[1], 0.9).T
    covered = (low <= y[1]) & (y[1] <= high)
    for rows in (predicted[1] < 50, predicted[1] >= 50):
        assert covered[rows].mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("coverage", [0, 1, 90, 0.99])
def test_a_coverage_that_cannot_be_promised_is_refused(coverage):
    bands = conformal_intervals(np.arange(20.0), np.arange(20.0) ** 1.1)
    with pytest.raises(WoodlotError, match="coverage"):
        bands.around(np.ones(1), coverage)
