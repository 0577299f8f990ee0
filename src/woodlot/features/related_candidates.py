"""What can be asked of a related table, from the kinds of its columns and its own time scale."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
import polars as pl

from woodlot.data.tabulation import commonest_first, sample_rows
from woodlot.features.related import RelatedAggregate, age_unit
from woodlot.features.related_score import RelatedOutcome
from woodlot.related.level_counts import can_count_levels
from woodlot.related.linked import Related, Survey
from woodlot.related.names import is_named_as_key
from woodlot.related.routes import Field, Route
from woodlot.runtime.slots import is_date

Steps = Iterator[RelatedAggregate]

MAX_CANDIDATES = 2_500
N_WINDOWS = 4
MAX_NUMBERS = 30
# The levels of one table that get a share, divided among its columns.
MAX_LEVELS = 120
MAX_SUMMED_BY_LEVEL = 2
MAX_AVERAGED_LEVELS = 30
MAX_MULTIPLIED = 4
MAX_SHARED = 4
MAX_SCORED = 4
_MANY_LEVELS = 10
_SHORT_HISTORY = 10
_VARIED = 0.3
_MOSTLY = 0.95
_MANY_TIMES = 50
_SEEN_ROWS = 20_000
_MIN_LEVEL_SHARE = 0.002
_MINUTES = [minutes / 1440 for minutes in (1, 5, 15, 60, 180, 360, 720)]
_DAYS = [*_MINUTES, 1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1095, 1825, 3650]
_ROUND_NUMBERS = [float(f"{digit}e{power}") for power in range(-3, 16) for digit in (1, 2, 3, 5)]


def plain_steps(related: Related) -> Iterator[RelatedAggregate]:
    """Yield each column's look-up or simplest summaries, and each table's count."""
    for route in _routes(related):
        yield _step(route, "count")
        for name, field in _fields(related, route).items():
            if route.is_lookup:
                yield _step(route, "value", of=name)
            elif route.clocks or not is_date(field.values):
                is_text = field.values.dtype == pl.String
                yield _step(
                    route, "last" if route.clocks else "value" if is_text else "mean", of=name
                )


def candidate_steps(related: Related) -> list[RelatedAggregate]:
    """Return the candidates that use no target. If they are too many, the longest families give."""
    families = [list(family) for family in _families(related)]
    lengths = np.array([len(family) for family in families])
    limit = lengths.max(initial=0)
    while np.minimum(lengths, limit).sum() > MAX_CANDIDATES:
        limit -= 1
    return [step for family in families for step in family[:limit]]


def _families(related: Related) -> Iterator[Iterable[RelatedAggregate]]:
    # What is the same for all the rows of one time has only as many cases as there are times.
    has_many_times = related.times is not None and related.times.n_unique() >= _MANY_TIMES
    seen: set[str] = set()
    for route in _routes(related):
        if route.is_lookup:
            yield _of_lookup(related, route)
            continue
        events = _Events(related, route)
        yield from (events.activity(), *events.amounts(), events.by_level(), events.alike())
        is_new = route.table.name not in seen
        if has_many_times and is_new and route.clocks and route.table.long is None:
            yield events.overall()
        seen.add(route.table.name)


def _of_lookup(related: Related, route: Route) -> Steps:
    """A date is taken as an age, since new rows have later ones. To be listed may tell, too."""
    if related.surveys[route.name].match_rate < _MOSTLY:
        yield _step(route, "count")
    for name, field in _fields(related, route).items():
        if unit := age_unit(field, related.now):
            yield _step(route, "age", unit, of=name)
        if not (unit and is_date(field.values)):
            yield _step(route, "value", of=name)


def score_steps(related: Related) -> Iterator[RelatedOutcome]:
    """Yield a score for each of the events' columns that has many levels."""
    for route in _routes(related):
        if not route.is_lookup and can_count_levels(related, route):
            events = _Events(related, route)
            is_short = events.survey.mean_count <= _SHORT_HISTORY
            varied = [
                n for n in events.levelled if _seen(events.fields[n]).n_unique() > _MANY_LEVELS
            ]
            for name in varied[:MAX_SCORED]:
                yield RelatedOutcome(route.name, name, "sum" if is_short else "mean")


