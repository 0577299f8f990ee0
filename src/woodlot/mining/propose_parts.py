"""Proposals from one column: the parts of a text, by its shape, and the parts of a date."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from woodlot.data.privacy import MIN_ROWS
from woodlot.features.base import enclosed
from woodlot.features.dates import PARTS, DatePart
from woodlot.features.extract import (
    Extract,
    ExtractPrefix,
    ExtractToken,
    TextLength,
    TextShape,
    ordinal,
)
from woodlot.features.quantities import CLOCK, ClockTime, ExtractNumber, ExtractQuantity
from woodlot.mining.candidate import FEW_LEVELS, MAX_PLAIN_LEVELS, Candidate, MinedStep
from woodlot.mining.pool import Pool
from woodlot.mining.propose_places import coordinates_in
from woodlot.mining.propose_text import is_prose
from woodlot.tables.numbering import Codes

# A step, and whether it is evident: one that a person would make at first sight.
Proposal = tuple[MinedStep, bool]

_COMMON = 0.15
_OCCASIONAL = 0.02
_ALMOST_ALL = 0.97

_UNIT = re.compile(r"(?<![^\W\d])[0-9][0-9.,]*\s?([^\W\d_]{1,12}|%)")
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")
_AMOUNTS = r"^[^\w-]?-?[0-9][0-9.,:]*\s?[^\s0-9]*(?:\s?[0-9][0-9.,]*\s?[^\W\d]+)*$"
_SIGN = re.compile(r"[^\w\s]|_")
_MINOR_DATE_PARTS = ("minute", "day")
_METRIC_PREFIXES = {"m": 1e-3, "c": 1e-2, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
# Each unit of time, with its spellings and its length in seconds.
_DURATIONS = {
    "seconds": ("s|secs?|seconds?", 1),
    "minutes": ("m|mins?|minutes?", 60),
    "hours": ("h|hrs?|hours?", 3_600),
    "days": ("d|days?", 86_400),
    "weeks": ("w|wks?|weeks?", 604_800),
    "months": ("mos?|months?", 2_629_800),
    "years": ("y|yrs?|years?", 31_557_600),
}


def parts_of(item: Candidate, pool: Pool, is_id: bool) -> list[Candidate]:
    """Return the distinct parts of a text or date column, the evident ones marked as such."""
    proposals: list[Proposal]
    if item.is_text and (coordinates := coordinates_in(item)):
        proposals = [(step, True) for step in coordinates]
    elif item.is_text:
        texts = item.sample.to_list()
        proposals = [*_number_steps(item, texts), *_token_steps(item, texts)]
        if is_prose(item):
            # In a sentence, only a number's unit can say what it is.
            proposals = [(step, False) for step, _ in proposals if _suits_prose(step)]
    else:
        proposals = [(DatePart(item.name, part), part not in _MINOR_DATE_PARTS) for part in PARTS]
    evident = pool.add_all(step for step, is_evident in proposals if is_evident)
    for part in evident:
        part.is_evident = True
    found = evident + pool.add_all(step for step, is_evident in proposals if not is_evident)
    if is_id or any(map(_is_running_number, found)):
        found = [part for part in found if not _reveals_row_order(part)]
    distinct: list[Candidate] = []
    for part in found:
        if not any(_repeats(part, other) for other in (item, *distinct)):
            distinct.append(part)
    return distinct


def _suits_prose(step: MinedStep) -> bool:
    return isinstance(step, TextLength | ExtractQuantity) or getattr(step, "unit", None) is not None


def _is_running_number(part: Candidate) -> bool:
    """Tell whether a part is a running number, which makes its column an id under any name."""
    if not (part.is_number and _is_distinct(part)):
        return False
    return bool(np.median(np.diff(np.unique(part.values.drop_nulls().to_numpy()))) == 1)


def _reveals_row_order(part: Candidate) -> bool:
    """Tell whether an id's part could give a row's place in a file that was sorted by class."""
    if isinstance(part.step, ExtractPrefix):
        return bool(part.values.str.contains("[0-9]").any())
    return isinstance(part.step, TextLength) or _is_distinct(part)


def _is_distinct(part: Candidate) -> bool:
    return part.n_levels > 0.9 * len(part.values)


def _number_steps(item: Candidate, texts: list[str]) -> Iterator[Proposal]:
    column, with_digits = item.name, _share(texts, "[0-9]")
    if item.n_levels <= 2 or with_digits < _OCCASIONAL:
        return
    short_fractions = (_share(texts, rf"[0-9][{mark}][0-9]{{1,2}}(?![0-9.,])") for mark in ".,")
    decimal = max(zip(short_fractions, ".,", strict=True))[1]
    units = Counter(unit for text in texts for unit in dict.fromkeys(_UNIT.findall(text)))
    totals = list(_quantity_steps(column, units, decimal))
    if _share(texts, CLOCK) > with_digits / 2:
        totals.insert(0, ClockTime(column))
    yield from ((step, True) for step in totals)
    is_few = item.n_levels <= FEW_LEVELS
    if totals or (is_few and _share(texts, r"^\W*[0-9]") < 0.5):
        return
    for unit, count in units.most_common(4):
        if count < MIN_ROWS:
            break
        step = ExtractNumber(column, unit=unit, decimal=decimal)
        # A unit touches its number or ends the phrase, which `and` in `4 and up` does not.
        as_unit = _share(texts, rf"[0-9]{unit}\b|[0-9] ?{unit}(?! ?\w)")
        if as_unit > 0.8 * with_digits and (len(unit) > 1 or len(units) == 1):
            yield step.set_params(name=f"{enclosed(column)} in {unit}"), with_digits > _COMMON
        elif count > _OCCASIONAL * len(texts) and not is_few:
            yield step, False
    counts = np.array([len(_NUMBER.findall(text)) for text in texts])
    name = f"{enclosed(column)}: number" if np.mean(counts > 1) < _OCCASIONAL else None
    yield ExtractNumber(column, decimal=decimal, name=name), with_digits > _COMMON
    for position in (-1, 2, 3):
        if (share := np.mean(counts >= max(position, 2))) > _COMMON:
            yield ExtractNumber(column, position, decimal=decimal), bool(share > 0.8)


def _quantity_steps(column: str, units: Counter[str], decimal: str) -> Iterator[MinedStep]:
    """Propose totals over units that are durations, or that differ by a metric prefix."""
    kinds = {
        unit: kind
        for unit in units
        for kind, (spellings, _) in _DURATIONS.items()
        if re.fullmatch(spellings, unit.lower())
    }
    if len(set(kinds.values())) > 1 and _dominate(kinds, units):
        uses = {kind: sum(units[one] for one in kinds if kinds[one] == kind) for kind in _DURATIONS}
        # The smallest unit in common use: minutes for `2h 50m`, but years for most ages.
        common = next(kind for kind, count in uses.items() if count > 0.6 * max(uses.values()))
        durations = {
            unit.lower(): _DURATIONS[kind][1] / _DURATIONS[common][1]
            for unit, kind in kinds.items()
        }
        yield ExtractQuantity(column, durations, decimal, f"{enclosed(column)} in {common}")
    families: dict[str, dict[str, float]] = defaultdict(dict)
    for unit in {unit.lower(): unit for unit, _ in reversed(units.most_common())}.values():
        families[unit.lower()][unit] = 1
        if unit[0] in _METRIC_PREFIXES and unit not in ("m", "c"):
            families[unit[1:].lower()][unit] = _METRIC_PREFIXES[unit[0]]
    for base, factors in families.items():
        if not _dominate(factors, units):
            continue
        if base == "":
            yield ExtractQuantity(column, {"": 1} | factors, decimal)
        elif len(set(factors.values())) > 1:
            least = min(factors.values())
            scaled = {unit: factor / least for unit, factor in factors.items()}
            yield ExtractQuantity(column, scaled, decimal)


def _dominate(family: Iterable[str], units: Counter[str]) -> bool:
    return sum(units[unit] for unit in family) > 0.8 * units.total()


def _token_steps(item: Candidate, texts: list[str]) -> Iterator[Proposal]:
    if item.n_levels <= FEW_LEVELS:
        return
    column, stem = item.name, enclosed(item.name)
    letters = Extract(column, r"\p{L}+", f"{stem}: letters")
    if _share(texts, _AMOUNTS) > 0.8:
        yield letters, False
        return
    # A model can group the levels by itself if each has enough rows.
    has_rare_levels = item.n_levels > MAX_PLAIN_LEVELS or item.n_levels > len(item.values) / 50
    n_words = np.array([len(text.split()) for text in texts])
    is_code = bool(np.mean(n_words > 1) < 0.5) and _share(texts, "[0-9]") > _COMMON
    signs = Counter(sign for text in texts for sign in sorted(set(_SIGN.findall(text))))
    common = [sign for sign, count in signs.most_common(4) if count > _COMMON * len(texts)]
    if ":" in common and _share(texts, CLOCK) > _COMMON:
        common.remove(":")
    if np.mean(n_words > 1) > 0.5:
        yield from ((step, has_rare_levels) for step in _marked_words(column, texts, common))
    for sign in common:
        is_usual = signs[sign] > 0.8 * len(texts) and (sign != "." or is_code)
        steps = _delimited(column, texts, sign, is_only=len(common) == 1)
        yield from ((step, has_rare_levels and is_usual) for step in steps)
    if np.mean(n_words > 1) > _COMMON:
        yield ExtractToken(column), has_rare_levels and not is_code
        yield from ((ExtractToken(column, position), False) for position in (-1, 2))
        yield TextLength(column, "words"), False
    for count in (2, 3):
        if np.mean(n_words > count) > 2 * _COMMON:
            yield ExtractToken(column, count=count), False
    if is_code:
        yield from ((ExtractPrefix(column, length), length == 1) for length in (1, 2, 3))
        yield Extract(column, r"(\S)\s*$", f"{stem}: last character"), False
        yield from ((letters, False), (TextShape(column), False))
    if item.is_high_cardinality:
        yield TextLength(column), False


def _marked_words(column: str, texts: list[str], signs: list[str]) -> Iterator[MinedStep]:
    for side, order in (("before", "{word}{sign}"), ("after", r"{sign}\s*{word}")):
        for sign in signs:
            in_python = order.format(word=r"[^\W\d]", sign=re.escape(sign))
            if sign not in "()[]" and _share(texts, in_python) > 0.5:
                pattern = order.format(word=r"(\p{L}+)", sign=pl.escape_regex(sign))
                yield Extract(column, pattern, f"{enclosed(column)}: word {side} '{sign}'")


def _delimited(column: str, texts: list[str], sign: str, is_only: bool) -> Iterator[MinedStep]:
    if sign in "([":
        yield Extract(column, rf"\{sign}([^)\]]*)", f"{enclosed(column)}: text in brackets")
    elif sign not in ")]":
        has_middle = np.mean([text.count(sign) > 1 for text in texts]) > _COMMON
        for position in (1, 2, -1) if has_middle else (1, -1):
            name = f"{enclosed(column)}: {ordinal('part', position)}" if is_only else None
            yield ExtractToken(column, position, sign, name=name)


def _share(texts: list[str], pattern: str) -> float:
    return sum(map(bool, map(re.compile(pattern).search, texts))) / max(len(texts), 1)


def _repeats(part: Candidate, other: Candidate) -> bool:
    """Tell whether `part` adds next to nothing to `other`."""
    if other.is_text and not part.is_text:
        return False
    rows = (part.codes >= 0) | (other.codes >= 0)
    if part.is_text:
        first, second = part.codes[rows], other.codes[rows]
        return min(_share_determined(first, second), _share_determined(second, first)) > _ALMOST_ALL
    if np.array_equal(part.codes, other.codes):
        return True
    return other.is_number and (part.values == other.values).sum() > _ALMOST_ALL * rows.sum()


def _share_determined(first: Codes, second: Codes) -> float:
    """Estimate the share of rows whose code in `second` follows from their code in `first`."""
    partner = np.zeros(first.max() + 2, dtype=np.intp)
    partner[first] = second
    return float(np.mean(partner[first] == second))
