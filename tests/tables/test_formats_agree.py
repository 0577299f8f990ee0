"""A random typed table means the same in every format and frame that can hold it."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import woodlot as wl
from woodlot.tables import Schema

N_ROWS = 60
ZONES = ["UTC", "Asia/Kolkata", "America/New_York"]


def moments(rng):
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 4e7, N_ROWS), unit="s")


COLUMNS = {
    "double": lambda rng: rng.normal(size=N_ROWS).round(rng.integers(1, 9)),
    "single": lambda rng: rng.lognormal(0, 4, N_ROWS).astype(np.float32),
    "whole": lambda rng: pd.array(rng.integers(-5, 5_000, N_ROWS), "Int64"),
    "account": lambda rng: pd.array(2**60 + rng.integers(0, 6, N_ROWS), "Int64"),
    "flag": lambda rng: pd.array(rng.random(N_ROWS) < 0.5, "boolean"),
    "level": lambda rng: rng.choice(["EU", "NA", "a b", "é"], N_ROWS),
    "code": lambda rng: rng.choice(["1.1", "1.10", "1.2"], N_ROWS),
    "zip": lambda rng: rng.choice(["02134", "90210"], N_ROWS),
    "day": lambda rng: [date(2020, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 999, N_ROWS)],
    "clock": lambda rng: moments(rng).time,
    "naive": moments,
    "zoned": lambda rng: moments(rng).tz_localize("UTC").tz_convert(rng.choice(ZONES)),
    "wait": lambda rng: pd.to_timedelta(rng.integers(-1e7, 1e9, N_ROWS), unit="ms"),
    "days": lambda rng: pd.to_timedelta(rng.integers(0, 90, N_ROWS), unit="D"),
}


def random_table(names, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({name: COLUMNS[name](rng) for name in names})
    return table.mask(rng.random(table.shape) < 0.05).assign(row=rng.permutation(N_ROWS))


def every_form(table, folder):
    frame = pl.from_pandas(table)
    spelled = frame.with_columns(pl.selectors.duration().dt.to_string("iso"))
    table.to_csv(folder / "pandas.csv", index=False)
    table.to_parquet(folder / "pandas.parquet")
    spelled.write_csv(folder / "polars.csv")
    spelled.write_ndjson(folder / "polars.jsonl")
    # A workbook has no zones, and keeps 15 digits.
    is_zoned = pl.selectors.datetime(time_zone="*")
    local = spelled.with_columns(is_zoned.dt.replace_time_zone(None))
    local.cast({"account": pl.String} if "account" in table else {}).write_excel(folder / "t.xlsx")
    frames = {"pandas": table, "polars": frame, "arrow": frame.to_arrow()}
    frames["objects"] = frame.to_dicts()
    return frames | {path.name: path for path in sorted(folder.iterdir())}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("forms")


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    names=st.lists(st.sampled_from(list(COLUMNS)), min_size=2, max_size=5, unique=True),
    seed=st.integers(0, 1_000),
    trained_on=st.sampled_from(["pandas", "polars", "pandas.csv", "polars.csv", "polars.jsonl"]),
)
def test_every_form_conforms_to_the_same_table(folder, names, seed, trained_on):
    forms = every_form(random_table(names, seed), folder)
    schema, typed = Schema.settle(forms[trained_on])

    for name, form in forms.items():
        if (
            "single" in names
            and schema["single"].float_bits == 64
            and name in ("objects", "t.xlsx")
        ):
            continue  # These widen a float, and only a model of narrow ones can tell.
        assert schema.conform(form).to_dict(as_series=False) == typed.to_dict(as_series=False), name


def test_every_form_predicts_the_same(folder):
    table = random_table(list(COLUMNS), seed=0)
    hour = table["zoned"].dt.hour.fillna(0)
    y = hour + table["wait"].dt.days.fillna(0) + np.log(table["single"].fillna(1))
    model = wl.AutoRegressor("forest").fit(table, y + 5 * (table["code"] == "1.10"))

    expected = model.predict(table)

    assert np.ptp(expected) > 5
    for name, form in every_form(table, folder).items():
        np.testing.assert_array_equal(model.predict(form), expected, name)
