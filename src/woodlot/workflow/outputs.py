"""Writing a run's files into a folder: all of them, or none."""

import hashlib
import json
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from woodlot.errors import WoodlotError, notify
from woodlot.storage import save
from woodlot.tables import atomic_path, refuse_overwrite, write_table

if TYPE_CHECKING:
    from woodlot.workflow.result import RunResult

MODEL, RECIPE, METRICS = "model.woodlot", "recipe.toml", "metrics.json"
REPORT, PREDICTIONS = "report.html", "predictions.csv"


def check_folder(folder: Path, inputs: list[object], has_test: bool) -> None:
    """Refuse, before any training, a folder whose outputs would replace one of `inputs`."""
    if any(each.exists() and not each.is_dir() for each in (folder, *folder.parents)):
        raise WoodlotError(f"Cannot write into {folder}: it is a file, not a folder.")
    for name in (MODEL, METRICS, REPORT, *[PREDICTIONS] * has_test):
        refuse_overwrite(folder / name, inputs)


def write_outputs(result: "RunResult", folder: Path, report: bool, verbatim: bool) -> list[Path]:
    """Write the files beside their final names, and then put them all in place."""
    recipe = result.model.recipe_.to_toml()
    recipe_name = _free_recipe_name(folder, result.model.recipe)
    texts = {recipe_name: recipe} | ({REPORT: result.report} if report else {})
    metrics = result.metrics | {"recipe_sha256": _digest(recipe.encode())}
    texts[METRICS] = json.dumps(metrics, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    names = [MODEL, *texts, *[PREDICTIONS] * (result.predictions is not None)]
    with ExitStack() as stack:
        for name in names:
            staged = stack.enter_context(atomic_path(folder / name))
            if name == MODEL:
                save(result.model, staged)
            elif name == PREDICTIONS:
                write_table(result.predictions, staged, verbatim=verbatim)
            else:
                staged.write_bytes(texts[name].encode())
    if recipe_name != RECIPE:
        notify(f"Kept your {folder / RECIPE}. This model's recipe is {folder / recipe_name}.")
    for name in (REPORT, PREDICTIONS):
        if name not in names and (folder / name).exists():
            notify(f"{folder / name} is from an earlier run, not from this model.")
    return [folder / name for name in names]


def _free_recipe_name(folder: Path, given: object) -> str:
    """Return the first name that holds no recipe, or only one just as the last run wrote it."""
    last_written = None
    with suppress(OSError, ValueError, LookupError, TypeError):
        last_written = json.loads((folder / METRICS).read_bytes())["recipe_sha256"]
    path = folder / RECIPE
    while path.exists():
        is_input = isinstance(given, str | Path) and path.samefile(Path(given).expanduser())
        if not is_input and _digest(path.read_bytes()) == last_written:
            break
        path = path.with_suffix(".new.toml")
    return path.name


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
