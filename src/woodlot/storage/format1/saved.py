"""An object of a format 1 file, before its class is imported."""

from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

from woodlot.storage.classes import class_named
from woodlot.storage.objects import build, state_of, stored_among


class Saved(SimpleNamespace):
    """The stored attributes of an instance of the class `class_name`."""

    class_name: str


def restored(value: Any) -> Any:
    """Return `value` with each `Saved` in it as an object of today's class, and all of it checked.

    An object that several others hold stays one object.
    """
    made: dict[int, Any] = {}

    def restore(part: Any) -> Any:
        if type(part) is dict:
            return {key: restore(item) for key, item in part.items()}
        if type(part) in (list, tuple):
            return type(part)(item if type(item) is str else restore(item) for item in part)
        if id(part) not in made and isinstance(part, Saved):
            state = stored_among(class_named(part.class_name), vars(part))
            made[id(part)] = build(part.class_name, restore(state))
        elif id(part) not in made and is_dataclass(part):
            made[id(part)] = build(type(part).__name__, restore(state_of(part)))
        return made.get(id(part), part)

    return restore(value)
