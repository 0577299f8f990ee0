"""What a repeated key's name and spelling say of it: does it name subjects, or kinds of them?"""

import re
from typing import Literal

import numpy as np
import polars as pl

from woodlot.audit.ids import words_of

_KEY_WORD = re.compile(r"id|no|nr|num|number|nummer|numero|key|code|name")
# The same nouns in English, German, French, Spanish and Portuguese, where tables often have them.
_SUBJECT = re.compile(
    r"(?:account|animal|cliente?|customer|device|driver|employee|family|household|individual"
    r"|machine|member|participante?|patient|person(?:a|ne)?|player|respondent|session|speaker"
    r"|student|subject|user|kunde|nutzer|proband|sujet|utilisateur|paciente|sujeto|usu[aá]rio)"
    rf"(?:e?n)?(?:{_KEY_WORD.pattern})?"
)
_CATEGORY = re.compile(
    r"(?:brand|category|city|class|country|department|make|manufacturer|model|plan|region|segment"
    r"|state|type|zip|post(?:al)?|marke|kategorie|stadt|land|plz|tarif|typ|marque|cat[eé]gorie"
    rf"|ville|pays|marca|categor[ií]a|ciudad|cidade|pa[ií]s|tipo)(?:{_KEY_WORD.pattern})?"
)
# P017, "Guest 17", a hash, 12-345-A, an IP address and an e-mail address; not "1248 CC" or 22:20.
_CODE = (
    r"^(?:\p{L}[^\s:.]*\d[^\s:.]*|\p{L}+ #?\d+|[\da-f-]{8,}|\d+|\d\w*(?:[-_/]\w+){2,}"
    r"|\d+(?:\.\d+){3}|\S+@\S+)$"
)
_MANY_KEYS = 100


def named_kind(name: str) -> Literal["subject", "category", "key", ""]:
    """Return what the last noun of a column's name suggests; "key" if it is like `id` or `name`."""
    noun = next((word for word in words_of(name)[::-1] if not _KEY_WORD.fullmatch(word)), None)
    if noun is None:
        return "key"
    if _SUBJECT.fullmatch(noun):
        return "subject"
    return "category" if _CATEGORY.fullmatch(noun) else ""


def holds_codes(values: pl.Series) -> bool:
    """Whether the values look handed out, as texts like `P017` and serial numbers do."""
    distinct = values.drop_nulls().unique()
    if distinct.dtype == pl.String:
        return bool(distinct.str.contains(_CODE).all())
    if not distinct.dtype.is_integer():
        return False
    numbers = distinct.to_numpy().astype(np.float64)
    if np.ptp(numbers) < 1.2 * len(numbers):
        # An age or a count has few gaps too, but some of its values are far commoner than others.
        counts = values.drop_nulls().unique_counts().to_numpy()
        return bool(numbers.max() >= _MANY_KEYS or counts.max() <= 4 * np.median(counts))
    # Amounts of five digits differ in length, or are round.
    has_one_width = len(str(int(numbers.min()))) == len(str(int(numbers.max())))
    return bool(numbers.min() >= 10_000 and has_one_width and np.mean(numbers % 10 == 0) < 0.25)
