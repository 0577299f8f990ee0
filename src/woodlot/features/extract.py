"""Steps that take a piece out of a text, or describe its form."""

from typing import Any

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import Feature, Operations, enclosed, require_choice, require_positive
from woodlot.runtime.formulas import Formula, call
from woodlot.runtime.slots import Slot

_WORD = r"\S+"


class TextFeature(Feature):
    """A feature of one column's text. A missing text gives a missing value."""

    column: str

    def describe(self) -> str:
        """Say what the feature takes from the text."""
        raise NotImplementedError

    def formula(self, text: Slot) -> Formula:
        """Express the feature in terms of the text."""
        raise NotImplementedError

    def default_name(self) -> str:
        return f"{enclosed(self.column)}: {self.describe()}"

    def learn(self, table: pl.DataFrame, y: Any) -> Operations:
        return self._computed_by(self.formula(Slot(self.column, "level")))


class Extract(TextFeature):
    """The first match of a regular expression, or of its first bracketed group if it has one."""

    def __init__(self, column: str, pattern: str, name: str | None = None) -> None:
        self.column = column
        self.pattern = pattern
        self.name = name

    def describe(self) -> str:
        return f"match of {self.pattern}"

    def formula(self, text: Slot) -> Formula:
        try:
            groups = pl.Series([""]).str.extract_groups(self.pattern).struct.fields
        except pl.exceptions.PolarsError as error:
            reason = str(error).strip().splitlines()[-1]
            raise WoodlotError(f"{self.pattern!r} is no regular expression: {reason}") from None
        return call("strip", call("extract", text, self.pattern, 1 if groups else 0))


class ExtractToken(TextFeature):
    """One word of a text, or one part between `separator`s.

    `position` counts from 1, or from the end if it is negative. `count` takes that many in a row.
    """

    def __init__(
        self,
        column: str,
        position: int = 1,
        separator: str | None = None,
        count: int = 1,
        name: str | None = None,
    ) -> None:
        self.column = column
        self.position = position
        self.separator = separator
        self.count = count
        self.name = name

    def describe(self) -> str:
        noun = "word" if self.separator is None else "part"
        if self.count == 1:
            which = ordinal(noun, self.position)
        elif self.position == 1:
            which = f"first {self.count} {noun}s"
        else:
            which = f"{self.count} {noun}s from the {ordinal(noun, self.position)}"
        return which if self.separator is None else f"{which}, split at '{self.separator}'"

    def formula(self, text: Slot) -> Formula:
        require_positive("count", self.count)
        index = position_index(self.position)
        if self.separator is None and (index, self.count) == (0, 1):
            return call("extract", text, _WORD, 0)
        if self.separator is None:
            tokens = call("matches", text, _WORD)
        else:
            tokens = call("split", text, self.separator)
        if self.count == 1:
            return call("strip", call("item", tokens, index))
        return call("strip", call("join", tokens, index, self.count, self.separator or " "))


class ExtractPrefix(TextFeature):
    """The first `length` characters of a text, in upper case if `upper`."""

    def __init__(
        self, column: str, length: int = 1, upper: bool = False, name: str | None = None
    ) -> None:
        self.column = column
        self.length = length
        self.upper = upper
        self.name = name

    def describe(self) -> str:
        return "first character" if self.length == 1 else f"first {self.length} characters"

    def formula(self, text: Slot) -> Formula:
        require_positive("length", self.length)
        prefix = call("prefix", text, self.length)
        return call("strip", call("upper", prefix) if self.upper else prefix)


class TextShape(TextFeature):
    """A text with each run of letters as `A` and each run of digits as `9`: `B/42` is `A/9`."""

    def __init__(self, column: str, name: str | None = None) -> None:
        self.column = column
        self.name = name

    def describe(self) -> str:
        return "pattern of letters and digits"

    def formula(self, text: Slot) -> Formula:
        return call("replace", call("replace", text, r"\p{L}+", "A"), "[0-9]+", "9")


class TextLength(TextFeature):
    """The length of a text, in "characters" or in "words"."""

    def __init__(self, column: str, unit: str = "characters", name: str | None = None) -> None:
        self.column = column
        self.unit = unit
        self.name = name

    def describe(self) -> str:
        return f"length in {self.unit}"

    def formula(self, text: Slot) -> Formula:
        require_choice("unit", self.unit, ("characters", "words"))
        return call("count_matches", text, _WORD) if self.unit == "words" else call("length", text)


class HasWord(TextFeature):
    """1 if the text holds `word`, in any case and not inside a longer word, and else 0."""

    def __init__(self, column: str, word: str, name: str | None = None) -> None:
        self.column = column
        self.word = word
        self.name = name

    def describe(self) -> str:
        return f"has '{self.word}'"

    def formula(self, text: Slot) -> Formula:
        edge = r"[^\p{L}\p{N}]"
        pattern = f"(?:^|{edge})(?i:{pl.escape_regex(self.word)})(?:$|{edge})"
        return call("contains", text, pattern)


def ordinal(noun: str, position: int) -> str:
    """Return "first word", "4th word" or "last word"."""
    spelled = {1: "first", 2: "second", 3: "third", -1: "last"}
    if position in spelled:
        return f"{spelled[position]} {noun}"
    return f"{noun} {position}" if position > 0 else f"{noun} {-position} from the end"


def position_index(position: int) -> int:
    """Turn a position that counts from 1, or from -1 at the end, into a list index."""
    if not 0 < abs(position) < 2**31:
        raise WoodlotError(f"position cannot be {position}. Count from 1, or from -1 at the end.")
    return position - 1 if position > 0 else position
