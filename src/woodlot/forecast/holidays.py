"""Public holidays: whose calendar a table follows, and each day's place in it."""

import re
from datetime import date, timedelta
from functools import lru_cache

import holidays
import numpy as np
import polars as pl
from dateutil.easter import easter

from woodlot.arrays import Floats
from woodlot.errors import WoodlotError
from woodlot.forecast.seasons import mean_by_period
from woodlot.runtime.slots import scratch
from woodlot.tables.numbering import Codes

NEAREST, DAYS_FROM = "nearest holiday", "days from the nearest holiday"
MATCHING_DAY = scratch("days back to the matching day of last year")

_EPOCH = date(1970, 1, 1)
_YEARS_AHEAD = 10
_YEARS_SCREENED = 5
# In standard errors. The best of some 250 calendars reaches about 3 by chance.
_MIN_EVIDENCE = 4.5
_REMARK = re.compile(r" \(.*\)")


def choose_country(days: Codes, values: Floats) -> str | None:
    """Return the country on whose holidays a daily table departs most from the weeks around."""
    is_recent = days > days.max() - 365 * _YEARS_SCREENED
    days, means = days[is_recent], mean_by_period(days[is_recent], values[is_recent])
    padded = np.pad(means, 21, constant_values=np.nan)
    around = np.column_stack([padded[start:][: len(means)] for start in (0, 7, 14, 28, 35, 42)])
    is_usable = ~np.isnan(means) & (np.isfinite(around).sum(axis=1) > 1)
    surprises = np.abs(means[is_usable] - np.nanmedian(around[is_usable], axis=1))
    if len(surprises) < 60 or not np.ptp(surprises):
        return None
    surprises = surprises.clip(max=np.quantile(surprises, 0.98))
    scores = (surprises - surprises.mean()) / (surprises.std() or 1.0)
    usable, years = days.min() + np.flatnonzero(is_usable), _years(days.min(), days.max())

    def evidence(country: str) -> float:
        found = scores[np.isin(usable, list(_calendar(country, years)))]
        return float(found.sum() / max(len(found), 4) ** 0.5)

    best = max(holidays.list_supported_countries(include_aliases=False), key=evidence)
    return best if evidence(best) >= _MIN_EVIDENCE else None


def holiday_table(
    country: str | None, first: int, last: int, step: float
) -> tuple[Codes, pl.DataFrame]:
    """Describe each day from `first` to some years after `last`, and lastly all other days.

    Easter is in every calendar: it moves by weeks, and many countries list only the days around it.
    """
    years = _years(first - 400, last + 365 * _YEARS_AHEAD)
    named = {(easter(year) - _EPOCH).days: "Easter Sunday" for year in years}
    named |= _calendar(country, years) if country else {}
    marks = np.array(sorted(named))
    names = np.array([named[mark] for mark in marks])
    days = np.arange(first, last + 365 * _YEARS_AHEAD)
    # A week's row is dated by its first day or its last, so it needs a wider reach.
    reach, before, after = (7, 1, 1) if step < 7 else (13, 13, 6)
    nearest = np.searchsorted((marks[1:] + marks[:-1]) / 2, days)
    offsets = days - marks[nearest]
    is_near = np.abs(offsets) <= reach

    back = np.full(len(days), 364.0)
    for mark, name in zip(marks, names, strict=True):
        gaps = mark - marks[names == name]
        gap = gaps[np.abs(gaps - 365).argmin()]
        if abs(gap - 365) < 40 and abs(gap - 364) > step / 2:
            # The days between the two dates move along, or the holiday would be counted twice.
            ends = mark, mark - gap + 364
            back[(days >= min(ends) - before) & (days <= max(ends) + after)] = gap
    return days, pl.DataFrame(
        {
            NEAREST: pl.Series(names[nearest])
            .set(pl.Series(~is_near), None)
            .extend_constant(None, 1),
            DAYS_FROM: pl.Series(np.append(np.where(is_near, offsets, np.nan), np.nan)).fill_nan(
                None
            ),
            MATCHING_DAY: np.append(back, 364.0),
        }
    )


def _years(first: int, last: int) -> range:
    start, end = ((_EPOCH + timedelta(days=int(day))).year for day in (first, last))
    return range(start, end + 1)


@lru_cache(maxsize=1024)
def _calendar(place: str, years: range) -> dict[int, str]:
    """Map days since 1970 to names, for a country such as "DE" or a part of one, "DE-BY"."""
    country, _, part = place.upper().partition("-")
    try:
        found = holidays.country_holidays(country, part or None, years, language="en_US")
    except NotImplementedError:
        raise WoodlotError(
            f"There is no calendar of holidays for {place!r}. Give a country's ISO code such as "
            "US or DE, one with its state such as DE-BY, or none."
        ) from None
    return {(day - _EPOCH).days: _REMARK.sub("", name) for day, name in found.items()}
