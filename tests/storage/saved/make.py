"""Save a small model of each kind beside this script, with what it gives for a few rows.

The tests hold every later release to these files. Run this only when the format version changes,
and keep the folders of earlier versions:

    python tests/storage/saved/make.py
"""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.pipeline import make_pipeline

import woodlot as wl
from woodlot import features, models, selection
from woodlot.errors import no_notices
from woodlot.storage.archive import FORMAT_VERSION
from woodlot.tables import to_frame


def make_table(n_rows=80):
    """Return a table with every kind of column, a class and an amount."""
    rng = np.random.default_rng(0)
    size, power = rng.normal(size=n_rows).round(2), rng.integers(50, 200, n_rows)
    colour = rng.choice(["red", "green", "blue"], n_rows)
    table = pl.DataFrame(
        {
            "size": [None if row % 9 == 0 else value for row, value in enumerate(size.tolist())],
            "count": rng.integers(0, 5, n_rows),
            "colour": colour,
            "motor": [f"{value} bhp" for value in power],
            "starts": [f"{hour}:30" for hour in rng.integers(6, 22, n_rows)],
            "day": [date(2024, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 300, n_rows)],
        }
    )
    amount = size + (colour == "red") + power / 30 + rng.normal(0, 0.2, n_rows)
    return wl.read_table(table), np.where(amount > np.median(amount), "high", "low"), amount


def make_events():
    """Return a related table for `make_table`'s rows, whose key is `count`. It must not change."""
    numbers = pl.int_range(300)
    return pl.select(
        count=numbers % 5,
        on=pl.date(2023, 12, 1) + pl.duration(days=numbers),
        paid=(numbers * numbers * 7) % 101,
    )


def fit_related(table):
    """Return a model that reads `make_events`."""
    events = make_events()
    recent = [
        events.filter(pl.col("count") == key, pl.col("on") < day)["paid"].tail(1).sum()
        for key, day in table.select("count", "day").rows()
    ]
    links = [wl.Link("events", "count", time="on")]
    aggregates = [
        features.RelatedAggregate("events", "last", "paid", name="last paid"),
        features.RelatedAggregate("events", "mean", "paid", window=30, name="paid of late"),
    ]
    return wl.AutoRegressor(recipe=features.Recipe(aggregates), mine=False).fit(
        table, np.array(recent, float), times="day", related={"events": events}, links=links
    )


def fit_forecast():
    """Return a model of two weekly series."""
    weeks = pl.date_range(date(2022, 1, 3), date(2024, 6, 30), "1w", eager=True).alias("week")
    table = pl.DataFrame({"shop": ["a", "b"]}).join(weeks.to_frame(), how="cross")
    season = 50 + 20 * np.cos(table["week"].dt.ordinal_day().to_numpy() / 58)
    table = table.with_columns(units=np.random.default_rng(0).poisson(season))
    return wl.AutoRegressor().fit(table, "units", times="week", series=["shop"], horizon=2)


def every_step():
    """Return a pipeline with each step in it."""
    small = wl.TreeRegressor(max_depth=2, random_state=0)
    return make_pipeline(
        features.Recipe([features.Expression('"size" * 2 + "count"', name="formula")]),
        features.Arithmetic(["size", "count"]),
        features.CountValue(["size", "count"]),
        features.Cross(["colour", "count"]),
        features.ClockTime("starts"),
        features.DatePart("day", "month"),
        features.Extract("motor", r"(\d)"),
        features.ExtractNumber("motor", name="power"),
        features.ExtractQuantity("motor", {"bhp": 0.75}, name="kilowatts"),
        features.ExtractPrefix("motor"),
        features.ExtractToken("motor"),
        features.HasWord("motor", "bhp"),
        features.TextLength("motor"),
        features.TextShape("motor"),
        features.GroupSize(["colour"]),
        features.GroupStatistic(["colour"], "size"),
        features.GroupOutcome(["colour"]),
        features.NearbyOutcome("power"),
        features.WordOutcome("motor"),
        features.NgramOutcome("motor", name="n-grams"),
        features.AsCategory("count"),
        features.RowStatistic(["size", "count", "power"], "max"),
        features.Rotation(["size", "count"], 30),
        features.GridCell(["size", "count"], 1.0),
        features.FixedWidthBins("power", 50, name="band"),
        features.QuantileBins("power", name="quartile"),
        features.MergeLevels("colour", {"cool": ["green", "blue"]}, name="tone"),
        features.MergeRareLevels(["motor"]),
        features.ImputeByNeighbours(["formula"], using=["power", "count"]),
        features.ImputeByModel(["size"], small, using=["power", "count"]),
        features.Impute(["size"]),
        features.Pairwise(["size", "count"]),
        features.OneHot(["tone"]),
        features.BinaryCodes(["band"]),
        features.OrdinalCodes(["quartile"]),
        features.ApplyToColumns(features.OneHot(), ["colour"]),
        features.DropColumns(["day"]),
    )


