"""CPU time and peak memory of a whole fit with a long event table in Parquet.

    python benchmarks/related_scale.py --rows 1000000 --events 2000000 20000000
    python benchmarks/related_scale.py --rows 100000 --events 2000000 --one-key 0 1000000

Each fit runs in a process of its own, on one thread.
"""

import os

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import woodlot as wl
from woodlot.errors import no_notices

YEAR = 365 * 86_400_000_000


def write_tables(folder, n_rows, n_events, n_on_one_key):
    """Rows whose target follows their recent events. One key may hold many events and rows."""
    rng = np.random.default_rng(0)
    now, key = rng.integers(YEAR // 2, YEAR, n_rows), np.arange(n_rows)
    owner, at = rng.integers(0, n_rows, n_events), rng.integers(0, YEAR, n_events)
    amount = rng.gamma(2, 20, n_events).round(2)
    is_recent = (at < now[owner]) & (at >= now[owner] - YEAR // 4)
    spent = np.bincount(owner, amount * is_recent, n_rows)
    y = (spent - spent.mean()) / spent.std() + rng.logistic(size=n_rows) > 0
    if n_on_one_key:
        owner[:n_on_one_key] = key[: n_rows // 100] = 0
    kinds = pl.Series(list("abcdef"))[rng.integers(0, 6, n_events)]
    main = pl.DataFrame({"user": key, "now": pl.Series(now).cast(pl.Datetime("us")), "y": y})
    events = {"user": owner, "at": pl.Series(at).cast(pl.Datetime("us")), "amount": amount}
    main.write_parquet(folder / "main.parquet")
    pl.DataFrame(events | {"kind": kinds}).write_parquet(folder / "events.parquet")


def fit(folder, model):
    main, started = pl.read_parquet(folder / "main.parquet"), time.process_time()
    given = {"related": folder / "events.parquet", "links": [wl.Link("events", "user", time="at")]}
    with no_notices():
        fitted = wl.AutoClassifier(model, n_jobs=1).fit(main, "y", times=main["now"], **given)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return (
        time.process_time() - started,
        peak,
        len(fitted.miner_.features_),
        fitted.features_[0].name,
    )


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--events", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--one-key", type=int, nargs="+", default=[0], help="events on one key")
    parser.add_argument("--model", default="auto")
    args = parser.parse_args()
    for n_events in args.events:
        for n_on_one_key in args.one_key:
            with tempfile.TemporaryDirectory() as folder:
                in_own_process(write_tables, Path(folder), args.rows, n_events, n_on_one_key)
                seconds, peak, n_kept, best = in_own_process(fit, Path(folder), args.model)
            print(
                f"{args.rows:,} rows, {n_events:,} events, {n_on_one_key:,} on one key: "
                f"{seconds:.1f} s, {peak:.1f} GB, {n_kept} features, led by {best!r}",
                flush=True,
            )
