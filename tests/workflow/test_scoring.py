import numpy as np
import polars as pl
import pytest
from scipy import stats

from woodlot.evaluation.metrics import METRICS, Scored
from woodlot.workflow.scoring import Replicates

MAE = METRICS["mae"]


def errors_of(sizes):
    return Scored(np.zeros(len(sizes)), sizes)


def test_one_set_of_rows_gets_the_textbook_interval():
    sizes = np.random.default_rng(0).random(20)
    score = Replicates.of([20]).score(errors_of(sizes), MAE)
    assert (score.low, score.high) == pytest.approx(
        stats.ttest_1samp(sizes, 0).confidence_interval()
    )


def test_folds_give_the_mean_and_sd_and_widen_the_interval():
    sizes = np.random.default_rng(0).random(100)
    folded, whole = (Replicates.of(n).score(errors_of(sizes), MAE) for n in ([20] * 5, [100]))
    by_fold = sizes.reshape(5, 20).mean(axis=1)
    assert (folded.mean, folded.sd) == pytest.approx((by_fold.mean(), by_fold.std(ddof=1)))
    assert folded.high - folded.low == pytest.approx(2 * (whole.high - whole.low))


def test_repeating_the_rows_of_a_group_does_not_narrow_the_interval():
    sizes = np.random.default_rng(0).random(40)
    once = Replicates.of([40]).score(errors_of(sizes), MAE)
    groups = pl.Series(np.repeat(np.arange(40), 9))
    repeated = Replicates.of([360], groups).score(errors_of(np.repeat(sizes, 9)), MAE)
    assert repeated.high - repeated.low > 0.6 * (once.high - once.low)


def test_a_small_steady_gain_is_clear_although_the_scores_overlap():
    sizes = np.random.default_rng(0).random(100) + 1
    gain = Replicates.of([50, 50]).gain(errors_of(sizes), errors_of(sizes * 1.01), MAE)
    assert 0 < gain.low < gain.mean == pytest.approx(0.01 * sizes.mean())


def test_a_perfect_score_is_not_a_certain_one():
    truth = np.arange(60) % 2
    score = Replicates.of([60]).score(Scored(truth, truth), METRICS["accuracy"])
    assert score.low == pytest.approx(stats.binomtest(60, 60).proportion_ci().low)
