"""What the names of columns and tables say about keys."""

import re
from functools import lru_cache

_KEY_WORDS = {"id", "key", "code", "no", "nr", "uuid", "guid", "pk", "fk"}
_TABLE_PREFIXES = {"dim", "fact", "tbl", "raw", "stg"}


@lru_cache(4_096)
def words(name: str) -> tuple[str, ...]:
    """Split `customer_id`, `CustomerID` or `Customer id` into the same lower-case words."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).casefold()))


def are_namesakes(first: str, second: str) -> bool:
    """Tell whether two names differ only in case and punctuation."""
    return "".join(words(first)) == "".join(words(second))


def is_named_as_key(name: str) -> bool:
    """Tell whether a name ends as those of keys do."""
    return not _KEY_WORDS.isdisjoint(words(name)[-1:])


def subject_of(name: str) -> tuple[str, ...]:
    """Return a name's words but for a closing `id`. A bare `id` has none."""
    return words(name)[: -1 if is_named_as_key(name) else None]


def is_a_role_of(name: str, key: str) -> bool:
    """Tell whether a name is a key's with words before it, as `to_account_id` is."""
    own = words(key)
    return is_named_as_key(key) and len(own) > 1 and words(name)[-len(own) :] == own


def is_named_after(column: str, table: str) -> bool:
    """Tell whether a column is named after a table, as `home_team_id` is after `teams`."""
    subject, own = subject_of(column), words(table)
    own = own[1:] if own[1:] and own[0] in _TABLE_PREFIXES else own
    endings = ("".join(subject[start:]) for start in range(len(subject)))
    return any("".join(own) in (end, f"{end}s", f"{end}es", f"{end[:-1]}ies") for end in endings)
