import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from woodlot.errors import WoodlotError
from woodlot.evaluation.intervals import corrected_interval
from woodlot.evaluation.metrics import Scored, get_metric, metrics_for


def score_all(scored, task):
    scores = {metric.name: metric.score(scored) for metric in metrics_for(task)}
    return {name: value for name, value in scores.items() if not np.isnan(value)}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_classes", "positive"), [(2, 0), (2, 1), (4, None)])
def test_class_metrics_match_scikit_learn(n_classes, positive, weighted):
    rng = np.random.default_rng(n_classes)
    truth = rng.integers(n_classes, size=200)
    proba = rng.dirichlet(np.ones(n_classes), size=200)
    predicted = proba.argmax(axis=1)
    weights = rng.uniform(size=200) if weighted else None
    weigh = {"sample_weight": weights}
    about = {"average": "macro"} if positive is None else {"pos_label": positive}
    ranked = proba[:, 1] if n_classes == 2 else proba

    scored = Scored(truth, predicted, proba, weights, positive)
    scores = score_all(scored, "multiclass")

    assert scores == pytest.approx(
        {
            "accuracy": sk.accuracy_score(truth, predicted, **weigh),
            "log_loss": sk.log_loss(truth, proba, **weigh),
            "roc_auc": sk.roc_auc_score(truth, ranked, multi_class="ovr", **weigh),
            "f1": sk.f1_score(truth, predicted, **about, **weigh),
            "mcc": sk.matthews_corrcoef(truth, predicted, **weigh),
            "precision": sk.precision_score(truth, predicted, **about, **weigh),
            "recall": sk.recall_score(truth, predicted, **about, **weigh),
        }
    )


@pytest.mark.parametrize("positive", [0, 1])
def test_average_precision_matches_scikit_learn_with_ties_and_weights(positive):
    rng = np.random.default_rng(0)
    truth, score, weights = rng.integers(2, size=200), rng.random(200).round(1), rng.random(200)
    scored = Scored(truth, truth, np.c_[1 - score, score], weights, positive)
    expected = sk.average_precision_score(
        truth == positive, scored.proba[:, positive], sample_weight=weights
    )
    assert score_all(scored, "binary")["average_precision"] == pytest.approx(expected)


def test_lift_is_the_top_tenths_rate_over_the_base_rate_and_1_for_a_constant():
    rng = np.random.default_rng(0)
    score = rng.random(200)
    truth = (rng.random(200) < score) * 1
    ranked, constant = (Scored(truth, truth, np.c_[1 - p, p]) for p in (score, np.full(200, 0.3)))
    expected = truth[np.argsort(-score)[:20]].mean() / truth.mean()
    assert score_all(ranked, "binary")["lift"] == pytest.approx(expected)
    assert score_all(constant, "binary")["lift"] == pytest.approx(1)


def test_regression_metrics_match_scikit_learn():
    truth, predicted, weights = np.random.default_rng(0).gamma(2, size=(3, 100))
    oracles = {
        "rmse": sk.root_mean_squared_error,
        "mae": sk.mean_absolute_error,
        "r2": sk.r2_score,
        "rmsle": sk.root_mean_squared_log_error,
    }
    assert score_all(Scored(truth, predicted, weights=weights), "regression") == pytest.approx(
        {name: oracle(truth, predicted, sample_weight=weights) for name, oracle in oracles.items()}
    )


def test_undefined_metrics_are_nan():
    assert set(score_all(Scored(-np.ones(3), np.zeros(3)), "regression")) == {"rmse", "mae"}
    one_class = Scored(np.zeros(3, int), np.zeros(3, int), np.full((3, 2), 0.5))
    assert not {"roc_auc", "recall", "lift"} & set(score_all(one_class, "binary"))


def test_metrics_are_found_as_people_type_them():
    assert get_metric("Log loss", "binary").name == "log_loss"
    assert get_metric("AUC", "multiclass").name == "roc_auc"
    with pytest.raises(WoodlotError, match="no metric 'rmse' for classification"):
        get_metric("rmse", "binary")


def test_the_interval_is_a_t_interval_widened_for_overlap():
    values = [0.8, 0.82, 0.79, 0.85, 0.81]
    plain = corrected_interval(values, 0.0)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (plain.low, plain.high) == pytest.approx(expected)
    wide = corrected_interval(values, 0.2)
    assert (wide.high - wide.low) / (plain.high - plain.low) == pytest.approx(1.5)
