"""A model's importances beside the rise in its loss when unseen rows' raw columns are shuffled.

    python benchmarks/importances.py

A column of one top five that the other lacks is a tie if its rise on the unseen rows is within two
standard errors of the fifth's.
"""

import argparse

import numpy as np
from suite import add_suite_arguments, tables_from

from woodlot.errors import no_notices

N_ROWS = 3_000


def row_losses(model, rows, truth):
    outputs = model.outputs(rows)
    if not hasattr(model, "classes_"):
        return (outputs[:, 0] - truth) ** 2
    return -np.log((outputs * (truth[:, None] == model.classes_)).sum(axis=1).clip(1e-4))


def shuffled_rises(model, rows, truth):
    """Return each column's mean rise in the loss, and its standard error."""
    rng, before, rises = np.random.default_rng(0), row_losses(model, rows, truth), {}
    for name in model.schema_.names:
        shuffled = rows.with_columns(rows[name][rng.permutation(len(truth))])
        rise = row_losses(model, shuffled, truth) - before
        rises[name] = rise.mean(), rise.std() / len(rise) ** 0.5
    return rises


def top_five(sizes):
    return sorted(sizes, key=sizes.get, reverse=True)[:5]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_suite_arguments(parser)
    args = parser.parse_args()
    print("| table | in common | in common or tied | the model's top five |\n|---|--:|--:|---|")
    for table in tables_from(args):
        (features, y), (train, test) = table.typed(), table.folds()[0]
        with no_notices():
            model = table.estimator(n_jobs=args.jobs).fit(features[train], y[train])
            rises = shuffled_rises(model, features[test[:N_ROWS]], y[test[:N_ROWS]].to_numpy())
        ours, theirs = top_five(model.importance_by_column()), top_five(rises)
        fifth, error = rises[theirs[-1]]
        tied = [fifth - rises[name][0] <= 2 * np.hypot(error, rises[name][1]) for name in ours]
        print(f"| {table.name} | {len({*ours} & {*theirs})} | {sum(tied)} | {', '.join(ours)} |")


if __name__ == "__main__":
    main()
