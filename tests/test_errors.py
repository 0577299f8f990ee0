import pytest

import woodlot as wl


def test_a_notice_points_at_the_callers_line():
    with pytest.warns(wl.Notice, match="percentages") as caught:
        wl.read_table({"share": ["5%", "15%"]})

    assert [warning.filename for warning in caught] == [__file__]
