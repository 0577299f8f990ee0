"""Sentences that are written once, and shown as plain text or as HTML."""

import shlex
from collections.abc import Sequence

from markupsafe import Markup, escape

from woodlot.display import format_like
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import Metric

_ABOUT_ONE_CLASS = ("f1", "precision", "recall", "average_precision", "lift")


class Phrase(str):
    """Plain text that also has an HTML form, which the page's templates use."""

    html: Markup

    def __html__(self) -> Markup:
        return self.html


def phrase(template: str, *parts: object) -> Phrase:
    """Fill in `template` as `str.format` does. Users' text belongs in `parts`."""
    return _both(template.format(*parts), escape(template).format(*parts))


def joined(parts: Sequence[str], separator: str = " ") -> Phrase:
    """Join the parts that are not empty."""
    parts = [part for part in parts if part]
    return _both(separator.join(parts), escape(separator).join(parts))


def named(name: object) -> Phrase:
    """Set a user's name or value apart from the sentence around it."""
    return _both(str(name), Markup('<bdi class="name">{}</bdi>').format(name))


def bold(text: str) -> Phrase:
    """Stress a figure or a sentence."""
    return _both(text, Markup("<b>{}</b>").format(text))


def code(*words: str) -> Phrase:
    """Write a command or an option so that it can be pasted into a shell."""
    return _both(shlex.join(words), Markup("<code>{}</code>").format(shlex.join(words)))


def listed(names: Sequence[object], limit: int = 4) -> Phrase:
    """Join names for a sentence: "a, b and c", or "a, b, c, d and 3 more"."""
    items: list[str] = [named(name) for name in names[:limit]]
    if len(names) > limit:
        items.append(f"{len(names) - limit:,} more")
    return joined([joined(items[:-1], ", "), items[-1]], " and ")


def metric_label(metric: Metric, positive: object) -> str:
    """Name a metric, with the positive class if the metric depends on which that is."""
    is_named = positive is not None and metric.name in _ABOUT_ONE_CLASS
    return f"{metric.label} (class {positive})" if is_named else metric.label


def figure(score: Score, value: float | None = None) -> str:
    """Write a score's mean, or another `value` with the same decimals."""
    return format_like(score.mean if value is None else value, max(abs(score.mean), score.sd))


def interval(score: Score) -> str:
    """Write a score's interval."""
    return f"{figure(score, score.low)} to {figure(score, score.high)}"


def _both(text: str, html: Markup) -> Phrase:
    made = Phrase(text)
    made.html = html
    return made
