"""woodlot's Elo among 74 published methods, on 19 tables of TabArena's first split.

python benchmarks/arena.py [--effort high] [--tables churn wine] [--folds 0 1 2]
"""

import argparse
import csv
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import woodlot as wl

ANCHOR = "RF (default)"
PEERS = ["CAT (tuned + ensemble)", "AutoGluon 1.4 (best, 4h)", "TABICLV2 (default)"]


def arena_tables(folder):
    with (folder / "suite.csv").open() as file:
        return list(csv.DictReader(file))


def split(folder, table, fold):
    """Return the training features and target, then the test rows'."""
    rows = wl.read_table(folder / f"{table['name']}.csv.gz")
    parts = rows.filter(pl.col("fold") != fold), rows.filter(pl.col("fold") == fold)
    target = table["target"]
    return [each for part in parts for each in (part.drop(target, "fold"), part[target])]


def error(outputs, classes, truth):
    """Return TabArena's error: RMSE, 1 - AUC for two classes, and log loss for more."""
    if classes is None:
        return root_mean_squared_error(truth, outputs)
    if len(classes) == 2:
        return 1 - roc_auc_score(np.asarray(truth) == classes[1], outputs[:, 1])
    return log_loss(truth, outputs, labels=classes)


def published_errors(folder):
    errors = defaultdict(dict)
    with (folder / "published.csv").open() as file:
        for row in csv.DictReader(file):
            errors[row["method"]][row["table"]] = float(row["error"])
    return dict(errors)


def elo(errors, tables):
    """Fit Bradley-Terry strengths to all pairs of methods. A missing error is the anchor's."""
    grid = np.array(
        [[own.get(name, errors[ANCHOR][name]) for name in tables] for own in errors.values()]
    )
    wins = (np.sign(grid - grid[:, None]) + 1).sum(axis=(1, 2)) / 2 - len(tables) / 2
    strengths = np.ones(len(grid))
    for _ in range(2000):
        games = len(tables) / (strengths + strengths[:, None])
        strengths = wins.clip(1e-3) / (games.sum(axis=1) - games.diagonal())
        strengths /= strengths[list(errors).index(ANCHOR)]
    return dict(zip(errors, 1000 + 400 * np.log10(strengths), strict=True))


def fit_and_score(folder, table, fold, **settings):
    """Return the test error, and the fit's CPU seconds."""
    X, y, X_test, y_test = split(folder, table, fold)
    is_regression = table["task"] == "regression"
    model = (wl.AutoRegressor if is_regression else wl.AutoClassifier)(n_jobs=1, **settings)
    started = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - started
    if is_regression:
        return error(model.predict(X_test), None, y_test), seconds
    return error(model.predict_proba(X_test), model.classes_, y_test), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--tables", nargs="+", default=[""], help="names or their beginnings")
    parser.add_argument("--folds", nargs="+", type=int, default=[0], help="Elo needs fold 0")
    parser.add_argument("--effort", choices=["normal", "high"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    folder, settings = args.data / "arena", {"effort": args.effort} if args.effort else {}
    published, every = published_errors(folder), arena_tables(folder)
    # Loading the kernels is no part of a fit.
    fit_and_score(folder, min(every, key=lambda table: int(table["rows"])), 0)

    own, seconds = {}, []
    for table in (one for one in every if one["name"].startswith(tuple(args.tables))):
        for fold in args.folds:
            name, (found, spent) = table["name"], fit_and_score(folder, table, fold, **settings)
            seconds.append(spent)
            line = f"{name:40} fold {fold}  error {found:<10.5g} {spent:6.2f} CPU s"
            if fold == 0:
                own[name] = found
                ahead = sum(errors.get(name, np.inf) < found for errors in published.values())
                line += f"  rank {ahead + 1}"
            print(line, flush=True)
    print(f"CPU seconds: {sum(seconds):.1f} in all, median {np.median(seconds):.2f}")
    if own:
        ratings = elo(published | {"woodlot": own}, list(own))
        for method in ["woodlot", *PEERS]:
            print(f"Elo {ratings[method]:5.0f}  {method}")


if __name__ == "__main__":
    main()
