"""Steps that take a piece out of a text, or describe its form."""

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.features.base import enclosed, require_choice, require_positive
from woodlot.features.formulas import TextFormula
from woodlot.tables import col

_WORD = r"\S+"


class TextFeature(TextFormula):
    """A feature of one column's text. A missing text gives a missing value."""

    column: str

    def describe(self) -> str:
        """Say what the feature takes from the text."""
        raise NotImplementedError

    def read(self, text: pl.Expr) -> pl.Expr:
        """Express the feature in terms of the text."""
        raise NotImplementedError

    def default_name(self) -> str:
        return f"{enclosed(self.column)}: {self.describe()}"

    def inputs(self) -> list[str]:
        return [self.column]

    def formula(self) -> pl.Expr:
        return self.read(col(self.column).cast(pl.String))


class Extract(TextFeature):
    """The first match of a regular expression, or of its first bracketed group if it has one."""

    def __init__(self, column: str, pattern: str, name: str | None = None) -> None:
        self.column = column
        self.pattern = pattern
        self.name = name

    def describe(self) -> str:
        return f"match of {self.pattern}"

    def read(self, text: pl.Expr) -> pl.Expr:
        try:
            groups = pl.Series([""]).str.extract_groups(self.pattern).struct.fields
        except pl.exceptions.PolarsError as error:
            reason = str(error).strip().splitlines()[-1]
            raise WoodlotError(f"{self.pattern!r} is no regular expression: {reason}") from None
        return _tidy(text.str.extract(self.pattern, 1 if groups else 0))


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

    def read(self, text: pl.Expr) -> pl.Expr:
        require_positive("count", self.count)
        index = position_index(self.position)
        if self.separator is None and (index, self.count) == (0, 1):
            return text.str.extract(_WORD, 0)
        if self.separator is None:
            tokens = text.str.extract_all(_WORD)
        else:
            tokens = text.str.split(self.separator)
        if self.count == 1:
            return _tidy(tokens.list.get(index, null_on_oob=True))
        return _tidy(tokens.list.slice(index, self.count).list.join(self.separator or " "))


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

    def read(self, text: pl.Expr) -> pl.Expr:
        require_positive("length", self.length)
        prefix = text.str.strip_chars_start().str.head(self.length)
        prefix = prefix.str.to_uppercase() if self.upper else prefix
        return _tidy(prefix) if self.length > 1 else prefix.replace("", None)

    def _is_quick(self) -> bool:
        return self.length == 1 and not self.upper


class TextShape(TextFeature):
    """A text with each run of letters as `A` and each run of digits as `9`: `B/42` is `A/9`."""

    def __init__(self, column: str, name: str | None = None) -> None:
        self.column = column
        self.name = name

    def describe(self) -> str:
        return "pattern of letters and digits"

    def read(self, text: pl.Expr) -> pl.Expr:
        return text.str.replace_all(r"\p{L}+", "A").str.replace_all("[0-9]+", "9")


class TextLength(TextFeature):
    """The length of a text, in "characters" or in "words"."""

    def __init__(self, column: str, unit: str = "characters", name: str | None = None) -> None:
        self.column = column
        self.unit = unit
        self.name = name

    def describe(self) -> str:
        return f"length in {self.unit}"

    def read(self, text: pl.Expr) -> pl.Expr:
        require_choice("unit", self.unit, ("characters", "words"))
        length = text.str.count_matches(_WORD) if self.unit == "words" else text.str.len_chars()
        return length.cast(pl.Int64, wrap_numerical=True)

    def _is_quick(self) -> bool:
        return self.unit == "characters"


class HasWord(TextFeature):
    """1 if the text holds `word`, in any case and not inside a longer word, and else 0."""

    def __init__(self, column: str, word: str, name: str | None = None) -> None:
        self.column = column
        self.word = word
        self.name = name

    def describe(self) -> str:
        return f"has '{self.word}'"

    def read(self, text: pl.Expr) -> pl.Expr:
        edge = r"[^\p{L}\p{N}]"
        pattern = f"(?:^|{edge})(?i:{pl.escape_regex(self.word)})(?:$|{edge})"
        return text.str.contains(pattern).cast(pl.Int64)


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


def _tidy(piece: pl.Expr) -> pl.Expr:
    """Strip the piece, and make an empty one missing."""
    return piece.str.strip_chars().replace("", None)
