from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import woodlot

LONG = "".join(f"word{number:02d}" for number in range(34))[:200]


@pytest.fixture(scope="session")
def awkward():
    """A table whose names and values would mean something to HTML, TeX, Rich or Polars."""
    rng = np.random.default_rng(0)
    n_rows = 400
    levels = ["<script>alert(1)</script>", "$x$", "[red]", f"{LONG[:-1]}!", "年齢 Возраст", "_a|b"]
    codes, size = rng.integers(0, len(levels), n_rows), rng.normal(size=n_rows)
    other, days = rng.normal(size=n_rows), rng.integers(0, 900, n_rows)
    table = pl.DataFrame(
        {
            "<script>": [levels[code] for code in codes],
            "$x$ {0}": size,
            LONG: pl.Series(np.where(rng.random(n_rows) < 0.1, np.nan, other)).fill_nan(None),
            "^a.*$": pl.Series([datetime(2020, 1, 1) + timedelta(int(day)) for day in days]),
            "年齢 a|b [red]": rng.integers(0, 3, n_rows),
            "*": "same",
        }
    )
    amount = codes + size + other + days / 300 + rng.normal(size=n_rows) / 2
    grades = np.searchsorted(np.quantile(amount, np.arange(1, 6) / 6), amount)
    targets = {
        "regression": amount,
        "binary": [levels[3 * (grade > 2)] for grade in grades],
        "multiclass": [levels[grade] for grade in grades],
    }
    name = "</title><b>$y$ & 年"
    return SimpleNamespace(table=table, levels=levels, targets=targets, target=name, long=LONG)


@pytest.fixture(scope="session", params=["binary", "multiclass", "regression"])
def awkward_run(awkward, request):
    train = awkward.table.hstack([pl.Series(awkward.target, awkward.targets[request.param])])
    test = awkward.table.clone().replace_column(1, awkward.table.to_series(1) + 2)
    return woodlot.run(train, awkward.target, test=test, model="forest", folds=2, n_jobs=1)
