"""Showing results, progress and messages. Users' text is never read as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from woodlot.display import format_value, percent, printable

if TYPE_CHECKING:
    import polars as pl

    from woodlot.evaluation.confusion import ConfusionMatrix
    from woodlot.workflow.result import RunResult

_MAX_CLASSES_SHOWN = 12
_N_FEATURES_SHOWN = 10
# Piped output has no width to keep to, and reads best with one row a line.
_PIPED_WIDTH = 1_000

_messages = Console(stderr=True, soft_wrap=True)


def tell(kind: str, message: str) -> None:
    """Print a notice or an error to standard error."""
    style = "bold red" if kind == "Error" else "yellow"
    _messages.print(Text.assemble((f"{kind}: ", style), _plain(message)))


def say(line: str = "", style: str = "") -> None:
    """Print a line of a result."""
    _results().print(_plain(line, style))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a `Progress` callback: a bar in a terminal, and elsewhere a line a stage."""
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    is_live = _messages.is_terminal
    with Progress(*columns, console=_messages, transient=True, disable=not is_live) as bar:
        task = bar.add_task("Starting", total=100)
        spans = {"Reading": (0, 5), "Mining": (5, 25), "Scoring": (25, 90), "Writing": (90, 100)}

        def advance(stage: str, done: int, total: int) -> None:
            if not is_live and stage != bar.tasks[0].description:
                _messages.print(Text(f"{stage}..."))
            start, end = spans[stage.split()[0]]
            bar.update(task, description=stage, completed=start + (end - start) * done / total)

        yield advance


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]], n_left: int = 1) -> None:
    """Print a table whose first `n_left` columns are text, and the others figures."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for position, name in enumerate(header):
        is_text = position < n_left or name == "values"
        table.add_column(_plain(name), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*(_plain(format_value(cell)) for cell in row))
    console = _results()
    with console.capture() as captured:
        console.print(table)
    print("", *(line.rstrip() for line in captured.get().splitlines()), sep="\n")


def show_frame(frame: "pl.DataFrame", n_left: int = 1) -> None:
    """Print all of a frame."""
    show_table(frame.columns, frame.rows(), n_left)


def show_confusion(confusion: "ConfusionMatrix | None") -> None:
    """Print a confusion matrix, unless it is too large to read."""
    if confusion is not None and len(confusion.classes) <= _MAX_CLASSES_SHOWN:
        show_frame(confusion.table)


def show_run(result: "RunResult") -> None:
    """Print the summary of a fit."""
    from woodlot.report import summary

    model = result.model
    say(summary.headline(result), "bold")
    if len(model.blend_.members) > 1:
        members = sorted(model.blend_.members, key=lambda member: -member.weight)
        say(f"Blend: {'; '.join(f'{each.name} {percent(each.weight)}' for each in members)}.")
    for line in summary.opening(result):
        say(line)
    if result.outer:
        show_table(summary.SCORE_HEADER, summary.score_table(result))
        show_confusion(result.confusion)
    top = [
        (each.name, ", ".join(sorted(set(each.sources) - {each.name})), percent(each.importance))
        for each in model.features_[:_N_FEATURES_SHOWN]
    ]
    show_table(("top features", "from", "importance"), top, n_left=2)
    say()
    for line in (summary.mining_note(result), *summary.remarks(result)):
        say(line)
    say(f"Wrote {', '.join(path.name for path in result.files)} into {result.files[0].parent}")


def _results() -> Console:
    console = Console()
    return console if console.is_terminal else Console(width=_PIPED_WIDTH)


def _plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
