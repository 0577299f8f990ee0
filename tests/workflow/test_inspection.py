import polars as pl
import pytest

from woodlot.errors import WoodlotError
from woodlot.workflow import inspect

TABLE = pl.DataFrame({"Row ID": range(40), "size": [1.5, 2.5, 4.0, 1.5] * 10, "y": [0, 1] * 20})


@pytest.mark.parametrize("target", [None, "y"])
@pytest.mark.parametrize("keep", [["Row ID"], ["row_id"], "Row ID"])
def test_keep_is_read_as_in_a_fit(target, keep):
    assert [each.column for each in inspect(TABLE, target).audit.excluded] == ["Row ID"]
    assert inspect(TABLE, target, keep=keep).audit.excluded == []


@pytest.mark.parametrize("target", [None, "y"])
def test_a_misspelled_keep_is_refused(target):
    with pytest.raises(WoodlotError, match="Did you mean 'size'"):
        inspect(TABLE, target, keep=["sise"])
