"""Loss and CPU time on the tasks of one kind, against the peers' recorded scores.

    python benchmarks/tasks.py related
    python benchmarks/tasks.py text [--text-model Xenova/all-MiniLM-L6-v2]

A kind is an entry of `KINDS`: a function that fits on a task's training rows and returns a
function that predicts. CPU seconds are of the fit, with the reading of any further tables, on one
thread. The peers' recorded seconds are another machine's; `--peer-python` runs featuretools here.
"""

import os

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import argparse
import json
import subprocess
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import KFold
from suite import loss

import woodlot as wl
from woodlot.errors import no_notices

ALL_FOLDS_UP_TO_ROWS = 5_000


@dataclass
class Task:
    folder: Path
    spec: dict
    last_time: datetime | None = None

    def __getitem__(self, key):
        return self.spec[key]

    def splits(self):
        """Return the training and test rows of each fold that counts."""
        table = wl.read_table(self.folder / "main.csv.gz").drop_nulls(self["target"])
        if self["split"] != "random":
            self.last_time = table[self["time_column"]].max()
            is_test = table[self["time_column"]] >= datetime.fromisoformat(
                self["split"]["test_from"]
            )
            return [(table.filter(~is_test), table.filter(is_test))]
        folds = list(KFold(3, shuffle=True, random_state=0).split(np.arange(table.height)))
        counted = folds if table.height <= ALL_FOLDS_UP_TO_ROWS else folds[:1]
        return [(table[train], table[test]) for train, test in counted]

    def estimator(self, **settings):
        kind = wl.AutoRegressor if self["task"] == "regression" else wl.AutoClassifier
        return kind(n_jobs=1, **settings)

    def times(self, rows):
        return self["time_column"] and rows[self["time_column"]]

    def related(self):
        return {link["table"]: self.folder / f"{link['table']}.csv.gz" for link in self["links"]}

    def links(self):
        return [
            wl.Link(
                link["table"],
                link["key"],
                None if link["parent"] == "main" else link["parent"],
                link["parent_key"],
                link["time_column"],
            )
            for link in self["links"]
        ]


def fit_related(task, train, args):
    model = task.estimator(random_state=args.seed)
    related = task.related()
    model.fit(train, task["target"], times=task.times(train), related=related, links=task.links())
    return model, lambda test: model.with_related(related).outputs(test)


def fit_text(task, train, args):
    model = task.estimator(random_state=args.seed, text_model=args.text_model)
    return model, model.fit(train, task["target"]).outputs


def fit_future(task, train, args):
    """The horizon is the test rows' span, as `woodlot fit --test` would take it."""
    model, time_column = task.estimator(random_state=args.seed), task["time_column"]
    horizon = task.last_time - train[time_column].max()
    model.fit(train, task["target"], times=time_column, series=task["series_keys"], horizon=horizon)
    return model, model.outputs


# For each kind, its fit, which returns the model and a function of the test rows, and its peer.
KINDS = {
    "future": (fit_future, "woodlot_0.1"),
    "text": (fit_text, "woodlot_0.1"),
    "related": (fit_related, "featuretools_lgbm"),
}


def score(task, fold, train, test, args):
    started = time.process_time()
    model, outputs = KINDS[task["kind"]][0](task, train, args)
    seconds = time.process_time() - started
    if args.features:
        print(*(f"  {each.importance:6.1%} {each.name}" for each in model.features_), sep="\n")
    predicted = outputs(test.drop(task["target"]))
    further = {}
    if task["kind"] == "future":
        truth, (low, high) = test[task["target"]].to_numpy(), model.predict_interval(test).T
        further["WAPE"] = np.abs(predicted[:, 0] - truth).sum() / np.abs(truth).sum()
        further |= {"rows": len(truth), "covered": np.mean((low <= truth) & (truth <= high))}
    return further | {
        "task": task["name"],
        "fold": fold,
        "loss": loss(predicted, getattr(model, "classes_", None), test[task["target"]]),
        "seconds": seconds,
        "features": len(model.miner_.features_),
    }


def run_featuretools(task, args):
    script = Path(__file__).with_name("featuretools_fit.py")
    command = [args.peer_python, script, task.folder, json.dumps(task.spec)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def warm_up():
    """Load the compiled kernels, which is no part of any task's time."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.random(200), "y": rng.integers(0, 2, 200)})
    wl.AutoClassifier(n_jobs=1).fit(table, "y")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--tasks", nargs="+", default=[""], help="names or their beginnings")
    parser.add_argument("--against", help="a system of peer-scores.csv")
    parser.add_argument("--peer-python", help="of an environment with featuretools and LightGBM")
    parser.add_argument("--features", action="store_true", help="list each model's features")
    parser.add_argument("--text-model", help="for text tasks, a sentence model's name or folder")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    folder, peer = args.data / "tasks", args.against or KINDS[args.kind][1]
    recorded = {
        (task, fold): {"loss": value, "seconds": seconds}
        for task, fold, system, value, seconds in pl.read_csv(folder / "peer-scores.csv").rows()
        if system == peer
    }
    warm_up()
    rows = []
    for spec in json.loads((folder / "tasks.json").read_text()):
        if spec["kind"] == args.kind and spec["name"].startswith(tuple(args.tasks)):
            task = Task(folder / spec["name"], spec)
            for fold, (train, test) in enumerate(task.splits()):
                row = score(task, fold, train, test, args)
                other = run_featuretools(task, args) if args.peer_python else None
                other = other or recorded[task["name"], fold]
                rows.append(row | {f"peer {key}": value for key, value in other.items()})
    table = pl.DataFrame(rows).with_columns(ratio=pl.col("loss") / pl.col("peer loss"))
    with pl.Config(tbl_rows=-1, tbl_cols=-1, float_precision=4, tbl_formatting="ASCII_MARKDOWN"):
        print(table)
    ratios = table.group_by("task").agg(pl.col("ratio").log().mean())["ratio"].exp()
    mean, share = np.exp(ratios.log().mean()), table["seconds"].sum() / table["peer seconds"].sum()
    print(f"Against {peer}: loss {mean:.3f}, worst {ratios.max():.3f}, CPU time {share:.2f}")


if __name__ == "__main__":
    with no_notices():
        main()
