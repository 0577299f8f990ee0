from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer, load_iris

from woodlot import AutoClassifier
from woodlot.audit.checks import audit, has_twin
from woodlot.data.target import Target
from woodlot.errors import Notice
from woodlot.tables import read_table, to_series

N = 400
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=N)
CLASSES = RNG.integers(0, 2, N)
GRADES = RNG.integers(0, 5, N)
PRICES = np.exp(RNG.normal(8, 1, N)).round()
ROWS = np.arange(N)
DAYS = [datetime(2020, 1, 1) + timedelta(days=day) for day in range(N)]


def run(values, y, name="x", task=None, keep=(), alone=False):
    """Audit `values` beside a column that bears on `y` or, if `alone`, beside noise."""
    column = to_series(pl.Series(values))
    target = Target.of(pl.Series("y", y), task)
    noise = NOISE[: len(column)]
    other = noise if alone else noise + 4 * pl.Series(target.values).rank().to_numpy() / len(noise)
    return audit(pl.DataFrame([column.alias(name), pl.Series("other", other)]), target, keep)


def excluded(result):
    return {item.column for item in result.excluded}


LEAKS = {
    "class copy": (CLASSES, CLASSES),
    "class relabelled": (np.where(CLASSES, "gone", "stayed"), CLASSES),
    "class copy with gaps": (np.where(NOISE > 0, CLASSES, np.nan), CLASSES),
    "classes permuted": ((GRADES * 2) % 5, GRADES),
    "classes grouped": (np.where(GRADES > 2, "good", "bad"), GRADES),
    "filled for one class": (np.where((CLASSES == 1) & (NOISE > 0.5), NOISE, np.nan), CLASSES),
    "filled for one of many": (np.where(GRADES == 3, 1.0, np.nan), GRADES),
    "nearly filled for one class": (np.where(CLASSES ^ (ROWS < 12), NOISE, np.nan), CLASSES),
    "filled if not nil": (np.where(CLASSES, NOISE, np.nan), PRICES * CLASSES),
    "blanks spelled NA": (np.where(CLASSES & (NOISE > 0), GRADES.astype(str), "NA"), CLASSES),
    "blanks spelled as a dash": (np.where(CLASSES & (NOISE > 0), "moved", "-"), CLASSES),
    "blanks spelled 0": (np.where(CLASSES & (NOISE > 0), PRICES, 0), CLASSES),
    "blanks spelled -999": (np.where(CLASSES & (NOISE > 0), PRICES, -999), CLASSES),
    "0 for one class": (np.where(GRADES == 3, 0, PRICES), GRADES),
    "amount copy": (PRICES, PRICES),
    "amount logged": (np.log(PRICES), PRICES),
    "amount negated and rounded": ((-PRICES / 100).round(), PRICES),
    "amount as text": ([f"$ {price:,.0f}" for price in PRICES], PRICES),
    "amount in bands": (np.array(["low", "mid", "high"])[np.digitize(PRICES, [2e3, 5e3])], PRICES),
    "amount ranked": (PRICES.argsort().argsort() + 1, PRICES),
}


@pytest.mark.parametrize(("values", "y"), LEAKS.values(), ids=LEAKS)
def test_a_leak_is_excluded_and_not_mined_unless_kept(values, y):
    assert [(item.minable, item.is_leak) for item in run(values, y).excluded] == [(False, True)]
    assert run(values, y, keep=["x"]).excluded == []


