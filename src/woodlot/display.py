"""Compact, escaped HTML for showing models and results in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape


def html_summary(
    title: str,
    lines: Iterable[str] = (),
    header: Sequence[str] = (),
    rows: Iterable[Sequence[object]] = (),
) -> str:
    """Return a bold title, some sentences and a table. All text is shown as typed."""
    parts = [f"<strong>{escape(title)}</strong>", *(f"<p>{escape(line)}</p>" for line in lines)]
    if header:
        body = "".join(_row("td", row) for row in rows)
        parts.append(f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>")
    # These classes stop the notebook's MathJax from typesetting a name such as $x$.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def format_value(value: object) -> str:
    """Show a number with about four significant digits and no exponent for large values."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(format_value(cell))}</{tag}>' for cell in cells)}</tr>"
