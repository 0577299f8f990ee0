import numpy as np
import pytest

from woodlot.blend.design import Design


@pytest.mark.parametrize(("n_rare", "is_sparse"), [(3, False), (200, True)])
def test_a_design_computes_as_its_dense_matrix_does(n_rare, is_sparse):
    rng = np.random.default_rng(0)
    values = np.c_[rng.normal(2, 1, (1000, 4)), rng.random((1000, n_rare)) < 0.02]
    design, centre = Design.of(values)
    rows = rng.random(1000) < 0.7
    design, dense = design.take(rows), (values - centre)[rows]
    coefficients, errors = rng.normal(size=(4 + n_rare, 3)), rng.normal(size=(len(dense), 3))
    aim, weights = errors[:, 0], rng.random(len(dense))

    assert (design.sparse is not None) == is_sparse
    np.testing.assert_allclose(design.times(coefficients), dense @ coefficients)
    np.testing.assert_allclose(design.products(errors), dense.T @ errors)
    means, gram, pull = design.moments(aim, weights)
    expected = np.cov(np.c_[dense, aim].T, aweights=weights, ddof=0) * weights.sum()
    np.testing.assert_allclose(means, np.average(dense, axis=0, weights=weights))
    np.testing.assert_allclose(np.c_[gram, pull], expected[:-1], atol=1e-9)
