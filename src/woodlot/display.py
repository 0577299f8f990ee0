"""How numbers, values and small tables are written, in a terminal, a notebook or the report."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, time
from html import escape

# From here on, a float has no exact last digit to write out.
_EXPONENT_FROM = 1e15
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def format_value(value: object) -> str:
    """Write a number with about four significant digits: 0.4123 or 27,310. None is a blank."""
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < _EXPONENT_FROM else f"{value:.4g}"
    return "" if value is None else str(value)


def format_label(value: object) -> str:
    """Write a cell's value as a person would: a date without midnight, a year without a comma."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}" if value.time() == time() else f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, int | float) and 1000 <= abs(value) < _EXPONENT_FROM:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
    return "(missing)" if value is None else format_value(value)


def format_like(value: float, size: float) -> str:
    """Write `value` with the decimals that suit `size`: three for a share, none for a price."""
    if size and not 1e-6 <= size < _EXPONENT_FROM:
        return f"{value:.3g}"
    decimals = 3 if size == 0 or 0.01 <= size < 10 else max(2 - math.floor(math.log10(size)), 0)
    return f"{value:z,.{decimals}f}"


def percent(share: float) -> str:
    """Write a share in whole percent, with a decimal where rounding would give none or all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:z.1%}" if 0 < abs(share) < 0.095 or 0.99 < share < 1 else f"{share:z.0%}"


def printable(line: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], line)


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


class NotebookSummary:
    """Makes a notebook show an estimator's `_repr_html_`, and not scikit-learn's diagram."""

    def _repr_html_(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


def _row(tag: str, cells: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(format_value(cell))}</{tag}>' for cell in cells)}</tr>"
