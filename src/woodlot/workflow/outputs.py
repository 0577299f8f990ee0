"""Writing a run's files into a folder, so that it holds the files of one run."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from woodlot.errors import WoodlotError, notify
from woodlot.report.guard import dispensable
from woodlot.storage import save
from woodlot.tables import atomic_path, refuse_overwrite, write_table
from woodlot.workflow.result import RunResult

MODEL, RECIPE, METRICS = "model.woodlot", "recipe.toml", "metrics.json"
REPORT, PREDICTIONS = "report.html", "predictions.csv"


def check_folder(folder: Path, inputs: list[object], has_test: bool) -> None:
    """Refuse, before any training, a folder whose outputs would replace one of `inputs`."""
    if any(each.exists() and not each.is_dir() for each in (folder, *folder.parents)):
        raise WoodlotError(f"Cannot write into {folder}: it is a file, not a folder.")
    for name in (MODEL, METRICS, REPORT, *[PREDICTIONS] * has_test):
        refuse_overwrite(folder / name, inputs)


def write_outputs(result: RunResult, folder: Path, report: bool, verbatim: bool) -> list[Path]:
    """Write the model's files, all or none, and then the report. Other runs wait their turn."""
    with _locked(folder), ExitStack() as stack:
        earlier = _earlier_metrics(folder)
        recipe_name = _free_recipe_name(folder, result.model.recipe, earlier.get("recipe_sha256"))
        names = _write_model_files(result, folder, recipe_name, verbatim)
        stack.callback(_set_aside_stale, folder, names, earlier)
        if report:
            with dispensable(REPORT):
                page = result.report.encode()
                with atomic_path(folder / REPORT) as staged:
                    staged.write_bytes(page)
                names.append(REPORT)
    if recipe_name != RECIPE:
        notify(f"Kept your {folder / RECIPE}. This model's recipe is {folder / recipe_name}.")
    return [folder / name for name in names]


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".woodlot.lock")
    try:
        lock.acquire()
    except OSError as error:
        raise WoodlotError(f"Cannot write into {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        # A waiting run notices that its lock file is gone, and makes another. Windows refuses.
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()


def _write_model_files(
    result: RunResult, folder: Path, recipe_name: str, verbatim: bool
) -> list[str]:
    """Write the files beside their final names, and then put them all in place."""
    recipe = result.model.recipe_.to_toml().encode()
    metrics = result.metrics | {"recipe_sha256": _digest(recipe)}
    text = json.dumps(metrics, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    with ExitStack() as stack:
        names = [MODEL, recipe_name, METRICS, *[PREDICTIONS] * (result.predictions is not None)]
        staged = {name: stack.enter_context(atomic_path(folder / name)) for name in names}
        save(result.model, staged[MODEL])
        staged[recipe_name].write_bytes(recipe)
        staged[METRICS].write_bytes(text.encode())
        if result.predictions is not None:
            write_table(result.predictions, staged[PREDICTIONS], verbatim=verbatim)
    return names


def _earlier_metrics(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / METRICS).read_bytes()))
    return {}


def _set_aside_stale(folder: Path, written: list[str], earlier: dict[str, Any]) -> None:
    """Rename an earlier run's report or predictions, which would pass for this model's."""
    for path in (folder / name for name in (REPORT, PREDICTIONS) if name not in written):
        if "woodlot" in earlier and path.is_file():
            free = (path.with_stem(f"{path.stem}.earlier-{number}") for number in count(1))
            aside = path.rename(next(each for each in free if not each.exists()))
            notify(f"{path} was from an earlier model, and is now {aside}.")


def _free_recipe_name(folder: Path, given: object, last_written: object) -> str:
    """Return the first name that holds no recipe, or only one just as the last run wrote it."""
    path = folder / RECIPE
    while path.exists():
        is_input = isinstance(given, str | Path) and path.samefile(Path(given).expanduser())
        if not is_input and _digest(path.read_bytes()) == last_written:
            break
        path = path.with_suffix(".new.toml")
    return path.name


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
