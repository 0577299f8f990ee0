"""Whether the reported score and the prediction intervals hold on new rows.

    python benchmarks/honesty.py

Two of a table's three folds are fitted and scored as `woodlot fit` would, and the other is the
test. The gap is log(test loss / reported loss). The test loss has noise of its own, about twice the
variance of a score on twice the rows, so even a right interval misses it more often than 1 in 20.
A gap is beyond noise if it exceeds the two intervals' reaches, added as variances are.
"""

import argparse
import math
from itertools import product

import numpy as np
from suite import add_suite_arguments, tables_from

from woodlot.budget import Budget
from woodlot.data.dataset import Dataset
from woodlot.errors import no_notices
from woodlot.workflow import evaluate
from woodlot.workflow.outer import score_in_folds
from woodlot.workflow.splits import plan_score


def check(table, fold, n_jobs):
    """Return the reported score, the test score, and which test amounts lie in 90% intervals."""
    features, y = table.typed()
    train, test = table.folds()[fold]
    model = table.estimator(n_jobs=n_jobs).fit(features[train], y[train])
    dataset = Dataset.read(features[train], y[train], table.task)
    plan = plan_score(dataset, None, seed=0, keep=[], like_these=True)
    outer = score_in_folds(model, dataset, plan, Budget(), lambda *_: None, compare=False)
    tested = evaluate(model, features[test].with_columns(y[test])).scores[model.metric_]
    covered = np.empty(0, dtype=bool)
    if table.task == "regression":
        low, high = model.predict_interval(features[test], 0.9).T
        covered = (low <= y[test].to_numpy()) & (y[test].to_numpy() <= high)
    return outer.scores[model.metric_], tested, covered


def is_clearly_above(first, second):
    return first.mean - second.mean > math.hypot(first.mean - first.low, second.high - second.mean)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_suite_arguments(parser)
    parser.add_argument("--folds", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    gaps, inside, all_covered, n_worse, n_better = [], [], [], 0, 0
    print("| table | reported | 95% interval | on new rows | 90% intervals cover |")
    print("|---|--:|--:|--:|--:|")
    for table, fold in product(tables_from(args), args.folds):
        with no_notices():
            reported, tested, covered = check(table, fold, args.jobs)
        gaps.append(math.log(tested.mean / reported.mean))
        inside.append(reported.low <= tested.mean <= reported.high)
        n_worse += is_clearly_above(tested, reported)
        n_better += is_clearly_above(reported, tested)
        all_covered.extend(covered)
        print(
            f"| {table.name} | {reported.mean:.6g} | {reported.low:.6g} to {reported.high:.6g} "
            f"| {tested.mean:.6g} | {f'{covered.mean():.1%}' if len(covered) else ''} |",
            flush=True,
        )
    print(
        f"\nMean gap {np.mean(gaps):+.1%}, standard error "
        f"{np.std(gaps, ddof=1) / len(gaps) ** 0.5:.1%}. The interval holds the new rows' loss on "
        f"{sum(inside)} of {len(inside)}. Beyond noise, it is worse than reported on {n_worse} and "
        f"better on {n_better}. Prediction intervals cover {np.mean(all_covered):.1%}."
    )


if __name__ == "__main__":
    main()
