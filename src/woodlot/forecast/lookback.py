"""Windows on a history, the features that are made of them, and the operations for those.

Every window on the target ends at the row's origin, its series' last actual before the cutoff.
`History` cannot read past the cutoff that it is given, so no feature can either.
"""

from dataclasses import dataclass, field, replace

from woodlot.forecast.seasons import Seasons
from woodlot.runtime.clock import Clock
from woodlot.runtime.events import Aggregate, History, Statistic
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.operations import Compute, Operation, names_in
from woodlot.runtime.past import ACTUALS, CUTOFF, KNOWN, OWN_LAST, PERIOD, STEPS_AHEAD, key_slot
from woodlot.runtime.slots import Slot, scratch

Amount = Formula | float

_AFTER_ORIGIN, _AFTER_ROW = scratch("period after the origin"), scratch("period after the row")
_ANY_LAST = scratch("periods since any actual")


@dataclass
class Lookback:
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
    calendar_lookups: list[Operation] = field(default_factory=list)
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
            *self.calendar_lookups,
            *windows,
            Compute(formulas),
        )

    @property
    def lately(self) -> int:
        """The shortest window that spans a short season."""
        return min(self.seasons.short.values(), default=self.seasons.windows[1])

    def over(self, size: int) -> str:
        return f"over the last {self.clock.spell(size).removeprefix('1 ')}"

    def recent(self, size: int, before: Amount = 0.0, keys: tuple[str, ...] | None = None) -> Slot:
        """The target's mean over `size` periods, which end `before` the origin."""
        if isinstance(before, int | float):
            return self.aggregate("mean", float(before + size), float(before), keys)
        return self.aggregate("mean", call("add", before, float(size)), before, keys)

    def at(
        self, before: Amount, keys: tuple[str, ...] | None = None, value: Formula | None = None
    ) -> Slot:
        """The value so many periods `before` the origin; missing if that is after it."""
        start = before + 1.0 if isinstance(before, int | float) else call("add", before, 1.0)
        return self.aggregate("mean", start, before, keys, value)

    def aggregate(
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

    def feature(self, name: str, formula: Formula, source: str | None = None) -> str:
        name += " (from the history)" * (name in self.taken)
        self._formulas[name] = formula
        self.sources[name] = source or past(self.target)
        return name

    def forecast(self, name: str, formula: Formula) -> str:
        self.forecasts.append(self.feature(name, formula))
        return self.forecasts[-1]


def past(column: str) -> str:
    """Name a column's history as the source of a feature."""
    return f"past {column}"


def _history(table: str, keys: tuple[str, ...], cutoff: str, *aggregates: Aggregate) -> History:
    slots = tuple(Slot(key_slot(name), "value") for name in keys)
    return History(table, slots, slots, aggregates, Slot(PERIOD), Slot(cutoff))
