"""A model after its fit: decisions under a cost, reasons, and checks of later files.

python benchmarks/decisions.py cost      # two-class arena tables of 5,000 rows or more
python benchmarks/decisions.py reasons   # seconds for three reasons on 100,000 rows
python benchmarks/decisions.py check     # random halves of the suite's tables
"""

import argparse
import time
from itertools import combinations

import numpy as np
import polars as pl
from suite import add_suite_arguments, tables_from

import woodlot as wl
from woodlot.errors import no_notices
from woodlot.evaluation import cost_curve

COST = (1, 5)
N_LATER_FILES = 20


def cost(args):
    ratios = []
    print("| table | cost | best in hindsight | at 0.5 | ratio | if calibrated |")
    print("|---|--:|--:|--:|--:|--:|")
    for entry in pl.read_csv(args.data / "arena" / "suite.csv").iter_rows(named=True):
        if entry["task"] != "binary" or entry["rows"] < 5_000:
            continue
        table, target = (
            wl.read_table(args.data / "arena" / f"{entry['name']}.csv.gz"),
            entry["target"],
        )
        train, test = (
            table.filter(side).drop("fold") for side in (pl.col("fold") != 0, pl.col("fold") == 0)
        )
        model = wl.AutoClassifier(cost=COST, n_jobs=args.jobs).fit(train, target)
        chance, positive = (
            model.predict_proba(test)[:, model.positive_],
            model.classes_[model.positive_],
        )
        curve = cost_curve(test[target], chance, positive, cost=COST)
        ours, best, usual = curve.at([model.threshold_, curve.best_cutoff, 0.5])["cost"]
        ratios.append((ours / best, ratio_if_calibrated(chance)))
        figures = " | ".join(f"{one:.4f}" for one in (ours, best, usual, *ratios[-1]))
        print(f"| {entry['name']} | {figures} |")
    print("\nMean ratio {:.3f}, and {:.3f} if calibrated.".format(*np.mean(ratios, axis=0)))


def ratio_if_calibrated(chance):
    """Hindsight's edge over the ideal cut-off, where outcomes are drawn from the probabilities."""
    rng, ratios = np.random.default_rng(0), []
    for _ in range(100):
        curve = cost_curve(rng.random(len(chance)) < chance, chance, True, cost=COST)
        ideal, best = curve.at([COST[0] / sum(COST), curve.best_cutoff])["cost"]
        ratios.append(ideal / best)
    return np.mean(ratios)


def reasons(args):
    print("| table | seconds |\n|---|--:|")
    for table in tables_from(args):
        features, y = table.typed()
        model = table.estimator(n_jobs=args.jobs).fit(features, y)
        rows = features.sample(100_000, with_replacement=True, seed=0)
        wl.workflow.prediction_table(model, rows.head(2_000), reasons=3)
        started = time.perf_counter()
        wl.workflow.prediction_table(model, rows, reasons=3)
        print(f"| {table.name} | {time.perf_counter() - started:.1f} |")


def faults(rows, leading):
    """Yield each fault's kind, the columns that it touches, and the table with it."""
    for name in leading:
        yield "blank", [name], rows.with_columns(rows[name].clear(rows.height))
        if rows[name].dtype.is_numeric():
            yield from (("unit", [name], rows.with_columns(rows[name] * by)) for by in (2.54, 0.01))
    for one, other in combinations(leading, 2):
        yield "swap", [one, other], rows.rename({one: other, other: one})


def check(args):
    print("| table | passed | blank | unit | swap | missed |\n|---|--:|--:|--:|--:|---|")
    for table in tables_from(args):
        features, y = table.typed()
        half, rest = np.array_split(np.random.default_rng(0).permutation(len(y)), 2)
        model = table.estimator(n_jobs=args.jobs).fit(features[half], y[half])
        later = features.with_columns(y)[rest]
        files = [
            later,
            *(later.sample(fraction=0.5, seed=seed) for seed in range(1, N_LATER_FILES)),
        ]
        n_passed = sum(wl.workflow.check(model, rows).passed for rows in files)
        importance = model.importance_by_column()
        caught, missed = {"blank": [], "unit": [], "swap": []}, []
        for kind, names, rows in faults(
            features[rest], sorted(importance, key=importance.get)[-3:]
        ):
            result = wl.workflow.check(model, rows)
            caught[kind].append(not result.passed and any(name in result.verdict for name in names))
            missed += [] if caught[kind][-1] else [f"{kind} {'/'.join(names)}"]
        counts = " | ".join(f"{sum(found)} of {len(found)}" for found in caught.values())
        print(f"| {table.name} | {n_passed} of {len(files)} | {counts} | {'; '.join(missed)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["cost", "reasons", "check"])
    add_suite_arguments(parser)
    arguments = parser.parse_args()
    with no_notices():
        globals()[arguments.part](arguments)
