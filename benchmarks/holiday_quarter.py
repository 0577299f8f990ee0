"""Walmart's November to January, forecast from October 2011, against the same week last year.

python benchmarks/holiday_quarter.py ../shared/data
"""

import sys
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

import woodlot as wl

table = wl.read_table(Path(sys.argv[1]) / "tasks/walmart_sales/main.csv.gz")
keys, date, sales = ["Store", "Dept"], pl.col("Date"), pl.col("Weekly_Sales")
train = table.filter(date < datetime(2011, 11, 1))
test = table.filter(date.is_between(datetime(2011, 11, 1), datetime(2012, 1, 31)))
model = wl.AutoRegressor().fit(train, "Weekly_Sales", times="Date", series=keys, horizon=13)
last_year = train.select(*keys, date + timedelta(weeks=52), last_year=sales)
both = test.with_columns(woodlot=model.predict(test)).join(last_year, on=[*keys, "Date"])
for name in ("woodlot", "last_year"):
    error = pl.col(name) - sales
    rmse, wape = both.select(
        a=(error**2).mean().sqrt(), b=error.abs().sum() / sales.abs().sum()
    ).row(0)
    print(f"{name}: RMSE {rmse:,.0f} and WAPE {wape:.3f} on {both.height:,} rows")
