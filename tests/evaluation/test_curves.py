import numpy as np
import pytest
from sklearn import metrics

from woodlot.evaluation.curves import RocCurve


@pytest.mark.parametrize("n_scores", [1, 2, 30, 10**6])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_roc_curve_has_the_points_of_scikit_learn(n_scores, is_weighted):
    rng = np.random.default_rng(0)
    is_positive, score = rng.random(500) < 0.3, rng.integers(0, n_scores, 500) / n_scores
    weights = rng.integers(0, 9, 500) / 8 if is_weighted else None
    (curve,) = RocCurve.of(True, [(is_positive, score, weights)]).curves
    expected = metrics.roc_curve(is_positive, score, sample_weight=weights)[:2]
    np.testing.assert_array_equal(curve, expected)
