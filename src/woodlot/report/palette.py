"""The colours. Opposites are blue and orange, which colour-blind readers can tell apart."""

INK = "#1f2a2e"
MUTED = "#5d6a6e"
FAINT = "#aab4b6"
GRID = "#e6e9e7"
BLUE = "#1d6a96"
ORANGE = "#e08a1e"

# After Okabe and Ito. Lines also differ in dashes, and filled areas always carry a label.
SERIES = (BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#b84a00", "#d6c51f", "#555555")
DASHES = ("-", "--", "-.", ":")
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")


def series_color(position: int) -> str:
    """Return the colour of the class or line at this position."""
    return SERIES[position % len(SERIES)]


def tint(color: str, strength: float) -> str:
    """Mix a colour with white: 0 gives white and 1 the colour."""
    channels = (round(255 - (255 - channel) * strength) for channel in bytes.fromhex(color[1:]))
    return f"#{bytes(channels).hex()}"
