"""The name that profile.py and explanation.py import; it lives in `display`."""

from woodlot.display import format_label as show

__all__ = ["show"]
