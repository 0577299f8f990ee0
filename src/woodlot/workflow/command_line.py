"""Writing the arguments of `run` as the command that makes the same model and scores."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from typing import Any

from woodlot.features.base import as_names
from woodlot.tables import ReadOptions
from woodlot.tables.formats.databases import without_password

_WITHOUT_EFFECT = ("out", "n_jobs", "scheduler", "report", "verbatim", "progress", "started")
_LISTS_OF_COLUMNS = ("drop", "keep", "series", "past_only")


def command_for(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """Return a `woodlot fit` command. A table that is in memory is written as FILE."""
    given = {name: value for name, value in arguments.items() if name not in _WITHOUT_EFFECT}
    given |= asdict(given.pop("options") or ReadOptions())
    # The command line takes links from a recipe, such as the one that this run writes.
    if given.pop("links") and given["recipe"] is None:
        given["recipe"] = "recipe.toml"
    remark = "  # Extra members can only be given in Python." if given.pop("extra_members") else ""
    words = ["woodlot", "fit", _word(given.pop("train"))]
    for name, value in given.items():
        option, default = name.replace("_", "-"), defaults.get(name)
        if isinstance(default, bool):
            if bool(value) != default:
                words.append(f"--{option}" if value else f"--no-{option}")
        elif value is not None and not (isinstance(default, str | int) and value == default):
            for one in _values(name, value):
                words += [f"--{option}", _word(one)]
    return shlex.join(words) + remark


def _values(name: str, value: Any) -> list[Any]:
    """Return one value for each time that the option is repeated."""
    if name in _LISTS_OF_COLUMNS:
        return as_names(value)
    if name == "related" and isinstance(value, Mapping):
        return [f"{table}={_word(source)}" for table, source in value.items()]
    return list(value) if name == "related" and isinstance(value, list | tuple) else [value]


def _word(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(_word, value))
    is_plain = isinstance(value, str | int | float | PathLike)
    return without_password(str(value)) if is_plain else "FILE"
