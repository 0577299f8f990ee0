"""A cell's value as a label in a result or a plot."""

from datetime import datetime, time

from woodlot.display import format_value


def show(value: object) -> str:
    """Write a value as a person would: a date without midnight, a year without a comma."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d}" if value.time() == time() else f"{value:%Y-%m-%d %H:%M}"
    if isinstance(value, int | float) and abs(value) >= 1000:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
    return "(missing)" if value is None else format_value(value)
