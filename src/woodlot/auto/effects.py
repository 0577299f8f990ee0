"""How a model's mean prediction moves with one feature: its partial dependence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.data.tabulation import commonest_first, sample_rows
from woodlot.tables import nameless

if TYPE_CHECKING:
    from woodlot.auto.base import AutoModel

N_ROWS = 150
N_POINTS = 12
MAX_LEVELS = 8
MAX_LINES = 3


@dataclass(frozen=True)
class Effect:
    """The mean prediction, per output (rows of `means`) and value of the feature (its columns).

    `average` is the first output's mean with nothing changed. `limits` is a range for the plot.
    """

    feature: str
    values: list[Any]
    has_levels: bool
    outputs: list[str]
    is_probability: bool
    means: NDArray[np.float64]
    average: float
    limits: tuple[float, float]


def model_effects(
    model: "AutoModel", table: pl.DataFrame, features: Sequence[str], classes: Sequence[str]
) -> list[Effect]:
    """Return the effects of some features on an Auto model. `table` is what its miner made."""
    target = model.target_.name
    if model.task_ != "binary":
        predict = model.outputs_from_features
        return partial_dependence(predict, table, features, classes or [target], bool(classes))

    def positive(rows: pl.DataFrame) -> NDArray[np.float64]:
        return model.outputs_from_features(rows)[:, [model.positive_]]

    label = f"{target} = {classes[model.positive_]}"
    return partial_dependence(positive, table, features, [label], True)


def partial_dependence(
    predict: Callable[[pl.DataFrame], NDArray[np.float64]],
    table: pl.DataFrame,
    features: Sequence[str],
    outputs: Sequence[str],
    is_probability: bool,
) -> list[Effect]:
    """Set each feature to its usual values in a sample of a typed table, and average `predict`.

    `predict` gives a column per output. Of many outputs, those that move most are kept. All
    effects share their limits, so that a steeper line means a stronger effect.
    """
    if not features:
        return []
    rows = table[sample_rows(table.height, N_ROWS)]
    grids = [_usual_values(nameless(table[name])).alias(name) for name in features]
    changed = [
        rows.with_columns(grid[np.full(rows.height, place)])
        for grid in grids
        for place in range(len(grid))
    ]
    # One call, since a small table costs a model nearly as much as a large one.
    all_means = predict(pl.concat([rows, *changed])).reshape(-1, rows.height, len(outputs)).mean(1)
    average, *parts = np.split(all_means, np.cumsum([1, *map(len, grids)])[:-1])
    movement = sum(np.ptp(means, axis=0) for means in parts)
    shown = np.sort(np.argsort(-np.asarray(movement), kind="stable")[:MAX_LINES])
    effects = []
    for grid, means in zip(grids, parts, strict=True):
        has_levels = grid.dtype == pl.String or grid.has_nulls()
        if has_levels:
            kept = _telling_levels(table[grid.name], grid, np.abs(means - average).sum(axis=1))
            grid, means = grid[kept], means[kept]
        effects.append(
            Effect(
                feature=grid.name,
                values=grid.to_list(),
                has_levels=has_levels,
                outputs=[outputs[place] for place in shown],
                is_probability=is_probability,
                means=means.T[shown],
                average=float(average[0, shown[0]]),
                limits=_padded_range(all_means[:, shown]),
            )
        )
    return effects


def _telling_levels(
    column: pl.Series, levels: pl.Series, shifts: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Pick the levels that both move the prediction and are common, the commonest first."""
    counts = np.array([nameless(column).eq_missing(level).sum() for level in levels])
    return np.sort(np.argsort(-shifts * np.sqrt(counts), kind="stable")[:MAX_LEVELS])


def _usual_values(column: pl.Series) -> pl.Series:
    """Return the commonest levels, or a spread of values that leaves the extremes out."""
    present = column.drop_nulls().sort()
    if column.dtype == pl.String or present.n_unique() < 2:
        return commonest_first(column)["level"].head(2 * MAX_LEVELS)
    if present.n_unique() <= 2 * N_POINTS:
        return present.unique(maintain_order=True)
    places = (np.linspace(0.02, 0.98, N_POINTS) * (len(present) - 1)).round().astype(np.int64)
    values = present.gather(places).unique(maintain_order=True)
    if len(values) > N_POINTS // 2:
        return values
    # One value fills most rows, as zero often does, so spread the points over the others.
    distinct = present.unique(maintain_order=True)
    return distinct.gather(np.linspace(0, 0.95 * (len(distinct) - 1), N_POINTS).astype(np.int64))


def _padded_range(means: NDArray[np.float64]) -> tuple[float, float]:
    margin = 0.07 * (np.ptp(means) or abs(means.max()) or 1.0)
    return float(means.min() - margin), float(means.max() + margin)
