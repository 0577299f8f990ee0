"""On first use, compiling in a second process what a fit needs after its first boosters.

Numba compiles on one thread, and most of that work holds the GIL.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import DEVNULL, Popen

import numpy as np

from woodlot.parallel import thread_count
from woodlot.trees import Ensemble, Tree
from woodlot.trees.attribution import attribute
from woodlot.trees.binning import bin_matrix
from woodlot.trees.growing.loop import grow
from woodlot.trees.growth import Plan, Settings, grow_batch
from woodlot.trees.jit import is_on_disk
from woodlot.trees.sampling import Bag


@contextmanager
def compiling_ahead(n_jobs: int | None) -> Iterator[None]:
    """Meanwhile fill the kernel cache, if it is empty and there is a core to spare."""
    if is_on_disk(grow) is not False or thread_count(n_jobs) == 1:
        yield
        return
    # If it fails, this process compiles what it needs, and any error shows here.
    command = [sys.executable, "-P", "-m", __name__]
    with Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL) as compiler:
        try:
            yield
        finally:
            compiler.kill()


def _use_kernels() -> None:
    """Walk, attribute and grow trees: the order in which a fit first does."""
    matrix, n_levels = np.arange(4.0)[:, None], np.zeros(1, np.int64)
    none, one = np.array([-1]), np.ones(1)
    leaf = Tree(none, none, none, one, one > 0, one[None], one)
    attribute(Ensemble.from_trees([leaf], n_levels, average=True), matrix, method="path")
    binned = bin_matrix(matrix, n_levels, exact=False, n_jobs=1)
    bag = Bag.of(seed=0, n_rows=len(matrix), n_draws=0, chances=None)
    for exact in (True, False):
        settings = Settings("squared_error", n_classes=0, max_features=1, exact=exact)
        grow_batch(Plan.of(binned, bag, settings, matrix[:, 0], None), range(1))


if __name__ == "__main__":
    gc.disable()
    _use_kernels()
