"""Time every estimator, step, selector, plot and command, beside the usual tool.

Ours runs on Polars, pandas and NumPy input; the usual tool on pandas. "Times faster" is for our
slowest input, and for NumPy the usual tool also pays for turning the array into a frame.

    python benchmarks/breadth.py [NAME ...] [--cpu] [--size small|large]

A name picks the rows that contain it; "woodlot" picks the commands. This is a report for finding
slow spots, and no row has to win.
"""

import argparse
import compileall
import inspect
import resource
import subprocess
import sys
import time
import timeit
import warnings
from dataclasses import is_dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
from breadth_cases import all_cases
from scale import orders

import woodlot as wl

SMALL_ROWS = 1_000
LARGE_FILE_ROWS = 50_000
REPEAT_SECONDS = 0.15
# Base classes, and a formula of a few numbers.
NOT_WORK = {"Feature", "Step", "corrected_interval"}

READ = "import joblib, pandas; X = pandas.read_csv('rows.csv'); y = X.pop('returned'); "
USUAL_SCRIPTS = {
    "fit": READ + "from sklearn import compose, ensemble, pipeline, preprocessing;"
    "codes = preprocessing.OrdinalEncoder(handle_unknown='use_encoded_value', unknown_value=-1);"
    "text = (codes, compose.make_column_selector(dtype_exclude='number'));"
    "joblib.dump(pipeline.make_pipeline("
    "compose.make_column_transformer(text, remainder='passthrough'),"
    "ensemble.RandomForestClassifier(n_jobs=-1)).fit(X, y), 'usual.joblib')",
    "predict": READ + "pandas.Series(joblib.load('usual.joblib').predict(X)).to_csv('usual.csv')",
    "evaluate": READ + "from sklearn import metrics; model = joblib.load('usual.joblib');"
    "p = model.predict_proba(X); metrics.log_loss(y, p); metrics.roc_auc_score(y, p[:, 1]);"
    "metrics.classification_report(y, model.classes_[p.argmax(axis=1)])",
    "inspect": "import pandas, skrub; skrub.TableReport(pandas.read_csv('rows.csv'),"
    "plot_distributions=False, compute_associations=False).json()",
}
FIT = "fit rows.csv --target returned"
COMMANDS = [
    ("fit, forest alone", f"{FIT} --out forest --model forest --no-mine --folds 0 --no-report"),
    ("predict", "predict forest/model.woodlot rows.csv --output out.csv"),
    ("evaluate", "evaluate forest/model.woodlot rows.csv"),
    ("explain", "explain forest/model.woodlot rows.csv"),
    ("features", "features forest/model.woodlot rows.csv --output out.csv"),
    ("inspect", "inspect rows.csv"),
]
DEMO_COMMANDS = [
    ("--help", "--help"),
    ("demo", "demo --out ."),
    ("predict, Titanic", "predict run/model.woodlot test.csv"),
]


def cpu_seconds():
    """Count the threads of this process, and its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best_seconds(clock, work, patience=REPEAT_SECONDS):
    """Return the shortest of as many runs as `patience` allows, from two to fifteen."""
    timer, times = timeit.Timer(work, timer=clock), []
    while len(times) < 2 or (sum(times) < patience and len(times) < 15):
        times.append(timer.timeit(1))
    return min(times)


@cache
def table(n_rows):
    """The orders of scale.py from another seed, with targets and predictions to work on."""
    rows, noise = orders(n_rows, seed=7), np.random.default_rng(7).normal(size=n_rows)
    return rows.with_columns(
        (pl.col("returned") == "yes").cast(pl.Int64).alias("class"),
        amount=pl.col("x0") * 3 + pl.col("x1") ** 2 + pl.Series(noise),
        guess=(pl.col("x0") > 0).cast(pl.Int64),
        chance=1 / (1 + (-pl.col("x0")).exp()),
        clock=pl.col("ordered").dt.to_string("%H:%M"),
    )


def time_case(case, n_rows, clock):
    """Return our seconds on each input, and the usual tool's on each, or None."""
    X = table(n_rows).select(pl.col(name).alias(f"x{i}") for i, name in enumerate(case.columns))
    y = table(n_rows)[case.target]
    frame = X.to_pandas(), y.to_pandas()
    inputs = [(X, y), frame, (X.to_numpy(order="c"), y.to_numpy())]

    def seconds(side, X, y):
        work = partial(side, case.prepare(X, y) if case.prepare else X, y)
        return best_seconds(clock, work)

    if n_rows == SMALL_ROWS:
        # Once untimed, for imports and compiled code.
        for side in filter(None, (case.ours, case.theirs)):
            side(case.prepare(*frame) if case.prepare else frame[0], frame[1])
    ours = [seconds(case.ours, *each) for each in inputs]
    if case.theirs is None:
        return ours, None
    theirs = seconds(case.theirs, *frame)
    to_frame = best_seconds(clock, lambda: pd.DataFrame(inputs[2][0]).infer_objects())
    return ours, [theirs, theirs, theirs + to_frame]


