"""Finding the keys that link tables.

Names alone, and values alone, each propose many times the links that there are. So a link is sure
only if a database declares it, or if its values match and something else shows it to be a key.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import product

from woodlot.errors import WoodlotError, notify
from woodlot.related.links import Link
from woodlot.related.names import (
    are_namesakes,
    is_a_role_of,
    is_named_after,
    is_named_as_key,
    subject_of,
)
from woodlot.related.table import Key, Table
from woodlot.tables.formats.databases import ForeignKey

# The share of one side's distinct keys that the other must have: with names to go by, and without.
OVERLAP, CONTAINMENT = 0.5, 0.9
# Fewer codes than this may coincide by chance, as grades and zones from A to D do.
_MANY_KEYS = 10


class Evidence(IntEnum):
    """What speaks for a link. Those of a table with the most are taken, or offered as choices."""

    NONE = 0
    VALUES = 1
    NAMES = 2
    SURE = 3
    DECLARED = 4


@dataclass(frozen=True)
class Linker:
    """Links `tables` to `main`, whose column `time`, if any, is each row's time."""

    main: Table
    tables: Mapping[str, Table]
    time: str | None
    declared: Sequence[ForeignKey] = ()
    _found: dict[tuple[bool, str, str], dict[Link, Evidence]] = field(default_factory=dict)

    def infer(self) -> tuple[list[Link], set[str]]:
        """Return the links, parents first, and the tables whose links are only choices."""
        reached, waiting = [self.main], dict(self.tables)
        links: list[Link] = []
        doubted: set[str] = set()
        while waiting:
            found = {name: self._best(table, reached) for name, table in waiting.items()}
            turns = {name: self._turn(*best) for name, best in found.items() if best[0]}
            if not turns:
                break
            for name in (name for name in turns if turns[name] == min(turns.values())):
                own, evidence = found[name]
                links += own
                doubted.update([name] if evidence < Evidence.SURE else [])
                reached.append(waiting.pop(name))
        if not links:
            raise WoodlotError(
                "No related table shares a key with the main one. Name the columns in links=, or "
                "in [[link]] blocks of a --recipe file."
            )
        for name in waiting:
            notify(f"Left out the related table {name!r}, which shares no key with another.")
        return links, doubted

    def _turn(self, links: list[Link], evidence: Evidence) -> tuple[int, ...]:
        """Look-ups come before events, whose keys they may hold, and those before their details."""
        table, is_far = self.tables[links[0].table], links[0].parent is not None
        is_events = not table.is_unique(links[0].keys)
        lacks_time = is_events and self._lacks_time(table)
        return -min(evidence, Evidence.SURE), is_far, is_far and is_events, lacks_time

    def _best(self, table: Table, parents: list[Table]) -> tuple[list[Link], Evidence]:
        """Return the links with the most evidence: to the main table, unless others have more."""
        found = {
            link: evidence
            for parent in parents
            for link, evidence in self._between(parent, table).items()
        }

        def rank(link: Link) -> tuple[int, ...]:
            gives_time = found[link] >= Evidence.SURE and self._gives_time(link)
            return min(found[link], Evidence.SURE), gives_time, link.parent is None, found[link]

        highest = max(map(rank, found), default=None)
        links = [link for link in found if rank(link) == highest]
        if not links:
            return [], Evidence.NONE
        # Several columns may refer to one key. Other sets of links may be parts of one, or rivals.
        keys = {one.on for one in links}
        parent_keys = {(one.parent, *one.parent_keys) for one in links}
        are_roles = len(parent_keys) == 1 and not any(table.is_unique(one.keys) for one in links)
        is_clear = len(keys) == 1 or are_roles or found[links[0]] == Evidence.DECLARED
        # A table with the main one's columns, beyond a key and a time, may be its test rows.
        is_clear &= table.rows.width <= 2 or set(table.rows.columns) != set(self.main.rows.columns)
        return links, found[links[0]] if is_clear else min(found[links[0]], Evidence.NAMES)

    def _between(self, parent: Table, table: Table) -> dict[Link, Evidence]:
        if (pair := (parent is self.main, parent.name, table.name)) not in self._found:
            self._found[pair] = self._search(parent, table)
        return self._found[pair]

    def _search(self, parent: Table, table: Table) -> dict[Link, Evidence]:
        if declared := self._declared_between(parent, table):
            return dict.fromkeys(declared, Evidence.DECLARED)
        is_main = parent is self.main
        calendar = [name for name in table.dates if is_main and table.is_unique([name])]
        pairs = [*product(table.possible_keys, parent.possible_keys)]
        found = {
            self._link(table, [own], parent, [other]): evidence
            for own, other in [*pairs, *product(calendar, parent.dates)]
            if (evidence := self._judge(Key(table, [own]), Key(parent, [other])))
        }
        for whole, is_clear in self._composites(parent, table, found):
            if is_clear:
                return {whole: Evidence.SURE}
            found = {whole: max(found.values())} | found
        # Between two related tables, a link that is to many on both sides is a detour.
        return {link: found[link] for link in found if is_main or self._has_owner(link)}

    def _composites(
        self, parent: Table, table: Table, singles: dict[Link, Evidence]
    ) -> Iterator[tuple[Link, bool]]:
        """Yield links on several namesakes, and whether each is clearly better than its parts."""
        is_main = parent is self.main
        alike = [one for one in singles if are_namesakes(*one.keys, *one.parent_keys)]
        alike = [one for one in alike if one.on not in table.dates]
        sure = [one for one in alike if singles[one] == Evidence.SURE]
        if any(map(self._has_owner, sure)):
            return
        for parts in filter(lambda some: some[1:], [sure, alike] if is_main else [sure]):
            own = Key(table, [one.keys[0] for one in parts])
            other = Key(parent, [one.parent_keys[0] for one in parts])
            whole = self._link(table, own.names, parent, other.names)
            if own.overlap(other) < OVERLAP:
                continue
            if not is_main:
                if own.is_unique or other.is_unique:
                    yield whole, True
            elif own.is_unique:
                # Parts such as a month and a day may hide the time, and the rows then be events.
                may_be_timed = self.time in other.names or (self.time and table.dates)
                yield whole, not may_be_timed
            elif len(sure) != 1 or self._may_be_local(sure[0], other):
                yield whole, False

    def _declared_between(self, parent: Table, table: Table) -> list[Link]:
        return [
            self._link(table, keys, parent, parent_keys)
            for key in self.declared
            for name, keys, other, parent_keys in (key, (*key[2:], *key[:2]))
            if (name, other) == (table.name, parent.name)
            and set(parent_keys) <= set(parent.rows.columns)
        ]

    def _may_be_local(self, link: Link, whole: Key) -> bool:
        """Tell whether a number may name a thing only within another: patient 7 of each site."""
        part = self._key_of_parent(link)
        return whole.n_values > part.n_values and not part.has_text and not self._is_owned(part)

    def _judge(self, own: Key, other: Key) -> Evidence:
        """Weigh what speaks for two single columns being one key."""
        is_clock = other.table is self.main and other.names[0] == self.time
        if not are_namesakes(own.names[0], other.names[0]):
            found = max(self._of_reference(own, other), self._of_reference(other, own))
            return min(found, Evidence.NAMES) if is_clock else found
        if own.overlap(other) < OVERLAP:
            return Evidence.NONE
        if self._are_one_key(own, other) and not is_clock:
            return Evidence.SURE
        # Any two tables may number their rows alike, which says less than other shared values.
        is_plain = not (own.has_text or is_clock or is_named_as_key(own.names[0]))
        are_row_numbers = is_plain and own.is_unique and other.is_unique
        return Evidence.VALUES if are_row_numbers else Evidence.NAMES

    def _of_reference(self, owner: Key, referring: Key) -> Evidence:
        """Weigh what speaks for a column referring to a key of another name."""
        [key], [column], is_main = owner.names, referring.names, owner.table is self.main
        if is_a_role_of(column, key) and owner.overlap(referring) >= OVERLAP:
            return Evidence.SURE if owner.is_unique or is_main else Evidence.NAMES
        is_text, is_date = owner.has_text and referring.has_text, key in owner.table.dates
        if not ((is_text or is_date or self._is_own_id(owner)) and owner.is_unique):
            return Evidence.NONE
        if is_named_after(column, owner.table.name) and owner.overlap(referring) >= OVERLAP:
            return Evidence.SURE
        # A related table may also hold the keys of rows that are not among the main one's.
        if (owner.overlap(referring) if is_main else referring.share_in(owner)) < CONTAINMENT:
            return Evidence.NONE
        is_many = min(owner.n_values, referring.n_values) >= _MANY_KEYS
        if is_text or is_date:
            return Evidence.SURE if is_text and is_many else Evidence.NAMES
        if referring.is_unique or any(is_named_after(column, name) for name in self.tables):
            return Evidence.NONE
        if is_named_as_key(key) and is_named_as_key(column) and (is_many or not is_main):
            return Evidence.NAMES
        is_covered = is_many and owner.share_in(referring) >= OVERLAP
        return Evidence.VALUES if is_covered else Evidence.NONE

    def _are_one_key(self, own: Key, other: Key) -> bool:
        """Tell whether namesakes that share values are keys, and no ages, grades or row numbers."""
        [name], has_owner = own.names, own.is_unique or other.is_unique
        if name in own.table.dates:
            return False
        if is_named_as_key(name) and not subject_of(name) and not own.has_text:
            return not self._may_number_itself(own)
        if is_named_as_key(name):
            return has_owner or own.n_values >= _MANY_KEYS or self._is_owned(own)
        if own.has_text and other.has_text:
            return has_owner or self._is_owned(own)
        if own.is_unique:
            return not other.is_unique and other.share_in(own) >= CONTAINMENT
        return other.is_unique or self._is_owned(own)

    def _is_own_id(self, key: Key) -> bool:
        """Tell whether a unique column is the one that others would refer to its table by."""
        [name], table = key.names, key.table
        is_named = not subject_of(name) or is_named_after(name, table.name)
        is_first = name == table.rows.columns[0]
        if is_named_as_key(name):
            return is_named or (is_first and table is self.main)
        return is_first and not any(map(is_named_as_key, table.possible_keys))

    def _may_number_itself(self, key: Key) -> bool:
        """A unique `id` is a table's own, unless others repeat that name and none refers to it."""
        [name], table = key.names, key.table
        others = [one for one in (self.main, *self.tables.values()) if one is not table]
        is_repeated = any(
            name in one.schema and not one.is_unique([name]) for one in self.tables.values()
        )
        columns = (column for one in others for column in one.possible_keys)
        is_referred_to = any(
            is_named_as_key(one) and is_named_after(one, table.name) for one in columns
        )
        return key.is_unique and (is_referred_to or not is_repeated)

    def _is_owned(self, key: Key) -> bool:
        """Tell whether some other table tells its rows apart by this column's values."""
        [name] = key.names
        return any(
            owner.is_unique and key.share_in(owner) >= OVERLAP
            for table in (self.main, *self.tables.values())
            for owner in (Key(table, [column]) for column in table.possible_keys)
            if table is not key.table
            and (
                (owner.has_text and key.has_text)
                or (is_named_after(name, table.name) and self._is_own_id(owner))
            )
        )

    def _gives_time(self, link: Link) -> bool:
        """Tell whether a link leads to the undated details of events, such as an order's lines."""
        table, parent = self.tables[link.table], self._key_of_parent(link)
        if not (
            link.parent and parent.table.dates and parent.is_unique and self._lacks_time(table)
        ):
            return False
        found = self._between(self.main, parent.table)
        sure = (one for one in found if found[one] >= Evidence.SURE)
        return not any(parent.table.is_unique(one.keys) for one in sure)

    def _lacks_time(self, table: Table) -> bool:
        return self.time is not None and not table.dates

    def _has_owner(self, link: Link) -> bool:
        return self.tables[link.table].is_unique(link.keys) or self._key_of_parent(link).is_unique

    def _link(
        self, table: Table, keys: Sequence[str], parent: Table, parent_keys: Sequence[str]
    ) -> Link:
        return Link(table.name, keys, None if parent is self.main else parent.name, parent_keys)

    def _key_of_parent(self, link: Link) -> Key:
        return Key(self.tables[link.parent] if link.parent else self.main, link.parent_keys)
