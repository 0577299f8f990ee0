"""Dates whose month is named in another language than English: `5. März 2024`, `2024. okt. 5.`

The names are those of the Unicode CLDR, through Babel, in each country's official languages. They
take a moment to load, so that waits until a cell has the shape of such a date.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from woodlot.errors import WoodlotError

_WORD = re.compile(r"[^\d\s.,/'’-]+")
_NUMBER = re.compile(r"[0-9]+")
_ORDINAL_ENDING = re.compile(r"(?<=[0-9])[^\d\s.,/-]{1,2}(?= \D)")
_YEAR = re.compile(r"(?:1[6-9]|20)[0-9]{2}")
_WITH_SHORT_YEAR = re.compile(r"[0-9]{1,2}\.?[-/ ]?[^\d\s]{3,}[-/ ]?[0-9]{2}")
# As in 2015 Honda. A date with the year first has a dot or a dash after it.
_MODEL_YEAR = re.compile(r" *[0-9]{4} (?!\w\.)")
_QUOTED = re.compile(r"'([^']+)'")
_ACCENTS = re.compile("[\u0300-\u036f]")
_MOST_WORDS = 5


class NamedDay(NamedTuple):
    """The parts of a date. `month` is a word, which may be no month's name."""

    year: str
    month: str
    day: str


class AmbiguousMonth(WoodlotError):
    """A month's name that could be either of two. The message is to follow a column's name."""


class _Vocabulary(NamedTuple):
    months: dict[str, dict[str, int]]
    """Each name's month in each language that has it."""
    weekdays: set[str]
    filler: set[str]
    """The words of a date that name no month: most weekdays, and `de` in `5 de marzo de 2024`."""


@contextmanager
def naming_column(name: str) -> Iterator[None]:
    """Put the column's name before the message of an `AmbiguousMonth`."""
    try:
        yield
    except AmbiguousMonth as error:
        raise WoodlotError(f"Column {name!r} {error}") from None


def split_day(cell: str) -> NamedDay | None:
    """Return the parts of what has a year, one word that is not filler, and perhaps a day."""
    if (shape := day_shape(cell)) is None:
        return None
    (year, words, day), known = shape, _vocabulary()
    words = [word for word in words if word not in known.filler]
    if len(words) == 2 and words[0] in known.weekdays:  # As in mar. 5 nov. 2024.
        del words[0]
    return NamedDay(year, words[0], day) if len(words) == 1 else None


def day_shape(cell: str) -> tuple[str, list[str], str] | None:
    """Return the year, words and day of what may be a date, without loading any language."""
    numbers = _NUMBER.findall(cell)
    if not 1 <= len(numbers) <= 2:
        return None
    year, day = (numbers[-1], numbers[0]) if len(numbers) == 2 else (numbers[0], "1")
    if len(day) == 4:
        year, day = day, year
    if len(day) > 2 or not (_YEAR.fullmatch(year) or _WITH_SHORT_YEAR.fullmatch(cell.strip())):
        return None
    words = _words(_ORDINAL_ENDING.sub("", cell))
    if len(words) > _MOST_WORDS or not any(map(_may_be_name, words)):
        return None
    if len(numbers) == 1 and (_MODEL_YEAR.match(cell) or sum(len(w) > 3 for w in words) > 1):
        return None
    return year, words, day


def names_month(cell: str) -> bool:
    """Return whether a cell is a date with a month of any language."""
    return (day := split_day(cell)) is not None and day.month in _vocabulary().months


def number_months(words: Iterable[str], trained: str) -> tuple[dict[str, int], str]:
    """Return the month of each word that names one, and the languages that have most of them.

    Where a word has two meanings, those languages decide, and among them the ones of training.
    Languages are given by their codes, with spaces between.
    """
    months, words = _vocabulary().months, sorted(set(words))
    n_known = Counter(language for word in words for language in months.get(word, ()))
    most = max(n_known.values(), default=0)
    likeliest = [language for language, count in n_known.items() if count == most]
    # One odd word does not outvote training.
    enough = most - 1 if most > 1 else most
    likeliest = [code for code in trained.split() if n_known[code] >= enough] or likeliest
    numbers = {}
    for word in words:
        if word in months:
            numbers[word] = _agreed_month(word, months[word], likeliest)
        elif len(found := _shortened_months(word, likeliest)) == 1:
            numbers[word] = found.pop()
    return numbers, " ".join(likeliest)


def _agreed_month(word: str, meanings: dict[str, int], likeliest: list[str]) -> int:
    languages = [language for language in likeliest if language in meanings] or list(meanings)
    language_of = {meanings[language]: language for language in reversed(languages)}
    if len(language_of) > 1:
        from babel import Locale

        names = Locale("en").languages
        ways = (f"month {n} in {names.get(code, code)}" for n, code in sorted(language_of.items()))
        raise AmbiguousMonth(
            f"is ambiguous: {word!r} is {' and '.join(ways)}, and no other cell shows the "
            "language. Write its dates as numbers, such as 2024-01-31."
        )
    return meanings[languages[0]]


def _shortened_months(word: str, languages: list[str]) -> set[int]:
    """Return the months that `word` may be short for: spreadsheets write Mrz, the CLDR Mär."""
    if not 3 <= len(word) <= 4:
        return set()
    letters = re.compile(".*".join(map(re.escape, word)))
    return {
        meanings[language]
        for name, meanings in _vocabulary().months.items()
        if letters.match(name)
        for language in languages
        if language in meanings
    }


def _may_be_name(word: str) -> bool:
    """Return whether a word has three letters, or two signs of a script that writes syllables."""
    return len(word) >= 3 or len(word.encode()) >= 6


def _words(text: str) -> list[str]:
    """Return the words in lower case and without accents, which exports often lose."""
    return _WORD.findall(_ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


@cache
def _vocabulary() -> _Vocabulary:
    months: dict[str, dict[str, int]] = defaultdict(dict)
    weekdays: set[str] = set()
    particles: set[str] = set()
    english, *others = _official_locales()
    taken = _month_numbers(english)
    for locale in others:
        numbers = _month_numbers(locale)
        # English names are read before these, so a language whose Jan is June cannot be.
        if any(taken.get(word, number) != number for word, number in numbers.items()):
            continue
        for word, number in numbers.items():
            months[word][locale.language] = number
        weekdays.update(word for _, name in _names(locale.days) for word in _words(name))
        for form in locale.date_formats.values():
            particles.update(_words(" ".join(_QUOTED.findall(form.pattern))))
    return _Vocabulary(dict(months), weekdays, (weekdays | particles) - months.keys())


def _month_numbers(locale: Any) -> dict[str, int]:
    numbers = {}
    for number, name in sorted(_names(locale.months)):
        words = [word for word in _words(name) if _may_be_name(word)]
        if len(words) == 1 and not _NUMBER.search(name):
            numbers[words[0]] = number
    return numbers


def _names(calendar: Any) -> set[tuple[int, str]]:
    forms = (calendar[use] for use in ("format", "stand-alone"))
    return {
        pair for form in forms for size in ("wide", "abbreviated") for pair in form[size].items()
    }


def _official_locales() -> list[Any]:
    """Return English, and then each country's own form of its other official languages."""
    from babel import Locale, localedata
    from babel.core import get_global
    from babel.languages import get_official_languages

    codes = (
        f"{language}_{country}"
        for country in get_global("territory_languages")
        for language in get_official_languages(country, de_facto=True)
        if language != "en"
    )
    return [Locale.parse(code) for code in ("en", *codes) if localedata.exists(code)]
