import subprocess
import sys

import pytest

SCRIPT = """
import os, signal
import numpy as np
import woodlot as wl

def in_child(work):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.alarm(120)
    try:
        work()
    except wl.WoodlotError as error:
        os._exit(2 if "forked" in str(error) else 1)
    os._exit(0)

X = np.random.default_rng(0).normal(size=(50, 2))
forest = wl.ForestRegressor(3).fit(X, X[:, 0])
read = lambda: wl.read_table("rows.csv")
print("before", in_child(read))
table = read()
model = wl.AutoRegressor("tree", mine=False).fit(table.drop("y"), table["y"])
print("file", in_child(lambda: model.predict("rows.csv")))
print("frame", in_child(lambda: model.fit(table.drop("y"), table["y"])))
print("array", in_child(lambda: forest.fit(X, X[:, 1]).predict(X)))
print("parent", len(model.predict("rows.csv")))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Forking with threads is sound only there.")
def test_a_forked_child_works_or_says_why_it_cannot(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{n % 7},{n % 9}.5\n" for n in range(60)))
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["before 0", "file 2", "frame 2", "array 0", "parent 60"]
