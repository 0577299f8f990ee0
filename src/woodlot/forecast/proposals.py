"""The features that the target's own past offers, each named as a person would."""

from collections.abc import Sequence
from itertools import combinations

from woodlot.forecast import holidays
from woodlot.forecast.lookback import Lookback
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.past import STEPS_AHEAD
from woodlot.runtime.slots import Slot

_AHEAD = Slot(STEPS_AHEAD)
_MAX_YEARS = 5
_YEARS_NAMED = 3
# With fewer steps in a year, a period's neighbours are of another season.
_SMOOTHED_FROM = 20
_MAX_FACTOR = 20.0
_MAX_POOLS = 4


class Proposals(Lookback):
    """Adds last values, means, trends, seasons and growth."""

    def add_recent(self) -> None:
        """Last values, means, spreads and trends, and the level, which new series borrow."""
        name, windows = self.target, self.seasons.windows
        self.sources[STEPS_AHEAD] = self.clock.column
        self.naive["last value"] = self.forecast(f"last {name}", self.recent(1))
        for size in windows[1:]:
            self.forecast(f"mean {name} {self.over(size)}", self.recent(size))
        self.naive["recent mean"] = self.forecasts[-1]
        longest = windows[-1]
        self.forecast(f"mean {name} {self.over(2 * longest)}", self.recent(2 * longest))
        self.recent_means = list(self.forecasts)
        for size in (longest, 2 * longest):
            # Whole seasons apart, so that no season passes for a trend.
            rise = call("subtract", self.recent(size), self.recent(size, size))
            onward = call("add", _AHEAD, (self.lately - 1) / 2)
            drift = call("add", self.recent(self.lately), call("multiply", rise, onward, 1 / size))
            self.forecast(f"{name}, continuing its trend {self.over(2 * size)}", drift)
        for size in dict.fromkeys((max(self.lately, 3), longest)):
            spread = self.aggregate("sd", size, 0.0)
            self.spreads.append(self.feature(f"sd of {name} {self.over(size)}", spread))
        borrowed = [self.recent(longest, keys=keys) for keys in self._pools]
        level = call("coalesce", self.recent(longest), *borrowed, self.recent(1))
        self.level = self.forecast(f"level of {name}", level)
        self.reach = max(self.reach, 4 * longest)

    def add_short_seasons(self) -> None:
        """The same hour or weekday, in the latest days or weeks that are known."""
        for season, length in self.seasons.short.items():
            wait = call("modulo", call("multiply", _AHEAD, -1.0), float(length))
            values = [self.at(call("add", wait, float(n * length))) for n in range(8)]
            same = f"same {'day' if self.clock.step == 1 and season == 'week' else 'time'}"
            name = self.forecast(f"{self.target}, {same} in the last known {season}", values[0])
            self.naive[f"same period last {season}"] = name
            for count in (4, 8):
                name = f"mean {self.target}, {same} in the last {count} {season}s"
                self.forecast(name, _mean(values[:count]))
            profile = _mean(values)
            usual = {
                f"last {self._unit}": (1, _mean([self.at(float(n * length)) for n in range(8)])),
                f"last {season}": (length, self.recent(8 * length)),
            }
            for when, (size, mean) in usual.items():
                shifted = call("add", profile, call("subtract", self.recent(size), mean))
                self.forecast(f"{name}, plus the departure of the {when}", shifted)
            self.reach = max(self.reach, 8 * length)

    def add_years(self, span: int, is_positive: bool, follows_holidays: bool) -> None:
        """The same period in earlier years, as it was and at today's level."""
        year, stride = self.seasons.year, self.seasons.stride
        if not year:
            return
        same = f"{self.target}, same {self._unit}"
        lags = self._year_lags(min(_MAX_YEARS, int(span // year)))
        waits: list[Formula] = [call("subtract", lag, _AHEAD) for lag in lags]
        last_year = self.forecast(f"{same} last year", self.at(waits[0]))
        self.naive["same period last year"] = last_year
        if self.calendar_lookups:
            lag = call("bin", Slot(holidays.MATCHING_DAY), -self.clock.step / 2, self.clock.step)
            aligned = call("subtract", lag, _AHEAD)
            aligned = call("if", call("at_least", aligned, 0.0), aligned, waits[0])
            self.forecast(f"{same} last year, holidays aligned", self.at(aligned))
            waits[0] = aligned if follows_holidays else waits[0]
        for years, wait in enumerate(waits[1:_YEARS_NAMED], 2):
            self.forecast(f"{same} {years} years before", self.at(wait))
        if len(waits) > 1:
            self.forecast(f"mean {same} in earlier years", _mean(list(map(self.at, waits))))
        self._add_around(waits[0])
        self._add_smoothed(lags, waits)
        self._add_growth(lags, waits)
        if is_positive:
            self._add_ratios(lags, waits)
        self.reach = max(self.reach, round((len(lags) + 2) * year) + 2 * stride)

    def _add_around(self, wait: Formula) -> None:
        name, stride = self.target, self.seasons.stride
        around = {n: self.at(call("add", wait, float(n * stride))) for n in (-2, -1, 1, 2)}
        self.forecast(f"{name} last year, {self.clock.spell(stride)} earlier", around[1])
        self.forecast(f"{name} last year, {self.clock.spell(stride)} later", around[-1])
        mean = _mean([self.at(wait), *around.values()])
        self.forecast(f"mean {name} around this {self._unit} last year", mean)
        if stride > 1:
            by_date = call("subtract", float(round(self.seasons.year)), _AHEAD)
            self.forecast(f"{name}, same date last year", self.at(by_date))

    def _add_smoothed(self, lags: list[Formula], waits: list[Formula]) -> None:
        """A season that is averaged over neighbouring periods and all years, for noisy series."""
        if self.seasons.year < _SMOOTHED_FROM:
            return
        shifts = [float(n * self.seasons.stride) for n in range(-2, 3)]
        around = [_mean([self.at(call("add", wait, n)) for n in shifts]) for wait in waits]
        name = f"mean {self.target} around this {self._unit} in earlier years"
        self.forecast(name, _mean(around))
        for size in dict.fromkeys((self._quarter, self.seasons.windows[-1])):
            departures = [
                call("subtract", one, self.recent(size, lag))
                for one, lag in zip(around, lags, strict=True)
            ]
            self.forecast(
                f"{name}, plus the growth {self.over(size)}",
                call("add", self.recent(size), _mean(departures)),
            )

    def _add_growth(self, lags: list[Formula], waits: list[Formula]) -> None:
        for size in dict.fromkeys((1, self.lately, self._quarter, self.seasons.windows[-1])):
            departures = [
                call("subtract", self.at(wait), self.recent(size, lag))
                for wait, lag in zip(waits, lags, strict=True)
            ]
            years = {"last year": departures[0], "in earlier years": _mean(departures)}
            for when, departure in list(years.items())[: len(lags)]:
                name = f"{self.target}, same {self._unit} {when}, plus the growth"
                grown = call("add", self.recent(size), departure)
                self.forecast(f"{name} {self.over(size)}", grown)

    def _add_ratios(self, lags: list[Formula], waits: list[Formula]) -> None:
        """Seasonal indices and growth as factors: its own, and a pool's, which are less noisy."""
        for keys in (self.keys, *self._pools):
            whose = f"the same {' and '.join(keys)}" if keys else "all series"
            whose = "the series" if keys == self.keys else whose
            for size in dict.fromkeys((self.lately, self.seasons.windows[-1])):
                indices = [
                    _factor(self.at(wait, keys), self.recent(size, lag, keys))
                    for wait, lag in zip(waits, lags, strict=True)
                ]
                name = f"mean {self.target} {self.over(size)}, times the season of {whose}"
                self.forecast(name, call("multiply", self.recent(size), _mean(indices)))
            now, then = (self.recent(self._quarter, lag, keys) for lag in (0.0, lags[0]))
            name = f"{self.target}, same {self._unit} last year, times the growth of {whose}"
            self.forecast(name, call("multiply", self.at(waits[0]), _factor(now, then)))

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


def _mean(values: Sequence[Formula]) -> Formula:
    """The mean of those that are present."""
    n_missing = call("add", *(call("is_missing", value) for value in values), 0.0)
    n_present = call("subtract", float(len(values)), n_missing)
    return call("divide", call("sum_known", *values), n_present)


def _factor(top: Formula, bottom: Formula) -> Formula:
    """A ratio, or missing where it is so large that `bottom` must have been nearly nothing."""
    ratio = call("divide", top, bottom)
    return call("if", call("at_least", call("multiply", ratio, ratio), _MAX_FACTOR**2), None, ratio)
