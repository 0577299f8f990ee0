import subprocess
import sys

import polars as pl

SCRIPT = """
import sys
from woodlot.cli import main

for line in ["fit rows.csv --target y --model tree", "evaluate run/model.woodlot rows.csv"]:
    sys.argv = ["woodlot", *line.split()]
    try:
        main()
    except SystemExit as stop:
        assert not stop.code
assert not {"pandas", "scipy.stats"} & set(sys.modules)

from sklearn.utils import fixes
import scipy.stats

assert fixes._mode([1, 2, 2]).mode == [2] and scipy.stats.norm.cdf(0) == 0.5
assert fixes.pd.DataFrame is sys.modules["pandas"].DataFrame
"""


def test_commands_put_off_the_heavy_imports_which_still_work_afterwards(tmp_path):
    rows = pl.DataFrame({"x": [n % 7 for n in range(60)], "y": ["a", "b", "b"] * 20})
    rows.write_csv(tmp_path / "rows.csv")
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, check=True)
