"""Exact TreeSHAP against the shap package: the same trees and rows, on one thread.

shap always explains every class. "One output" is what `model.explain` asks for: one class a row.

python benchmarks/attribution.py [--data DIR]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
import shap
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

from woodlot.tables import read_table
from woodlot.trees import Ensemble, Tree
from woodlot.trees.attribution import attribute

CASES = [
    ("titanic/train.csv", "Survived", "forest, 2 classes", RandomForestClassifier(100)),
    ("suite/wine_quality_white.csv", "quality", "forest, 7 classes", RandomForestClassifier(30)),
    ("suite/ames_houses.csv", "SalePrice", "forest, regression", RandomForestRegressor(30)),
    (
        "suite/ames_houses.csv",
        "SalePrice",
        "boosted, depth 5",
        GradientBoostingRegressor(n_estimators=300, max_depth=5, max_features=0.2),
    ),
]


def load(path, target):
    table = read_table(path)
    ranks = table.drop(target).select(pl.all().rank("dense").fill_null(0))
    return ranks.to_numpy().astype(float), table[target].to_numpy()


def convert(model, n_columns):
    is_boosted = isinstance(model, GradientBoostingRegressor)
    trees = []
    for estimator in np.ravel(model.estimators_):
        tree = estimator.tree_
        value = tree.value[:, 0] * (model.learning_rate if is_boosted else 1)
        shape = tree.children_left, tree.children_right, tree.feature, tree.threshold
        missing_left = tree.missing_go_to_left.astype(bool)
        trees.append(Tree(*shape, missing_left, value, tree.weighted_n_node_samples))
    return Ensemble.from_trees(trees, np.zeros(n_columns, int), average=not is_boosted)


def best_time(work, *arguments, **options):
    times = []
    for _ in range(3):
        start = time.process_time()
        result = work(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    data = parser.parse_args().data
    print("| Table | Model | Rows | shap, ms | woodlot, ms | One output, ms | Largest difference |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for file, target, label, model in CASES:
        matrix, y = load(data / file, target)
        model.set_params(random_state=0).fit(matrix, y)
        ensemble, explainer = convert(model, matrix.shape[1]), shap.TreeExplainer(model)
        for n_rows in (1, 100):
            rows = matrix[:n_rows]
            ours, result = best_time(attribute, ensemble, rows, method="exact", n_jobs=1)
            first = np.zeros(n_rows, int)
            one, _ = best_time(attribute, ensemble, rows, first, method="exact", n_jobs=1)
            theirs, values = best_time(explainer.shap_values, rows, check_additivity=False)
            gap = np.abs(result.values - values.reshape(result.values.shape)).max()
            print(
                f"| {Path(file).parent.name}/{Path(file).stem} | {label} | {n_rows} "
                f"| {1e3 * theirs:.1f} | {1e3 * ours:.1f} ({theirs / ours:.1f}x) "
                f"| {1e3 * one:.1f} ({theirs / one:.1f}x) "
                f"| {gap / np.abs(values).max():.0e} |"
            )


if __name__ == "__main__":
    main()