def selectors():
    """Return a pipeline with each selector in it, and a search."""
    small = wl.TreeRegressor(max_depth=2, random_state=0)
    search = selection.GridSearch(small, {"max_depth": [1, 2]}, folds=2)
    return make_pipeline(
        features.SelectColumns(["size", "count", "colour"]),
        selection.DropCorrelated(),
        selection.SelectByImportance(wl.ForestRegressor(3, random_state=0), threshold=0.0),
        selection.SelectStepwise(small, folds=2, max_steps=2),
        search,
    )


def fit_each_kind():
    """Yield a name, a fitted model, and the method that gives its output."""
    table, label, amount = make_table()
    plain = table.select("size", "count", "colour")
    network = {"autoencoder": models.Autoencoder(hidden_layers=(3,), max_epochs=3), "max_epochs": 3}
    classifiers = {
        "auto": wl.AutoClassifier(),
        "boosting": wl.BoostingClassifier(max_iter=3, random_state=0),
        "forest": wl.ForestClassifier(3, random_state=0),
        "tree": wl.TreeClassifier(max_depth=3, random_state=0),
    }
    regressors = {
        "auto": wl.AutoRegressor(),
        "boosting": wl.BoostingRegressor(max_iter=3, random_state=0),
        "forest": wl.ForestRegressor(3, random_state=0),
        "tree": wl.TreeRegressor(max_depth=3, random_state=0),
    }
    for name, model in classifiers.items():
        yield f"{name}-classifier", model.fit(table, label), "predict_proba"
    for name, model in regressors.items():
        yield f"{name}-regressor", model.fit(table, amount), "predict"
    select = features.SelectColumns(plain.columns)
    for name, model, target, method in [
        ("classifier", models.PretrainedClassifier(**network), label, "predict_proba"),
        ("regressor", models.PretrainedRegressor(**network), amount, "predict"),
    ]:
        yield f"network-{name}", make_pipeline(select, model).fit(table, target), method
    yield "cost", wl.AutoClassifier(cost=(1, 5), model="tree").fit(table, label), "predict"
    yield "related", fit_related(table), "with_related"
    yield "forecast", fit_forecast(), "forecast"
    yield "miner", wl.FeatureMiner().fit(table, amount), "transform"
    yield "steps", every_step().fit(table, amount), "transform"
    yield "selectors", selectors().fit(table, amount), "predict"


def outputs(model, method, rows):
    """Return a model's outputs as one flat list of numbers and text."""
    if method == "with_related":
        model, method = model.with_related({"events": make_events()}), "predict"
    given = wl.workflow.forecast(model) if method == "forecast" else getattr(model, method)(rows)
    frame = to_frame(given.reshape(len(rows), -1) if isinstance(given, np.ndarray) else given)
    frame = frame.with_columns(pl.selectors.temporal().cast(pl.String))
    return [value for row in frame.rows() for value in row]


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
    folder.mkdir()
    wl.write_table(make_table()[0].head(4), folder / "rows.csv")
    rows, expected = wl.read_table(folder / "rows.csv"), {}
    with no_notices():
        for name, model, method in fit_each_kind():
            wl.save(model, folder / f"{name}.woodlot")
            if name == "related":
                (folder / "recipe.toml").write_text(model.recipe_.to_toml(), encoding="utf-8")
            expected[name] = {"method": method, "outputs": outputs(model, method, rows)}
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in expected.items())
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
