"""Time reading and typing CSV files, beside pandas, and the memory that streaming takes.

python benchmarks/reading.py [--data FOLDER] [--no-gigabyte]
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

import woodlot as wl
from woodlot.errors import no_notices
from woodlot.tables import Schema, read_cells

# Linux carries ru_maxrss over from the parent process, so the peak is read from /proc.
STREAM = """
import pathlib, re, sys
from woodlot.tables import Schema, iter_tables
for _ in iter_tables(sys.argv[2], Schema.settle(sys.argv[1])[0]):
    pass
print(int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) >> 10)
"""


def make_table(n_rows):
    """Return 20 columns: 8 of decimals, 5 of whole numbers, 5 categories, a name and a time."""
    rng = np.random.default_rng(0)
    columns = {f"f{i}": rng.normal(0, 100, n_rows).round(3) for i in range(8)}
    columns |= {f"i{i}": rng.integers(0, 10 ** (i + 1), n_rows) for i in range(5)}
    columns |= {f"c{i}": rng.choice(["red", "green", "light blue", "x"], n_rows) for i in range(5)}
    return pl.DataFrame(columns).with_columns(
        name=pl.format("Smith, Mr. {}", "i4"),
        time=pl.from_epoch(1_600_000_000 + 1_000 * pl.col("i4")).dt.to_string("%F %T"),
    )


def write(path, table, megabytes, respell=str, **options):
    """Repeat the table's rows up to the size."""
    header, rows = table.write_csv(**options).split("\n", 1)
    block = respell(rows).encode()
    with path.open("wb") as file:
        file.write(f"{header}\n".encode())
        while file.tell() < megabytes * 1e6:
            file.write(block)
    return path


def best_seconds(work, repeats):
    """Return the shortest wall time of some runs."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def compare(label, path, repeats=3, **pandas_options):
    """Print one row of the table."""
    ours = best_seconds(partial(wl.read_table, path), repeats)
    theirs = best_seconds(partial(pd.read_csv, path, **pandas_options), repeats)
    print(f"| {label} | {ours:.3f} | {theirs:.3f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--no-gigabyte", action="store_true", help="skip the 1 GB file")
    arguments = parser.parse_args()
    houses, table = arguments.data / "suite" / "ames_houses.csv", make_table(14_000)
    timed = {"parse_dates": ["time"]}

    print("| CSV file | read_table (s) | pandas.read_csv, told the dialect and dates (s) |")
    print("|---|---:|---:|")
    with TemporaryDirectory() as scratch, no_notices():
        small, other, large = (Path(scratch, name) for name in ("small", "other", "large"))
        compare("Ames houses, 0.5 MB", houses)
        compare("100 MB", write(small, table, 100), **timed)
        write(other, table, 100, separator=";", decimal_comma=True)
        compare("100 MB, semicolons and decimal commas", other, sep=";", decimal=",", **timed)
        write(other, table, 100, lambda rows: rows.replace(",red", ", red"))
        compare("100 MB, spaces after commas", other, skipinitialspace=True, **timed)
        streamed = {"100 MB": small}
        if not arguments.no_gigabyte:
            streamed["1 GB"] = write(large, table, 1_000)
            compare("1 GB", large, repeats=2, **timed)

        schema, row = Schema.settle(houses)[0], read_cells(houses).head(1)
        one_row = best_seconds(partial(schema.conform, row), 200)
        print(f"\n| Other | |\n|---|---:|\n| Typing a row of 81 columns | {one_row * 1e3:.1f} ms |")
        table.write_csv(other)
        for label, path in streamed.items() if sys.platform == "linux" else ():
            peak = subprocess.check_output([sys.executable, "-c", STREAM, other, path], text=True)
            print(f"| Peak memory while streaming {label} | {peak.strip()} MB |")


if __name__ == "__main__":
    main()
