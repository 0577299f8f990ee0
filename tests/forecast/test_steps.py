from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from woodlot.errors import WoodlotError
from woodlot.forecast.holidays import MATCHING_DAY, NEAREST, choose_country, holiday_table
from woodlot.forecast.origins import backtests
from woodlot.forecast.planning import find_series
from woodlot.forecast.seasons import Seasons
from woodlot.forecast.steps import checked_clock, steps_in
from woodlot.forecast.time_parts import find_parts


def every(interval, count=40, start=datetime(2019, 1, 1)):
    offsets = pl.Series(
        [f"{at * int(interval[:-2])}{interval[-2:].strip()}" for at in range(count)]
    )
    return pl.Series("t", [start] * count).dt.offset_by(offsets)


def clock_of(times):
    return checked_clock(times, np.zeros(len(times), np.intp))


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (every("15 m"), "15 minutes"),
        (every("1 h"), "1 hour"),
        (every("1 d"), "1 day"),
        (every("1 w"), "1 week"),
        (every("4 w"), "4 weeks"),
        (every("1mo"), "1 month"),
        (every("1mo").dt.month_end(), "1 month"),
        (every("1mo", start=datetime(2019, 1, 15)), "1 month"),
        (every("3mo").dt.month_end(), "1 quarter"),
        (every("1 y"), "1 year"),
        (pl.Series("t", range(1900, 2100, 5)), "1 step"),
        (pl.Series("t", np.arange(40) / 10), "1 step"),
    ],
)
def test_the_step_is_found_despite_gaps_and_gives_the_coming_times(times, step):
    seen = times.head(30).filter(np.arange(30) % 7 != 3)
    clock = clock_of(seen.shuffle(0))
    periods = clock.periods(times)
    assert clock.spell(1) == step
    assert (np.diff(periods) == 1).all()
    assert clock.times(periods).to_list() == times.to_list()


def test_readings_that_are_a_little_late_keep_their_periods():
    late = np.random.default_rng(0).integers(0, 200, 200)
    times = every("1 h", 200) + pl.Series(late * 1_000_000).cast(pl.Duration("us"))
    clock = clock_of(times)
    assert clock.spell(1) == "1 hour"
    assert (np.diff(clock.periods(times)) == 1).all()


@pytest.mark.parametrize(
    ("interval", "horizon", "steps"),
    [
        ("1 w", 13, 13),
        ("1 w", "13", 13),
        ("1 w", "91 days", 13),
        ("1 w", "10 days", 2),
        ("1 w", "1 Year", 52),
        ("1 w", timedelta(weeks=4), 4),
        ("1mo", "90d", 3),
        ("1mo", "2 quarters", 6),
        ("1 h", "2 days", 48),
        ("1 d", "5 steps", 5),
    ],
)
def test_horizons(interval, horizon, steps):
    assert steps_in(horizon, clock_of(every(interval)), np.arange(40)) == steps


@pytest.mark.parametrize(("horizon", "steps"), [(1, 3), (3, 5), (5, 7), (20, 28), ("10 days", 10)])
def test_a_count_of_business_days_reaches_over_the_weekends(horizon, steps):
    times = every("1 d", 60).filter(every("1 d", 60).dt.weekday() < 6)
    clock = clock_of(times)
    assert steps_in(horizon, clock, clock.periods(times)) == steps


def test_first_business_days_stand_for_the_first_of_the_month():
    clock = clock_of(every("1mo").dt.add_business_days(0, roll="forward"))
    assert (clock.times(np.arange(1, 13)).dt.day() == 1).all()


@pytest.mark.parametrize(
    ("interval", "formats"),
    [
        ("1mo", {"t": "%Y%m"}),
        ("1 d", {"t": "%Y%m%d"}),
        ("1 h", {"t": "%Y%m%d%H"}),
        ("1 w", {"t": "%G%V"}),
        ("3mo", {"t": "%Y%q"}),
        ("1 y", {"Year": "%Y"}),
        ("1mo", {"month": "%m", "year": "%Y"}),
        ("1mo", {"Year": "%Y", "Month": "%B"}),
        ("3mo", {"yr": "%Y", "qtr": "%q"}),
        ("1 w", {"year": "%G", "week": "%V"}),
        ("1 h", {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}),
    ],
)
def test_numbers_that_spell_a_time_are_read_and_written_back(interval, formats):
    is_long = interval == "1 h" and len(formats) > 1
    times = every(
        interval, 2000 if is_long else 110, datetime(2019, 1, 7 if "w" in interval else 1)
    )
    table = pl.DataFrame({name: times.dt.strftime(one) for name, one in formats.items()})
    table = table.with_columns(pl.exclude("Month").cast(pl.Int64))
    parts = find_parts(table, table.columns[0], ())
    assert parts.read(table.to_dict()).to_list() == times.to_list()
    assert pl.DataFrame(parts.write(times)).select(table.columns).equals(table)


