from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from woodlot import WoodlotError, read_table
from woodlot.tables import Column, Schema

SPELLINGS = [
    (["12", "12.0", "7.6e1", " 5 ", "１２", "+3"], [12, 12, 76, 5, 12, 3]),
    (["12,5", "3", "-0,25"], [12.5, 3, -0.25]),
    (["1,234.5", "1,000", "2"], [1234.5, 1000, 2]),
    (["1.234,5", "1.000", "2,5"], [1234.5, 1000, 2.5]),
    (["1 234,5", "1\u00a0000", "1\u202f000\u202f000"], [1234.5, 1000, 1e6]),
    (["1'234.5", "12,34,567"], [1234.5, 1234567]),
    (["$5", "$ 10", "-$1,200.50", "$-3", "($4)"], [5, 10, -1200.5, -3, -4]),
    ([" $-   ", " $1,200.50 ", "($4.25)"], [0, 1200.5, -4.25]),
    (["5,5 €", "1.200,00 €"], [5.5, 1200]),
    (["15%", "29 %", "1.1%", "-0.5%"], [0.15, 0.29, 0.011, -0.005]),
    (["−5", "(12.5)", "7-", "1e-3"], [-5, -12.5, -7, 0.001]),
    (["1,5E+03", "2,25"], [1500, 2.25]),
    (["1.234", "2.500"], [1.234, 2.5]),
    (["20240103", "20240104"], [20240103, 20240104]),
    (["9007199254740993", "n/a", "1"], [9007199254740993, None, 1]),
    (["1000000000.25", "1000000000.5"], [1000000000.25, 1000000000.5]),
    (["1", "", "n/a", "NaN", "?", "#DIV/0!", "NA", " ", "null", "-"], [1] + [None] * 9),
]


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize(("cells", "numbers"), SPELLINGS)
def test_numbers_are_read_at_training_and_later(table, cells, numbers, repeats):
    source = table(x=cells * repeats)
    trained, _ = Schema.settle({"x": [0.5, 1e16]})

    assert read_table(source)["x"].to_list() == numbers * repeats
    whole, _ = Schema.settle({"x": [1, 2**60]})
    assert whole.conform(source)["x"].to_list() == numbers * repeats
    assert trained.conform(source)["x"].to_list() == [n and float(n) for n in numbers] * repeats


def test_whole_numbers_are_integers_however_they_are_spelled(table):
    typed = read_table(table(a=["1.0", "2.0", ""], b=["1", "2", "3"], c=["1", "2.5", "3"]))

    assert typed.dtypes[:3] == [pl.Int64, pl.Int64, pl.Float64]


def test_a_fraction_in_a_whole_number_column_is_not_rounded(table):
    schema, _ = Schema.settle({"age": [20, 30]})

    assert schema.conform(table(age=["34.5", "2"]))["age"].to_list() == [34.5, 2]


def test_a_few_strays_are_missing_and_told(table, notices):
    cells = [str(number) for number in range(60)]
    cells[6], cells[20], cells[30] = "*", "about 76", "inf"

    values = read_table(table(age=cells))["age"]

    assert values.to_list() == [None if i in (6, 20, 30) else i for i in range(60)]
    [notice] = notices
    assert all(part in notice for part in ("'age'", "3 cells", "row 7", "'*'"))


def test_infinity_in_a_frame_is_missing_and_told(notices):
    typed = read_table({"x": [1.5, float("inf"), float("nan")]})

    assert typed["x"].to_list() == [1.5, None, None]
    assert "1 cell" in notices[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["1248 CC", "1498 CC"],
        ["19M", "14M"],
        ["10,000+", "500+"],
        ["22:20", "05:50"],
        ["Aug-62", "Mar-41"],
        ["1.0.0", "2.1.10"],
        ["113803", "PC 17599", "373450", "A/5 21171"],
        ["$5", "€5"],
        ["02134", "90210"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["0", "1", "2"] * 40 + ["3+"] * 5,
        ["0", "1", "2"] * 50 + ["3+"],
        ["1", "2", "3"] * 50 + ["<1", ">= 4"],
        ["10²", "5³"],
    ],
)
def test_what_is_more_than_a_number_stays_text(table, cells):
    assert read_table(table(x=cells))["x"].to_list() == cells


def test_other_columns_settle_a_doubtful_mark(table):
    assert read_table(table(x=["1,234"], other=["2,5"]))["x"].to_list() == [1.234]
    assert read_table(table(x=["1,234"], other=["2.5"]))["x"].to_list() == [1234]
    assert read_table(table(x=["1.234"], other=["2,5"]))["x"].to_list() == [1234]


