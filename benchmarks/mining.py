"""What mining costs, what it keeps on noise, and what it gains on the Titanic.

    python benchmarks/mining.py [--parts cost noise titanic growth]

`cost` mines each whole table. `noise` shuffles its target, and fits a forest on the first fold.
`titanic` compares the default model with and without mining, over 5 seeds of 5 folds. `growth`
mines a generated table of more and more rows.
"""

import argparse
import time
import timeit

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedKFold
from suite import Table, add_suite_arguments, loss, tables_from

import woodlot as wl
from woodlot.errors import no_notices
from woodlot.evaluation.intervals import corrected_interval


def titanic_table(args):
    return Table("titanic", args.data / "titanic" / "train.csv", "Survived", "binary", [])


def header(*names):
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def seconds(work, *arguments, repeat=1):
    return min(timeit.repeat(lambda: work(*arguments), number=1, repeat=repeat))


def cost(args):
    header("table", "rows", "mining, s", "one raw row, ms", "proposed", "kept")
    for table in [titanic_table(args), *tables_from(args)]:
        features, y = table.typed()
        miner = wl.FeatureMiner(table.task, n_jobs=args.jobs)
        fit = seconds(miner.fit, features, y, repeat=2)
        one = seconds(miner.transform, features.row(0, named=True), repeat=30)
        counts = len(miner.proposed_), len(miner.features_)
        row(table.name, f"{len(y):,}", f"{fit:.2f}", f"{1000 * one:.1f}", *counts)


def noise(args):
    header("table, target shuffled", "features kept", "loss over a constant's")
    for table in tables_from(args):
        features, y = table.typed()
        y, (train, test) = y.shuffle(seed=0), table.folds()[0]
        model = table.estimator(model="forest", n_jobs=args.jobs).fit(features[train], y[train])
        classes = getattr(model, "classes_", None)
        constant = loss(np.tile(model.constant_, (len(test), 1)), classes, y[test])
        ratio = loss(model.outputs(features[test]), classes, y[test]) / constant
        row(table.name, len(model.miner_.features_), f"{ratio:.3f}")


def titanic(args):
    features, y = titanic_table(args).typed()
    scores = {True: [], False: []}
    for seed in range(5):
        for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(y, y):
            for mine, found in scores.items():
                model = wl.AutoClassifier(mine=mine, n_jobs=args.jobs, random_state=seed)
                model.fit(features[train], y[train])
                log_loss = loss(model.outputs(features[test]), model.classes_, y[test])
                found.append((log_loss, model.score(features[test], y[test])))
    mined, raw = np.array(scores[True]), np.array(scores[False])
    header("Titanic", "mined", "raw", "difference", "95% interval")
    for column, name in enumerate(("log loss", "accuracy")):
        gap = corrected_interval(mined[:, column] - raw[:, column], 0.2)
        means = (f"{each[:, column].mean():.4f}" for each in (mined, raw))
        row(name, *means, f"{gap.mean:+.4f}", f"{gap.low:+.4f} to {gap.high:+.4f}")


def growth(args):
    header("generated rows", "mining, s", "kept")
    rng = np.random.default_rng(0)
    for n_rows in (10_000, 100_000, 1_000_000, 10_000_000):
        shop, grams, hour = (rng.integers(0, high, n_rows) for high in (5_000, 900, 20_000))
        table = pl.DataFrame({"shop": shop, "weight": grams, "when": hour}).with_columns(
            shop=pl.format("S-{}", "shop"),
            weight=pl.format("{} g", "weight"),
            when=pl.from_epoch(pl.col("when") * 3_600),
            x=rng.normal(size=n_rows),
        )
        y = np.sin(shop) + grams / 300 + (hour % 24 > 17) + rng.normal(size=n_rows)
        started = time.perf_counter()
        miner = wl.FeatureMiner(n_jobs=args.jobs).fit(table, y)
        row(f"{n_rows:,}", f"{time.perf_counter() - started:.2f}", len(miner.features_))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, noise, titanic, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_suite_arguments(parser)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    with no_notices():
        for name in arguments.parts:
            parts[name](arguments)
