"""What a test table says about a forecast: its horizon, and which columns are known in advance."""

from dataclasses import replace
from typing import Any

import polars as pl

from woodlot.data.dataset import Dataset
from woodlot.errors import WoodlotError, no_notices, notify
from woodlot.tables import ReadOptions
from woodlot.tables.names import optional_column


def for_future(
    dataset: Dataset, test: Any, headers: list[str], options: ReadOptions | None, spans: bool
) -> Dataset:
    """Use only the past of columns that `test` lacks. If it `spans`, the horizon is its end."""
    plan = dataset.forecast
    assert plan is not None
    clock = plan.clock
    others = [
        name
        for name in dataset.table.columns
        if name not in (*clock.columns, *plan.series, *plan.past_only)
    ]
    empty = pl.DataFrame(schema=headers)
    present = [name for name in others if optional_column(empty, name) is not None]
    with no_notices():  # Predicting tells of these rows.
        future = dataset.schema.select([*clock.columns, *plan.series, *present]).conform(
            test, options
        )
    absent = [name for name in others if name not in present or not future[name].count()]
    if absent:
        notify(
            f"Only the past of {', '.join(map(repr, absent))} is used, as the test table lacks it."
        )
    plan = replace(plan, past_only=(*plan.past_only, *absent))
    if spans:
        times = clock.read(future.to_dict()).drop_nulls()
        ahead = clock.periods(times) - clock.periods(dataset.times).max()
        if not (ahead > 0).any():
            raise WoodlotError(
                f"No {clock.column!r} in the test table is later than the training table's last, "
                "so there is no horizon to take from it. Give one (--horizon)."
            )
        plan = replace(plan, horizon=int(ahead.max()))
    return replace(dataset, forecast=plan)
