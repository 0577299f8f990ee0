"""The related tables: how they are linked, and what each gives the model."""

from collections.abc import Iterator
from functools import partial
from typing import cast

from markupsafe import Markup
from matplotlib.figure import Figure

from woodlot.display import percent
from woodlot.errors import counted
from woodlot.related.linked import Related
from woodlot.related.routes import Route
from woodlot.report.canvas import Canvas
from woodlot.report.markup import chart, parts
from woodlot.report.palette import BLUE, FAINT, INK, MUTED, ORANGE, tint
from woodlot.report.run import Run
from woodlot.runtime.program import MAIN_TABLE

# In inches.
_COLUMN_WIDTH, _BOX_WIDTH, _ROW_HEIGHT = 3.0, 1.7, 0.62


def tables(run: Run) -> Iterator[Markup]:
    """A drawing of the tables, their importances, and each link with its match rate."""
    if (related := cast(Related | None, run.dataset.related)) is None:
        return
    caption = "Blue tables are looked up, and orange ones aggregated. A line shows its key."
    yield chart("Tables and links", caption, partial(draw_links, related), "wide")
    bars = parts.bars(list(run.model.importance_by_table().items()), ())
    yield parts.card("Importance by table", "The sum of its columns' importances.", bars, "half")
    rows = [
        (str(route), percent(related.surveys[name].match_rate))
        for name, route in related.routes.items()
    ]
    caption = "A row matches if it finds anything along the link before its own time."
    yield parts.card("Links", caption, parts.table(("link", "rows that match"), rows), "half")


def draw_links(related: Related) -> Figure:
    """Draw the main table on the left, and each route to the right of its parent."""
    roots = [route for route in related.routes.values() if route.parent is None]
    placed = list(_place(roots, 1, 0, 0))
    width = max(depth for _, depth, _, _ in placed) * _COLUMN_WIDTH + _BOX_WIDTH + 0.1
    n_rows = max(row for _, _, row, _ in placed) + 1
    canvas = Canvas(max(width, 9.0), n_rows * _ROW_HEIGHT + 0.1)
    axes = canvas.axes

    def box(depth: int, row: int, name: str, n_rows: int, color: str) -> None:
        left = depth * _COLUMN_WIDTH
        axes.barh(row, _BOX_WIDTH, 0.78, left, color=tint(color, 0.16), edgecolor=color)
        text = f"{canvas.name(name, 24)}\n{counted(n_rows, 'row')}"
        axes.text(left + _BOX_WIDTH / 2, row, text, ha="center", va="center", size=8.5, color=INK)

    box(0, 0, MAIN_TABLE, related.main.height, MUTED)
    for route, depth, row, parent_row in placed:
        table, color = route.table, BLUE if route.is_lookup else ORANGE
        box(depth, row, table.name, table.long.n_rows if table.long else table.rows.height, color)
        start, end = (depth - 1) * _COLUMN_WIDTH + _BOX_WIDTH, depth * _COLUMN_WIDTH
        xs = [start, start + 0.12, start + 0.12, end]
        axes.plot(xs, [parent_row, parent_row, row, row], color=FAINT, lw=1)
        keys = canvas.name(", ".join(route.link.parent_keys), 18)
        axes.text(start + 0.18, row - 0.07, keys, size=7.5, color=MUTED)
    axes.set(xlim=(-0.05, max(width, 9.0)), ylim=(n_rows - 0.5, -0.5))
    axes.set_axis_off()
    return canvas.finish()


def _place(
    routes: list[Route], depth: int, row: int, parent_row: int
) -> Iterator[tuple[Route, int, int, int]]:
    """Yield each route with its depth, its row and its parent's. A first child shares that row."""
    for route in routes:
        branch = [(route, depth, row, parent_row), *_place([*route.children], depth + 1, row, row)]
        yield from branch
        row = branch[-1][2] + 1