def test_without_evidence_the_option_is_asked_for(table, file, workbook):
    doubtful = [table(x=["1,234"]), file("x;y\n1.234;a\n2.345;b\n"), workbook(a=[["x"], ["1.234"]])]
    for source in doubtful:
        with pytest.raises(WoodlotError, match=r"'x'.*--decimal"):
            read_table(source)

    assert [read_table(source, decimal=",")["x"][0] for source in doubtful] == [1.234, 1234, 1234]
    assert [read_table(source, decimal=".")["x"][0] for source in doubtful] == [1234, 1.234, 1.234]


def test_a_workbooks_own_numbers_are_never_in_doubt(workbook):
    path = workbook(a=[["x", "y"], [1.234, "2,5"], [5.678, "3,5"]])

    assert read_table(path, decimal=",").rows() == [(1.234, 2.5), (5.678, 3.5)]


def test_a_row_reads_alone_as_it_did_in_training(table):
    columns = {"us": ["1,234", "1,234.5"], "de": ["1.234", "1.234,5"], "also": ["2,5", "3"]}
    schema, typed = Schema.settle(table(**columns))

    alone = schema.conform(table(**{name: cells[:1] for name, cells in columns.items()}))

    assert alone.row(0) == typed.row(0) == (1234, 1234, 2.5, "k0")


def test_a_later_file_has_its_own_spelling(table):
    schema, _ = Schema.settle(table(a=["1,234.5"], b=["0.5"]))

    assert schema.conform(table(a=["1,234"], b=["0,5"])).row(0) == (1.234, 0.5, "k0")


def test_whole_amounts_keep_their_thousands_when_other_columns_are_respelled(table):
    schema, _ = Schema.settle(table(price=["12.500 €", "950 €"], rate=["0,5", "1,5"]))

    later = schema.conform(table(price=["33.489 €"] * 3, rate=["0.5"] * 3))

    assert later.row(0) == (33_489, 0.5, "k0")


def test_a_file_whose_column_has_no_number_is_refused(file):
    schema, _ = Schema.settle({"weight": [1, 2]})

    with pytest.raises(WoodlotError, match=r"'weight'.*row 1 is '3 kg'"):
        schema.conform(file("weight\n" + "3 kg\n" * 5))


@pytest.mark.parametrize("factor", [100, 0.01, -100])
@pytest.mark.parametrize("n_changed", [1, 30, 300])
def test_numbers_in_another_unit_are_counted(notices, factor, n_changed):
    charges = np.random.default_rng(0).uniform(20, 90, 300)
    schema, _ = Schema.settle({"charge": charges})
    charges[-n_changed:] *= factor

    schema.conform({"charge": charges})
    schema.conform_row({"charge": charges[-1]}, ["charge"])

    assert f"'charge' has {n_changed} cell" in notices[0]
    assert ["another unit" in notice for notice in notices] == [True, True]


def test_long_tails_trends_and_zeros_are_in_range(notices):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "signed": rng.normal(size=4_000),
            "skewed": rng.lognormal(0, 2, 4_000),
            "growing": np.arange(4_000.0) + 1,
            "stock": np.r_[rng.uniform(50, 60, 1_000), np.zeros(3_000)],
        }
    )

    Schema.settle(table[:1_000])[0].conform(table[1_000:])

    assert notices == []


@pytest.mark.parametrize("labels", [["0", "1"], ["0.0", "1.0"], ["True", "False"], ["01", "02"]])
def test_labels_are_spelled_as_the_user_had_them(table, labels):
    schema, typed = Schema.settle(table(y=labels))

    assert schema["y"].spell(typed["y"]).cast(pl.String).to_list() == labels


def test_after_whole_numbers_a_lone_mark_groups_thousands(file):
    schema, _ = Schema.settle(file("spent,key\n109.0,a\n1889.0,b\n"))

    for cell in ("1.889", "1,889"):
        assert schema.conform(file(f"spent;key\n109;a\n{cell};b\n"))["spent"][1] == 1889


def test_a_point_that_means_missing_is_no_evidence(table):
    with pytest.raises(WoodlotError, match="--decimal"):
        read_table(table(x=["1,234"], other=["."], more=["n.a."]))
    assert (
        read_table(table(x=["1,234", "2"], other=[".", "7"], more=["n.a.", "0,5"]))["x"][0] == 1.234
    )


