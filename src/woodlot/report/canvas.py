"""The look that all plots share, and their care for users' text."""

import functools
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import Formatter, FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from woodlot.report.palette import BLUE, GRID, INK, MUTED

FONT = "DejaVu Sans"
FONT_SIZE = 9


class Canvas:
    """A figure under construction. It touches neither pyplot nor Matplotlib's settings.

    Users' text goes through `name`, which moves what is too long for a label into a footnote.
    `finish` then has all text drawn as typed, in fonts that have its characters.
    """

    def __init__(self, width: float, height: float, n_panels: int = 1) -> None:
        self.figure = Figure(figsize=(width, height), dpi=130, layout="compressed")
        self.panels: list[Axes] = list(
            self.figure.subplots(1, n_panels, sharey=True, squeeze=False)[0]
        )
        self.axes = self.panels[0]
        self._notes: list[str] = []
        self._characters: set[str] = set()
        for axes in self.panels:
            _style(axes)

    def name(self, value: object, room: int = 32) -> str:
        """Return a label of at most `room` characters for a column's name or a cell's value."""
        text = " ".join(str(value).splitlines())
        self._characters.update(text)
        if text_width(text) <= room:
            return text
        if text not in self._notes:
            self._notes.append(text)
        return f"{wrap(text, room - 5)[0]}… [{self._notes.index(text) + 1}]"

    def list_rows(self, names: Iterable[object], room: int = 32) -> None:
        """Label the rows 0, 1, ... from the top down, with the grid running across them."""
        labels = [self.name(name, room) for name in names]
        self.axes.set_yticks(range(len(labels)), labels, color=INK)
        self.axes.set_ylim(len(labels) - 0.4, -0.6)
        for axes in self.panels:
            axes.grid(False, axis="y")
            axes.grid(True, axis="x", color=GRID)

    def dots(self, x: ArrayLike, y: ArrayLike, opacity: float) -> Artist:
        """Draw a scatter plot, as an image: in SVG, each dot would be an element."""
        return self.axes.scatter(x, y, 9, BLUE, lw=0, alpha=opacity, rasterized=True)

    def legend(self, handles: Sequence[Artist], labels: Sequence[str], room: int = 24) -> None:
        """Put a legend above the panels, where it can hide no data."""
        names = [self.name(label, room) for label in labels]
        per_row = int(self.figure.get_figwidth() * 13 // (max(map(text_width, names)) + 7))
        self.figure.legend(
            handles,
            names,
            loc="outside upper center",
            ncols=max(1, min(len(names), per_row)),
            frameon=False,
            fontsize=FONT_SIZE,
            columnspacing=1.2,
            handletextpad=0.5,
        )

    def finish(self, x_label: str = "", y_label: str = "", title: str = "") -> Figure:
        """Label the first panel and return the figure."""
        if x_label:
            self.axes.set_xlabel(x_label, fontsize=FONT_SIZE, color=INK)
        if y_label:
            self.axes.set_ylabel(y_label, fontsize=FONT_SIZE, color=INK)
        if title:
            self.axes.set_title(title, loc="left", y=1, fontsize=FONT_SIZE + 1, color=INK)
        if self._notes:
            self._add_notes()
        if self._characters:
            families = [FONT, *_fallback_fonts(frozenset(self._characters))]
            for text in self.figure.findobj(Text):
                text.set(parse_math=False, usetex=False, fontfamily=families)
        return self.figure

    def _add_notes(self) -> None:
        room = int(self.figure.get_figwidth() * 14)
        lines = [
            line
            for number, note in enumerate(self._notes, start=1)
            for line in wrap(f"[{number}] {note}", room)
        ]
        self.figure.set_figheight(self.figure.get_figheight() + 0.14 * len(lines))
        self.figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7.5, color=MUTED)


def show_percent(axis: Axis) -> None:
    """Label an axis of shares as percentages."""
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:z.6g}%"))


def text_width(text: str) -> int:
    """Count characters, and twice those that are as wide as two."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def wrap(text: str, room: int) -> list[str]:
    """Break text into lines about `room` narrow characters wide."""
    return textwrap.wrap(text, max(1, room * len(text) // max(1, text_width(text)))) or [""]


class _PlainNumbers(Formatter):
    """Ticks such as 0.25, 1998 and 40k, with just the digits that tell them apart."""

    def format_ticks(self, values: Any) -> list[str]:
        step = abs(values[1] - values[0]) if len(values) > 1 else 1.0
        largest = max(map(abs, values), default=0.0)
        for unit, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
            if max(unit, 1e4) <= largest < 1e15 and step >= unit / 10:
                return [f"{self(value / unit)}{suffix}" if value else "0" for value in values]
        return [self(0.0 if abs(value) < step * 1e-9 else value) for value in values]

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:.12g}".replace("-", "−")


def _style(axes: Axes) -> None:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(MUTED)
    axes.tick_params(length=0, pad=4, labelsize=FONT_SIZE, labelcolor=MUTED)
    axes.grid(True, axis="y", color=GRID)
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(_PlainNumbers())


@functools.lru_cache(maxsize=64)
def _fallback_fonts(characters: frozenset[str]) -> list[str]:
    """Name installed fonts that have the characters which Matplotlib's own font lacks."""
    lacking = {character for character in characters if not character.isascii()}
    families: list[str] = []
    upright = {
        entry.name
        for entry in font_manager.fontManager.ttflist
        if (entry.style, entry.weight) == ("normal", 400)
        and "last resort" not in entry.name.lower()
    }
    for family in sorted(upright, key=lambda name: (name != FONT, "Sans" not in name, name)):
        if not lacking:
            break
        path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        font = font_manager.get_font(path)
        covered = {character for character in lacking if font.get_char_index(ord(character))}
        if covered and family != FONT:
            families.append(family)
        lacking -= covered
    return families
