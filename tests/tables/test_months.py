import subprocess
import sys
from datetime import datetime

import pytest
from babel.dates import format_date

from woodlot import WoodlotError, read_table
from woodlot.tables import Schema

DAYS = [datetime(2024, month, 2 * month + 3) for month in range(1, 13)]
LOCALES = "de de_AT fr es pt it nl sv da nb fi pl cs hr hu ro ru uk el tr id lt hi"


@pytest.mark.parametrize("locale", LOCALES.split())
@pytest.mark.parametrize("form", ["long", "full", "dd-LLL-yy"])
def test_dates_as_each_language_writes_them(locale, form):
    cells = [format_date(day, form, locale) for day in DAYS]

    schema, typed = Schema.settle({"day": cells})

    assert typed["day"].to_list() == DAYS
    assert [schema.conform({"day": cell}).item() for cell in cells] == DAYS


@pytest.mark.parametrize(
    "cells",
    [
        ["1er mars 2024", "1 FEVRIER 2024"],
        ["01. Mrz 24", "01. Februar 24", "01. Dez 24", "01. Okt 24"],
        ["1 de març del 2024", "1 de febr. 2024"],
        ["marzo de 2024", "febrero 2024"],
        ["vie., 1 mar. 2024 0:00", "jue., 1 feb. 2024 0:00"],
    ],
)
def test_dates_as_people_and_spreadsheets_write_them(table, notices, cells):
    assert read_table(table(day=cells))["day"][:2].to_list() == [
        datetime(2024, 3, 1),
        datetime(2024, 2, 1),
    ]
    assert any("read as 2024-03-01" in notice for notice in notices)


def test_a_month_with_two_meanings_follows_its_column_or_gets_a_message():
    for other, month in (("5 stycznia 2024", 11), ("5. siječnja 2024.", 10)):
        assert read_table({"day": ["5 listopada 2024", other]})["day"][0].month == month
    with pytest.raises(WoodlotError, match=r"'day'.*10 in Croatian and month 11 in Polish"):
        read_table({"day": ["5 listopada 2024", "6 listopada 2024"]})


@pytest.mark.parametrize(
    "cells", [["Spring 2020", "Autumn 2021"], ["12 ABC 34", "11 XYZ 22"], ["5 มีนาคม 2567"] * 2]
)
def test_other_words_and_calendars_stay_text(cells):
    assert read_table({"x": cells})["x"].to_list() == cells


def test_english_dates_and_plain_text_load_no_languages():
    script = (
        "import sys; from woodlot import read_table\n"
        "read_table({'a': ['5 May 2024'], 'b': ['2015 Honda'], 'c': ['1248 CC']})\n"
        "read_table({'id': ['1862-SKORY', '7590-VHVEG', '5575-GNVDE']})\n"
        "sys.exit('babel' in sys.modules)"
    )

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
