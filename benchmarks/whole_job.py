"""The jobs that a user waits for, beside release 0.1, which is taken from the repository's history.

    python benchmarks/whole_job.py fit        # one default fit in Python, on the suite
    python benchmarks/whole_job.py command    # woodlot fit from start to exit, on the suite
    python benchmarks/whole_job.py first      # the Titanic with no compiled kernels on disk
    python benchmarks/whole_job.py predict [--rows N]

Release 0.1 needs LightGBM. Memory is read from /proc.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scale import MEASURED, write_orders
from suite import add_suite_arguments, tables_from

RELEASE = "d6ff938"
ROOT = Path(__file__).parents[1]
FIT = """
import sys, time, warnings, woodlot as wl
warnings.simplefilter("ignore")
path, target, task, *drop = sys.argv[1:]
table = wl.read_table(path).drop(drop).drop_nulls(target)
model = wl.AutoRegressor() if task == "regression" else wl.AutoClassifier()
few = table.gather_every(table.height // 300)
model.fit(few.drop(target), few[target])
started = time.perf_counter()
model.fit(table.drop(target), table[target])
print(time.perf_counter() - started)
"""


def run(source, script, *words, **environment):
    """Return a script's wall seconds, and the last number that it printed."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, words)],
        env=os.environ | {"PYTHONPATH": str(source)} | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - started, float(done.stdout.split()[-1])


def fit_words(table, out):
    task = "regression" if table.task == "regression" else "classification"
    dropped = [word for name in table.drop for word in ("--drop", name)]
    return "fit", table.path, "--target", table.target, "--task", task, "--out", out, *dropped


def fit(args, sources, folder):
    for table in tables_from(args):
        words = table.path, table.target, table.task, *table.drop
        yield table.name, [run(source, FIT, *words)[1] for source in sources]


def command(args, sources, folder):
    tables = tables_from(args)
    for source in sources:  # Compiles the kernels of both kinds of task.
        for task in {table.task for table in tables}:
            smallest = min(
                (one for one in tables if one.task == task), key=lambda one: one.path.stat().st_size
            )
            run(source, MEASURED, *fit_words(smallest, folder / "run"), "--folds", 1)
    for table in tables:
        words = fit_words(table, folder / "run")
        yield table.name, [run(source, MEASURED, *words)[0] for source in sources]


def first(args, sources, folder):
    titanic, runs = args.data / "titanic", [folder / "now", folder / "then"]
    jobs = {
        "fit": lambda out: ("fit", titanic / "train.csv", "--target", "Survived", "--out", out),
        "predict": lambda out: (
            "predict",
            out / "model.woodlot",
            titanic / "test.csv",
            "--output",
            out / "p.csv",
        ),
    }
    for name, words in jobs.items():
        pairs = zip(sources, runs, strict=True)
        yield (
            name,
            [
                run(source, MEASURED, *words(out), NUMBA_CACHE_DIR=f"{out}-{name}")[0]
                for source, out in pairs
            ],
        )


def predict(args, sources, folder):
    write_orders(folder / "train", 100_000)
    write_orders(folder / "rows", args.rows)
    measured = []
    for source in sources:
        run(
            source,
            MEASURED,
            "fit",
            folder / "train",
            "--target",
            "returned",
            "--folds",
            0,
            "--out",
            folder / "run",
        )
        for rows in ("train", "rows"):
            words = (
                folder / "run" / "model.woodlot",
                folder / rows,
                "--output",
                folder / "p.parquet",
            )
            seconds, kilobytes = run(source, MEASURED, "predict", *words)
        measured.append((seconds, kilobytes / 1e3))
    yield from zip(["seconds", "peak, MB"], zip(*measured, strict=True), strict=True)


def main():
    jobs = {job.__name__: job for job in (fit, command, first, predict)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--release", type=Path, help="a checkout of 0.1, to keep its kernels")
    add_suite_arguments(parser)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        if args.release is None:
            archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        sources, ratios = [ROOT / "src", (args.release or Path(folder)) / "src"], []
        print("| | now | 0.1 | ratio |\n|---|--:|--:|--:|")
        for name, (now, then) in jobs[args.job](args, sources, Path(folder)):
            ratios.append(now / then)
            print(f"| {name} | {now:.2f} | {then:.2f} | {now / then:.2f} |", flush=True)
    if args.job in ("fit", "command"):
        print(f"\nGeometric mean {np.exp(np.log(ratios).mean()):.2f}.")


if __name__ == "__main__":
    main()
