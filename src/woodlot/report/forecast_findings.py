"""What the summary says of a forecast, and of a table that could be one."""

from woodlot.forecast.planning import find_series
from woodlot.report.run import Run
from woodlot.report.wording import code, listed, named, phrase

_MAX_DATES = 2


def forecast_note(run: Run) -> str | None:
    """Say which series are forecast, and how far."""
    if (past := run.model.program_.past) is None:
        return None
    what: str = "one series"
    if past.keys:
        what = phrase("{} series, one for each {},", f"{past.series.height:,}", listed(past.keys))
    step, horizon = past.clock.spell(1), past.clock.spell(past.horizon)
    return phrase("It forecasts {} in steps of {}, up to {} ahead.", what, step, horizon)


def series_options(run: Run) -> tuple[str, str] | None:
    """If the table is plainly a set of series, say of what, and give the options for a forecast."""
    dataset = run.dataset
    if dataset.forecast or dataset.target.classes is not None or dataset.rest:
        return None
    given = None if dataset.times is None else dataset.times.name
    dates = [one.name for one in dataset.table if one.dtype.is_temporal()][:_MAX_DATES]
    for time in [given] if given in dataset.table.columns else dates:
        if time is not None and (keys := find_series(dataset.table, time)) is not None:
            words = ["--time-column", time] * (time != given)
            words += [word for key in keys for word in ("--series", key)]
            words += ["--horizon", "N"] * (run.test is None or not keys)
            what = phrase("a series for each {}", listed(keys)) if keys else "one series"
            return phrase("The table is {} over {}", what, named(time)), code(*words)
    return None
