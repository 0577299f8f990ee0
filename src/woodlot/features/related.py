"""Features from related tables."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from woodlot.errors import WoodlotError, suggestion
from woodlot.features.base import Feature, Operations, require_choice
from woodlot.features.training import Training
from woodlot.related.linked import Related
from woodlot.related.routes import Clock, Field, Route, paired_clocks
from woodlot.related.table import are_years, key_formulas
from woodlot.runtime.events import Aggregate, History
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.operations import lineage, needs
from woodlot.runtime.slots import Reading, Slot, is_date
from woodlot.tables import find_column

_WORDS = {
    "value": "{of}",
    "age": "{unit}s since {of}",
    "count": "count",
    "distinct_times": "number of distinct times",
    "distinct": "number of distinct {of}",
    "share": "share",
    "sum": "sum of {of}",
    "mean": "mean of {of}",
    "min": "lowest {of}",
    "max": "highest {of}",
    "sd": "spread of {of}",
    "trend": "trend of {of}",
    "last": "last {of}",
    "since_last": "{unit}s since the last",
    "since_first": "{unit}s since the first",
}
_NEED_TIMES = ("distinct_times", "trend", "last", "since_last", "since_first")
_TAKE_ANY_KIND = ("value", "age", "count", "distinct", "last")


class RelatedFeature(Feature):
    """A step that reads a related table. Of the main table it reads only keys and times."""

    def inputs(self) -> list[str]:
        return needs(getattr(self, "operations_", ()))

    def sources(self) -> dict[str, list[str]]:
        made = lineage(self.operations_)
        return {name: made[name] for name in self.outputs()}


class RelatedAggregate(RelatedFeature):
    """A look-up in a related table, or a statistic of the events there before the row's time.

    It is fitted as part of a miner's recipe, which knows the tables and their links.

    Args:
        table: Its name and, if several links lead to it, which: "flights by origin".
        statistic: "value" for a look-up, "age" for the time since a looked-up date, "share" for
            that of the events `where`, or one of count, distinct_times, distinct, sum,
            mean, min, max, sd, trend, last, since_last and since_first.
        of: The column. One of a table that the events look up is written `products.price`.
        multiplied_by: A second column, such as a quantity for a price.
        where: Only the events count in which this column `equals` a level or, without one, is
            missing.
        same: Only the events count that have the row's value in this column of both tables.
        overall: The events of all keys count, which shows the state of the whole business.
        window: Only so many days before the row's time count, or units of a time that is a number.
    """

    def __init__(
        self,
        table: str,
        statistic: str = "value",
        of: str | None = None,
        multiplied_by: str | None = None,
        where: str | None = None,
        equals: str | None = None,
        same: str | None = None,
        overall: bool = False,
        window: float | None = None,
        name: str | None = None,
    ) -> None:
        self.table = table
        self.statistic = statistic
        self.of = of
        self.multiplied_by = multiplied_by
        self.where = where
        self.equals = equals
        self.same = same
        self.overall = overall
        self.window = window
        self.name = name

    def default_name(self, unit: str = "day") -> str:
        of = " × ".join(filter(None, (self.of, self.multiplied_by)))
        table = f"{self.table.partition(' by ')[0]} overall" if self.overall else self.table
        parts = [
            f"{table}:",
            _WORDS.get(self.statistic, "").format(of=of, unit=unit),
        ]
        if self.where is not None:
            parts.append(
                f"where {self.where} is {'missing' if self.equals is None else self.equals}"
            )
        if self.same is not None:
            parts.append(f"with the same {self.same}")
        if self.window is not None:
            parts.append(f"in the last {_spelled_span(self.window, unit)}")
        return " ".join(parts)

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        return self.plan(required(None))

    def fit_with(self, table: pl.DataFrame, training: Training) -> list[pl.Series]:
        """Follow the links of `training`, and return the feature for its rows."""
        related = required(training.related)
        self.operations_, self.columns_in_ = self.plan(related), table.columns
        return [related.columns([self.operations_])[0].alias(self.output())]

    def plan(self, related: Related) -> list[History]:
        """Check the arguments, and return the operations."""
        route, statistic = related.route(self.table), self.statistic
        require_choice("statistic", statistic, list(_WORDS))
        if not route.clocks and (
            statistic in _NEED_TIMES or self.window is not None or self.overall
        ):
            raise WoodlotError(
                f"This needs a time, both for the rows and in the link {route.link}."
            )
        if self.window is not None and (statistic == "distinct" or not 0 < self.window < 2**53):
            raise WoodlotError("A window is above 0, and is not for distinct values.")
        needed = "where" if statistic == "share" else "of" * ("{of}" in _WORDS[statistic])
        if needed and getattr(self, needed) is None:
            raise WoodlotError(f"The statistic {statistic!r} needs the setting {needed!r}.")
        names = (self.of, self.multiplied_by, self.where)
        fields = [field_of(route, name) for name in names if name is not None]
        if statistic == "age":
            return self._age(route, fields[0], related.now)
        own: Any = {"value": "last", "share": "mean"}.get(statistic, statistic)
        asked = Aggregate(self.output(), own, self._value(route), self.window)
        *before, last = route.asking(asked, *(join for field in fields for join in field.joins))
        if self.overall:
            before, last = [], replace(last, keys=(), by=(), match_rate=0.0)
        if self.same is not None:
            [same] = key_formulas(
                [find_column(set(related.main.columns) & set(route.fields), self.same)]
            )
            last = replace(last, keys=(*last.keys, same), by=(*last.by, same), match_rate=0.0)
        return [*before, last]

    def _value(self, route: Route) -> Formula | None:
        value: Formula | None = None
        if self.of is not None:
            is_plain = self.multiplied_by is None and self.where is None
            takes_any = is_plain and self.statistic in _TAKE_ANY_KIND
            value = _slot(field_of(route, self.of), "value" if takes_any else "number")
            if self.multiplied_by is not None:
                value = call(
                    "multiply", value, _slot(field_of(route, self.multiplied_by), "number")
                )
        if self.where is None:
            return value
        level = _slot(field_of(route, self.where), "level")
        test = (
            call("is_missing", level) if self.equals is None else call("equals", level, self.equals)
        )
        return test if self.statistic == "share" else call("if", test, value or 1.0, None)

    def _age(self, route: Route, field: Field, now: Clock | None) -> list[History]:
        """The date is taken for the time of an event, so that a later one is not seen."""
        if now is None or not route.is_lookup or age_unit(field, now) is None:
            raise WoodlotError("An age needs a date or a year, both in a look-up and in the rows.")
        time, cutoff = paired_clocks([field.clock], now)
        asked = Aggregate(self.output(), "since_last", Slot(field.slot, "value"))
        *before, last = route.asking(asked)
        return [*before, replace(last, time=time, cutoff=cutoff, match_rate=0.0)]


def age_unit(field: Field, now: Clock | None) -> str | None:
    """Return what the time from a column's values to the rows' is measured in, if it can be."""
    if now is None or not all(is_date(one) or are_years(one) for one in (field.values, now.values)):
        return None
    return "day" if is_date(field.values) and is_date(now.values) else "year"


def compute_together(steps: Sequence[RelatedAggregate], related: Related) -> list[pl.Series]:
    """Return the steps' features, with one pass over each link."""
    columns = related.columns([step.plan(related) for step in steps])
    return [column.alias(step.output()) for step, column in zip(steps, columns, strict=True)]


def required(related: Related | None) -> Related:
    """Refuse to go on without related tables."""
    if related is None:
        raise WoodlotError(
            "This feature reads a related table. Give the recipe to FeatureMiner, an Auto "
            "estimator or run, with related= (--related)."
        )
    return related


def field_of(route: Route, name: str) -> Field:
    """Return a column of a route, or say that there is none."""
    if name not in route.fields:
        raise WoodlotError(
            f"{route.name!r} has no column {name!r}.{suggestion(name, route.fields)}"
        )
    return route.fields[name]


def _slot(field: Field, reading: Reading) -> Slot:
    if reading == "number" and not field.values.dtype.is_numeric():
        raise WoodlotError(f"Column {field.label!r} does not hold numbers.")
    return Slot(field.slot, reading)


def _spelled_span(span: float, unit: str) -> str:
    if unit == "day" and span < 1:
        span, unit = (span * 24, "hour") if span * 24 >= 1 else (span * 1440, "minute")
    elif unit == "day" and span % 365 == 0:
        span, unit = span / 365, "year"
    return unit if round(span, 6) == 1 else f"{span:,g} {unit}s"
