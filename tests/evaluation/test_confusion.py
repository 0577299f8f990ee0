import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from woodlot import WoodlotError
from woodlot.evaluation import confusion_matrix


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc")), min_size=1))
def test_counts_and_metrics_match_scikit_learn(pairs):
    actual, predicted = map(list, zip(("a", "b"), ("c", "c"), *pairs, strict=True))

    averaged = confusion_matrix(actual, predicted)
    about_c = confusion_matrix(actual, predicted, positive="c")

    np.testing.assert_array_equal(averaged.counts, metrics.confusion_matrix(actual, predicted))
    assert averaged.mcc == pytest.approx(metrics.matthews_corrcoef(actual, predicted))
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(actual, predicted)
    assert (about_c.precision, about_c.recall) == pytest.approx((precision[2], recall[2]))
    assert averaged.f1 == pytest.approx(f1.mean())


def test_whole_numbers_and_floats_name_the_same_classes():
    matrix = confusion_matrix(pl.Series([0, 1, 1]), np.array([0.0, 1.0, 0.0]))

    assert matrix.counts.tolist() == [[1, 0], [1, 1]]
    assert matrix.positive == 1


def test_listed_classes_set_the_order_and_may_be_absent():
    matrix = confusion_matrix(["no", "yes"], ["yes", "yes"], classes=["yes", "maybe", "no"])

    assert matrix.counts.tolist() == [[1, 0, 0], [0, 0, 0], [1, 0, 0]]


def test_a_class_name_stays_text_in_a_notebook():
    html = confusion_matrix(["<b>", "x"], ["x", "x"])._repr_html_()

    assert "&lt;b&gt;" in html
    assert "<b>" not in html


@pytest.mark.parametrize(
    ("actual", "predicted", "options", "message"),
    [
        ([0, 1], [0], {}, "one prediction for each row"),
        ([0, None], [0, 1], {}, "missing in 1 of 2 rows"),
        (["0", "1"], [0, 1], {}, "Spell both the same way"),
        (["no", "yes"], ["no", "no"], {"positive": "yess"}, "Did you mean 'yes'"),
        ([0, 1], [0, 2], {"classes": [0, 1]}, "2 is not in `classes`"),
    ],
)
def test_bad_input_is_explained(actual, predicted, options, message):
    with pytest.raises(WoodlotError, match=message):
        confusion_matrix(actual, predicted, **options)


@pytest.mark.parametrize(
    ("actual", "positive"),
    [
        (["fraud", "legit", "legit"], "fraud"),
        (["Yes", "Yes", "No"], "Yes"),
        (["ja", "ja", "nein"], "ja"),
        (["да", "да", "нет"], "да"),
        ([True, True, False], True),
        ([1, 1, 0], 1),
        (["cat", "dog"], "dog"),
    ],
)
def test_the_positive_class_is_the_yes_or_else_the_rarer(actual, positive):
    assert confusion_matrix(actual, actual).positive == positive
