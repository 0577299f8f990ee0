"""Choosing the decimal mark or date order for cells that could be read in two ways."""

from collections import Counter, defaultdict
from collections.abc import Callable

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.tables.options import ReadOptions
from woodlot.tables.parse.cells import Parsed
from woodlot.tables.parse.numbers import groups_thousands
from woodlot.tables.schema.column import Column

_MEANINGS = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
}
_QUESTIONS = {
    "number": "has a decimal or a thousands mark. Say which is the decimal mark with "
    "--decimal . or --decimal , (in Python, decimal=).",
    "date": "has the day or the month first. Say which with "
    "--date-order dmy or --date-order mdy (in Python, date_order=).",
}
_OUTNUMBERS_A_TYPO = 20


class Spelling:
    """The evidence, from all the rows of one table seen so far, of how it is spelled.

    `point_is_usual` says that, failing all evidence, `1.234` is a decimal. That holds in a frame
    or a comma-separated file, but not in a file with semicolons or in a workbook's text.
    """

    def __init__(
        self, options: ReadOptions, point_is_usual: bool, remark: Callable[[Column, str], None]
    ) -> None:
        self._options, self._point_is_usual, self._remark = options, point_is_usual, remark
        self._votes: dict[str, Counter[str]] = defaultdict(Counter)
        self._voters: dict[str, Column] = {}
        self._witnesses: dict[str, dict[str, str]] = defaultdict(dict)
        self._n_ambiguous: Counter[str] = Counter()

    def given(self, kind: str) -> str | None:
        """Return the style that the user has given for this kind of column."""
        return self._options.decimal if kind == "number" else self._options.date_order

    def observe(self, column: Column, parsed: Parsed) -> None:
        """Count the cells of `column` that can be read in only one style."""
        self._n_ambiguous[column.name] += parsed.n_ambiguous
        if parsed.votes:
            self._votes[column.name].update(parsed.votes)
            self._witnesses[column.name] = parsed.witnesses | self._witnesses[column.name]
            self._voters[column.name] = column

    def shown(self, column: Column) -> str | None:
        """Return the style that the user gave or that the column's own cells all but agree on."""
        votes = self._votes_but_a_typo(column)
        if self.given(column.kind) or not votes:
            return self.given(column.kind)
        style, count = votes.most_common(1)[0]
        is_change = column.style not in (None, style)
        # One cell may be a typo, however few others there are to read by it.
        is_lone = count == 1 and self._n_ambiguous[column.name]
        if is_change and (is_lone or count < self._votes_needed(column, 3)):
            return None
        return style if count >= 0.9 * votes.total() else None

    def choose(self, column: Column, cells: pl.Series, ambiguous: str) -> str:
        """Return the style of `column`, whose `cells` include the cell `ambiguous`."""
        style, votes = self.shown(column), self._votes_but_a_typo(column)
        if style is not None and (self.given(column.kind) or len(votes) == 1):
            return style
        reason = "as in most of its cells"
        if len(votes) < 2:
            style, reason = self._infer(column, cells, ambiguous)
        if style is None or (len(votes) == 1 and style not in votes):
            raise self._refusal(column, ambiguous)
        if style != "." or "," in ambiguous or column.whole:
            meaning = _MEANINGS[style]
            self._remark(column, f"has values such as {ambiguous!r}, read with {meaning}, {reason}")
        return style

    def _votes_needed(self, column: Column, at_least: int) -> float:
        """Return how many cells it takes to overturn the style that is expected of `column`."""
        n_ambiguous = self._n_ambiguous[column.name]
        return min(n_ambiguous, max(at_least, n_ambiguous / 100))

    def _votes_but_a_typo(self, column: Column) -> Counter[str]:
        """Leave out a lone vote against the expected style, if other cells outnumber it."""
        votes = self._votes.get(column.name, Counter())
        is_usual = column.kind == "number" and self._point_is_usual
        expected = column.style or ("." if is_usual else None)
        if expected is None or votes.total() - votes[expected] != 1:
            return votes
        is_typo = votes[expected] > 1 or self._n_ambiguous[column.name] >= _OUTNUMBERS_A_TYPO
        return +Counter({expected: votes[expected]}) if is_typo else votes

    def _refusal(self, column: Column, ambiguous: str) -> WoodlotError:
        witnesses = self._witnesses.get(column.name, {})
        seen = [f"{cell!r} has {_MEANINGS[style]}" for style, cell in witnesses.items()]
        if seen and column.style:
            seen.append(f"training had {_MEANINGS[column.style]}")
        problem = "mixes two spellings" if len(seen) > 1 else "is ambiguous"
        evidence = f" ({', '.join(seen)})" if seen else ""
        return WoodlotError(
            f"Column {column.name!r} {problem}{evidence}: "
            f"nothing shows whether {ambiguous!r} {_QUESTIONS[column.kind]}"
        )

    def _infer(self, column: Column, cells: pl.Series, ambiguous: str) -> tuple[str | None, str]:
        mark = "," if "," in ambiguous else "."
        # Where training had only whole numbers such as 12.0, 1.234 may well be another one.
        was_seen = mark in column.signs and not (column.whole and mark == column.style)
        was_settled = column.style and (column.kind == "date" or was_seen)
        is_usual = column.kind == "number" and mark == "." and self._point_is_usual
        # Those who put the euro sign last write a decimal comma.
        if is_usual and ambiguous.rstrip().endswith("€"):
            is_usual = not groups_thousands(cells, mark)
        # A typo in another column is no reason to give up what is expected of this one.
        n_needed = self._votes_needed(column, 2) if was_settled or is_usual else 0
        others = [
            (style, other.style)
            for other in self._voters.values()
            if other.kind == column.kind and (style := self.shown(other))
            if self._votes[other.name][style] >= n_needed
        ]
        # Columns that are spelled as in training are no reason to think that this one is not.
        # Otherwise a row could read differently alone than among others.
        changed = {style for style, trained in others if style != trained}
        # Nor does a change of spelling give whole numbers three decimals.
        if was_settled and (column.whole or len(changed) != 1):
            return column.style, "as in training"
        styles = changed or {style for style, _ in others}
        if len(styles) == 1:
            return styles.pop(), "as in the other columns"
        if is_usual or column.kind == "date":
            return "." if is_usual else None, "as is usual"
        other_mark = "." if mark == "," else ","
        if column.whole and column.largest >= 1_000:
            return other_mark, "since training had only whole numbers"
        is_grouped = groups_thousands(cells, mark)
        return other_mark if is_grouped else None, "since they look like thousands"
