"""Time and peak memory of the commands from 100,000 to 10,000,000 rows, and a fit on a cluster.

The tables are Parquet, with 20 columns of text, dates and numbers. Memory is read from /proc.

    python benchmarks/scale.py [--rows N ...] [--model auto|forest] [--folder DIR]
    python benchmarks/scale.py --cluster [--rows N] [--worker-memory MB]
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import woodlot as wl
from woodlot.errors import no_notices

FILE_ROWS = 500_000
# Linux carries ru_maxrss over from the parent process, so the command reports its own peak.
MEASURED = """
import atexit, pathlib, re
from woodlot.cli import main
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1]))
main()
"""


def orders(n_rows, seed):
    """Return orders, whose return hangs on numbers, a weight and a code in text, and a delay."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(8, n_rows)).round(3)
    weight, aisle = rng.integers(1, 900, n_rows), rng.integers(0, 12, n_rows)
    shop, delay = rng.integers(0, 200, n_rows), rng.integers(0, 30, n_rows)
    ordered = 1_600_000_000 + rng.integers(0, 10**8, n_rows)
    odds = numbers[0] - numbers[1] * numbers[2] + np.sin(2 * numbers[3]) + weight / 400
    odds += (aisle % 3 == 0) + np.sin(shop) / 2 + delay / 15 - 2.5

    def pick(words, positions=None):
        positions = rng.integers(0, len(words), n_rows) if positions is None else positions
        return pl.Series(words).gather(positions)

    def digits(limit):
        return pl.Series(rng.integers(0, limit, n_rows)).cast(pl.String)

    return pl.DataFrame(
        {f"x{i}": values for i, values in enumerate(numbers)}
        | {
            "price": pl.Series(rng.lognormal(3, 1, n_rows).round(2)).scatter(
                np.flatnonzero(rng.random(n_rows) < 0.1), None
            ),
            "items": rng.poisson(3, n_rows),
            "age": rng.integers(18, 90, n_rows),
            "shop": pick([f"shop {i}" for i in range(200)], shop),
            "channel": pick(["web", "phone", "counter"]),
            "colour": pick(["red", "green", "light blue", "black", "white"]),
            "parcel": pl.Series(weight).cast(pl.String) + pick([" g, boxed", " g, loose"]),
            "shelf": pick(list("ABCDEFGHIJKL"), aisle) + "-" + digits(10**5),
            "customer": pick(["Ms. ", "Mr. ", "Dr. "]) + "Customer" + digits(10**6),
            "ordered": pl.from_epoch(pl.Series(ordered)),
            "shipped": pl.from_epoch(pl.Series(ordered + delay * 86_400)),
            "returned": pick(["no", "yes"], (odds + rng.logistic(size=n_rows) > 0).astype(int)),
        }
    )


def write_orders(folder, n_rows, sort=False):
    """Write a data set; with `sort`, all of one class first. Return its bytes in memory."""
    folder.mkdir(parents=True, exist_ok=True)
    n_bytes = 0
    for number, start in enumerate(range(0, n_rows, FILE_ROWS)):
        table = orders(min(FILE_ROWS, n_rows - start), seed=number)
        n_bytes += table.estimated_size()
        for label, rows in table.group_by("returned") if sort else [(["all"], table)]:
            rows.write_parquet(folder / f"{label[0]}-{number:04}.parquet", compression="lz4")
    return n_bytes


def measure(*words):
    """Run a command. Return its seconds, its CPU seconds and its peak memory in GB."""
    before = os.times()
    done = subprocess.run([sys.executable, "-c", MEASURED, *map(str, words)], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    spent = os.times_result(np.subtract(os.times(), before))
    cpu = spent.children_user + spent.children_system
    return spent.elapsed, cpu, int(done.stdout.split()[-1]) * 1024 / 1e9


def one_machine(folder, sizes, model):
    """Every table is predicted with the largest one's model, so that only the rows change."""
    tables = {n_rows: folder / f"orders-{n_rows}" for n_rows in sizes}
    print("| Command | Rows | Seconds | Times the row above | CPU seconds | Peak, GB | Result |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for command in ("fit", "predict", "features"):
        before = None
        for n_rows, table in tables.items():
            result, run = "", folder / f"run-{n_rows}"
            if command == "fit":
                write_orders(table, n_rows)
                words = table, "--target", "returned", "--model", model, "--out", run
                seconds, cpu, peak = measure("fit", *words)
                loss = json.loads((run / "metrics.json").read_text())["cv"]["log_loss"]["mean"]
                saved = run / "model.woodlot"
                result = f"log loss {loss:.4f}, model {saved.stat().st_size / 1e6:.0f} MB"
            else:
                words = saved, table, "--output", folder / "out.parquet"
                seconds, cpu, peak = measure(command, *words)
            step = f"{seconds / before:.1f}" if before else ""
            cells = (
                command,
                f"{n_rows:,}",
                f"{seconds:.1f}",
                step,
                f"{cpu:.0f}",
                f"{peak:.2f}",
                result,
            )
            print("|", " | ".join(cells), "|", flush=True)
            before = seconds


def on_a_cluster(folder, n_rows, worker_megabytes):
    """Fit a data set that is sorted by its target on two small workers, and the same in memory."""
    from distributed import LocalCluster

    n_bytes, new = write_orders(folder / "sorted", n_rows, sort=True), orders(200_000, seed=10**6)
    print(f"| Forest on {n_rows:,} rows, {n_bytes / 1e6:,.0f} MB | Seconds | Log loss, new rows |")
    print("|---|--:|--:|")

    def fit(label, source, **options):
        started = time.perf_counter()
        with no_notices():
            model = wl.run(source, "returned", model="forest", **options).model
            seconds = time.perf_counter() - started
            loss = wl.workflow.evaluate(model, new).scores["log_loss"].mean
        print(f"| {label} | {seconds:.0f} | {loss:.4f} |", flush=True)

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, memory_limit=f"{worker_megabytes}MB", **options) as cluster:
        label = f"Two workers of {worker_megabytes:,} MB"
        fit(label, folder / "sorted", scheduler=cluster.scheduler_address)
    fit(
        "One machine, shuffled in memory",
        pl.read_parquet(folder / "sorted").sample(n_rows, shuffle=True, seed=0),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--model", choices=["auto", "forest"], default="auto")
    parser.add_argument("--cluster", action="store_true")
    parser.add_argument("--worker-memory", type=int, default=1_500)
    parser.add_argument("--folder", type=Path, help="Keeps the tables and models.")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if options.cluster:
            on_a_cluster(folder, max(options.rows), options.worker_memory)
        else:
            one_machine(folder, sorted(options.rows), options.model)


if __name__ == "__main__":
    main()