class _Events:
    """The candidates along one route to many rows."""

    def __init__(self, related: Related, route: Route) -> None:
        self.route, self.survey = route, related.surveys[route.name]
        self.fields = fields = _fields(related, route)
        self.windows = _windows(route, self.survey) if route.clocks else []
        self.middle = self.windows[len(self.windows) // 2 :][:1]
        shared = set(related.main.columns) - related.hidden
        self.levelled = [name for name, field in fields.items() if _holds_levels(field)]
        self.shared = [name for name in self.levelled if name in shared][:MAX_SHARED]
        self.numbers = [
            name
            for name, field in fields.items()
            if field.values.dtype.is_numeric() and name not in self.levelled
        ][:MAX_NUMBERS]
        self.own = [name for name in self.numbers if not fields[name].joins]
        self.graded = [name for name in self.numbers if _has_few_values(_seen(fields[name]))]
        amounts = [name for name in self.own if name not in self.graded]
        self.amounts_by_level = amounts if len(amounts) <= MAX_SUMMED_BY_LEVEL else []
        self.gappy = [name for name in self.own if _is_gappy(fields[name].values)]

    def activity(self) -> Steps:
        timed = ["distinct_times"] * (bool(self.route.clocks) and self.survey.has_ties)
        yield from self._each(["count", *timed], self.windows)
        yield from self._each(["since_last", "since_first"] * bool(self.route.clocks))

    def amounts(self) -> Iterator[Steps]:
        """Yield the family of each number, of each product of two, and of each number's gaps."""
        varied = [name for name in self.numbers if _adds_up(_seen(self.fields[name]))]
        yield from (self._of_amount(name in varied, of=name) for name in self.numbers)
        # A quantity and a price are seldom below zero.
        factors = [name for name in varied if _is_positive(_seen(self.fields[name]))]
        for one, by in combinations(factors, 2) if len(factors) <= MAX_MULTIPLIED else ():
            yield self._of_amount(True, of=one, multiplied_by=by)
        yield from (self._each(["share"], self.windows, where=name) for name in self.gappy)

    def _of_amount(self, adds_up: bool, **amount: Any) -> Steps:
        is_timed = bool(self.route.clocks)
        yield from self._each(["last"] * is_timed, **amount)
        yield from self._each(["mean", *["sum"] * adds_up], self.windows, **amount)
        yield from self._each(["min", "max", "sd", *["trend"] * is_timed], self.middle, **amount)

    def by_level(self) -> Steps:
        names, is_timed = [*self.levelled, *self.graded], bool(self.route.clocks)
        for name in names:
            has_last = is_timed and self.fields[name].values.dtype == pl.String
            yield from self._each(["distinct", *["last"] * has_last], of=name)
            levels = _common_levels(self.fields[name], MAX_LEVELS // len(names))
            # A few levels may name what was measured, as a laboratory's tests do.
            are_few = len(levels) <= MAX_AVERAGED_LEVELS
            statistics = ["sum", "mean", *["last"] * is_timed] if are_few else ["sum"]
            for level in levels:
                yield from self._each(["share"], self.middle, where=name, equals=level)
                for number in self.amounts_by_level:
                    yield from self._each(statistics, of=number, where=name, equals=level)

    def alike(self) -> Steps:
        for same in self.shared:
            yield from self._each(["count"], self.middle, same=same)
            yield from self._each(["since_last"] * bool(self.route.clocks), same=same)
            for name in self.own[:MAX_SHARED]:
                yield from self._each(["mean"], self.windows, of=name, same=same)

    def overall(self) -> Steps:
        for window in self.windows:
            yield _step(self.route, "count", overall=True, window=window)
            for name in self.own:
                yield _step(self.route, "mean", of=name, overall=True, window=window)
            for name in self.gappy:
                yield _step(self.route, "share", where=name, overall=True, window=window)

    def _each(self, statistics: list[str], windows: Sequence[float] = (), **settings: Any) -> Steps:
        """Yield each statistic over all history, and in each window."""
        for statistic, window in product(statistics, (None, *windows)):
            yield _step(self.route, statistic, window=window, **settings)


def _is_gappy(values: pl.Series) -> bool:
    return values.null_count() > 0.05 * len(values)


def _has_few_values(values: pl.Series) -> bool:
    """Such whole numbers may be codes, whose mean says little."""
    return values.dtype == pl.Int64 and 2 < values.drop_nulls().n_unique() <= _MANY_LEVELS


def _is_positive(values: pl.Series) -> bool:
    return (values >= 0).sum() > _MOSTLY * values.count()


def _adds_up(values: pl.Series) -> bool:
    """The sum of a number that hardly varies, such as a year, only repeats the count."""
    numbers = values.drop_nulls().to_numpy()
    return bool(numbers.std() > _VARIED * abs(numbers.mean()))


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
        return n_values > 1 and not (names_rows and n_values > 0.75 * len(seen))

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


def _step(route: Route, statistic: str, unit: str = "", **settings: Any) -> RelatedAggregate:
    step = RelatedAggregate(route.name, statistic, **settings)
    step.name = step.default_name(unit or route.unit)
    return step
