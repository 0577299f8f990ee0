"""Figures and names as the report writes them."""

from collections.abc import Sequence

from markupsafe import Markup

from woodlot.display import format_value
from woodlot.evaluation.metrics import Metric

_SHARES = ("accuracy", "precision", "recall")


def percent(share: float) -> str:
    """Write a share in whole percent, with a decimal where rounding would give none or all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:z.1%}" if 0 < abs(share) < 0.095 or 0.99 < share < 1 else f"{share:z.0%}"


def score(value: float, metric: Metric) -> str:
    """Write a metric's value in its usual form: 83.4%, 0.412 or 27,310."""
    if metric.name in _SHARES:
        return f"{value:.1%}"
    text = format_value(float(value)) if metric.name in ("rmse", "mae") else f"{value:z.3f}"
    return text.replace("-", "−", 1) if value < 0 else text


def named(name: object) -> Markup:
    """Set a user's name or value apart in a sentence, escaped. Use it with `Markup.format`."""
    return Markup('<bdi class="name">{}</bdi>').format(name)


def listed(names: Sequence[object], limit: int = 4) -> Markup:
    """Join names for a sentence: "a, b and c", or "a, b, c, d and 3 more"."""
    items = [named(name) for name in names[:limit]]
    if len(names) > limit:
        items.append(Markup("{:,} more").format(len(names) - limit))
    return Markup(" and ").join(filter(None, (Markup(", ").join(items[:-1]), items[-1])))