def test_other_numbers_are_no_part_of_the_time():
    days = pl.DataFrame({"t": every("1 d"), "hour": np.arange(40) % 24, "n": np.arange(1990, 2030)})
    assert find_parts(days, "t", ()) is None
    assert find_parts(days, "n", ()) is None
    hours = days.select("t").join(days.select("hour").unique(), how="cross")
    assert find_parts(hours, "t", ()).columns == ("t", "hour")
    assert find_parts(hours, "t", ("hour",)) is None
    packed = days["t"].dt.strftime("%Y%m%d").cast(pl.Int64).scatter(5, 20190230)
    with pytest.raises(WoodlotError, match="20190230 is none"):
        find_parts(packed.to_frame(), "t", ())


@pytest.mark.parametrize("horizon", [0, -3, 2.5, "soon", "3 m", "", True])
def test_a_bad_horizon_is_refused(horizon):
    with pytest.raises(WoodlotError, match="The horizon is a number of steps"):
        steps_in(horizon, clock_of(every("1 d")), np.arange(40))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (every("1 w").scatter(3, datetime(9999, 12, 31)), "to 9999-12-31"),
        (every("1 w").scatter(3, datetime(1900, 1, 1)), "jumps from 1900-01-01"),
        (pl.Series("t", ["spring", "summer"]), "needs dates or numbers"),
    ],
)
def test_times_that_would_mislead_are_refused(times, message):
    with pytest.raises(WoodlotError, match=message):
        clock_of(times)


@pytest.mark.parametrize("cycle", [0, 4, 12, 30])
def test_a_clock_of_numbers_finds_its_season(cycle):
    rng, steps = np.random.default_rng(cycle), np.arange(300)
    values = rng.normal(size=300).cumsum() + (
        rng.normal(0, 3, cycle)[steps % cycle] if cycle else 0
    )
    seasons = Seasons.of(clock_of(pl.Series("t", steps)), steps, values)
    assert seasons.short.get("season", 0) == cycle


def test_backtests_reach_the_horizon_and_end_with_the_history():
    periods = np.arange(100)
    tests = backtests(periods, 13, whole=True)
    assert [test.origin for test in tests] == [60, 73, 86]
    for test in tests:
        assert (periods[test.rows] - test.cutoffs + 1).tolist() == list(range(1, 14))


def test_a_table_of_series_is_recognised(make_sales):
    table, rng = make_sales(40), np.random.default_rng(0)
    table = table.with_columns(offer=rng.integers(0, 2, table.height))
    assert find_series(table, "week") == ("shop",)
    assert find_series(table.filter(pl.col("shop") == "s1"), "week") == ()
    assert find_series(table.with_columns(pl.col("shop").shuffle(0)), "week") is None
    seconds = pl.Series(rng.integers(0, 10**11, table.height)).cast(pl.Duration("us"))
    assert find_series(table.with_columns(pl.col("week") + seconds), "week") is None


def day(*parts):
    return (date(*parts) - date(1970, 1, 1)).days


def test_a_moving_holiday_matches_last_years():
    days, table = holiday_table("US", day(2011, 1, 1), day(2012, 1, 1), 1.0)
    pairs = {
        (2012, 4, 8): (2011, 4, 24),
        (2019, 11, 28): (2018, 11, 22),
        (2012, 8, 7): (2011, 8, 9),
    }
    for now, before in pairs.items():
        assert table[MATCHING_DAY][day(*now) - int(days[0])] == day(*now) - day(*before)
    assert table[NEAREST][day(2019, 11, 28) - int(days[0])] == "Thanksgiving Day"


def test_the_calendar_is_the_one_that_the_table_follows():
    import holidays

    days = np.arange(day(2021, 1, 1), day(2024, 1, 1))
    noise = np.random.default_rng(0).normal(10, 1, len(days))
    closed = [day(*one.timetuple()[:3]) for one in holidays.JP(years=range(2021, 2024))]
    assert choose_country(days, noise - 6 * np.isin(days, closed)) == "JP"
    assert choose_country(days, noise) is None