def show(name, n_rows, ours, tool, theirs):
    """Print a row, and return how many times faster we are at worst."""
    cells = [name, f"{n_rows:,}" if n_rows else "", *map(milliseconds, ours)]
    ratio = min(np.divide(theirs, ours)) if theirs else np.inf
    cells += [tool, milliseconds(theirs[0]), f"{ratio:.1f}"] if theirs else [""] * 3
    print("|", " | ".join(cells), "|", flush=True)
    return ratio


def milliseconds(seconds):
    return f"{1e3 * seconds:,.{2 if seconds < 0.01 else 0}f}"


def run_cases(cases, sizes, clock):
    """Yield each row's label and ratio."""
    print("| Work | Rows | Polars, ms | pandas, ms | NumPy, ms | Usual tool | ms | Times faster |")
    print("|---|--:|--:|--:|--:|---|--:|--:|")
    for case in cases:
        for n_rows in filter(None, [{"small": SMALL_ROWS, "large": case.large}[s] for s in sizes]):
            ours, theirs = time_case(case, n_rows, clock)
            yield f"{case.name} ({n_rows:,})", show(case.name, n_rows, ours, case.tool, theirs)


def run_commands(is_chosen, sizes, clock):
    """Time whole processes. A command that is not chosen still runs if others need its model."""

    def python(folder, *words, patience=3.0):
        work = partial(subprocess.run, [sys.executable, *words], cwd=folder, capture_output=True)
        return best_seconds(clock, partial(work, check=True), patience)

    # As pip does, so that an editable install is not compiled anew in each process.
    compileall.compile_dir(Path(wl.__file__).parent, quiet=1)
    print("\n| Command | Rows | ms | Usual tool | ms | Times faster |\n|---|--:|--:|---|--:|--:|")
    with TemporaryDirectory() as folder:
        if is_chosen("import woodlot"):
            show("import woodlot", 0, [python(folder, "-c", "import woodlot")], "", None)
        chosen = [each for each in DEMO_COMMANDS if is_chosen(f"woodlot {each[0]}")]
        for name, line in DEMO_COMMANDS if chosen else []:
            seconds = python(folder, "-m", "woodlot", *line.split())
            show(f"woodlot {name}", 0, [seconds], "", None)
        chosen = [each for each in COMMANDS if is_chosen(f"woodlot {each[0]}")]
        for size in sizes if chosen else []:
            n_rows = SMALL_ROWS if size == "small" else LARGE_FILE_ROWS
            orders(n_rows, seed=7).write_csv(Path(folder, "rows.csv"))
            for name, line in dict.fromkeys([COMMANDS[0], *chosen]):
                ours = python(folder, "-m", "woodlot", *line.split())
                script = USUAL_SCRIPTS.get(line.split()[0])
                tool = "skrub" if name == "inspect" else "pandas, scikit-learn"
                theirs = script and [python(folder, "-c", script)]
                yield f"{name} ({n_rows:,})", show(f"woodlot {name}", n_rows, [ours], tool, theirs)


def uncovered(cases):
    """Name what is public and does work, but has no row."""
    packages = wl.features, wl.models, wl.selection, wl.evaluation, wl.report
    public = {name: getattr(each, name) for each in packages for name in each.__all__}
    work = {
        name
        for name, value in public.items()
        if inspect.isfunction(value) or (hasattr(value, "fit") and not is_dataclass(value))
    }
    return sorted(work - NOT_WORK - {case.name for case in cases})


def summarise(ratios):
    """Print the counts, and the rows that are slower than the usual tool."""
    compared = {name: ratio for name, ratio in ratios.items() if np.isfinite(ratio)}
    slower = [name for name, ratio in compared.items() if ratio < 1]
    n_twice = sum(ratio >= 2 for ratio in compared.values())
    print(f"\nComparisons: {len(compared)}. Twice as fast: {n_twice}. Slower: {len(slower)}.")
    for name in slower:
        print(f"- {name}: {compared[name]:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--cpu", action="store_true", help="Count CPU time, on a busy machine.")
    parser.add_argument("--size", choices=["small", "large"])
    options = parser.parse_args()
    clock = cpu_seconds if options.cpu else time.perf_counter
    sizes = [options.size] if options.size else ["small", "large"]

    def is_chosen(name):
        return not options.names or any(part.lower() in name.lower() for part in options.names)

    warnings.simplefilter("ignore")
    cases = all_cases()
    ratios = dict(run_cases([case for case in cases if is_chosen(case.name)], sizes, clock))
    ratios |= dict(run_commands(is_chosen, sizes, clock))
    summarise(ratios)
    if missing := uncovered(cases):
        print(f"\nNot timed: {', '.join(missing)}.")


if __name__ == "__main__":
    main()