IDS = {
    "row number": ("x", ROWS + 1, CLASSES),
    "row number of a file sorted by class": ("x", ROWS, np.sort(CLASSES)),
    "the same, with stray labels": ("x", ROWS, np.sort(CLASSES) ^ (ROWS % 50 == 7)),
    "the same, in two batches": ("x", ROWS, ROWS // 100 % 2),
    "a serial number": ("CustomerNo", RNG.choice(10**9, N, replace=False), CLASSES),
    "a serial number beside a trend": ("order_no", ROWS + 5000, ROWS + 30 * NOISE),
    "a serial number as text": ("invoice_number", [f"A-{row}" for row in ROWS], CLASSES),
    "shuffled numbers": ("x", RNG.permutation(N) + 5000, PRICES),
    "named, beside a trend": ("OrderId", ROWS + 5000, ROWS + 30 * NOISE),
    "named and sparse": ("user_id", RNG.choice(10**9, N, replace=False), CLASSES),
    "codes": ("x", [f"{row * 7919:08X}" for row in ROWS], CLASSES),
    "named, in a tiny table": ("id", ROWS[:8], CLASSES[:8]),
}


@pytest.mark.parametrize(("name", "values", "y"), IDS.values(), ids=IDS)
def test_an_id_is_excluded_but_may_be_mined(name, values, y):
    assert [(item.column, item.minable) for item in run(values, y, name).excluded] == [(name, True)]


USEFUL = {
    "years beside a trend": (ROWS + 1600, ROWS + 30 * NOISE),
    "years beside steady growth": (ROWS + 1600, 1.01**ROWS),
    "years beside a class": (ROWS + 1600, (ROWS + 80 * NOISE > 200).astype(int)),
    "steps beside a trend": (ROWS, ROWS + 60 * NOISE),
    "steps beside a class": (ROWS + 1, (ROWS + 40 * NOISE > 200).astype(int)),
    "steps beside grades": (ROWS + 1, np.digitize(ROWS + 40 * NOISE, [130, 260])),
    "a few doses": (ROWS[:60] + 1, (ROWS[:60] + 10 * NOISE[:60] > 30).astype(int)),
    "large whole amounts": (RNG.choice(10**7, N, replace=False), CLASSES),
    "dates": (DAYS, ROWS * 1.5),
    "names": ([f"Doe{row}, Ms. Jane" for row in ROWS], CLASSES),
    "texts without spaces": ([f"今天天气{chr(0x4E00 + row)}" for row in ROWS], CLASSES),
    "sequences of one length": (
        [f"{row:010b}".translate({48: "A", 49: "T"}) for row in ROWS],
        CLASSES,
    ),
    "amounts with a unit": ([f"{1 + row / 1000:.3f}kg" for row in ROWS], CLASSES),
    "one value or missing": (np.where(NOISE > 0, 1.0, np.nan), CLASSES),
    "a few rows filled in one class": (np.where(CLASSES & (ROWS < 16), 1.0, np.nan), CLASSES),
    "a strong two-level cause": (CLASSES, 100 * CLASSES + NOISE),
    "a tiny table that lines up": ([1, 2, 3, 4, 5, 6], [1.5, 2.5, 3.5, 7.0, 8.0, 9.5]),
    "a tiny table with matching classes": (["a", "b", "a", "b"], [0, 1, 0, 1]),
}


@pytest.mark.parametrize(("values", "y"), USEFUL.values(), ids=USEFUL)
def test_a_useful_column_stays(values, y):
    assert run(values, y).excluded == []


def test_the_number_of_a_period_is_no_serial_number():
    assert run(ROWS + 1, ROWS + 60 * NOISE, "week_no").excluded == []


def test_a_count_without_an_ids_name_may_be_kept():
    assert "--keep" in run(ROWS + 1, np.sort(CLASSES), "dose").excluded[0].reason


def test_rows_are_named_by_the_id_that_is_most_like_one():
    names = ["Unnamed: 0", "x", "order_no", "user_id"]
    for n_names, best in enumerate(names, 1):
        table = pl.DataFrame({**dict.fromkeys(names[:n_names], ROWS), "noise": NOISE})
        assert audit(table, None).id_column == best
    assert audit(pl.DataFrame({"noise": NOISE}), None).id_column is None


@pytest.mark.parametrize(("n_exceptions", "is_leak"), [(5, False), (2, False), (0, True)])
def test_exceptions_to_presence_are_weighed_against_a_rare_class(n_exceptions, is_leak):
    rows = np.arange(2000)
    fraud = ((rows < n_exceptions) | (rows >= 1940)).astype(int)
    since = pl.Series(np.where(rows < 1000, rows % 9, np.nan)).fill_nan(None)
    table = pl.DataFrame({"since": since, "other": rows % 7})
    assert excluded(audit(table, Target.of(pl.Series(fraud)))) == ({"since"} if is_leak else set())


SUSPECTS = {
    "the number that the class was cut from": (PRICES, (PRICES > 3000).astype(int)),
    "the same, with a rare class": (PRICES, (np.quantile(PRICES, 0.95) < PRICES).astype(int)),
    "a class with a few flips": (CLASSES ^ (ROWS < 4), CLASSES),
    "one class of several": (NOISE - 12 * (GRADES == 2), GRADES),
    "a level for one class of several": (
        np.where(GRADES == 2, "c", np.where(ROWS % 2, "a", "b")),
        GRADES,
    ),
    "blank means not eligible": (np.where(ROWS % 2, PRICES, np.nan), ROWS % 2 * CLASSES),
    "few are not eligible": (np.where(ROWS % 5, PRICES, np.nan), (ROWS % 5 > 0) * CLASSES),
    "a level for most of one class": (
        np.where((GRADES == 2) & (ROWS % 4 > 0), "c", np.where(ROWS % 3, "a", "b")),
        GRADES,
    ),
    "a weight with gaps and its postage": (
        np.where(ROWS % 20, PRICES, np.nan),
        3 + np.ceil(PRICES / 400) * 0.8,
    ),
    "0 means not eligible": (ROWS % 2 * PRICES, ROWS % 2 * CLASSES),
    "a count that only one class has": (CLASSES * GRADES, CLASSES),
    "no sun and no power": (CLASSES * PRICES, CLASSES * PRICES * np.exp(NOISE)),
    "a weight and its postage": (PRICES, 3 + np.ceil(PRICES / 400) * 0.8),
    "finer levels": (GRADES.astype(str), (GRADES > 1).astype(int)),
    "an amount with a little noise": (np.log(PRICES) + NOISE / 30, np.log(PRICES)),
}


@pytest.mark.parametrize(("values", "y"), SUSPECTS.values(), ids=SUSPECTS)
def test_an_almost_perfect_column_stays_as_a_suspect(values, y):
    result = run(values, y)
    assert (result.excluded, result.suspects) == ([], ["x"])


@pytest.mark.parametrize("cause", [PRICES, np.array(list("abcde"))[GRADES]])
def test_the_cause_stays_if_nothing_else_bears_on_the_target(cause):
    y = 3.5 + 1.8 * np.unique(cause, return_inverse=True)[1]
    alone = run(cause, y, alone=True)
    assert (alone.excluded, alone.suspects) == ([], ["x"])
    assert excluded(run(cause, y)) == {"x"}


@pytest.mark.parametrize(
    "name", ["amount copy", "amount logged", "amount as text", "amount in bands"]
)
def test_what_cannot_be_a_cause_is_excluded_even_if_nothing_else_bears_on_the_target(name):
    assert excluded(run(*LEAKS[name], alone=True)) == {"x"}


def test_every_exclusion_has_a_notice_that_names_keep():
    table = pl.DataFrame({"id": ROWS, "a": 1, "b": 2, "copy": CLASSES, "noise": NOISE})
    with pytest.warns(Notice) as caught:
        AutoClassifier("tree").fit(table, CLASSES)
    notices = [text for each in caught if (text := str(each.message)).startswith("Left out")]
    assert [each.split(".")[0] for each in notices] == [
        f"Left out {names}" for names in ("'id'", "'a', 'b'", "'copy'")
    ]
    assert all(each.count("--keep") == 1 for each in notices)


@pytest.mark.parametrize("name", ["*", "^a.*$"])
def test_a_name_that_looks_like_a_pattern_is_just_a_name(name):
    for values, y in LEAKS.values():
        assert excluded(run(values, y, name)) == {name}
    for values, y in USEFUL.values():
        assert excluded(run(values, y, name)) == set()


def test_constant_and_empty_columns_are_excluded_without_a_target():
    n_rows = 200_000
    table = pl.DataFrame({"same": ["a"] * n_rows, "rare": [0] * (n_rows - 1) + [1]})
    result = audit(table.with_columns(empty=pl.lit(None, pl.Float64)), None)
    assert excluded(result) == {"same", "empty"}


@given(st.integers(0, 10_000), st.integers(20, 120), st.sampled_from([2, 3, 1000]))
def test_nothing_is_found_in_noise(seed, n_rows, n_outcomes):
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, rng.integers(0, n_outcomes, n_rows - 2)]
    table = pl.DataFrame(
        {
            "flag": rng.permutation(np.arange(n_rows) % 2),
            "level": rng.permutation(np.arange(n_rows) % 3).astype(str),
            "sparse": np.where(np.arange(n_rows) % 4, np.nan, rng.normal(size=n_rows)),
        }
    ).fill_nan(None)
    assert audit(table, Target.of(pl.Series(y))).excluded == []


