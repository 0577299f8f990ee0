import numpy as np
import pytest
from sklearn import metrics

from woodlot import WoodlotError
from woodlot.evaluation import cost_curve, gains_curve, precision_recall_curve

RNG = np.random.default_rng(0)
SCORE = RNG.random(500) ** 2
ACTUAL = RNG.random(500) < SCORE


@pytest.mark.parametrize("decimals", [1, 9])
def test_precision_and_recall_match_scikit_learn(decimals):
    score = SCORE.round(decimals)
    precision, recall, cutoffs = metrics.precision_recall_curve(ACTUAL, score)

    curve = precision_recall_curve(ACTUAL, score)

    np.testing.assert_allclose(curve.points.precision, precision[::-1])
    np.testing.assert_allclose(curve.points.recall, recall[::-1])
    np.testing.assert_allclose(curve.points.cutoffs[1:], cutoffs[::-1])
    assert curve.average_precision == pytest.approx(metrics.average_precision_score(ACTUAL, score))
    for row in curve.table.iter_rows(named=True):
        assert row["precision"] == pytest.approx(ACTUAL[score >= row["cutoff"]].mean())


def test_gains_are_what_the_top_rows_hold():
    order = np.argsort(-SCORE)
    table = gains_curve(ACTUAL, SCORE).table

    assert table["rows"].to_list() == [5, 25, 50, 100]
    for row in table.iter_rows(named=True):
        top = order[: int(row["rows"])]
        assert (row["caught"], row["cutoff"]) == (ACTUAL[top].sum(), SCORE[top].min())
        assert row["lift"] == pytest.approx(ACTUAL[top].mean() / ACTUAL.mean())


def test_tied_rows_gain_nothing_from_their_order():
    curve = gains_curve(np.arange(100) < 10, np.full(100, 0.1))

    np.testing.assert_allclose(curve.table["lift"], 1)
    assert "hold 10% of the class" in str(curve)


def test_costs_match_counting_the_errors():
    def cost_at(cutoff):
        flagged = cutoff <= SCORE
        return np.mean(1 * (flagged & ~ACTUAL) + 5 * (~flagged & ACTUAL))

    curve = cost_curve(ACTUAL, SCORE, cost=(1, 5))

    np.testing.assert_allclose(curve.table["cost"], [*map(cost_at, curve.table["cutoff"])])
    assert cost_at(curve.best_cutoff) == min(map(cost_at, SCORE))
    assert "break-even cut-off of 0.1667" in str(curve)


def test_flagging_nothing_can_be_cheapest():
    assert "flagging no row" in str(cost_curve([0, 1, 0], [0.9, 0.5, 0.1], cost=(9, 1)))


@pytest.mark.parametrize("cost", [5, (1, 0), (1, np.nan), ("1", "5"), (1, 2, 3)])
def test_a_bad_cost_is_explained(cost):
    with pytest.raises(WoodlotError, match="two numbers above 0"):
        cost_curve(ACTUAL, SCORE, cost=cost)
