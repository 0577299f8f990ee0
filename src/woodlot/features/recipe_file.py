"""A recipe as the text of a TOML file."""

import inspect
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any, get_type_hints

import tomli_w

from woodlot import features
from woodlot.annotations import fits
from woodlot.errors import WoodlotError, suggestion
from woodlot.features.base import COLUMN_ARGUMENTS, Step, references
from woodlot.features.origin import Origin
from woodlot.related.links import Link

FORMAT = 2
"""Format 1 lacks links. A file without any is still written as that."""
MAX_BYTES = 1_000_000
MAX_FEATURES = 2_000

_HEADER = """\
# The features of a woodlot model, made in this order. Edit it and pass it back with --recipe.
#   Rename a feature: change its name.
#   Remove one: delete its block, or add hidden = true if a later feature reads it.
#   Add one: write a block such as
#       [[feature]]
#       name = "price per metre"
#       sql = 'price / "floor area"'
"""


def spell_recipe(
    steps: Sequence[Step],
    drop: Sequence[str],
    mined: Sequence[str],
    origin: Origin | None,
    notes: Mapping[str, str],
    links: Sequence[Link],
) -> str:
    """Return the text of a recipe file."""
    entries = [_entry(step) for step in steps]
    names = {entry.get("name") for entry in entries}
    referred = {name for entry in entries for name in references(entry)}
    raw_drop = [name for name in drop if name not in names]
    blocks = [_HEADER + f"format = {FORMAT if links else 1}\n"]
    if raw_drop:
        comment = "# Columns that features may read, but that the model does not get as they are.\n"
        blocks.append(comment + _lines({"drop": raw_drop}))
    if origin is not None:
        comment = (
            "# Lets a score on these same rows choose the mined features again in each fold.\n"
        )
        blocks.append(f"{comment}[mined_on]\n{_lines(asdict(origin))}")
    blocks += [f"[[link]]\n{_lines(link.settings())}" for link in links]
    for entry in entries:
        name = entry.get("name", "")
        flags = {"hidden": name in drop, "mined": name in mined, "alias": name in referred and name}
        note = _printable(notes.get(name, ""))
        settings = entry | {flag: value for flag, value in flags.items() if value}
        blocks.append(f"[[feature]]\n{f'# {note}' + chr(10) if note else ''}{_lines(settings)}")
    return "\n".join(blocks)


def spell_history(names: Iterable[str]) -> str:
    """List a forecast's own features as comments, since they follow from its options."""
    lines = "".join(f"#   {_printable(name)}\n" for name in names)
    return f"\n# A forecast also makes these features, from its series and horizon:\n{lines}"


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def read_recipe(path: str | PathLike[str]) -> dict[str, Any]:
    """Return the arguments of the `Recipe` that a file describes."""
    text, document = _load(Path(path).expanduser())
    _check_document(document, path)
    entries = document.get("feature", [])
    starts = re.finditer(r"(?m)^[ \t]*\[\[[ \t]*feature[ \t]*\]\]", text)
    lines = [text.count("\n", 0, start.start()) + 1 for start in starts]
    steps: list[Step] = []
    places, mined, drop = [], [], list(document.get("drop", []))
    renamed: dict[str, str] = {}
    for position, entry in enumerate(entries):
        where = f"line {lines[position]}" if len(lines) == len(entries) else f"entry {position + 1}"
        name = entry.get("name")
        places.append(f"{path}, {where}" + (f" ({name!r})" if name else ""))
        try:
            is_hidden, is_mined, alias = _take_flags(entry)
            if name is not None and any(getattr(step, "name", None) == name for step in steps):
                raise WoodlotError("An earlier feature has this name. Give each its own.")
            steps.append(_step(_with_new_names(entry, renamed)))
        except WoodlotError as error:
            raise WoodlotError(f"{places[-1]}: {error}") from None
        drop += [name] * is_hidden
        mined += [name] * is_mined
        renamed |= {alias: name} if alias else {}
    origin = Origin(**document["mined_on"]) if "mined_on" in document else None
    links = [Link(**entry) for entry in document.get("link", [])]
    settings = {"links": links, "mined": mined, "origin": origin, "places": places}
    return {"steps": steps, "drop": drop} | settings


def step_types() -> dict[str, type[Step]]:
    """Return the steps that a file may name."""
    public = {name: getattr(features, name) for name in dir(features)}
    return {
        name: kind
        for name, kind in public.items()
        if isinstance(kind, type)
        and issubclass(kind, Step)
        and "__init__" in vars(kind)
        and not {"steps", "transformer"} & set(inspect.signature(kind).parameters)
    }


def _entry(step: Step) -> dict[str, Any]:
    """Return a step's name, type and the arguments that differ from their defaults."""
    kind = type(step)
    parameters = inspect.signature(kind).parameters
    arguments = {
        key: value
        for key in parameters
        if not _is_default(value := getattr(step, key), parameters[key].default)
    }
    if getattr(features, kind.__name__, None) is not kind or not _is_plain(arguments):
        raise WoodlotError(
            f"The step {kind.__name__} is or holds Python code, which a recipe file cannot. "
            "Write it as an Expression, or keep the recipe with pickle."
        )
    name = {"name": arguments.pop("name")} if "name" in arguments else {}
    return name | ({} if "sql" in arguments else {"step": kind.__name__}) | arguments


