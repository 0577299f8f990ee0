"""The page's building blocks: the macros of templates/parts.html, and figures as inline SVG."""

import io
import re
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from woodlot.display import format_label, percent
from woodlot.report.guard import dispensable
from woodlot.report.palette import BLUE, tint

templates = Environment(
    loader=PackageLoader("woodlot.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    percent=percent,
    label=format_label,
    count="{:,.0f}".format,
    width=lambda share: f"{max(share, 0):.1%}",
    sentence_case=lambda text: text[:1].upper() + text[1:],
    shade=lambda share: tint(BLUE, 0.04 + (0.96 if share > 0.75 else 0.75) * share),
)
parts: Any = templates.get_template("parts.html").module

# Drawing borrows Matplotlib's settings and the warning filters, which all threads share.
_drawing = threading.Lock()


def chart(title: str, caption: str, draw: Callable[[], Figure], width: str = "third") -> Markup:
    """Return a card with the figure that `draw` makes, or without it if that fails."""
    body = "This plot could not be drawn."
    with dispensable(f"the report's plot {str(title)!r}"):
        body = _svg(draw, str(title))
    card: Markup = parts.card(title, caption, body, f"chart {width}")
    return card


def _svg(draw: Callable[[], Figure], label: str) -> Markup:
    """The text stays text, for the browser's fonts to draw."""
    drawing = io.StringIO()
    style = ["default", {"svg.fonttype": "none", "svg.hashsalt": label}]
    with _drawing, matplotlib.style.context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(drawing, format="svg", dpi=200, transparent=True, metadata={"Date": None})
    head, _, body = drawing.getvalue().partition("</metadata>")
    [box] = re.findall(r'viewBox="([^"]*)"', head)
    # Every figure names its groups alike, and a page's ids must differ.
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    body = re.sub(r"""(<text [^>]*?)font-family: [^;"]*;?""", r"\1", body)
    opening = Markup('<svg viewBox="{}" role="img" aria-label="{}">').format(box, label)
    return opening + Markup(re.sub(r">\s+<", "><", body))
