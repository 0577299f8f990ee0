"""What can be asked of a related table, from the kinds of its columns and its own time scale."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import Any

import numpy as np
import polars as pl

from woodlot.data.tabulation import commonest_first, sample_rows
from woodlot.features.related import RelatedAggregate
from woodlot.related.linked import Related, Survey
from woodlot.related.routes import Field, Route
from woodlot.related.table import is_named_as_key
from woodlot.runtime.slots import is_date

N_WINDOWS = 4
MAX_NUMBERS = 30
# The levels of one table that get a share, divided among its columns.
MAX_LEVELS = 120
MAX_SUMMED_BY_LEVEL = 2
MAX_MULTIPLIED = 4
_SEEN_ROWS = 20_000
_MIN_LEVEL_SHARE = 0.002
_MINUTES = [minutes / 1440 for minutes in (1, 5, 15, 60, 180, 360, 720)]
_DAYS = [*_MINUTES, 1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1095, 1825, 3650]
_ROUND_NUMBERS = [float(f"{digit}e{power}") for power in range(-3, 16) for digit in (1, 2, 3, 5)]


def plain_steps(related: Related) -> Iterator[RelatedAggregate]:
    """Yield each column's look-up or simplest summaries, and each table's count."""
    for route in _routes(related):
        if not route.is_lookup:
            yield _step(route, "count")
        for name, field in _fields(related, route).items():
            if route.is_lookup:
                yield _step(route, "value", of=name)
            elif not is_date(field.values):
                is_text = field.values.dtype == pl.String
                yield _step(
                    route, "last" if route.clocks else "value" if is_text else "mean", of=name
                )


def candidate_steps(related: Related) -> Iterator[RelatedAggregate]:
    """Yield all the candidates."""
    for route in _routes(related):
        fields = _fields(related, route)
        if not route.is_lookup:
            yield from _aggregates(route, fields, related.surveys[route.name])
            continue
        has_dates = related.now is not None and is_date(related.now.values)
        for name, field in fields.items():
            yield _step(route, "age" if has_dates and is_date(field.values) else "value", of=name)


def level_fields(related: Related) -> Iterator[tuple[Route, str]]:
    """Yield the events' columns that hold levels."""
    for route in _routes(related):
        if not route.is_lookup:
            fields = _fields(related, route)
            yield from ((route, name) for name, field in fields.items() if _holds_levels(field))


def _aggregates(
    route: Route, fields: dict[str, Field], survey: Survey
) -> Iterator[RelatedAggregate]:
    windows = _windows(route, survey)
    for window in (None, *windows):
        yield _step(route, "count", window=window)
        if route.clocks and survey.has_ties:
            yield _step(route, "moments", window=window)
    for statistic in ("since_last", "since_first") if route.clocks else ():
        yield _step(route, statistic)
    levelled = [name for name, field in fields.items() if _holds_levels(field)]
    numbers = [
        name
        for name, field in fields.items()
        if field.values.dtype.is_numeric() and name not in levelled
    ][:MAX_NUMBERS]
    own = [name for name in numbers if not fields[name].joins]
    amounts: list[dict[str, Any]] = [{"of": name} for name in numbers]
    if len(numbers) <= MAX_MULTIPLIED:
        amounts += [{"of": one, "multiplied_by": other} for one, other in combinations(numbers, 2)]
    middle = windows[len(windows) // 2 :][:1]
    for amount in amounts:
        asked = [*product(("mean", "sum"), (None, *windows))]
        asked += product(("min", "max", "sd"), (None, *middle))
        asked += [("last", None), *product(["trend"], (None, *middle))] if route.clocks else []
        yield from (_step(route, name, window=window, **amount) for name, window in asked)
    for name in own:
        if fields[name].values.null_count() > 0.05 * len(fields[name].values):
            yield from (_step(route, "share", where=name, window=one) for one in (None, *windows))
    for name in levelled:
        yield _step(route, "distinct", of=name)
        if route.clocks and fields[name].values.dtype == pl.String:
            yield _step(route, "last", of=name)
        for level in _common_levels(fields[name], MAX_LEVELS // len(levelled)):
            for window in (None, *middle):
                yield _step(route, "share", where=name, equals=level, window=window)
            for number in own if len(own) <= MAX_SUMMED_BY_LEVEL else ():
                yield _step(route, "sum", of=number, where=name, equals=level)


def _windows(route: Route, survey: Survey) -> list[float]:
    """Return round spans from the usual time since an event to the usual length of history."""
    spans = np.array(_DAYS if route.unit == "day" else _ROUND_NUMBERS)
    is_hourly = route.unit == "day" and survey.usual_span > 7
    shortest = max(survey.usual_recency, 1 / 24 if is_hourly else 0)
    spans = spans[(spans >= shortest) & (spans <= max(survey.usual_span, 3 * shortest))]
    places = np.linspace(0, len(spans) - 1, min(N_WINDOWS, len(spans)))
    return spans[places.round().astype(int)].tolist()


def _routes(related: Related) -> list[Route]:
    return [
        route
        for route in related.routes.values()
        if not route.is_joined
        and f"{route.table.name}.*" not in related.hidden
        and related.surveys[route.name].match_rate
    ]


def _fields(related: Related, route: Route) -> dict[str, Field]:
    """Return the columns that may tell something: no link's own key, time or row number."""

    def is_telling(field: Field) -> bool:
        link, seen = field.route.link, _seen(field)
        if field.label in related.hidden or field.column in (*link.keys, link.time):
            return False
        n_values = seen.n_unique()
        names_rows = seen.dtype == pl.String or is_named_as_key(field.column)
        return n_values > 1 and not (names_rows and n_values > 0.9 * len(seen))

    return {name: field for name, field in route.fields.items() if is_telling(field)}


def _holds_levels(field: Field) -> bool:
    keys = [key for child in field.route.children for key in child.link.parent_keys]
    is_key = is_named_as_key(field.column) or field.column in keys
    return field.values.dtype == pl.String or (is_key and field.values.dtype == pl.Int64)


def _common_levels(field: Field, limit: int) -> list[str]:
    seen = _seen(field).drop_nulls().cast(pl.String)
    levels = commonest_first(seen)
    # A name that few rows hold would show in the feature's name, and could tell little anyway.
    least = max(_MIN_LEVEL_SHARE * len(seen), 1 if field.joins else 5)
    common = levels.filter(pl.col("count") >= least).head(1 if levels.height == 2 else limit)
    return common["level"].to_list() if common["count"].sum() > 0.2 * len(seen) else []


def _seen(field: Field) -> pl.Series:
    return field.values[sample_rows(len(field.values), _SEEN_ROWS)]


def _step(route: Route, statistic: str, **settings: Any) -> RelatedAggregate:
    step = RelatedAggregate(route.name, statistic, **settings)
    step.name = step.default_name(route.unit)
    return step