def _is_default(value: object, default: object) -> bool:
    return (value == default) is True or (default == () and value == [])


def _is_plain(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _is_plain(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float)


def _lines(settings: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {_inline(value)}\n" for key, value in settings.items())


def _inline(value: Any) -> str:
    """Spell a value on one line; tomli-w gives each list item and inner table its own."""
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_inline(k)} = {_inline(v)}' for k, v in value.items())} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, str) and "'" not in value and value.isprintable() and "\\" in value:
        return f"'{value}'"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").rstrip("\n")


def _with_new_names(entry: dict[str, Any], renamed: Mapping[str, str]) -> dict[str, Any]:
    """Let an entry that reads a feature by its alias follow it to its new name."""

    def follow(value: Any) -> Any:
        return renamed.get(value, value) if isinstance(value, str) else value

    return entry | {
        key: list(map(follow, value)) if isinstance(value, list) else follow(value)
        for key, value in entry.items()
        if key in COLUMN_ARGUMENTS
    }


def _load(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise WoodlotError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a recipe.")
        text = raw.decode("utf-8-sig")
        return text, tomllib.loads(text)
    except WoodlotError:
        raise
    except OSError as error:
        raise WoodlotError(f"Cannot read the recipe {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise WoodlotError(f"The recipe {path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise WoodlotError(f"The recipe {path} is not valid TOML: {error}.") from None


def _check_document(document: dict[str, Any], path: object) -> None:
    version = document.get("format", FORMAT)
    if version not in (1, FORMAT):
        raise WoodlotError(
            f"{path} has format {version!r}, and this release reads up to format {FORMAT}. "
            "Upgrade woodlot."
        )
    blocks = dict.fromkeys(("link", "feature"), list[dict[str, Any]])
    expected = {"format": int, "drop": list[str], "mined_on": dict} | blocks
    try:
        _check_settings(document, expected, "A recipe")
        for entry in document.get("link", []):
            _check_settings(entry, get_type_hints(Link), "A link", required=["table", "on"])
        if "mined_on" in document:
            origin, hints = document["mined_on"], get_type_hints(Origin)
            _check_settings(origin, hints, "[mined_on]", required=list(hints))
            if not (origin["columns"] and re.fullmatch("[0-9a-f ]+", origin["digests"])):
                raise WoodlotError("[mined_on] was changed. Restore it, or delete it.")
        if len(document.get("feature", [])) > MAX_FEATURES:
            raise WoodlotError(f"A recipe may have at most {MAX_FEATURES:,} features.")
    except WoodlotError as error:
        raise WoodlotError(f"{path}: {error}") from None


def _take_flags(entry: dict[str, Any]) -> tuple[bool, bool, str]:
    """Remove and return the settings that belong to the recipe, not to the step."""
    hints = {"hidden": bool, "mined": bool, "alias": str}
    flags = {key: entry.pop(key) for key in hints if key in entry}
    _check_settings(flags, hints, "A feature")
    if any(flags.values()) and not entry.get("name"):
        raise WoodlotError("This feature needs a name.")
    return flags.get("hidden", False), flags.get("mined", False), flags.get("alias", "")


def _step(entry: dict[str, Any]) -> Step:
    types = step_types()
    if "step" not in entry and "sql" not in entry:
        raise WoodlotError('A feature needs sql = "..." or step = "...".')
    wanted = str(entry.pop("step", "Expression"))
    if wanted not in types:
        advice = suggestion(wanted, types) or f" Choose from: {', '.join(sorted(types))}."
        raise WoodlotError(f"There is no step {wanted!r}.{advice}")
    parameters = inspect.signature(types[wanted]).parameters
    hints = get_type_hints(types[wanted].__init__)
    required = [key for key, item in parameters.items() if item.default is item.empty]
    # An argument of any type is a model, which is code, so no file can give one.
    allowed = {key: hints[key] for key in parameters if hints[key] is not Any}
    _check_settings(entry, allowed, wanted, required)
    return types[wanted](**entry)


def _check_settings(
    given: Mapping[str, Any], hints: Mapping[str, Any], owner: str, required: Sequence[str] = ()
) -> None:
    for key, value in given.items():
        if key not in hints:
            advice = suggestion(key, hints) or f" It has: {', '.join(hints)}."
            raise WoodlotError(f"{owner} has no setting {key!r}.{advice}")
        if not fits(value, hints[key]):
            wanted = re.sub(r"[a-z.]+\.|<class '|'>| \| None", "", str(hints[key]))
            raise WoodlotError(f"{key} cannot be {value!r:.60}. It must be of type {wanted}.")
    for key in required:
        if key not in given:
            raise WoodlotError(f"{owner} needs the setting {key!r}.")
