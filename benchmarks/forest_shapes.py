"""The tables that benchmarks/forest.py runs on: four real and six generated."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl


@dataclass
class Shape:
    """A training and a test table, and the settings that every library gets."""

    train: np.ndarray | pl.DataFrame
    y: np.ndarray
    test: np.ndarray | pl.DataFrame
    test_y: np.ndarray
    n_trees: int

    @property
    def is_regression(self):
        return self.y.dtype.kind == "f"

    @property
    def max_features(self):
        n_columns = self.train.shape[1]
        return n_columns // 2 if self.is_regression else int(n_columns**0.5)


def split(X, y, n_train, n_trees):
    return Shape(X[:n_train], y[:n_train], X[n_train:], y[n_train:], n_trees)


def real(table, target, n_trees=100, regression=False):
    table = table.sample(fraction=1.0, shuffle=True, seed=0)
    y = table[target].cast(float) if regression else table[target].rank("dense").cast(int) - 1
    X = table.drop(target)
    if pl.String not in X.dtypes:
        X = X.to_numpy(order="c").astype(float)
    return split(X, y.to_numpy(), len(y) * 3 // 4, n_trees)


def signal(X):
    """Sums, a product and a wave in the first eight columns; the other columns are noise."""
    return X[:, :4] @ [1.0, 0.8, 0.6, 0.4] + X[:, 4] * X[:, 5] + np.sin(2 * X[:, 6]) + (X[:, 7] > 0)


def generated(n_rows, n_columns, n_trees, n_test=50_000, regression=False, missing=0.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + n_test, n_columns))
    y = signal(X) + rng.normal(-0.5, 0.7, len(X))
    if missing:
        X[rng.random(X.shape) < missing] = np.nan
    return split(X, y if regression else (y > 0).astype(int), n_rows, n_trees)


def many_classes(n_rows, n_columns, n_classes, n_trees):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=2 * n_rows)
    centres = rng.normal(0, 0.7, (n_classes, n_columns))
    return split(centres[y] + rng.standard_normal((len(y), n_columns)), y, n_rows, n_trees)


def categorical(n_rows, n_trees):
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((3, 2 * n_rows))
    columns, score = {f"number{i}": x for i, x in enumerate(numbers)}, numbers[0] / 2
    for i, n_levels in enumerate([2, 3, 4, 5, 8, 8, 12, 20, 30, 50, 100, 300, 2000]):
        codes = rng.integers(n_levels, size=2 * n_rows)
        columns[f"category{i}"] = "level " + pl.Series(codes).cast(pl.String)
        score = score + rng.normal(0, i % 2, n_levels)[codes]
    y = score + rng.normal(0, 0.7, len(score)) > np.median(score)
    return split(pl.DataFrame(columns), y.astype(int), n_rows, n_trees)


def titanic(data):
    table = pl.read_csv(data / "titanic/train.csv").drop("PassengerId", "Name", "Ticket")
    return real(table.with_columns(pl.col("Cabin").str.head(1)), "Survived")


def bikes(data):
    table = pl.read_csv(data / "suite/bike_sharing.csv", try_parse_dates=True)
    moment = pl.col("datetime").dt
    table = table.with_columns(year=moment.year(), weekday=moment.weekday(), hour=moment.hour())
    return real(table.drop("datetime", "casual", "registered"), "count", regression=True)


def wine(data):
    path = data / "suite/wine_quality_white.csv"
    return real(pl.read_csv(path, infer_schema_length=None), "quality")


def adult(data):
    table = pl.read_csv(data / "suite/adult.csv")
    numbers = [c.str.strip_chars().cast(int, strict=False) for c in table.cast(pl.String)]
    return real(table.with_columns(c for c in numbers if not c.null_count()), "Income")


SHAPES = {
    "million": lambda data: generated(1_000_000, 30, n_trees=4),
    "titanic": titanic,
    "wine": wine,
    "bikes": bikes,
    "adult": adult,
    "categorical": lambda data: categorical(30_000, n_trees=16),
    "wide": lambda data: generated(3_000, 2_000, n_trees=40, n_test=3_000),
    "50-classes": lambda data: many_classes(20_000, 40, 50, n_trees=20),
    "regression": lambda data: generated(50_000, 20, n_trees=16, regression=True),
    "missing": lambda data: generated(50_000, 30, n_trees=16, missing=0.2),
}


def load(name: str, data: Path) -> Shape:
    return SHAPES[name](data)
