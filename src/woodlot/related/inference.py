"""Finding the links between tables, or asking where they are in doubt.

Names alone, and values alone, each propose many times the links that there are. So a link is sure
only if a database declares it, or if its values match and something else shows it to be a key.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import polars as pl

from woodlot.errors import WoodlotError, notify
from woodlot.related.links import Link
from woodlot.related.table import Table, is_named_as_key, words
from woodlot.tables.formats.databases import ForeignKey

# The share of one side's distinct keys that the other must have: with alike names, and without.
_OVERLAP, _CONTAINMENT = 0.5, 0.9
# Fewer codes than this may coincide by chance, as grades and zones from A to D do.
_MIN_NAMELESS_KEYS = 10
MAX_LATE_SHARE = 0.01
"""A few dates after the row's time are typing errors; more come from the future."""


class LinksInDoubt(WoodlotError):
    """The tables leave links open. It holds the `sure` links, and the `choices` by table."""

    def __init__(self, sure: list[Link], choices: dict[str, list[Link]]) -> None:
        self.sure, self.choices = sure, choices
        lines = ["It is not clear how the related tables are linked."]
        for name, links in choices.items():
            lines += [f"For {name!r}, choose from:", *(f"    {link}" for link in links)]
        if sure:
            lines += ["These are clear:", *(f"    {link}" for link in sure)]
        lines.append(
            "Give all the links that you want in links=, or as [[link]] blocks with the same "
            "settings in a --recipe file. With a time, a row sees only what is earlier than itself."
        )
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return LinksInDoubt, (self.sure, self.choices)


