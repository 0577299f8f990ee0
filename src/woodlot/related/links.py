"""How one table's rows belong to another's."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from woodlot.errors import WoodlotError


@dataclass(frozen=True, repr=False)
class TableLink:
    """The rows of `table` whose `on` equals the `parent_on` of a row of `parent`.

    Attributes:
        table: The name of a related table.
        on: Its key column, or several.
        parent: Another related table; by default the main one.
        parent_on: The parent's key column, or several; by default `on`.
        time: The column of `table` that says when each row became known. If a key has several
            rows and the table one date column, that is the default. "" says that there is none,
            and `orders.placed_at` is a column of a table that this one looks up.
    """

    table: str
    on: str | Sequence[str]
    parent: str | None = None
    parent_on: str | Sequence[str] | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        keys, parent_keys = _as_list(self.on), _as_list(self.parent_on or self.on)
        if not keys or len(keys) != len(parent_keys):
            raise WoodlotError(
                f"The link to {self.table!r} needs as many columns in on as in parent_on, and at "
                "least one."
            )
        # One spelling for each link, so that equal links compare equal.
        on, parent_on = (one[0] if len(one) == 1 else tuple(one) for one in (keys, parent_keys))
        object.__setattr__(self, "on", on)
        object.__setattr__(self, "parent_on", None if parent_on == on else parent_on)

    @property
    def keys(self) -> list[str]:
        """The key columns of `table`."""
        return _as_list(self.on)

    @property
    def parent_keys(self) -> list[str]:
        """The key columns of the parent."""
        return _as_list(self.parent_on or self.on)

    def settings(self) -> dict[str, Any]:
        """Return the arguments that differ from their defaults."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return {name: list(one) if isinstance(one, tuple) else one for name, one in given.items()}

    def __repr__(self) -> str:
        _, *others = (f"{name}={value!r}" for name, value in self.settings().items())
        return f"Link({self.table!r}, {', '.join(others)})"


# A model file names each class once, and has a `Link` already: the layer with a link function.
Link = TableLink


class LinksInDoubt(WoodlotError):
    """The tables leave links open. It holds the `sure` links, and the `choices` by table."""

    def __init__(self, sure: list[Link], choices: dict[str, list[Link]]) -> None:
        self.sure, self.choices = sure, choices
        lines = ["It is not clear how the related tables are linked."]
        for name, links in choices.items():
            lines += [f"For {name!r}, choose from:", *(f"    {link}" for link in links)]
        if sure:
            lines += ["These are clear:", *(f"    {link}" for link in sure)]
        first = next(iter(choices.values()))[0].settings()
        lines += [
            "With a time, a row sees only what is earlier than itself. Give all the links that you "
            "want in links=, or in a --recipe file, with a block like this for each:",
            "    [[link]]",
            *(f"    {name} = {json.dumps(one, ensure_ascii=False)}" for name, one in first.items()),
        ]
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return LinksInDoubt, (self.sure, self.choices)


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