@pytest.mark.parametrize(
    ("trained", "later", "told"),
    [
        (["15%", "40%"], ["15", "20"], "without a % sign"),
        (["15%", "40%"], ["15%", "20"], "without a % sign"),
        (["15%", "40%"], ["90%", "0"], None),
        (["$1000", "$5"], ["€1000"], "in €, where training had $"),
        (["$1000", "$5"], ["$7", "£1000"], "in £"),
        (["$1000", "$5"], ["1000"], None),
        (["1000", "5"], ["$1000"], None),
    ],
)
def test_a_change_of_sign_is_told(table, notices, trained, later, told):
    schema, _ = Schema.settle(table(x=trained))
    notices.clear()

    schema.select(["x"]).conform(table(x=later))

    assert [told in notice for notice in notices] == ([True] if told else [])


def test_stored_fractions_are_the_trained_percentages(file, workbook, notices):
    schema, _ = Schema.settle({"x": ["15%", "40%"]})
    notices.clear()

    for later in ({"x": [0.15, 0.5]}, workbook(a=[["x", "y"], [0.15, 1], [0.5, 2]])):
        assert schema.conform(later)["x"].to_list() == [0.15, 0.5]
    assert notices == []
    schema.conform({"x": [15]})
    schema.conform(file("x,y\n0.5,1\n"))
    assert ["% sign" in notice for notice in notices] == [True, True]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$67,349 ", "$0"], [67349, 0]),
        (["£1,200", "£3,450"], [1200, 3450]),
        (["€12,500", "€9,999"], [12500, 9999]),
        (["950 €", "12.500 €"], [950, 12500]),
        (["1.859 €", "1.729 €"], [1.859, 1.729]),
        (["950", "1,250", "12,345"], [950, 1250, 12345]),
        (["$3.459", "$23.125"], [3.459, 23.125]),
    ],
)
def test_thousands_that_a_person_sees_at_a_glance_are_read(table, cells, numbers):
    schema, typed = Schema.settle(table(x=cells))

    assert typed["x"].to_list() == numbers
    assert schema.conform(table(x=cells[:1]))["x"][0] == numbers[0]


@pytest.mark.parametrize("cells", [["1,859 €", "1,729 €"], ["2", "1,250"], ["12,345", "45,000"]])
def test_three_decimals_that_may_be_real_are_not_guessed(table, cells):
    with pytest.raises(WoodlotError, match="--decimal"):
        read_table(table(x=cells))


@pytest.mark.parametrize(
    ("trained", "usual", "typo", "number"),
    [
        (["1,234.5"], "1,234", "12,5", 1234),
        (["1.234,5"], "1.234", "12.5", 1234),
        ([1.5], "1.234", "12,5", 1.234),
    ],
)
def test_a_typo_does_not_rescale_its_neighbours(table, trained, usual, typo, number):
    schema, _ = Schema.settle({"x": trained})

    assert schema.conform(table(x=[usual] * 30 + [typo]))["x"].to_list() == [number] * 30 + [12.5]
    with pytest.raises(WoodlotError, match=f"'{typo}' has a decimal"):
        schema.conform(table(x=[usual] * 5 + [typo]))


def test_a_typo_in_another_column_rescales_nothing(table):
    counts = ["3", "4", "5", "6", "7,5"]
    schema, _ = Schema.settle(table(x=["1,234.5"], n=["2"]))

    assert schema.conform(table(x=["1,234"] * 5, n=counts))["x"].to_list() == [1234] * 5
    assert read_table(table(x=["1.234"] * 5, n=counts))["x"].to_list() == [1.234] * 5


def test_a_word_among_python_floats_does_not_rescale_them():
    schema, _ = Schema.settle({"x": ["1.234,5"]})

    assert schema.conform({"x": [1.234, 2.345, "?"]})["x"].to_list() == [1.234, 2.345, None]