@dataclass
class Linker:
    """Links `tables` to `main`, whose column `time`, if any, is each row's time."""

    main: Table
    tables: Mapping[str, Table]
    time: str | None
    declared: Sequence[ForeignKey] = ()
    _links: list[Link] = field(default_factory=list)
    _doubts: dict[str, list[Link]] = field(default_factory=dict)

    def complete(self, links: Sequence[Link]) -> list[Link]:
        """Give the user's links to events their time columns, where those are left out."""
        for link in links:
            table = self.tables[link.table]
            is_open = link.time is None and table.dates and not table.is_unique(link.keys)
            self._take(link.table, [self._with_times(link) if is_open else [link]])
        return self._answer()

    def infer(self) -> list[Link]:
        """Work outward from the main table: look-ups first, as they reach the keys of events."""
        reached, waiting = [self.main], list(self.tables.values())
        while waiting:
            found = [(table, *self._candidates(table, reached)) for table in waiting]
            sure = [(table, links) for table, links, _ in found if links]
            lookups = [(table, links) for table, links in sure if table.is_unique(links[0].keys)]
            weak = [(table, links) for table, _, links in found if links]
            if not (taken := (sure if len(reached) == 1 else lookups or sure) or weak):
                break
            for table, links in taken:
                choices = [self._with_times(link) for link in links]
                choices = [[*some, *self._of_the_same_moment(some[0])] for some in choices]
                if not (sure and self._go_together(table, links)):
                    self._doubts[table.name] = [link for some in choices for link in some]
                else:
                    self._take(table.name, choices)
                reached.append(table)
                waiting = [other for other in waiting if other is not table]
        if len(reached) == 1:
            raise WoodlotError(
                "No related table shares a key with the main one. Name the columns in links=, or "
                "in [[link]] blocks of a --recipe file."
            )
        for table in waiting:
            notify(f"Left out the related table {table.name!r}, which shares no key with another.")
        return self._answer()

    def _take(self, name: str, choices: list[list[Link]]) -> None:
        if all(len(links) == 1 for links in choices):
            self._links += [links[0] for links in choices]
        else:
            self._doubts.setdefault(name, []).extend(link for some in choices for link in some)

    def _answer(self) -> list[Link]:
        if self._doubts:
            raise LinksInDoubt(self._links, self._doubts)
        return self._links

    def _go_together(self, table: Table, links: list[Link]) -> bool:
        """Several columns may refer to one key. Several keys of one table may be parts of one."""
        return len({link.on for link in links}) == 1 or all(map(self._is_declared, links))

    def _candidates(self, table: Table, parents: list[Table]) -> tuple[list[Link], list[Link]]:
        """Return the sure links from the first of `parents` or else the others, and weak ones."""
        weak: list[Link] = []
        for some in (parents[:1], parents[1:]):
            found = [each for parent in some for each in self._between(parent, table)]
            declared = [link for link, _ in found if self._is_declared(link)]
            if sure := declared or [link for link, is_sure in found if is_sure]:
                return sure, []
            weak += [link for link, _ in found]
        return [], weak

    def _between(self, parent: Table, table: Table) -> Iterator[tuple[Link, bool]]:
        """Yield each possible link, and whether it is sure."""
        parent_name = None if parent is self.main else parent.name
        if declared := self._declared_between(parent, table):
            yield from ((link, True) for link in declared)
            return
        judged = {
            (own, other): is_sure
            for own, other in product(table.possible_keys, parent.possible_keys)
            if (is_sure := self._judge(table, own, parent, other)) is not None
        }
        alike = [pair for pair in judged if _spelling(pair[0]) == _spelling(pair[1])]
        sure = [pair for pair in alike if judged[pair]]
        for pairs in [sure, alike] if parent is self.main else [sure]:
            if link := self._composite(parent, table, pairs):
                yield link, self.time not in link.parent_keys
                if self.time not in link.parent_keys:
                    return
        for (own, other), is_sure in judged.items():
            # Between two related tables, a link that is to many on both sides is a detour.
            if parent is self.main or table.is_unique([own]) or parent.is_unique([other]):
                is_clock = parent is self.main and other == self.time
                yield Link(table.name, own, parent_name, other), is_sure and not is_clock

    def _composite(self, parent: Table, table: Table, pairs: list[tuple[str, str]]) -> Link | None:
        """Return the link on several columns, if only together they tell a table's rows apart."""
        if len(pairs) < 2 or any(table.is_unique([own]) for own, _ in pairs):
            return None
        keys, parent_keys = zip(*pairs, strict=True)
        is_key = table.is_unique(keys) or (
            parent is not self.main and parent.is_unique(parent_keys)
        )
        if not is_key or _overlap(table, keys, parent, parent_keys) < _OVERLAP:
            return None
        return Link(table.name, keys, None if parent is self.main else parent.name, parent_keys)

    def _of_the_same_moment(self, link: Link) -> list[Link]:
        """A table with a row for each key and time of the main one may be a plan, or events."""
        table, times = self.tables[link.table], [link.time] if link.time else []
        keys, parent_keys = [*link.keys, *times], [*link.parent_keys, str(self.time)]
        if link.parent is not None or not times or not table.is_unique(keys):
            return []
        is_found = table.find(keys, self.main, parent_keys) >= 0
        return [Link(link.table, keys, None, parent_keys)] * bool(is_found.mean() >= _CONTAINMENT)

    def _judge(self, table: Table, own: str, parent: Table, other: str) -> bool | None:
        """Tell whether two columns surely are one key, or return None if they cannot be."""
        sides = (table, own, other), (parent, other, own)
        is_alike = _spelling(own) == _spelling(other)
        is_text = table.rows[own].dtype == pl.String == parent.rows[other].dtype
        are_named = is_named_as_key(own) and is_named_as_key(other)
        names_a_side = any(_names(referring, side.name) for side, _, referring in sides)
        if not (is_alike or is_text or are_named or names_a_side):
            return None
        owners = [one for one in sides if one[0].is_unique([one[1]])]
        if not (is_alike or owners):
            return None
        overlap = _overlap(table, [own], parent, [other])
        if is_alike and overlap >= _OVERLAP:
            if len(words(own)) == 1 and are_named and not is_text:
                return not self._may_number_itself(table, own)
            return bool(owners) or are_named or self._is_some_key(table, own)
        for (side, key, referring), (holder, *_) in zip(sides, sides[::-1], strict=True):
            if not side.is_unique([key]):
                continue
            is_found = side.find([key], holder, [referring]) >= 0
            is_own_id = is_named_as_key(key) and (len(words(key)) == 1 or _names(key, side.name))
            if (is_own_id or is_text) and _names(referring, side.name) and overlap >= _OVERLAP:
                return True
            # A related table may also hold the keys of rows that are not among these.
            is_contained = len(is_found) > 1 and is_found.mean() >= _CONTAINMENT
            if is_contained or (side is self.main and overlap >= _CONTAINMENT):
                is_claimed = any(_names(referring, name) for name in self.tables)
                if is_text or (is_own_id and are_named and len(owners) < 2 and not is_claimed):
                    return is_text and overlap * len(is_found) >= _MIN_NAMELESS_KEYS
        return None

    def _may_number_itself(self, table: Table, name: str) -> bool:
        """A unique `id` is a table's own, unless others repeat that name and none refers to it."""
        tables = [self.main, *self.tables.values()]
        is_repeated = any(name in one.schema and not one.is_unique([name]) for one in tables[1:])
        keys = (key for one in tables if one is not table for key in one.possible_keys)
        is_referred_to = any(is_named_as_key(key) and _names(key, table.name) for key in keys)
        return table.is_unique([name]) and (is_referred_to or not is_repeated)

    def _is_some_key(self, table: Table, name: str) -> bool:
        """Tell whether a column's values are those by which some table tells its rows apart."""
        return any(
            other.is_unique([key]) and (other.find([key], table, [name]) >= 0).mean() >= _OVERLAP
            for other in (self.main, *self.tables.values())
            for key in other.possible_keys
            if other is not table
            and (other.rows[key].dtype == pl.String or (key == name and _names(key, other.name)))
        )

    def _declared_between(self, parent: Table, table: Table) -> list[Link]:
        parent_name = None if parent is self.main else parent.name
        return [
            Link(table.name, keys, parent_name, parent_keys)
            for key in self.declared
            for name, keys, other, parent_keys in (key, (*key[2:], *key[:2]))
            if (name, other) == (table.name, parent.name)
            and set(parent_keys) <= set(parent.rows.columns)
        ]

    def _is_declared(self, link: Link) -> bool:
        return link in self._declared_between(self._parent(link), self.tables[link.table])

    def _parent(self, link: Link) -> Table:
        return self.main if link.parent is None else self.tables[link.parent]

    def _with_times(self, link: Link) -> list[Link]:
        """Return the link with its time, or the choices if that is in doubt."""
        table = self.tables[link.table]
        if self.time is None:
            return [link]
        clocks = [name for name in table.dates if name not in link.keys]
        if self.time not in self.main.dates:
            namesakes = [n for n in table.schema.names if _spelling(n) == _spelling(self.time)]
            clocks = [name for name in namesakes if name not in link.keys] or clocks
        if table.is_unique(link.keys):
            late = [name for name in clocks if self._may_be_late(link, name)]
            return [*(replace(link, time=name) for name in late), link]
        if len(clocks) == 1:
            return [replace(link, time=clocks[0])]
        clocks = clocks or [name for name in table.years if name not in link.keys]
        return [replace(link, time=name) for name in [*clocks, ""]] if clocks else [link]

    def _may_be_late(self, link: Link, name: str) -> bool:
        """Tell whether a date in a table with one row a key may make that row an event."""
        table, parent = self.tables[link.table], self._parent(link)
        clocks = [one.time for one in self._links if one.table == link.parent and one.time]
        if not (clocks := [str(self.time)] if link.parent is None else clocks):
            return parent.is_unique(link.parent_keys)
        times, dates = parent.rows[clocks[0]], table.rows[name]
        if times.dtype.is_temporal() != dates.dtype.is_temporal():
            return True
        row_of_key = np.append(np.flatnonzero(table.keys(link.keys)[1] >= 0), -1)
        keys = np.append(table.find(link.keys, parent, link.parent_keys), -1)
        rows = row_of_key[keys[parent.keys(link.parent_keys)[1]]]
        is_late = dates[rows[rows >= 0]] > times.filter(rows >= 0)
        return is_late.sum() > MAX_LATE_SHARE * is_late.count()


def _overlap(table: Table, keys: Sequence[str], other: Table, other_keys: Sequence[str]) -> float:
    """Return the share of the side with fewer distinct keys that the other side has too."""
    found = table.find(keys, other, other_keys)
    n_keys = min(len(found), table.keys(keys)[0].height)
    return np.count_nonzero(found >= 0) / n_keys if n_keys > 1 else 0.0


def _spelling(name: str) -> str:
    return "".join(words(name))


def _names(column: str, table: str) -> bool:
    """Tell whether a column is named after a table, as `home_team_id` is after `teams`."""
    own = words(column)[: -1 if is_named_as_key(column) else None]
    endings = ("".join(own[start:]) for start in range(len(own)))
    plurals = (each for end in endings for each in (end, f"{end}s", f"{end}es", f"{end[:-1]}ies"))
    return _spelling(table) in plurals
