"""woodlot's boosting beside LightGBM, XGBoost, CatBoost and scikit-learn's. Prints Markdown.

    python benchmarks/boosting.py --threads 2
    python benchmarks/boosting.py --tables adult houses --peers LightGBM --cpu-time --no-stopping

Every library gets the same pandas frame, with text as categories of at most 250 levels, and trains
on two thirds of the rows. woodlot has its defaults. So have the peers, but they too stop early:
on a tenth of the training rows, after 10 rounds without gain or 1,000 in all. With
--no-stopping they grow their default number of trees on all training rows.

Times are of whole public calls, the best of as many as fit into a second. Prediction is timed on
the test rows, repeated up to at least 20,000. The loss is RMSE or log loss. The loss ratio is to
the peer that fits fastest on that table, and prediction is compared with the fastest at that.
"""

import argparse
import csv
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
import polars as pl
from forest_shapes import generated, many_classes
from sklearn.model_selection import train_test_split
from suite import loss, suite_tables
from threadpoolctl import threadpool_limits

import woodlot as wl
from woodlot.errors import no_notices

MAX_LEVELS, MAX_ROUNDS, PATIENCE, PREDICTED_ROWS = 250, 1000, 10, 20_000


@dataclass
class Split:
    train: pd.DataFrame
    test: pd.DataFrame
    y: np.ndarray
    test_y: np.ndarray
    is_regression: bool

    def validation(self):
        """Return the training rows in the order of `train_test_split`."""
        strata = None if self.is_regression else self.y
        return train_test_split(self.train, self.y, test_size=0.1, random_state=0, stratify=strata)


def split(features, y, is_regression):
    if not is_regression:
        # The peers cannot stop early on a class that their training part lacks.
        is_common = y.to_frame("y").select(pl.len().over("y") >= 20).to_series()
        features, y = features.filter(is_common), y.filter(is_common).rank("dense") - 1
    frame = pd.DataFrame({f"x{i}": as_pandas(column) for i, column in enumerate(features)})
    y = y.cast(float if is_regression else int).to_numpy()
    return Split(*train_test_split(frame, y, test_size=1 / 3, random_state=0), is_regression)


def as_pandas(column):
    if column.dtype != pl.String:
        return column.to_physical().cast(float).to_numpy()
    text = column.fill_null("(missing)").to_pandas()
    frequent = text.value_counts().index[: MAX_LEVELS - 1]
    return text.where(text.isin(frequent), "(rare)").astype("category")


def suite_split(table):
    return split(*table.typed(), table.task == "regression")


def arena_split(folder, row):
    table = pl.read_csv(folder / f"{row['name']}.csv.gz", infer_schema_length=None)
    target = row["target"]
    return split(table.drop(target, "fold"), table[target], row["task"] == "regression")


def generated_split(make, *args, **kwargs):
    shape = make(*args, n_trees=0, **kwargs)
    train, test = (pd.DataFrame(x).add_prefix("x") for x in (shape.train, shape.test[:100_000]))
    return Split(train, test, shape.y, shape.test_y[:100_000], shape.is_regression)


def all_tables(data):
    tables = {table.name: partial(suite_split, table) for table in suite_tables(data / "suite")}
    with (data / "arena" / "suite.csv").open() as file:
        for row in csv.DictReader(file):
            tables[row["name"]] = partial(arena_split, data / "arena", row)
    million = partial(generated_split, generated, 1_000_000)
    return tables | {
        "million-binary": partial(million, 30, missing=0.05),
        "million-regression": partial(million, 20, regression=True),
        "million-classes": partial(generated_split, many_classes, 1_000_000, 12, 5),
    }


def fit_woodlot(data, threads, stops):
    kind = wl.BoostingRegressor if data.is_regression else wl.BoostingClassifier
    return kind(n_jobs=threads, random_state=0).fit(data.train, data.y)


def fit_lightgbm(data, threads, stops):
    import lightgbm

    kind = lightgbm.LGBMRegressor if data.is_regression else lightgbm.LGBMClassifier
    model = kind(n_jobs=threads, random_state=0, verbose=-1)
    if not stops:
        return model.fit(data.train, data.y)
    X, X_val, y, y_val = data.validation()
    model.set_params(n_estimators=MAX_ROUNDS, early_stopping_round=PATIENCE)
    return model.fit(X, y, eval_X=X_val, eval_y=y_val)


