"""Choosing the decimal mark or date order for cells that could be read in two ways."""

from collections import Counter, defaultdict
from collections.abc import Callable

from woodlot.errors import WoodlotError
from woodlot.tables.options import ReadOptions
from woodlot.tables.parse.cells import Parsed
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
    "--decimal . or --decimal , (in Python, read_table's decimal).",
    "date": "has the day or the month first. Say which with "
    "--date-order dmy or --date-order mdy (in Python, read_table's date_order).",
}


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

    def given(self, kind: str) -> str | None:
        """Return the style that the user has given for this kind of column."""
        return self._options.decimal if kind == "number" else self._options.date_order

    def observe(self, column: Column, parsed: Parsed) -> None:
        """Count the cells of `column` that can be read in only one style."""
        if parsed.votes:
            self._votes[column.name].update(parsed.votes)
            self._voters[column.name] = column

    def shown(self, column: Column) -> str | None:
        """Return the style that the user gave or that the column's own cells all but agree on."""
        votes = self._votes.get(column.name)
        if self.given(column.kind) or not votes:
            return self.given(column.kind)
        style, count = votes.most_common(1)[0]
        return style if count >= 0.9 * votes.total() else None

    def choose(self, column: Column, ambiguous: str) -> str:
        """Return the style of `column`, which holds the ambiguous cell `ambiguous`."""
        style = self.shown(column)
        is_mixed = len(self._votes.get(column.name, ())) > 1
        if style is not None and (self.given(column.kind) or not is_mixed):
            return style
        reason = "as in most of its cells"
        if not is_mixed:
            style, reason = self._infer(column, ambiguous)
        if style is None:
            raise WoodlotError(
                f"Column {column.name!r} {'mixes two spellings' if is_mixed else 'is ambiguous'}: "
                f"nothing shows whether {ambiguous!r} {_QUESTIONS[column.kind]}"
            )
        if style != "." or "," in ambiguous or column.whole:
            meaning = _MEANINGS[style]
            self._remark(column, f"has values such as {ambiguous!r}, read with {meaning}, {reason}")
        return style

    def _infer(self, column: Column, ambiguous: str) -> tuple[str | None, str]:
        others = [
            (style, other.style)
            for other in self._voters.values()
            if other.kind == column.kind and (style := self.shown(other))
        ]
        # Columns that are spelled as in training are no reason to think that this one is not.
        # Otherwise a row could read differently alone than among others.
        changed = {style for style, trained in others if style != trained}
        mark = "," if "," in ambiguous else "."
        # Where training had only whole numbers such as 12.0, 1.234 may well be another one.
        was_seen = mark in column.signs and not (column.whole and mark == column.style)
        was_settled = column.style and (column.kind == "date" or was_seen)
        if was_settled and len(changed) != 1:
            return column.style, "as in training"
        styles = changed or {style for style, _ in others}
        if len(styles) == 1:
            return styles.pop(), "as in the other columns"
        is_usual = column.kind == "number" and mark == "." and self._point_is_usual
        return "." if is_usual else None, ""
