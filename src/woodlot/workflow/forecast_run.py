"""Making a run's training file a forecast's."""

from dataclasses import replace
from typing import Any

from woodlot.data.forecast_plan import Horizon
from woodlot.forecast.future_rows import for_future
from woodlot.forecast.planning import Names, planned
from woodlot.tables import ReadOptions
from woodlot.tables.formats.sources import open_source
from woodlot.workflow.training_file import TrainingFile


def plan_forecast(
    file: TrainingFile,
    test: Any,
    options: ReadOptions | None,
    series: Names | None,
    horizon: Horizon | None,
    past_only: Names,
    holidays: str | None,
) -> tuple[TrainingFile, Any]:
    """Return the file with the plan that was asked for, if any, and what to read `test` from."""
    spans = test is not None and series is not None and horizon is None
    dataset = planned(file.dataset, series, 1 if spans else horizon, past_only, holidays)
    if dataset.forecast is not None and test is not None:
        with open_source(test, options) as source:
            cells = source.read()
        # Standard input can be read only once.
        test = cells if isinstance(test, str) and test == "-" else test
        dataset = for_future(dataset, test, cells.columns, options, spans)
    return replace(file, dataset=dataset), test
