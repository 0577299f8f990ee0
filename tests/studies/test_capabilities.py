import re
from operator import attrgetter
from pathlib import Path

import woodlot

PAGE = Path(__file__).parents[2] / "docs" / "studies.md"


def test_each_name_in_the_capability_table_is_public():
    names = re.findall(
        r"`((?:features|evaluation|selection|models|report)\.[\w.]+)`", PAGE.read_text()
    )

    assert len(names) > 40
    assert [name for name in names if not callable(attrgetter(name)(woodlot))] == []
