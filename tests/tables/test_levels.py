import re
import unicodedata

import pandas as pd
import polars as pl
import pytest

from woodlot import read_table
from woodlot.tables import Schema
from woodlot.tables.parse import levels


def test_na_and_none_among_text_are_levels(table):
    typed = read_table(table(x=["NA", "None", "DE", "", "?", "#N/A", "  "]))

    assert typed["x"].to_list() == ["NA", "None", "DE", None, None, None, None]


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("Male", " male "),
        ("TRUE", "true"),
        ("1", "1.0"),
        ("Yes", "YES."),
        ("No", "no"),
        ("McDonald", "MCDONALD"),
    ],
)
def test_spellings_merge_into_the_commonest(table, notices, usual, other):
    typed = read_table(table(x=[other] * 4 + [usual] * 6 + ["else"] * 9))

    assert typed["x"].to_list() == [usual] * 10 + ["else"] * 9
    assert f"{other.strip()!r} as {usual!r}" in notices[0]


def test_unicode_forms_are_one_in_levels_and_in_text(table):
    typed = read_table(table(x=["Zoë", "Zoe\u0308"], name=["Zoe\u0308\u00a0A\0", "B"]))

    assert typed.drop("key").rows() == [("Zoë", "Zoë A"), ("Zoë", "B")]


@pytest.mark.parametrize(
    "codes",
    [
        ["a", "A"],
        ["Aa", "AA", "aa"],
        ["01", "001"],
        ["xKq7p2", "xkq7p2"],
        ["aB3x", "Ab3X"],
        ["AABBCC", "AaBbCc", "aabbcc"],
    ],
)
def test_frequent_codes_stay_apart(table, codes):
    schema, typed = Schema.settle(table(x=codes * 5))

    assert typed["x"].to_list() == codes * 5
    assert schema.conform(table(x=codes))["x"].to_list() == codes


def test_a_rare_slip_of_case_in_a_code_is_merged(table):
    assert set(read_table(table(x=["M"] * 50 + ["m"] + ["F"] * 50))["x"]) == {"M", "F"}


@pytest.mark.parametrize("n_codes", [3, 6_000])
def test_codes_get_their_zeros_back(table, n_codes):
    schema, typed = Schema.settle(table(zip=[f"{2134 + i:05}" for i in range(n_codes)] * 2))

    assert typed["zip"][0] == "02134"
    for later in (table(zip=["2134"]), {"zip": [2134], "key": ["k"]}, {"zip": 2134.0, "key": "k"}):
        assert schema.conform(later)["zip"].to_list() == ["02134"]


def test_later_values_match_in_any_format(notices):
    schema, _ = Schema.settle({"flag": ["TRUE", "FALSE"] * 3, "code": ["1.50", "x", "7"] * 2})
    later = [
        {"flag": [True, False], "code": [1.5, 7.0]},
        {"flag": [1, 0], "code": ["1.5", "7.0"]},
        {"flag": [" true", "ｆａｌｓｅ"], "code": ["1.50", "07"]},
    ]

    for frame in later:
        assert schema.conform(frame).rows() == [("TRUE", "1.50"), ("FALSE", "7")]
    assert notices == []


def test_an_unseen_level_is_kept_and_counted(table, notices):
    schema, _ = Schema.settle({"port": ["S", "C"] * 3})

    assert schema.conform(table(port=["S", "Q", "Q", "NA"]))["port"][1:].to_list() == [
        "Q",
        "Q",
        "NA",
    ]
    assert all(part in notices[0] for part in ("'port'", "3 cells", "row 2", "'Q'"))


def test_na_in_a_file_is_the_blank_that_pandas_gave_at_training(table):
    schema, _ = Schema.settle(pd.DataFrame({"alley": ["Pave", None, "Pave"]}))

    assert schema.conform(table(alley=["NA"])).item() is None


def test_curly_quotes_are_straightened_only_if_training_had_none():
    straight, _ = Schema.settle({"name": ["O'Brien", "b", "c"]})
    curly, typed = Schema.settle({"name": ["O’Brien", "b", "c"]})

    assert straight.conform({"name": "O’Brien"}).item() == "O'Brien"
    assert curly.conform({"name": "O’Brien"}).item() == typed["name"][0] == "O’Brien"


def test_a_declared_category_of_numbers_stays_one():
    frames = [
        pd.DataFrame({"x": pd.Categorical([1, 2, 1, None])}),
        pd.DataFrame({"x": pd.Categorical(["1", "2", "1", None])}),
        pl.DataFrame({"x": pl.Series(["1", "2", "1", None], dtype=pl.Categorical)}),
    ]
    for frame in frames:
        assert read_table(frame)["x"].to_list() == ["1", "2", "1", None]


def test_line_breaks_in_text_are_one_however_often_it_is_read():
    typed = read_table({"note": ["a\r\r\nb", "c\r\nd", "e"]})

    assert typed["note"].to_list() == ["a\n\nb", "c\nd", "e"]


def test_the_letters_that_are_not_tidied_have_no_need_of_it():
    characters = "".join(map(chr, range(0xD800)))
    stable = set(re.findall(f"[{levels.STABLE}]", characters)) - {" "}
    decomposed = (unicodedata.normalize("NFD", character) for character in characters)
    joins_the_one_before = {part for parts in decomposed for part in parts[1:]}

    assert all(unicodedata.is_normalized("NFC", c) and not c.isspace() for c in stable)
    assert not stable & joins_the_one_before
    assert not levels.has_curly(pl.Series(["".join(stable)]))
