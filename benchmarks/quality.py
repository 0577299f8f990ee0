"""Loss and fit time on a suite of raw tables, beside other tools.

    python benchmarks/quality.py                                  # against recorded peer losses
    python benchmarks/quality.py --systems forest forest-raw --against ydf_forest
    python benchmarks/quality.py --systems auto autogluon --folds 0 --autogluon-python PYTHON
    python benchmarks/quality.py --unseen --systems auto skrub catboost --against skrub catboost

Rows without a target are dropped, and the rest split by KFold(3, shuffle=True, random_state=0).
The loss is RMSE, or log loss with the true class's probability floored at 1e-4. A ratio is the
geometric mean over a table's folds. A peer that is not among --systems is read from
peer-scores.csv.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from peers import PEERS
from suite import add_suite_arguments, loss, tables_from

import woodlot as wl
from woodlot.errors import no_notices

OURS = {
    "auto": {},
    "auto-raw": {"mine": False},
    "forest": {"model": "forest"},
    "forest-raw": {"model": "forest", "mine": False},
}


def run_woodlot(system, table, train, test, args):
    features, y = table.typed()
    model = table.estimator(n_jobs=args.jobs, **OURS[system])
    started = time.perf_counter()
    model.fit(features[train], y[train])
    seconds = time.perf_counter() - started
    return loss(model.outputs(features[test]), getattr(model, "classes_", None), y[test]), seconds


def measure(tables, args):
    wl.AutoClassifier().fit(*warm_up_table())
    rows = []
    for table in tables:
        for fold, (train, test) in enumerate(table.folds()):
            for system in args.systems if fold in args.folds else ():
                runner = run_woodlot if system in OURS else PEERS[system]
                rows.append((table.name, system, fold, *runner(system, table, train, test, args)))
    return pl.DataFrame(rows, ["table", "system", "fold", "loss", "seconds"], orient="row")


def warm_up_table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    return pl.DataFrame({"x": x, "c": rng.choice(["a 1", "b 2", "c 3"], 300)}), x > 0


def compare(results, system, peer):
    ours, theirs = (results.filter(system=name) for name in (system, peer))
    paired = ours.join(theirs, on=["table", "fold"], suffix="_peer", maintain_order="left")
    log_ratio = (pl.col("loss") / pl.col("loss_peer")).log()
    by_table = paired.group_by("table", maintain_order=True).agg(
        pl.col("loss", "loss_peer", "seconds", "seconds_peer").mean(),
        ratio=log_ratio.mean().exp(),
        error=log_ratio.std() / pl.len().sqrt(),
    )
    print(f"\n| table | {system} | {peer} | ratio | s.e. | seconds | {peer} seconds |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, own, other, seconds, peer_seconds, ratio, error in by_table.iter_rows():
        optional = [
            "" if x is None else f"{x:.3g}"
            for x in (error and round(error, 3), seconds, peer_seconds)
        ]
        print(f"| {name} | {own:.6g} | {other:.6g} | {ratio:.3f} | {' | '.join(optional)} |")
    ratios = by_table["ratio"]
    print(
        f"\nGeometric mean {np.exp(ratios.log().mean()):.3f}, median {ratios.median():.3f}, "
        f"worst {ratios.max():.3f}, lower on {(ratios < 1).sum()} of {len(ratios)}. "
        f"Seconds a fit {np.exp(by_table['seconds'].log().mean()):.2f} (geometric mean)."
    )
    if not by_table["seconds_peer"].has_nulls():
        shares = by_table["seconds"] / by_table["seconds_peer"]
        print(f"Fit time {np.exp(shares.log().mean()):.3f} of {peer}'s (geometric mean).")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_suite_arguments(parser)
    parser.add_argument("--systems", nargs="+", default=["auto"], choices=[*OURS, *PEERS])
    parser.add_argument("--against", nargs="+", default=["autogluon"])
    parser.add_argument("--folds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--autogluon-python", type=Path, help="a Python that has AutoGluon")
    args = parser.parse_args()
    with no_notices():
        results = measure(tables_from(args), args)
    if not args.unseen:
        recorded = pl.read_csv(args.data / "suite" / "peer-scores.csv")
        recorded = recorded.filter(~pl.col("system").is_in(args.systems))
        results = pl.concat([results, recorded], how="diagonal_relaxed")
    for system in args.systems:
        for peer in args.against if system in OURS else ():
            if peer != system:
                compare(results, system, peer)


if __name__ == "__main__":
    main()
