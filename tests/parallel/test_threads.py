import os
import subprocess
import sys


def test_cores_are_counted_as_joblib_counts_them():
    script = "from woodlot.parallel import thread_count as n; print(n(None), n(-1), n(-2), n(3))"
    limited = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=limited, text=True)
    assert printed.split() == ["1", "1", "1", "3"]
