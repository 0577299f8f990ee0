"""Models that release 0.1 saved give what they gave then. `saved/make_pinned.py` made them."""

import json
import lzma
import math
import runpy
from itertools import zip_longest
from pathlib import Path

import polars as pl
import pytest

import woodlot as wl

PINNED = Path(__file__).with_name("saved") / "format-1-pinned"
EXPECTED = json.loads(lzma.decompress((PINNED / "expected.json.xz").read_bytes()))
outputs = runpy.run_path(str(PINNED.with_name("pinned_outputs.py")))["outputs"]


def is_same(given, pinned):
    if isinstance(given, float) and isinstance(pinned, float):
        both_nan = given != given and pinned != pinned
        return both_nan or math.isclose(given, pinned, rel_tol=1e-9, abs_tol=1e-9)
    return type(given) is type(pinned) and given == pinned


def differences(given, pinned):
    """Return the first difference in each pinned output. A later release may give more outputs."""
    found = {}
    for key, values in pinned.items():
        pairs = zip_longest(given.get(key, []), values, fillvalue="(absent)")
        for position, (now, then) in enumerate(pairs):
            if not is_same(now, then):
                found[key] = f"{now!r} at {position} was {then!r}"
                break
    return found


@pytest.mark.parametrize("name", EXPECTED)
def test_a_pinned_model_gives_the_same_when_loaded_and_when_saved_again(name, tmp_path):
    source, pinned = EXPECTED[name]["rows"], EXPECTED[name]["outputs"]
    rows = source and (
        PINNED / source if source == "rows.csv" else pl.read_parquet(PINNED / source)
    )

    model = wl.load(PINNED / "models" / f"{name}.woodlot")
    assert differences(outputs(model, rows), pinned) == {}

    wl.save(model, tmp_path / "again.woodlot")
    assert differences(outputs(wl.load(tmp_path / "again.woodlot"), rows), pinned) == {}
