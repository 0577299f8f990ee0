import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from woodlot.data.folds import make_folds
from woodlot.errors import WoodlotError

small_codes = st.lists(st.integers(0, 8), min_size=6, max_size=80).map(np.array)


@given(small_codes, st.integers(2, 6))
def test_stratified_folds_test_each_row_once_and_spread_each_class(y, n_folds):
    folds = make_folds(y, n_folds, stratify=True)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    assert all(sorted([*train, *test]) == list(range(len(y))) for train, test in folds)
    counts = np.array([np.bincount(y[test], minlength=9) for _, test in folds])
    assert np.ptp(counts, axis=0).max() <= 1


@given(small_codes)
def test_a_group_never_lies_on_both_sides(groups):
    assume(len(set(groups)) >= 3)
    folds = make_folds(groups, 3, stratify=False, groups=groups, repeats=2)
    assert len(folds) == 6
    assert all(not set(groups[train]) & set(groups[test]) for train, test in folds)


@given(small_codes)
def test_training_rows_are_earlier_than_test_rows(times):
    assume(len(set(times)) >= 4)
    folds = make_folds(times, 3, stratify=False, times=times)
    assert len(folds) == 3
    assert all(times[train].max() < times[test].min() for train, test in folds)


def test_groups_and_time_hold_together():
    groups, times = np.random.default_rng(0).integers(30, size=(2, 600))
    for train, test in make_folds(times, 4, stratify=False, groups=groups, times=times):
        assert times[train].max() < times[test].min()
        assert not set(groups[train]) & set(groups[test])


def test_rows_without_a_group_are_not_one_group():
    assert len(make_folds(np.zeros(5), 5, stratify=False, groups=["a", *[None] * 4])) == 5


def test_too_few_groups_are_refused():
    with pytest.raises(WoodlotError, match="2 groups cannot fill 3 folds"):
        make_folds(np.zeros(6), 3, stratify=False, groups=[0, 1] * 3)