@pytest.mark.parametrize(
    "codes",
    [
        ["038.9", "38.9", "401.1"],
        ["250.0", "250.00", "250.01"],
        ["714", "714.0", "714.00"],
        [*map(str, range(1, 60)), "12B", "7M"],
        ["3.1", "3.9", "3.10", "3.11"],
        ["01", "01.3", "01.31", "10.1"],
        ["1E2", "10E1", "2E1"],
        ["20-", "25-", "30-"],
        [str(900_000_000_000_000_000 + n) for n in range(5)],
        [*map(str, range(400, 460)), "V57", "E885"],
        [*map(str, range(1, 23))] * 2 + ["X", "Y"],
        [*map(str, range(100, 150)), "refund", "other"],
    ],
)
def test_codes_that_numbers_would_merge_stay_apart(table, codes):
    schema, typed = Schema.settle(table(x=codes * 10))

    assert typed["x"].to_list() == codes * 10
    assert schema.conform(table(x=codes))["x"].to_list() == codes


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "1.50", "2.25", "3"],
        ["7.9", "7.90", "4.2", "20"],
        ["7.2", "7.20", "4.8", "4.80"],
        ["$9.9", "$9.90", "$4.2"],
        [f"{n}.9{zero}" for n in range(1, 9) for zero in ("", "0")],
        ["12", "12.0", "7", "0.0", "0.00"],
        ["007.5", "012.3"],
        ["12-", "30", "7-"],
    ],
)
def test_one_amount_in_two_formats_stays_a_number(table, cells):
    numbers = [-float(cell[:-1]) if "-" in cell else float(cell.strip("$")) for cell in cells]

    assert read_table(table(x=cells * 10))["x"].to_list() == numbers * 10


def test_long_keys_stay_apart_in_a_frame_and_nanoseconds_stay_numbers():
    keys = [2**60 + n for n in range(5)] * 3
    nanoseconds = [1_700_000_000_000_000_001 + n * 10**9 for n in range(15)]

    typed = read_table(pd.DataFrame({"key": keys, "tick": nanoseconds}))

    assert typed["key"].to_list() == list(map(str, keys))
    assert typed["tick"].to_list() == nanoseconds


def test_a_recurring_word_among_measurements_is_still_a_stray(table):
    cells = [f"{n / 7:.2f}" for n in range(200)] + ["ND"] * 6

    assert read_table(table(x=cells))["x"].null_count() == 6


def test_recurring_bounds_keep_their_ends(table):
    schema, typed = Schema.settle(table(x=[*map(str, range(1, 200)), *["<0.5", ">200"] * 3]))

    assert typed["x"][-2:].to_list() == [0.5, 200]
    assert schema.conform(table(x=["< 0.5"]))["x"][0] == 0.5


def test_the_two_infinities_lie_beyond_the_other_numbers(table):
    numbers = [0.0, 10.0, np.inf, -np.inf, np.nan] * 4
    for source in ({"x": numbers}, table(x=list(map(str, numbers)))):
        schema, typed = Schema.settle(source)

        assert typed["x"].to_list() == [0, 10, 11, -1, None] * 4
        assert schema.select(["x"]).conform({"x": ["-Infinity", "Inf"]})["x"].to_list() == [-1, 11]


def test_a_narrow_float_is_the_decimal_that_it_prints_as():
    singles = np.array([0.1, 19.99], np.float32)
    narrow, typed = Schema.settle({"x": singles})
    wide, _ = Schema.settle({"x": [0.1, 19.99]})

    assert typed["x"].to_list() == [0.1, 19.99]
    assert narrow.conform({"x": singles.astype(float)}).equals(typed)
    for later in (singles, list(singles), pd.Series(singles, dtype="Float32")):
        assert wide.conform({"x": later}).equals(typed)


def test_a_column_saved_before_floats_had_a_width_takes_them_exactly():
    singles = np.array([0.1], np.float32)

    assert Schema((Column("x", "number"),)).conform({"x": singles}).item() == float(singles[0])


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("2 days 07:33:20", 200_000),
        ("-1 days +22:58:19.500000", -3_700.5),
        ("1 day, 0:00:01", 86_401),
        ("P2DT7H33M20S", 200_000),
        ("-PT1H1M40.5S", -3_700.5),
        ("55:33:20", 200_000),
    ],
)
def test_durations_are_seconds(table, cell, seconds):
    trained, _ = Schema.settle({"x": pd.to_timedelta([1], unit="s")})

    assert read_table(table(x=[cell]))["x"][0] == trained.conform(table(x=[cell])).item() == seconds


def test_whole_days_are_counted_in_days(table):
    schema, typed = Schema.settle(table(x=["1 day", "30 days"]))

    assert typed["x"].to_list() == [1, 30]
    assert schema.select(["x"]).conform({"x": pd.to_timedelta([36], unit="h")}).item() == 1.5


def test_durations_match_a_category_of_their_text():
    spans = [timedelta(hours=1), timedelta(minutes=90)] * 2
    schema, typed = Schema.settle({"x": list(map(str, spans))})

    assert schema.conform({"x": spans}).equals(typed)
