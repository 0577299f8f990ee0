"""The features that a series' history offers, each named as a person would.

Every window on the target ends at the row's origin, its series' last actual before the cutoff.
`History` cannot read past the cutoff that it is given, so no proposal can either.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import polars as pl

from woodlot.features.base import enclosed
from woodlot.forecast import holidays
from woodlot.forecast.seasons import Seasons
from woodlot.runtime.clock import Clock
from woodlot.runtime.events import Aggregate, History, Statistic
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.lookups import Lookup
from woodlot.runtime.operations import Compute, Operation, names_in
from woodlot.runtime.past import ACTUALS, CUTOFF, KNOWN, OWN_LAST, PERIOD, STEPS_AHEAD, key_slot
from woodlot.runtime.slots import Slot, scratch
from woodlot.tables.numbering import Codes

Amount = Formula | float

_AFTER_ORIGIN, _AFTER_ROW = scratch("period after the origin"), scratch("period after the row")
_ANY_LAST = scratch("periods since any actual")
_AHEAD = Slot(STEPS_AHEAD)
_MAX_YEARS = 5
_YEARS_NAMED = 3
# With fewer steps in a year, a period's neighbours are of another season.
_SMOOTHED_FROM = 20
_MAX_FACTOR = 20.0
_MAX_POOLS = 4
_MAX_LEVELS = 5


@dataclass
class Proposals:
    """Operations on a history, and the names of their features by the part that they play.

    Attributes:
        taken: The names that other columns have.
        forecasts: In the target's units; each is a forecast by itself.
        naive: The customary ones among them, by their usual names.
        recent_means: Those among them that follow no season or trend.
        spreads: How much the target varies, lately and at length.
        known: What is known of a row in advance: its calendar and windows of other columns.
        sources: Every feature, with the column that it comes from.
        level: The feature that says how large a series is.
        reach: The periods of history, back from a series' last actual, that all this needs.
    """

    clock: Clock
    seasons: Seasons
    keys: tuple[str, ...]
    target: str
    taken: list[str]
    forecasts: list[str] = field(default_factory=list)
    naive: dict[str, str] = field(default_factory=dict)
    recent_means: list[str] = field(default_factory=list)
    spreads: list[str] = field(default_factory=list)
    known: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    level: str = ""
    reach: int = 1
    _holidays: list[Operation] = field(default_factory=list)
    _aggregates: dict[tuple[str, tuple[str, ...]], dict[Aggregate, Aggregate]] = field(
        default_factory=dict
    )
    _formulas: dict[str, Formula] = field(default_factory=dict)

    def operations(self, names: list[str]) -> tuple[Operation, ...]:
        """Find each row's origin, look back from it, and make the features `names` of that."""
        y = Slot(self.target)
        since = call("coalesce", Slot(OWN_LAST), Slot(_ANY_LAST), 1.0)
        origin = call("subtract", Slot(CUTOFF), since)
        placed: dict[str, Formula] = {
            STEPS_AHEAD: call("subtract", Slot(PERIOD), origin),
            _AFTER_ORIGIN: call("add", origin, 1.0),
            _AFTER_ROW: call("add", Slot(PERIOD), 1.0),
        }
        formulas = {name: one for name, one in self._formulas.items() if name in names}
        read = set(names_in(*formulas.values()))
        windows = [
            _history(table, keys, _AFTER_ROW if table == KNOWN else _AFTER_ORIGIN, *needed)
            for (table, keys), named in self._aggregates.items()
            if (needed := [one for one in named.values() if one.name in read])
        ]
        return (
            _history(ACTUALS, self.keys, CUTOFF, Aggregate(OWN_LAST, "since_last", y)),
            _history(ACTUALS, (), CUTOFF, Aggregate(_ANY_LAST, "since_last", y)),
            Compute(placed),
            *self._holidays,
            *windows,
            Compute(formulas),
        )

    def add_recent(self) -> None:
        """Last values, means, spreads and trends, and the level, which new series borrow."""
        name, windows = self.target, self.seasons.windows
        self.sources[STEPS_AHEAD] = self.clock.column
        self.naive["last value"] = self._forecast(f"last {name}", self._recent(1))
        for size in windows[1:]:
            self._forecast(f"mean {name} {self._over(size)}", self._recent(size))
        self.naive["recent mean"] = self.forecasts[-1]
        longest = windows[-1]
        self._forecast(f"mean {name} {self._over(2 * longest)}", self._recent(2 * longest))
        self.recent_means = list(self.forecasts)
        for size in (longest, 2 * longest):
            # Whole seasons apart, so that no season passes for a trend.
            rise = call("subtract", self._recent(size), self._recent(size, size))
            onward = call("add", _AHEAD, (self._lately - 1) / 2)
            drift = call(
                "add", self._recent(self._lately), call("multiply", rise, onward, 1 / size)
            )
            self._forecast(f"{name}, continuing its trend {self._over(2 * size)}", drift)
        for size in dict.fromkeys((max(self._lately, 3), longest)):
            spread = self._aggregate("sd", size, 0.0)
            self.spreads.append(self._feature(f"sd of {name} {self._over(size)}", spread))
        borrowed = [self._recent(longest, keys=keys) for keys in self._pools]
        level = call("coalesce", self._recent(longest), *borrowed, self._recent(1))
        self.level = self._forecast(f"level of {name}", level)
        self.reach = max(self.reach, 4 * longest)

    def add_short_seasons(self) -> None:
        """The same hour or weekday, in the latest days or weeks that are known."""
        for season, length in self.seasons.short.items():
            wait = call("modulo", call("multiply", _AHEAD, -1.0), float(length))
            values = [self._at(call("add", wait, float(n * length))) for n in range(8)]
            same = f"same {'day' if self.clock.step == 1 and season == 'week' else 'time'}"
            name = self._forecast(f"{self.target}, {same} in the last known {season}", values[0])
            self.naive[f"same period last {season}"] = name
            for count in (4, 8):
                name = f"mean {self.target}, {same} in the last {count} {season}s"
                self._forecast(name, _mean(values[:count]))
            profile = _mean(values)
            usual = {
                f"last {self._unit}": (1, _mean([self._at(float(n * length)) for n in range(8)])),
                f"last {season}": (length, self._recent(8 * length)),
            }
            for when, (size, mean) in usual.items():
                shifted = call("add", profile, call("subtract", self._recent(size), mean))
                self._forecast(f"{name}, plus the departure of the {when}", shifted)
            self.reach = max(self.reach, 8 * length)

    def add_years(self, span: int, is_positive: bool, follows_holidays: bool) -> None:
        """The same period in earlier years, as it was and at today's level."""
        year, stride = self.seasons.year, self.seasons.stride
        if not year:
            return
        same = f"{self.target}, same {self._unit}"
        lags = self._year_lags(min(_MAX_YEARS, int(span // year)))
        waits: list[Formula] = [call("subtract", lag, _AHEAD) for lag in lags]
        last_year = self._forecast(f"{same} last year", self._at(waits[0]))
        self.naive["same period last year"] = last_year
        if self._holidays:
            lag = call("bin", Slot(holidays.MATCHING_DAY), -self.clock.step / 2, self.clock.step)
            aligned = call("subtract", lag, _AHEAD)
            aligned = call("if", call("at_least", aligned, 0.0), aligned, waits[0])
            self._forecast(f"{same} last year, holidays aligned", self._at(aligned))
            waits[0] = aligned if follows_holidays else waits[0]
        for years, wait in enumerate(waits[1:_YEARS_NAMED], 2):
            self._forecast(f"{same} {years} years before", self._at(wait))
        if len(waits) > 1:
            self._forecast(f"mean {same} in earlier years", _mean(list(map(self._at, waits))))
        self._add_around(waits[0])
        self._add_smoothed(lags, waits)
        self._add_growth(lags, waits)
        if is_positive:
            self._add_ratios(lags, waits)
        self.reach = max(self.reach, round((len(lags) + 2) * year) + 2 * stride)

    def _add_around(self, wait: Formula) -> None:
        name, stride = self.target, self.seasons.stride
        around = {n: self._at(call("add", wait, float(n * stride))) for n in (-2, -1, 1, 2)}
        self._forecast(f"{name} last year, {self.clock.spell(stride)} earlier", around[1])
        self._forecast(f"{name} last year, {self.clock.spell(stride)} later", around[-1])
        mean = _mean([self._at(wait), *around.values()])
        self._forecast(f"mean {name} around this {self._unit} last year", mean)
        if stride > 1:
            by_date = call("subtract", float(round(self.seasons.year)), _AHEAD)
            self._forecast(f"{name}, same date last year", self._at(by_date))

    def _add_smoothed(self, lags: list[Formula], waits: list[Formula]) -> None:
        """A season that is averaged over neighbouring periods and all years, for noisy series."""
        if self.seasons.year < _SMOOTHED_FROM:
            return
        shifts = [float(n * self.seasons.stride) for n in range(-2, 3)]
        around = [_mean([self._at(call("add", wait, n)) for n in shifts]) for wait in waits]
        name = f"mean {self.target} around this {self._unit} in earlier years"
        self._forecast(name, _mean(around))
        for size in dict.fromkeys((self._quarter, self.seasons.windows[-1])):
            departures = [
                call("subtract", one, self._recent(size, lag))
                for one, lag in zip(around, lags, strict=True)
            ]
            self._forecast(
                f"{name}, plus the growth {self._over(size)}",
                call("add", self._recent(size), _mean(departures)),
            )

    def _add_growth(self, lags: list[Formula], waits: list[Formula]) -> None:
        for size in dict.fromkeys((1, self._lately, self._quarter, self.seasons.windows[-1])):
            departures = [
                call("subtract", self._at(wait), self._recent(size, lag))
                for wait, lag in zip(waits, lags, strict=True)
            ]
            years = {"last year": departures[0], "in earlier years": _mean(departures)}
            for when, departure in list(years.items())[: len(lags)]:
                name = f"{self.target}, same {self._unit} {when}, plus the growth"
                grown = call("add", self._recent(size), departure)
                self._forecast(f"{name} {self._over(size)}", grown)

    def _add_ratios(self, lags: list[Formula], waits: list[Formula]) -> None:
        """Seasonal indices and growth as factors: its own, and a pool's, which are less noisy."""
        for keys in (self.keys, *self._pools):
            whose = f"the same {' and '.join(keys)}" if keys else "all series"
            whose = "the series" if keys == self.keys else whose
            for size in dict.fromkeys((self._lately, self.seasons.windows[-1])):
                indices = [
                    _factor(self._at(wait, keys), self._recent(size, lag, keys))
                    for wait, lag in zip(waits, lags, strict=True)
                ]
                name = f"mean {self.target} {self._over(size)}, times the season of {whose}"
                self._forecast(name, call("multiply", self._recent(size), _mean(indices)))
            now, then = (self._recent(self._quarter, lag, keys) for lag in (0.0, lags[0]))
            name = f"{self.target}, same {self._unit} last year, times the growth of {whose}"
            self._forecast(name, call("multiply", self._at(waits[0]), _factor(now, then)))

    def add_calendar(self) -> None:
        """The parts of the date that change from step to step, or the place in a season."""
        column, step = self.clock.column, self.clock.step
        self.known.append(self._feature(f"{enclosed(column)}: period", Slot(PERIOD), column))
        parts = {
            "day of year": 28,
            "month": 364,
            "day of month": 28,
            "weekday": 7,
            "minute of day": 1,
        }
        for part, below in parts.items() if self.clock.kind != "number" else ():
            if step < below and (self.seasons.year or part not in ("day of year", "month")):
                formula = call(part.replace(" ", "_"), Slot(column, "date"))
                self.known.append(self._feature(f"{enclosed(column)}: {part}", formula, column))
        if cycle := self.seasons.short.get("season"):
            formula = call("modulo", Slot(PERIOD), float(cycle))
            name = f"{enclosed(column)}: place in a season of {cycle}"
            self.known.append(self._feature(name, formula, column))

    def add_holidays(self, days: Codes, table: pl.DataFrame) -> None:
        """The nearest holiday. It comes before `add_years`, which aligns last year on it."""
        day = call("add", call("day", Slot(self.clock.column, "date")), 0.0)
        self._holidays.append(Lookup((day,), pl.DataFrame({"day": days.astype(np.float64)}), table))
        for name in (holidays.NEAREST, holidays.DAYS_FROM):
            self.sources[name] = self.clock.column
            self.known.append(name)

    def add_trailing(self, column: pl.Series) -> list[str]:
        """Means up to the row itself, of a column that is known in advance. Return their names."""
        names, short = [], min(self.seasons.short.values(), default=4)
        sizes = sorted({3, max(short // 3, 3), short, 3 * short, 7 * short if short > 7 else 3})
        for label, value in _readings(column).items():
            for size in sizes:
                mean = self._aggregate("mean", float(size), 0.0, value=value, table=KNOWN)
                names.append(self._feature(f"{label} {self._over(size)}", mean, column.name))
                if size in (short, sizes[-1]) and column.dtype.is_numeric():
                    name = f"{column.name} less its mean {self._over(size)}"
                    names.append(self._feature(name, call("subtract", value, mean), column.name))
        self.reach = max(self.reach, sizes[-1])
        self.known += names
        return names

    def add_past_only(self, column: pl.Series) -> None:
        """Values up to the origin, of a column that the future rows lack."""
        for label, value in _readings(column).items():
            for size in dict.fromkeys((1, self._lately, self.seasons.windows[-1])):
                mean = self._aggregate("mean", float(size), 0.0, value=value)
                name = f"{label} {self._over(size)} before the forecast"
                self._feature(name, mean, past(column.name))
            if column.dtype.is_numeric():
                # A leading column matters at one lag, which is so many steps before the origin.
                for lag in self._leads:
                    wait = call("subtract", float(lag), _AHEAD)
                    name = f"{column.name} {self.clock.spell(lag)} before"
                    self._feature(name, self._at(wait, value=value), past(column.name))

    @property
    def _leads(self) -> list[int]:
        return list(dict.fromkeys([2, 3, 4, self.seasons.cycle]))

    @property
    def _lately(self) -> int:
        """The shortest window that spans a short season."""
        return min(self.seasons.short.values(), default=self.seasons.windows[1])

    @property
    def _quarter(self) -> int:
        return min(self.seasons.windows, key=lambda size: abs(size - self.seasons.year / 4))

    @property
    def _unit(self) -> str:
        count, unit = self.clock.spell(1).split()
        return unit if count == "1" else "period"

    @property
    def _pools(self) -> list[tuple[str, ...]]:
        """Fewer keys than a series has, down to none: the series that it may borrow from."""
        sizes = range(len(self.keys) - 1, 0, -1)
        fewer = [keys for size in sizes for keys in combinations(self.keys, size)]
        return [*fewer[-_MAX_POOLS:], ()] if self.keys else []

    def _year_lags(self, n_years: int) -> list[Formula]:
        """The steps back to the same weekday and hour in the latest years that are known."""
        year, stride = self.seasons.year, float(self.seasons.stride)
        whole = round(year / stride) * stride
        first = call("add", call("bin", _AHEAD, 1.0, whole), 1.0)
        steps = (call("multiply", call("add", first, float(n)), year) for n in range(n_years))
        return [call("multiply", call("bin", one, -stride / 2, stride), stride) for one in steps]

    def _over(self, size: int) -> str:
        return f"over the last {self.clock.spell(size).removeprefix('1 ')}"

    def _recent(self, size: int, before: Amount = 0.0, keys: tuple[str, ...] | None = None) -> Slot:
        """The target's mean over `size` periods, which end `before` the origin."""
        if isinstance(before, int | float):
            return self._aggregate("mean", float(before + size), float(before), keys)
        return self._aggregate("mean", call("add", before, float(size)), before, keys)

    def _at(
        self, before: Amount, keys: tuple[str, ...] | None = None, value: Formula | None = None
    ) -> Slot:
        """The value so many periods `before` the origin; missing if that is after it."""
        start = before + 1.0 if isinstance(before, int | float) else call("add", before, 1.0)
        return self._aggregate("mean", start, before, keys, value)

    def _aggregate(
        self,
        statistic: Statistic,
        start: Amount,
        end: Amount,
        keys: tuple[str, ...] | None = None,
        value: Formula | None = None,
        table: str = ACTUALS,
    ) -> Slot:
        link = table, self.keys if keys is None else keys
        wanted = Aggregate("", statistic, value or Slot(self.target), start, end)
        name = scratch(f"window {sum(map(len, self._aggregates.values()))}")
        named = self._aggregates.setdefault(link, {}).setdefault(wanted, replace(wanted, name=name))
        return Slot(named.name)

    def _feature(self, name: str, formula: Formula, source: str | None = None) -> str:
        name += " (from the history)" * (name in self.taken)
        self._formulas[name] = formula
        self.sources[name] = source or past(self.target)
        return name

    def _forecast(self, name: str, formula: Formula) -> str:
        self.forecasts.append(self._feature(name, formula))
        return self.forecasts[-1]


def past(column: str) -> str:
    """Name a column's history as the source of a feature."""
    return f"past {column}"


def _history(table: str, keys: tuple[str, ...], cutoff: str, *aggregates: Aggregate) -> History:
    slots = tuple(Slot(key_slot(name), "value") for name in keys)
    return History(table, slots, slots, aggregates, Slot(PERIOD), Slot(cutoff))


def _mean(values: Sequence[Formula]) -> Formula:
    """The mean of those that are present."""
    n_missing = call("add", *(call("is_missing", value) for value in values), 0.0)
    n_present = call("subtract", float(len(values)), n_missing)
    return call("divide", call("sum_known", *values), n_present)


def _factor(top: Formula, bottom: Formula) -> Formula:
    """A ratio, or missing where it is so large that `bottom` must have been nearly nothing."""
    ratio = call("divide", top, bottom)
    return call("if", call("at_least", call("multiply", ratio, ratio), _MAX_FACTOR**2), None, ratio)


def _readings(column: pl.Series) -> dict[str, Formula]:
    """What a column can be averaged as: its numbers, or whether it is each of a few levels."""
    name = column.name
    if column.dtype.is_numeric():
        return {f"mean {name}": Slot(name)}
    levels = column.alias("").drop_nulls().unique().sort()
    if column.dtype != pl.String or len(levels) > _MAX_LEVELS:
        return {}
    return {
        f"share of {name} = {level}": call("equals", Slot(name, "value"), level)
        for level in (levels[1:] if len(levels) == 2 else levels)
    }
