import runpy
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from sklearn.linear_model import LinearRegression

from woodlot.evaluation import cross_validate
from woodlot.evaluation.intervals import Replicates
from woodlot.evaluation.metrics import METRICS, Scored

MAE, RECALL = METRICS["mae"], METRICS["recall"]
SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "interval_coverage.py"))


def errors_of(sizes):
    return Scored(np.zeros(len(sizes)), sizes)


def width(score):
    return score.high - score.low


@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_well_behaved_errors_get_about_the_textbook_interval(n_rows):
    sizes = np.random.default_rng(0).random(n_rows)
    score = Replicates.of([n_rows]).score(errors_of(sizes), MAE)
    low, high = stats.ttest_1samp(sizes, 0).confidence_interval()
    assert (score.low, score.high) == pytest.approx((low, high), abs=0.12 * (high - low))


@pytest.mark.parametrize(("hits", "n_positives"), [(12, 12), (9, 12), (1, 12), (40, 50)])
def test_recall_gets_the_mid_p_binomial_interval(hits, n_positives):
    truth, predicted = (np.arange(400) < n_positives) * 1, (np.arange(400) < hits) * 1

    def mid_p(rate):
        return stats.binom.sf([hits - 1, hits], n_positives, rate).mean()

    score = Replicates.of([400]).score(Scored(truth, predicted), RECALL)

    assert score.low == pytest.approx(optimize.brentq(lambda p: mid_p(p) - 0.025, 0, 1), abs=0.03)
    if hits < n_positives:
        assert mid_p(score.high) == pytest.approx(0.975, abs=0.025)


def test_twelve_of_twelve_show_no_more_than_they_can():
    truth = (np.arange(1000) % 84 == 0) * 1
    scored = Scored(truth, truth, np.c_[1 - truth, truth] * 0.98 + 0.01)
    for sizes in ([1000], [200] * 5):
        scores = Replicates.of(sizes).scores(scored, "binary")
        assert scores["recall"].mean == 1
        assert max(scores[name].low for name in ("recall", "precision")) < 0.8
        assert scores["roc_auc"].low < 0.95


def test_a_long_table_gets_hanley_and_mcneils_error_for_auc():
    rng = np.random.default_rng(0)
    truth = np.arange(40_000) % 2
    score = stats.norm.cdf(rng.normal(truth))
    found = Replicates.of([40_000]).scores(Scored(truth, truth, np.c_[1 - score, score]), "binary")
    auc = found["roc_auc"].mean
    error = np.sqrt((auc / (2 - auc) + 2 * auc**2 / (1 + auc) - 2 * auc**2) / 20_000)
    assert width(found["roc_auc"]) == pytest.approx(2 * 1.96 * error, rel=0.15)
    for each in (found["roc_auc"], found["average_precision"]):
        assert each.mean - each.low == pytest.approx(width(each) / 2, rel=0.2)


def test_folds_give_the_mean_and_sd():
    sizes = np.random.default_rng(0).random(100)
    folded = Replicates.of([20] * 5).score(errors_of(sizes), MAE)
    by_fold = sizes.reshape(5, 20).mean(axis=1)
    assert (folded.mean, folded.sd) == pytest.approx((by_fold.mean(), by_fold.std(ddof=1)))


def test_repeating_the_rows_of_a_group_does_not_narrow_the_interval():
    sizes = np.random.default_rng(0).random(40)
    once = Replicates.of([40]).score(errors_of(sizes), MAE)
    groups = pl.Series(np.repeat(np.arange(40), 9))
    repeated = Replicates.of([360], groups).score(errors_of(np.repeat(sizes, 9)), MAE)
    assert width(repeated) == pytest.approx(width(once), rel=0.1)


def test_repeated_folds_do_not_narrow_the_interval():
    X, y = SIMULATION["normal_errors"](np.random.default_rng(0), 200)
    once, often = (cross_validate(LinearRegression(), X, y, repeats=n).scores for n in (1, 6))
    assert width(often["mae"]) == pytest.approx(width(once["mae"]), rel=0.1)


def test_one_group_says_nothing_of_others():
    score = Replicates.of([50], pl.Series([7] * 50)).score(errors_of(np.arange(50.0)), MAE)
    assert (score.low, score.high) == MAE.bounds


def test_forward_in_time_the_interval_spans_the_periods_and_stays_above_zero():
    rng = np.random.default_rng(0)
    sizes = np.repeat([30e3, 35e3, 40e3, 50e3, 300e3], 500) * rng.uniform(0.9, 1.1, 2500)
    score = Replicates.of([500] * 5, drifts=True).score(errors_of(sizes), METRICS["rmse"])
    assert (score.low, score.high) == pytest.approx((30e3, 300e3), rel=0.02)


def test_a_small_steady_gain_is_clear_although_the_scores_overlap():
    sizes = np.random.default_rng(0).random(100) + 1
    gain = Replicates.of([50, 50]).gain(errors_of(sizes), errors_of(sizes * 1.01), MAE)
    assert 0 < gain.low < gain.mean == pytest.approx(0.01 * sizes.mean())


@pytest.mark.parametrize(("n_fixed", "is_clear"), [(3, False), (9, True)])
def test_a_gain_in_accuracy_is_clear_when_the_sign_test_says_so(n_fixed, is_clear):
    truth = np.arange(300) % 2
    worse = np.where(np.arange(300) < n_fixed, 1 - truth, truth)
    gain = Replicates.of([300]).gain(
        Scored(truth, truth), Scored(truth, worse), METRICS["accuracy"]
    )
    assert (gain.low > 0) == (stats.binomtest(n_fixed, n_fixed).pvalue < 0.05) == is_clear


@pytest.mark.parametrize(("case", "size"), [("rare_class", 12), ("lognormal_errors", 1)])
@pytest.mark.parametrize("holdout", [False, True])
def test_the_interval_covers_the_score_on_new_rows(case, size, holdout):
    draw = partial(SIMULATION[case], size)
    shares = SIMULATION["coverage"](draw, holdout, n_simulations=40, n_new_rows=20_000)
    assert min(shares.values()) >= 0.85
