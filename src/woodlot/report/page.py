"""The report as one HTML file, with no script and nothing to fetch."""

import io
import re
import threading
import warnings
from typing import Any

import matplotlib.style
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from woodlot.display import format_value
from woodlot.report.content import AmountResults, ClassResults, Page, ScoreLine
from woodlot.report.model_plots import draw_effect
from woodlot.report.palette import BLUE, tint
from woodlot.report.score_plots import plot_calibration, plot_predicted, plot_residuals, plot_roc
from woodlot.report.wording import named, percent, score

MAX_CLASSES = 12
MAX_COLUMNS = 500

# Drawing borrows Matplotlib's settings and the warning filters, which all threads share.
_drawing = threading.Lock()


def render_page(page: Page) -> str:
    """Return the page's HTML."""
    environment = Environment(
        loader=PackageLoader("woodlot.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(gauge=_gauge, named=named, percent=percent, number=format_value)
    environment.filters.update(
        percent=percent,
        score=score,
        count="{:,.0f}".format,
        length_share="{:.2%}".format,
        sentence_case=lambda text: text[:1].upper() + text[1:],
        shade=lambda share: tint(
            BLUE, 0.04 + 0.96 * share if share > 0.75 else 0.04 + 0.75 * share
        ),
        spark=_spark,
    )
    results = page.results
    with _drawing, matplotlib.style.context("default"), warnings.catch_warnings():
        # The browser draws the text, so Matplotlib's fonts need not have its characters.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        charts = {name: _svg(figure, name) for name, figure in _figures(results).items()}
        effect_charts = [
            _svg(draw_effect(effect, titled=False), f"effect of {effect.feature}")
            for effect in page.effects
        ]
    html = environment.get_template("page.html").render(
        page=page,
        confusion=_confusion(results) if isinstance(results, ClassResults) else None,
        charts=charts,
        effect_charts=effect_charts,
        max_columns=MAX_COLUMNS,
    )
    return html.lstrip()


def _figures(results: ClassResults | AmountResults | None) -> dict[str, Figure]:
    if isinstance(results, AmountResults):
        return {
            "predicted": plot_predicted(results.actual, results.predicted),
            "residuals": plot_residuals(results.actual, results.predicted),
        }
    if results is None:
        return {}
    roc = {"roc": plot_roc(results.roc)} if results.roc else {}
    return roc | {"calibration": plot_calibration(results.happened, results.probability)}


def _svg(figure: Figure, label: str) -> Markup:
    """Return the figure as inline SVG whose text stays text, for the browser's fonts to draw."""
    drawing = io.StringIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": label}
    with matplotlib.rc_context(settings):
        figure.savefig(drawing, format="svg", transparent=True, metadata={"Date": None})
    head, _, body = drawing.getvalue().partition("</metadata>")
    [box] = re.findall(r'viewBox="([^"]*)"', head)
    # Every figure names its groups alike, and a page's ids must differ.
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    body = re.sub(r"""(<text [^>]*?)font-family: [^;"]*;?""", r"\1", body)
    opening = Markup('<svg viewBox="{}" role="img" aria-label="{}">').format(box, label)
    return opening + Markup(re.sub(r">\s+<", "><", body))


def _gauge(line: ScoreLine) -> dict[str, float]:
    """Place a score, its interval and its baseline on a track from 0 to 1."""
    marks = {"low": line.score.low, "mean": line.score.mean, "high": line.score.high}
    if line.baseline is not None:
        marks["baseline"] = line.baseline
    finite = [value for value in marks.values() if np.isfinite(value)]
    start = min(0.0, *finite)
    end = line.metric.bounds[1] if np.isfinite(line.metric.bounds[1]) else 1.1 * max(finite)
    return {name: float(np.interp(value, (start, end), (0, 1))) for name, value in marks.items()}


def _confusion(results: ClassResults) -> dict[str, Any]:
    """Return the matrix with each count's share of its row; the rarest classes are merged."""
    classes, counts = list(results.confusion.classes), np.asarray(results.confusion.counts)
    note = ""
    if len(classes) > MAX_CLASSES:
        kept = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[: MAX_CLASSES - 1])
        merge = np.eye(len(classes))[kept]
        merge = np.vstack([merge, 1 - merge.sum(axis=0)])
        note = " Mistakes among the rarest classes fall within their shared cell."
        classes = [*(classes[place] for place in kept), f"{len(classes) - len(kept):,} others"]
        counts = merge @ counts @ merge.T
    rows = [[(count, count / (row.sum() or 1)) for count in row] for row in counts]
    return {"classes": classes, "rows": rows, "note": note}


def _spark(bars: list[float]) -> str:
    """Return the SVG path of a small histogram in a box of 80 by 20."""
    step = min(80 / max(len(bars), 1), 16)
    heights = (max(20 * bar, 1) if bar else 0 for bar in bars)
    return "".join(
        f"M{place * step:.3g} 20v-{height:.2g}h{step - 1:.3g}V20z"
        for place, height in enumerate(heights)
    )