def fit_xgboost(data, threads, stops):
    import xgboost

    kind = xgboost.XGBRegressor if data.is_regression else xgboost.XGBClassifier
    model = kind(n_jobs=threads, random_state=0, enable_categorical=True)
    if not stops:
        return model.fit(data.train, data.y)
    X, X_val, y, y_val = data.validation()
    model.set_params(n_estimators=MAX_ROUNDS, early_stopping_rounds=PATIENCE)
    return model.fit(X, y, eval_set=[(X_val, y_val)], verbose=False)


def fit_catboost(data, threads, stops):
    import catboost

    kind = catboost.CatBoostRegressor if data.is_regression else catboost.CatBoostClassifier
    categories = list(data.train.select_dtypes("category"))
    model = kind(thread_count=threads, cat_features=categories, allow_writing_files=False)
    if stops:
        X, X_val, y, y_val = data.validation()
        model.fit(X, y, eval_set=(X_val, y_val), early_stopping_rounds=PATIENCE, silent=True)
    else:
        model.fit(data.train, data.y, silent=True)
    for name in ("predict", "predict_proba")[: 2 - data.is_regression]:
        setattr(model, name, partial(getattr(model, name), thread_count=threads))
    return model


def fit_scikit_learn(data, threads, stops):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingRegressor if data.is_regression else HistGradientBoostingClassifier
    model = kind(early_stopping=stops, max_iter=MAX_ROUNDS if stops else 100, random_state=0)
    return model.fit(data.train, data.y)


PEERS = {
    "LightGBM": fit_lightgbm,
    "XGBoost": fit_xgboost,
    "CatBoost": fit_catboost,
    "scikit-learn": fit_scikit_learn,
}


def best_time(call, clock):
    times = []
    while sum(times) < 1.0 and len(times) < 5:
        started = clock()
        result = call()
        times.append(clock() - started)
    return min(times), result


def measure(fit, data, args):
    """Return the seconds to fit, the seconds to predict, and the loss."""
    clock = time.process_time if args.cpu_time else time.perf_counter
    to_fit, model = best_time(lambda: fit(data, args.threads, not args.no_stopping), clock)
    predict = model.predict if data.is_regression else model.predict_proba
    rows = pd.concat([data.test] * -(-PREDICTED_ROWS // len(data.test)))
    to_predict, outputs = best_time(lambda: predict(rows), clock)
    classes = None if data.is_regression else model.classes_
    return to_fit, to_predict, loss(outputs[: len(data.test)], classes, data.test_y)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--tables", nargs="+", default=[""], help="names or their beginnings")
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument("--no-stopping", action="store_true")
    args = parser.parse_args()
    print("| table | rows | seconds | fastest peer | fits faster | loss ratio | predicts faster |")
    print("|---|--:|--:|---|--:|--:|--:|")
    ratios = []
    for name, load in all_tables(args.data).items():
        if not name.startswith(tuple(args.tables)):
            continue
        data = load()
        with threadpool_limits(args.threads), no_notices():
            to_fit, to_predict, own_loss = measure(fit_woodlot, data, args)
            peers = {peer: measure(PEERS[peer], data, args) for peer in args.peers}
        fastest = min(peers, key=peers.get)
        quickest = min(seconds for _, seconds, _ in peers.values())
        fit, ratio = peers[fastest][0] / to_fit, own_loss / peers[fastest][2]
        ratios.append((fit, ratio, quickest / to_predict))
        cells = f"{fastest} | {fit:.1f} | {ratio:.3f} | {quickest / to_predict:.1f}"
        print(f"| {name} | {len(data.y):,} | {to_fit:.3g} | {cells} |", flush=True)
    fits, losses, predictions = zip(*ratios, strict=True)
    print(
        f"\nGeometric means: fits {geometric_mean(fits):.1f} times as fast (least {min(fits):.1f}) "
        f"at {geometric_mean(losses):.3f} of the loss (most {max(losses):.3f}), and predicts "
        f"{geometric_mean(predictions):.1f} times as fast (least {min(predictions):.1f})."
    )


if __name__ == "__main__":
    # Thread limits reach only the libraries that are already loaded.
    import sklearn.ensemble  # noqa: F401

    main()
