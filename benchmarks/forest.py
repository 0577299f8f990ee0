"""woodlot's forest beside scikit-learn, oneDAL and YDF, at equal settings. Prints Markdown.

    python benchmarks/forest.py
    python benchmarks/forest.py --shapes wine adult --libraries woodlot oneDAL --threads 1

Trees are fully grown, with one row a leaf. Times are of whole public calls, the best of as many
as fit into a second. woodlot and YDF get text as it is. scikit-learn and oneDAL get ordinal codes,
and oneDAL a constant for missing values, both prepared outside the timing. Memory needs Linux.
"""

import argparse
import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import polars as pl
from forest_shapes import SHAPES, generated, load

OURS, STOCK = "woodlot", "scikit-learn"


class ScikitLearnForest:
    """Any forest with scikit-learn's interface."""

    def __init__(self, library, shape, n_threads):
        if library == OURS:
            from woodlot import ForestClassifier as Classifier
            from woodlot import ForestRegressor as Regressor
        elif library == STOCK:
            from sklearn.ensemble import RandomForestClassifier as Classifier
            from sklearn.ensemble import RandomForestRegressor as Regressor
        else:
            from sklearnex.ensemble import RandomForestClassifier as Classifier
            from sklearnex.ensemble import RandomForestRegressor as Regressor
        self.model = (Regressor if shape.is_regression else Classifier)(
            shape.n_trees, max_features=shape.max_features, n_jobs=n_threads, random_state=0
        )
        self.shape, self.train, self.test = shape, shape.train, shape.test
        if library != OURS and isinstance(self.train, pl.DataFrame):
            both = pl.concat([self.train, self.test]).with_columns(pl.col(pl.String).rank("dense"))
            self.train, self.test = np.split(both.to_numpy(order="c").astype(float), [len(shape.y)])
        if library == "oneDAL":
            self.train, self.test = (np.nan_to_num(x, nan=-99) for x in (self.train, self.test))

    def fit(self):
        self.model.fit(self.train, self.shape.y)

    def predict(self, rows):
        return (self.model.predict if self.shape.is_regression else self.model.predict_proba)(rows)

    def first_row(self):
        return self.test[:1]


class YdfForest:
    def __init__(self, library, shape, n_threads):
        import ydf

        ydf.verbose(0)
        self.learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if shape.is_regression else ydf.Task.CLASSIFICATION,
            num_trees=shape.n_trees,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=shape.max_features,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=n_threads,
        )
        self.shape, self.n_threads = shape, n_threads
        self.train, self.test = self.columns(shape.train) | {"y": shape.y}, self.columns(shape.test)

    @staticmethod
    def columns(table):
        if isinstance(table, np.ndarray):
            return {f"x{i}": column for i, column in enumerate(table.T)}
        return {
            c.name: c.fill_null("").to_numpy().astype(bytes)
            if c.dtype == pl.String
            else c.cast(float).to_numpy()
            for c in table
        }

    def fit(self):
        self.model = self.learner.train(self.train)

    def predict(self, rows):
        outputs = self.model.predict(rows, num_threads=self.n_threads)
        if self.shape.is_regression:
            return outputs
        shares = outputs if outputs.ndim == 2 else np.column_stack([1 - outputs, outputs])
        return shares[:, np.argsort([int(label) for label in self.model.label_classes()])]

    def first_row(self):
        return {name: column[:1] for name, column in self.test.items()}


LIBRARIES = dict.fromkeys([OURS, STOCK, "oneDAL"], ScikitLearnForest) | {"YDF": YdfForest}


def best_time(call, clock, budget=1.0):
    times, started = [], clock()
    while not times or clock() - started + times[-1] < budget:
        before = clock()
        call()
        times.append(clock() - before)
    return min(times)


def memory(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(field))


def measure(library, name, n_threads, options):
    clock = time.process_time if options.cpu_time else time.perf_counter
    shape = load(name, options.data)
    shape.n_trees = options.trees or shape.n_trees
    forest = LIBRARIES[library](library, shape, n_threads)
    result = {"fit": best_time(forest.fit, clock)}
    outputs = forest.predict(forest.test)
    result["predict"] = best_time(lambda: forest.predict(forest.test), clock, 0.25)
    if shape.is_regression:
        result["score"] = 1 - np.mean((outputs - shape.test_y) ** 2) / shape.test_y.var()
    else:
        result["score"] = np.mean(np.unique(shape.y)[outputs.argmax(axis=1)] == shape.test_y)
    row = forest.first_row()
    result["one row"] = best_time(lambda: forest.predict(row), clock, 0.05)
    return result | {"size": f"{len(shape.y):,} x {shape.train.shape[1]:,}", "trees": shape.n_trees}


def warm_up(library):
    warnings.simplefilter("ignore")
    forest = LIBRARIES[library](library, generated(200, 10, n_trees=2, n_test=10), 1)
    forest.fit()
    forest.predict(forest.test)


def measure_library(library, jobs, options):
    warm_up(library)
    return {f"{library}/{name}/{n}": measure(library, name, n, options) for name, n in jobs}


def measure_memory(library, n_trees):
    """Return the megabytes that a fit adds to the process at its peak, and the saved model's."""
    warm_up(library)
    forest = ScikitLearnForest(library, generated(1_000_000, 30, n_trees, n_test=1), 2)
    Path("/proc/self/clear_refs").write_text("5")
    before = memory("VmRSS")
    forest.fit()
    return memory("VmHWM") - before, len(pickle.dumps(forest.model)) / 2**20


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)


