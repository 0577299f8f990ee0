import re

import pytest

from woodlot import WoodlotError
from woodlot.tables import Schema, read_source

WEIGHTS = [f"{kilos} kg" for kilos in range(50, 90)]


def read(source, task=None):
    return read_source(source, target="Y", task=task).table["y"].to_list()


@pytest.mark.parametrize(
    "labels",
    [
        ["+1", "-1"] * 20,
        ["10%", "20%", "30%"] * 20,
        ["$10", "$20"] * 20,
        ["0", "1", "2"] * 50 + ["other"],
        ["12 months", "36 months", "60 months"] * 20,
        ["2024-01", "2024-02"] * 20,
        WEIGHTS + [f"{pounds} lb" for pounds in range(150, 160)],
    ],
)
def test_classes_stay_as_typed(table, labels):
    schema, typed = Schema.settle(table(y=labels), target="y")

    assert typed["y"].to_list() == labels
    assert schema.conform(table(y=labels[:2]))["y"].to_list() == labels[:2]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0", "1", "n/a"] * 20, [0, 1, None] * 20),
        (["1.0", "-1.0"] * 20, [1, -1] * 20),
        (["+1", "1", "-1"] * 20, [1, 1, -1] * 20),
        (["$5", "$10", "$20"] * 20, [5, 10, 20] * 20),
        (["10%", "20%", "35%"], [0.1, 0.2, 0.35]),
        ([*map(str, range(40)), "other"], [*range(40), None]),
        (["1,200.5 m2", "80m2", "95 M2", "n/a"], [1200.5, 80, 95, None]),
        ([*WEIGHTS, "about 60"], [*range(50, 90), None]),
        (["1 night", "2 nights", "14 nights", "9 nights"], [1, 2, 14, 9]),
        (["USD 12,500", "USD 980", "USD 7,000"], [12_500, 980, 7_000]),
        (["R$ 1.200,50", "R$ 80,00", "R$ 95,25"], [1200.5, 80, 95.25]),
        (["850 Tsd.", "1,3 Mio.", "2,5 Mio."], [850_000, 1_300_000, 2_500_000]),
        (["350万", "1.2亿", "80万"], [3_500_000, 120_000_000, 800_000]),
        (["2h05", "1h30", "45min"], [7_500, 5_400, 2_700]),
    ],
)
def test_other_targets_are_numbers(table, cells, numbers):
    assert read(table(y=cells)) == numbers


def test_a_blank_among_kept_labels_is_no_class(table):
    assert read(table(y=["+1", "-1", "n/a"] * 9)) == ["+1", "-1", None] * 9


def test_a_chosen_task_decides(table):
    assert read(table(y=["10%", "20%"] * 9), "regression") == [0.1, 0.2] * 9
    assert read(table(y=["1 kg", "2 kg"] * 9), "regression") == [1, 2] * 9
    assert read(table(y=WEIGHTS), "classification") == WEIGHTS


def test_a_unit_is_told_and_read_in_later_files(table, notices):
    schema, typed = Schema.settle(table(y=WEIGHTS, x=WEIGHTS), target="y")

    assert typed["x"].to_list() == WEIGHTS
    assert "without the unit 'kg'" in notices[0]
    later = schema.select(["y"]).conform(table(y=["71.5 kg", "72", "150 lb"]))
    assert later["y"].to_list() == [71.5, 72, None]
    assert "'150 lb'" in notices[1]


def test_a_target_of_whole_numbers_never_becomes_dates():
    seconds = [1_700_000_000, 1_800_000_000]

    assert Schema.settle({"time": seconds}, target="time")[1]["time"].to_list() == seconds


@pytest.mark.parametrize(
    ("labels", "word", "is_class"),
    [
        (["yes", "no"], "NA", False),
        (["YES", "NO"], "NA", False),
        (["True", "False"], "None", False),
        (["cat", "dog", "eel"], "unknown", False),
        (["0", "1", "2+"], "n/a", False),
        (["+", "-"], "NULL", False),
        (["oui", "non"], "None", False),
        (["CR", "PR", "PD"], "NA", False),
        (["good", "bad"], "(blank)", False),
        (["Europe", "Asia"], "NA", True),
        (["EU", "AS"], "NA", True),
        (["Mild", "Severe"], "None", True),
        (["present"], "missing", True),
    ],
)
def test_a_missing_value_word_is_unknown_unless_the_classes_explain_it(
    table, notices, labels, word, is_class
):
    assert read(table(y=[*labels, word] * 9)) == [*labels, word if is_class else None] * 9
    assert any(repr(word) in notice for notice in notices)


def test_a_later_unknown_outcome_is_no_class(table):
    schema, _ = Schema.settle(table(y=["yes", "no"] * 9), target="y")

    assert schema.conform(table(y=["NA", "yes"]))["y"].to_list() == [None, "yes"]


STEPS = range(10, 50)


@pytest.mark.parametrize(
    ("usual", "scale", "others"),
    [
        ("{}.5K", 1_000, {"1.3M": 1_300_000}),
        ("€{}.5k", 1_000, {"€950": 950, "€2 million": 2_000_000}),
        ("{}.5", 1, {"1.1K": 1_100}),
        ("{}.5", 1, dict.fromkeys(["<1.0", "< 1", "≤1"], 1) | {">99": 99, "100+": 100}),
        ("{}.5 mg", 1, {"<1 mg": 1}),
        ("{}.5m", 1, {"12": 12}),
        ("{}.5K", 1, {}),
        ("{}m 30s", 60, {"1h 5m": 3_900, "2 hours": 7_200}),
        ("{}.5", 1, {"over 50": 50}),
        ("{}:30", 60, {"1:02:03": 3_723}),
        ("0:{}:30", 60, {"1 day, 0:00:00": 86_400}),
    ],
)
def test_amounts_in_any_notation_keep_every_row(table, usual, scale, others):
    source = table(y=[*map(usual.format, STEPS), *others])
    schema, typed = Schema.settle(source, target="y")

    assert typed["y"].to_list() == [(step + 0.5) * scale for step in STEPS] + [*others.values()]
    assert schema.conform(source).equals(typed)


def test_a_few_bands_are_classes(table):
    for bands in (["<50K", ">50K"], ["1K", "10K", "1M"], ["0", "1", "2", "3+"]):
        assert read(table(y=bands * 20)) == bands * 20


@pytest.mark.parametrize(("usual", "largest"), [("{} MB", "1.2 GB"), ("{}", "1500*")])
def test_the_largest_amount_is_not_left_out(table, usual, largest):
    with pytest.raises(WoodlotError, match=f"{re.escape(repr(largest))} may be its largest"):
        read(table(y=[*map(usual.format, range(900, 990)), largest]))
