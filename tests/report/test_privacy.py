import html
import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import woodlot as wl
from woodlot.data.privacy import generalised, masked
from woodlot.report.groups import group_rows


def test_no_output_shows_a_value_that_few_rows_hold(tmp_path):
    rng, n_rows = np.random.default_rng(0), 400
    domain = rng.choice(["mail.example", "corp.example"], n_rows)
    users = ["".join(rng.choice(list("ghjkqvwxz"), 9)) for _ in range(n_rows)]
    wards = [f"Wing{letter}" for letter in "QRST"]
    ward = np.array([*wards * 4, *rng.choice(["north", "south"], n_rows - 16)])
    salary = rng.integers(20_000, 900_000, n_rows)
    grade = np.where((domain == "mail.example") ^ np.isin(ward, wards[:2]), "high", "low").tolist()
    grade[20:23] = ["Zebedee"] * 3
    table = pl.DataFrame(
        {
            "email": [f"{user}@{host}" for user, host in zip(users, domain, strict=True)],
            "ward": ward,
            "salary": salary,
            "grade": grade,
        }
    )
    test = table.with_columns(ward=pl.Series(["Nowhereton", *ward[1:]]), salary=salary * 3)
    result = wl.run(table, "grade", test=test, out=tmp_path, model="forest", folds=2)

    page, recipe, metrics = (
        html.unescape((tmp_path / name).read_text("utf-8"))
        for name in ("report.html", "recipe.toml", "metrics.json")
    )
    extremes = [form.format(each) for each in np.sort(salary)[[0, -1]] for form in ("{}", "{:,}")]
    secrets = [*users, *wards, *extremes, "Zebedee", "Nowhereton"]
    assert [secret for secret in secrets if secret in page + recipe + metrics] == []
    assert "Nowhereton" in " ".join(result.notices)
    assert "'ward'" in " ".join(json.loads(metrics)["notices"])
    assert "north" in page
    assert "•••@mail." in page
    assert "could not be" not in page


def test_a_masked_text_keeps_the_part_that_was_mined():
    assert masked("Braund, Mr. Owen Harris", part="Mr") == "•••, Mr. •••"
    assert masked("C85", part="C") == "C•••"
    assert masked("Ann's 1248CC van", words="engine in CC 1248") == "••• 1248CC •••"


def test_ranges_and_levels_are_named_without_rare_values():
    names, groups = group_rows(pl.Series([*"aaaaab"]), private=True)
    assert (names, groups.tolist()) == (["a", "(1 others)"], [0, 0, 0, 0, 0, 1])
    assert group_rows(pl.Series([*"ab"]), private=True)[0] == ["(2 others)"]
    names, _ = group_rows(pl.Series(range(1, 101)), n_ranges=2, private=True)
    assert names == ["5 to 50", "50 to 95"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 10**9) | st.integers(1, 30), min_size=5, max_size=60))
def test_a_generalised_number_is_common_or_round_enough_for_five_rows(numbers):
    for shown in generalised(numbers, pl.Series(numbers)):
        if shown and numbers.count(shown) < 5:
            steps = [s * 10**p for p in range(10) for s in (1, 2, 5) if shown % (s * 10**p) == 0]
            assert sum(abs(each - shown) <= max(steps) / 2 for each in numbers) >= 5


@pytest.mark.parametrize("outlier", [1e200, np.inf])
def test_an_outlier_neither_shows_nor_coarsens_the_rest(outlier):
    column = pl.Series([*np.arange(1, 1000) / 100, outlier])
    assert generalised([3.33, outlier], column) == [3.35, 9.95]


def test_a_date_that_one_row_holds_becomes_its_month():
    days = pl.Series([datetime(2020, 1, 1) + timedelta(day) for day in range(90)])
    assert generalised([datetime(2020, 2, 17)], days) == [datetime(2020, 2, 1)]
