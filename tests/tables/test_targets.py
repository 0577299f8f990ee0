import pytest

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
        ([*WEIGHTS, "150 lb"], [*range(50, 90), None]),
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
