"""One raw row through a loaded program, and how closely a fit keeps its time limit.

python benchmarks/latency.py [--limit SECONDS]
"""

import argparse
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from suite import add_suite_arguments, tables_from

import woodlot as wl
from woodlot.errors import no_notices
from woodlot.tables import read_cells


def measure(table, limit, n_jobs, file):
    features, y = table.typed()
    cells = read_cells(table.path).drop(table.drop)
    model = table.estimator(n_jobs=n_jobs).fit(cells, table.target)
    wl.save(model, file)
    loaded = wl.load(file)
    is_same = np.array_equal(loaded.outputs(features), model.outputs(features))
    program = wl.load_program(file)
    rows = cells.sample(300, with_replacement=True, seed=0).to_dicts()
    one_row = np.median([timeit.timeit(partial(program.predict, row), number=1) for row in rows])
    started = time.perf_counter()
    table.estimator(n_jobs=n_jobs, time_limit=limit).fit(features, y)
    seconds = time.perf_counter() - started
    return f"{file.stat().st_size / 1e6:.1f} | {is_same} | {1e3 * one_row:.2f} | {seconds:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_suite_arguments(parser)
    parser.add_argument("--limit", type=float, default=1.5)
    args = parser.parse_args()
    print(f"| table | model, MB | same after loading | one row, ms | fit in {args.limit} s |")
    print("|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, no_notices():
        for table in tables_from(args):
            figures = measure(table, args.limit, args.jobs, Path(folder, "model.woodlot"))
            print(f"| {table.name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
