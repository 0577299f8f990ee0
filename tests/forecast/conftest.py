from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import woodlot as wl


def weekly_sales(n_weeks=150, n_shops=6, seed=0):
    """Shops of very different sizes, with a yearly pattern and a level that wanders."""
    rng = np.random.default_rng(seed)
    week = np.tile(np.arange(n_weeks), n_shops)
    shop = np.repeat(np.arange(n_shops), n_weeks)
    wander = rng.normal(0, 0.015, (n_shops, n_weeks)).cumsum(axis=1).ravel()
    pattern = rng.normal(0, 0.3, 52)[week % 52]
    units = 20 * 2.0**shop * np.exp(pattern + wander + rng.normal(0, 0.03, len(week)))
    dates = [datetime(2021, 1, 4) + timedelta(weeks=int(one)) for one in week]
    return pl.DataFrame({"shop": [f"s{one}" for one in shop], "week": dates, "units": units})


@pytest.fixture(scope="session")
def make_sales():
    return weekly_sales


@pytest.fixture(scope="session")
def sales():
    """The training rows, the 8 weeks after them, and the 8 after those."""
    table = weekly_sales(n_weeks=150)
    ends = table["week"].unique().sort()[[133, 141]]
    return (
        table.filter(pl.col("week") <= ends[0]),
        table.filter(pl.col("week") > ends[0], pl.col("week") <= ends[1]),
        table.filter(pl.col("week") > ends[1]),
    )


@pytest.fixture(scope="session")
def fitted(sales):
    train, test, _ = sales
    return wl.run(train, "units", time_column="week", series=["shop"], test=test, n_jobs=1)