def print_comparison(results, stage, n_threads, options):
    peers = [library for library in options.libraries if library != OURS]
    rows, leads = [], []
    for name in options.shapes:
        own = {library: results[f"{library}/{name}/{n_threads}"] for library in options.libraries}
        cells = [
            f"{1000 * r[stage]:,.1f}" + (f" ({r['score']:.3f})" if stage == "fit" else "")
            for r in own.values()
        ]
        first = own[options.libraries[0]]
        rows.append([name, first["size"], first["trees"], *cells])
        if peers and OURS in own:
            fastest = min(own[peer][stage] for peer in peers)
            leads.append([t / own[OURS][stage] for t in (fastest, own[peers[0]][stage])])
            rows[-1] += [f"{lead:.1f}x" for lead in leads[-1]]
    header = ["shape", "rows x columns", "trees", *options.libraries]
    if leads:
        means = [f"**{geometric_mean(column):.1f}x**" for column in zip(*leads, strict=True)]
        rows.append(["geometric mean", *[""] * (len(header) - 1), *means])
        header += ["vs fastest peer", f"vs {peers[0]}"]
    score = " (held-out accuracy or R²)" if stage == "fit" else ""
    print(f"### {stage.capitalize()}, {n_threads} thread(s): milliseconds{score}\n")
    print_table(header, rows)


def compare(options):
    saved = options.reuse and options.reuse.exists()
    results = json.loads(options.reuse.read_text()) if saved else {}
    for library in options.libraries:
        jobs = [(name, n_threads) for name in options.shapes for n_threads in options.threads]
        jobs = [j for j in jobs if library == OURS or f"{library}/{j[0]}/{j[1]}" not in results]
        if jobs:
            results |= in_new_process(measure_library, library, jobs, options)
        if options.reuse:
            options.reuse.write_text(json.dumps(results))
    for stage in ("fit", "predict"):
        for n_threads in options.threads:
            print_comparison(results, stage, n_threads, options)
    if "wine" in options.shapes:
        own = [results[f"{library}/wine/{options.threads[0]}"] for library in options.libraries]
        print(f"### One NumPy row through {own[0]['trees']} trees: microseconds\n")
        print_table(options.libraries, [[f"{1e6 * result['one row']:,.0f}" for result in own]])


def compare_memory(options):
    """scikit-learn needs minutes for 100 trees. Unless asked, grow 6 and add for the rest."""
    n_trees, n_grown = options.trees or 100, options.trees or 6
    ours = in_new_process(measure_memory, OURS, n_trees)
    peak, size = in_new_process(measure_memory, STOCK, n_grown)
    stock = peak + size * (n_trees / n_grown - 1), size * n_trees / n_grown
    rows = [
        [label, f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.2f}"]
        for label, own, other in zip(["added at peak", "pickled"], ours, stock, strict=True)
    ]
    print(f"### Memory, 1,000,000 x 30, {n_trees} trees on 2 threads: megabytes\n")
    note = f" (extrapolated from {n_grown} trees)" if n_grown < n_trees else ""
    print_table(["", OURS, STOCK + note, "ratio"], rows)


def scaling(options):
    warm_up(OURS)

    def seconds(n_rows, n_trees, n_threads):
        shape = generated(n_rows, 30, n_trees, n_test=1)
        return best_time(ScikitLearnForest(OURS, shape, n_threads).fit, time.perf_counter, 3.0)

    rows, last = [], None
    for n_rows in (10_000, 100_000, 1_000_000):
        one, two = seconds(n_rows, 40, 1), seconds(n_rows, 40, 2)
        growth = f"{one / last:.1f}x" if last else ""
        rows.append([f"{n_rows:,}", f"{one:.3f}", f"{two:.3f}", f"{one / two:.2f}x", growth])
        last = one
    print("### woodlot's scaling, 30 columns and 40 trees: seconds\n")
    print_table(["rows", "1 thread", "2 threads", "gain", "cost of ten times the rows"], rows)


FIRST_USE = """
import time, numpy as np
from woodlot import ForestClassifier
X = np.random.default_rng(0).random((1_000_000, 10))
y = X[:, 0] > X[::-1, 1]
started = time.perf_counter()
ForestClassifier(1).fit(X[:99], y[:99]).predict(X[:99])
print(time.perf_counter() - started, flush=True)
ForestClassifier(500).fit(X, y)
"""


def start_up(options):
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for label in ("first process", "next process"):
            with subprocess.Popen(
                [sys.executable, "-c", FIRST_USE],
                env=os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONWARNINGS": ""},
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            ) as child:
                first_fit = float(child.stdout.readline())
                time.sleep(1.5)
                interrupted = time.perf_counter()
                child.send_signal(signal.SIGINT)
                errors = child.communicate()[1]
                stopping = time.perf_counter() - interrupted
            if "KeyboardInterrupt" not in errors:
                raise RuntimeError(f"The fit ended before Ctrl-C:\n{errors}")
            said_so = "Compiling" in errors
            rows.append([label, f"{first_fit:.2f}", "yes" if said_so else "no", f"{stopping:.2f}"])
    print("### woodlot's start and stop: seconds\n")
    print_table(["", "first fit and predict", "says it compiles", "from Ctrl-C to exit"], rows)


def main():
    parts = {"compare": compare, "memory": compare_memory, "scaling": scaling, "start": start_up}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    for name, choices in (("parts", parts), ("shapes", SHAPES), ("libraries", LIBRARIES)):
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--trees", type=int, help="in place of each shape's own number")
    parser.add_argument("--reuse", type=Path, help="a JSON file that keeps the peers' results")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
