"""A check of a later file as one HTML page."""

from collections.abc import Sequence
from typing import Any

from woodlot.display import percent
from woodlot.report.markup import parts, templates
from woodlot.report.wording import bold, named


def render_check(target: str, lines: Sequence[str], verdict: str, columns: Sequence[Any]) -> str:
    """Return the page. `lines` are a title and notes, and `columns` are `ColumnCheck`s."""
    title, *notes = lines
    rows = [
        (
            named(one.column),
            one.status,
            one.change,
            percent(one.importance),
            parts.meter(one.distance, warm=bool(one.change)),
        )
        for one in columns
    ]
    table = parts.table(["column", "status", "change", "importance", "distance"], rows, "metered")
    caption = "The distance is the share of rows that must change for the column to match training."
    sections = [
        ("summary", "", [parts.summary([bold(verdict), *notes], "")]),
        ("columns", "The columns", [parts.card("", caption, table)]),
    ]
    return templates.get_template("page.html").render(
        target=target, facts=[title], sections=sections
    )
