"""One row in plain Python, held to the batch path."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from woodlot import WoodlotError
from woodlot.errors import no_notices, notices_to
from woodlot.tables import Schema
from woodlot.tables.schema.row import conform_ordinary

TRAINING = {
    "count": [1, 2, 3, 4000],
    "flag": [0, 1, 1, 0],
    "price": [0.5, None, 2.25, 1.0],
    "single": np.array([0.1, 2.7, 3.3, 1e9], np.float32),
    "ratio": [np.inf, -np.inf, 0.5, 2.0],
    "german": ["1.234,5", "2", "3", "4"],
    "share": ["15%", "20%", "1%", "3%"],
    "wait": [timedelta(hours=n) for n in (1, 2, 30, 4)],
    "port": ["S", "Cobh", "S", "1.50"],
    "alley": ["Pave", None, "Pave", "True"],
    "zip": ["02134", "90210", "02134", "90210"],
    "name": ["a", "b", "c", "d"],
    "code": ["001", "002", "003", "004"],
    "day": ["31/01/2024", None, "01/02/2024", "02/02/2024"],
    "at": ["2024-01-31 10:00-08:00"] * 4,
}
with no_notices():
    SCHEMA = Schema((*Schema.settle(TRAINING)[0], *Schema.settle({"fee": [*range(20, 90)]})[0]))

WORDS = ["", " ", "NA", "nan", "?", "S", "s", "cobh.", "pave", "true", "O’Brien", "é", "a\nb", "1"]
NUMERALS = ["1.234", "-0", "0.125", "1,234", "2,5", "2134", "1.5", "15%", "inf", "1e3", "٣"]
OTHERS = [None, np.nan, pd.NA, pd.NaT, np.float32(0.1), np.int64(3), Decimal("1.5"), 2**70, [1]]
MOMENTS = st.datetimes(timezones=st.sampled_from([None, None, UTC])) | st.dates()
NUMBERS = st.one_of(
    st.floats(),
    st.floats(-9, 9),
    st.integers(-5, 5_000),
    st.booleans(),
    st.decimals(-2_000, 2_000, places=3).map(str),
    st.sampled_from(NUMERALS),
)
DATES = MOMENTS | MOMENTS.map(str) | st.sampled_from(["2024-02-30", "01/02/2024", 45322])
TEXTS = st.sampled_from(WORDS + NUMERALS) | st.text(max_size=4) | st.integers(0, 3_000)
ANY = NUMBERS | DATES | TEXTS | st.sampled_from(OTHERS)
USUAL = {"number": NUMBERS, "date": DATES, "text": TEXTS, "category": TEXTS}


def outcome(read):
    told = []
    try:
        with notices_to(told.append):
            return [(type(value), value) for value in read()], sorted(told)
    except WoodlotError as error:
        return str(error), None


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(SCHEMA.names), min_size=1, max_size=3, unique=True), st.data())
def test_a_row_gives_the_values_notices_and_errors_of_a_batch(names, data):
    cells = (data.draw(data.draw(st.sampled_from([USUAL[SCHEMA[n].kind], ANY]))) for n in names)
    row = dict(zip(names, cells, strict=True))

    def in_a_batch():
        values = SCHEMA.select(names).conform([row]).row(0)
        return [float(value) if isinstance(value, int) else value for value in values]

    assert outcome(lambda: SCHEMA.conform_row(row, names)) == outcome(in_a_batch)


def test_ordinary_cells_need_no_batch(notices):
    row = {"count": 3, "price": "7.925", "port": "Q", "zip": 2134, "name": None, "flag": True}
    row |= {"day": date(2024, 1, 31), "at": "2024-01-31T10:00", "alley": "pave"}

    values = conform_ordinary(row, SCHEMA.select(row).columns)

    days = [datetime(2024, 1, 31), datetime(2024, 1, 31, 10)]
    assert list(values.values()) == [3.0, 7.925, "Q", "02134", None, 1.0, *days, "Pave"]
    assert [notice.split()[1] for notice in notices] == ["'port'", "'name'"]


def test_a_key_is_matched_or_missed_as_a_header_is():
    assert SCHEMA.conform_row({"Count": 3, "tags": ["a"]}, ["count"]) == [3.0]
    assert "no column 'count'" in outcome(lambda: SCHEMA.conform_row({"x": 1}, ["count"]))[0]


def test_an_ambiguous_number_follows_the_rows_other_numbers():
    told = outcome(
        lambda: SCHEMA.conform_row({"count": "0.000", "wait": "1.000"}, ["count", "wait"])
    )
    assert "as in the other columns" in told[1][0]