def test_duplicates_are_counted_with_the_target_and_without_ids():
    table = pl.DataFrame({"id": [1, 2, 3, 4, 5], "a": ["x", "x", "x", None, None]})
    assert audit(table, Target.of(pl.Series([0, 0, 1, 1, 1]))).n_duplicates == 2


ROW = st.tuples(st.sampled_from([None, 0.0, -0.0, 1.5]), st.sampled_from([None, "", "a"]))


@given(st.lists(ROW), st.lists(ROW))
def test_twins_are_rows_that_equal_a_training_row(train, test):
    schema = {"*": pl.Float64, "^b$": pl.String}
    frames = [pl.DataFrame(rows, schema=schema, orient="row") for rows in (train, test)]
    assert has_twin(*frames).tolist() == [row in train for row in test]


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_classic_tables_keep_every_column(load):
    X, y = load(return_X_y=True)
    assert audit(pl.DataFrame(X), Target.of(pl.Series(y))).excluded == []


def test_lifeboat_and_body_number_are_excluded_in_every_fold(data_dir):
    table = read_table(data_dir / "titanic" / "titanic3.csv")
    target = Target.of(table["survived"])
    for seed in range(5):
        rows = np.random.default_rng(seed).permutation(table.height)[:600]
        assert excluded(audit(table.drop("survived")[rows], target.take(rows))) == {"boat", "body"}
    reasons = [item.reason for item in audit(table.drop("survived"), target).excluded]
    assert "1 in 477 of the 486 rows" in reasons[0]
    assert "0 in all 121 rows" in reasons[1]


def test_only_ids_and_the_known_leak_are_excluded_from_the_suite(data_dir):
    found = {}
    for entry in pl.read_csv(data_dir / "suite" / "suite.csv").iter_rows(named=True):
        table = read_table(data_dir / "suite" / entry["file"]).drop_nulls(entry["target"])
        target = Target.of(table[entry["target"]], entry["task"])
        table = table.drop(entry["target"])
        for name in sorted(excluded(audit(table, target))):
            found[entry["name"]] = (*found.get(entry["name"], ()), table.columns.index(name))
    with_id_first = ["spaceship_titanic", "telco_churn", "ames_houses", "laptops"]
    assert found == dict.fromkeys(with_id_first, (0,)) | {"bike_sharing": (9, 10)}
