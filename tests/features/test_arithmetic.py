"""Date parts and row arithmetic, against plain Python."""

from datetime import datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from woodlot.errors import WoodlotError
from woodlot.features import Arithmetic, CountValue, Cross, DatePart

moments = st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1))


def apply(step, **columns):
    return step.fit_transform(pl.DataFrame(columns))[step.output()].to_list()


@given(moments, moments)
def test_date_parts_and_gaps(moment, other):
    expected = {
        "year": moment.year,
        "month": moment.month,
        "day of month": moment.day,
        "weekday": moment.isoweekday(),
        "day of year": moment.timetuple().tm_yday,
        "hour": moment.hour,
        "minute of day": 60 * moment.hour + moment.minute,
        "day": (moment - datetime(1970, 1, 1)).days,
    }
    for part, value in expected.items():
        assert apply(DatePart("at", part), at=[moment, None]) == [value, None]
    gap = apply(Arithmetic(["a", "b"], "difference"), a=[moment], b=[other])
    assert gap == pytest.approx([(moment - other).total_seconds() / 86_400], abs=1e-9)


@pytest.mark.parametrize(
    ("operation", "name", "expected"),
    [
        ("sum", "a + b", [9, 4, 2, None]),
        ("difference", "a - b", [3, 4, None, None]),
        ("product", "a × b", [18, 0, None, None]),
        ("ratio", "a / b", [2, None, None, None]),
    ],
)
def test_arithmetic_with_missing_values_and_zeros(operation, name, expected):
    step = Arithmetic(["a", "b"], operation)

    assert apply(step, a=[6, 4, None, None], b=[3.0, 0.0, 2.0, float("nan")]) == expected
    assert step.output() == name


def test_counts_and_crosses():
    table = {"a": ["yes", "no", None], "b": ["yes", None, None], "c": [1.0, 2.5, None]}

    assert apply(CountValue(["a", "b"], "yes"), **table) == [2, 0, 0]
    assert apply(CountValue(["a", "b", "c"]), **table) == [0, 1, 3]
    assert apply(Cross(["a", "c"]), **table) == ["yes & 1", "no & 2.5", "missing & missing"]


@pytest.mark.parametrize("step", [Arithmetic(["a", "b"]), DatePart("a", "year")])
def test_text_is_refused_by_name(step):
    with pytest.raises(WoodlotError, match="'a' does not hold"):
        apply(step, a=["x"], b=[1])
