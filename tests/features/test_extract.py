"""The text steps, against Python's own string functions."""

import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from woodlot.errors import WoodlotError
from woodlot.features import (
    ClockTime,
    Extract,
    ExtractNumber,
    ExtractPrefix,
    ExtractQuantity,
    ExtractToken,
    HasWord,
    TextLength,
    TextShape,
)
from woodlot.runtime import text_functions

texts = st.lists(st.none() | st.text("ab Z/,.-é19", max_size=12), min_size=1, max_size=6)


def apply(step, values):
    table = pl.DataFrame({"text": pl.Series(values, dtype=pl.String)})
    return step.fit_transform(table)[step.output()].to_list()


@given(texts, st.sampled_from([1, 2, -1, -2]), st.sampled_from([None, "/"]))
def test_a_token_is_what_split_gives(values, position, separator):
    def expected(text):
        tokens = text.split(separator) if text else []
        if abs(position) > len(tokens):
            return None
        return tokens[position - (position > 0)].strip() or None

    assert apply(ExtractToken("text", position, separator), values) == list(map(expected, values))


@given(texts)
def test_lengths_prefixes_and_shapes(values):
    def each(function):
        return [None if text is None else function(text) for text in values]

    assert apply(TextLength("text"), values) == each(len)
    assert apply(TextLength("text", "words"), values) == each(lambda text: len(text.split()))
    assert apply(ExtractPrefix("text", 1, upper=True), values) == each(
        lambda text: text.strip()[:1].upper() or None
    )
    assert apply(TextShape("text"), values) == each(
        lambda text: re.sub("[19]+", "9", re.sub("[abZé]+", "A", text))
    )
    assert apply(HasWord("text", "z"), values) == each(
        lambda text: int("z" in re.findall(r"\w+", text.lower()))
    )


@given(st.integers(-(10**9), 10**9), st.sampled_from(["{:,.2f} kg", "about {:.2f}", "({:.2f}%)"]))
def test_a_spelled_number_is_read_back(hundredths, spelling):
    text = spelling.format(hundredths / 100)
    continental = text.translate(str.maketrans(".,", ",."))

    assert apply(ExtractNumber("text"), [text]) == [hundredths / 100]
    assert apply(ExtractNumber("text", decimal=","), [continental]) == [hundredths / 100]


@pytest.mark.parametrize(
    ("step", "text", "expected"),
    [
        (Extract("text", r"(\w+)\."), "Braund, Mr. Owen", "Mr"),
        (Extract("text", r"[0-9]+"), "C85", "85"),
        (Extract("text", r"[0-9]+"), "none", None),
        (ExtractToken("text", count=2), "Intel Core  i5", "Intel Core"),
        (ExtractNumber("text"), "$10,000+", 10_000),
        (ExtractNumber("text"), "Rs 1,20,000", 120_000),
        (ExtractNumber("text"), "-$5", -5),
        (ExtractNumber("text"), "A-12", 12),
        (ExtractNumber("text", 2), "10-20 years", 20),
        (ExtractNumber("text", -1), "1920x1080", 1080),
        (ExtractNumber("text", unit="rpm"), "190Nm@ 2,000 RPM", 2000),
        (ExtractNumber("text", unit="m"), "30 mpg", None),
        (ExtractNumber("text"), "9" * 400, None),
        (ExtractQuantity("text", {"h": 60, "m": 1}), "2h50m", 170),
        (ExtractQuantity("text", {"h": 60, "m": 1}), "19h", 1140),
        (ExtractQuantity("text", {"h": 60, "m": 1}), "soon", None),
        (ExtractQuantity("text", {"GB": 1, "TB": 1000}), "128GB SSD + 1TB + 1TB", 2128),
        (ExtractQuantity("text", {"": 1, "k": 1000}), "$1.5k", 1500),
        (ExtractQuantity("text", {"": 1, "k": 1000}), "$850", 850),
        (ClockTime("text"), "01:30 22 Mar", 1.5),
        (ClockTime("text"), "12:15 AM", 0.25),
        (ClockTime("text"), "10:30pm", 22.5),
    ],
)
def test_known_spellings(step, text, expected):
    assert apply(step, [text, None]) == [expected, None]


@pytest.mark.parametrize("step", [ExtractToken("text", -1), ExtractNumber("text")])
def test_a_large_table_gets_the_values_of_a_small_one(step):
    values = ["12 kg", None, "none", ""]

    assert apply(step, values * 1_000) == apply(step, values) * 1_000


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Extract("text", "(a"), "no regular expression"),
        (ExtractToken("text", 0), "Count from 1"),
        (TextLength("text", "lines"), "Choose from"),
        (TextLength("txet"), "Did you mean 'text'"),
    ],
)
def test_a_mistake_is_explained(step, message):
    with pytest.raises(WoodlotError, match=message):
        apply(step, ["a"])


def test_new_arguments_take_effect_at_the_next_fit():
    step = ExtractPrefix("text", 1)
    assert apply(step, ["abc"]) == ["a"]
    assert apply(step.set_params(length=2), ["abc"]) == ["ab"]


@pytest.mark.parametrize("pattern", [r"\w", r"\s", r"\d", r"\p{L}", r"\p{N}", r"\p{Sc}", r"\b\S"])
def test_both_engines_put_each_plain_character_in_the_same_classes(pattern):
    plain = [chr(code) for code in range(0xA000) if text_functions._PLAIN_TEXT.fullmatch(chr(code))]

    in_a_row = [bool(text_functions.all_matches(one, pattern)) for one in plain[:900]]

    assert in_a_row == pl.Series(plain[:900]).str.contains(pattern).to_list()
    assert "→" in plain
