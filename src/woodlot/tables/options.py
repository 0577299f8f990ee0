"""What a user can say about a file where reading it would otherwise be a guess."""

import io
from dataclasses import dataclass

from woodlot.errors import WoodlotError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is left at None is found from the file itself.

    Attributes:
        encoding: A Python codec name, such as "cp1251".
        separator: One character, or "tab".
        decimal: "." or ",", for numbers such as 1,234 that could be either.
        date_order: "dmy", "mdy" or "ymd", for dates such as 01/02/03 that could be either.
        header_row: The row with the column names, counted from 1; 0 if there is none.
        sheet: A worksheet's name, or its position counted from 1.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    header_row: int | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise WoodlotError(f"The separator is one character or 'tab', not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        if self.decimal not in (None, ".", ","):
            raise WoodlotError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise WoodlotError(f"The date order is dmy, mdy or ymd, not {self.date_order!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise WoodlotError("The header row counts from 1; 0 means that there is none.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise WoodlotError(
                f"There is no encoding {self.encoding!r}. Try a name such as utf-8 or cp1251."
            ) from None
