"""Time the studies' heavy work against scikit-learn alone, and measure what pretraining gains.

Both sides get the same rows, folds and number of threads. Run it from the checkout:

    python benchmarks/studies.py [--data DIR] [--jobs N] [--only speed|steps|pretraining]
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import impute, metrics, model_selection, preprocessing
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import woodlot as wl
from woodlot import evaluation
from woodlot import features as f
from woodlot.data.folds import make_folds
from woodlot.models import Autoencoder, PretrainedClassifier
from woodlot.selection import CompleteRows, SelectByImportance, SelectStepwise

sys.path.append(str(Path(__file__).parents[1] / "examples" / "titanic"))
import study3_does_imputation_help as study3
import study4_pretrained_networks as study4
import study5_generated_features as study5
from common import Study

N_SEEDS = 10


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def race(label, ours, theirs):
    """Print a row. Each side returns a figure of its quality; ours runs once first, to warm up."""
    ours()
    (our_time, our_figure), (their_time, their_figure) = timed(ours), timed(theirs)
    figures = "" if our_figure is None else f" {our_figure:.3f} | {their_figure:.3f} |"
    times = f"{our_time:.3g} | {their_time:.3g} | {their_time / our_time:.1f}"
    print(f"| {label} | {times} |{figures}", flush=True)


def big_forest(study, jobs):
    table = study5.generating_steps(100).fit_transform(study.X)
    settings = {"n_estimators": 10_000, "oob_score": True, "n_jobs": jobs, "random_state": 0}

    def ours():
        selector = SelectByImportance(wl.ForestClassifier(**settings), kind="impurity")
        return selector.fit(table, study.y).model_.oob_score_

    def theirs():
        forest = RandomForestClassifier(**settings).fit(table.to_numpy(), study.y)
        np.sort(forest.feature_importances_)
        return forest.oob_score_

    race(f"10,000 trees on {table.width} columns, importances (out-of-bag accuracy)", ours, theirs)


def trials(study, jobs, n_trees):
    table = study3.passengers(study)
    X, y = table[study3.BASIC], table["Survived"]
    matrix, labels = X.to_numpy(), y.to_numpy()
    folds = list(study3.TRIALS["folds"].split(matrix))
    complete = ~np.isnan(matrix[:, 0])

    def ours():
        models = {
            s: make_pipeline(f.Impute("Age", s), study3.forest(n_trees)) for s in study3.STRATEGIES
        }
        models["complete"] = CompleteRows(
            make_pipeline(f.Impute("Age"), study3.forest(n_trees)), ["Age"]
        )
        options = {**study3.TRIALS, "folds": folds, "n_jobs": jobs}
        return evaluation.compare(models, X, y, **options).values["accuracy"].mean()

    def theirs():
        arms = [(strategy, folds) for strategy in ("mean", "median", "most_frequent")]
        arms.append(("median", [(train[complete[train]], test) for train, test in folds]))
        scores = []
        for strategy, cv in arms:
            model = make_pipeline(
                impute.SimpleImputer(strategy=strategy), RandomForestClassifier(n_trees)
            )
            options = {"cv": cv, "scoring": study3.TRIALS["metrics"], "n_jobs": jobs}
            scores.append(model_selection.cross_validate(model, matrix, labels, **options))
        return np.mean([arm["test_accuracy"] for arm in scores])

    race(f"400 trials of an imputer and {n_trees} trees (mean accuracy)", ours, theirs)


def stepwise(study, jobs):
    X, y = study4.labelled(study)
    table = make_pipeline(study4.steps(study4.CANDIDATES), f.OrdinalCodes()).fit_transform(X)
    folds = make_folds(y, 5, stratify=True)
    settings = {"min_samples_leaf": 3, "random_state": 0}

    def auc(columns):
        forest = wl.ForestClassifier(**settings)
        result = evaluation.cross_validate(forest, table[columns], y, folds=folds, n_jobs=jobs)
        return result.scores["roc_auc"].mean

    def ours():
        options = {"metric": "roc_auc", "folds": folds, "patience": None, "n_jobs": jobs}
        selector = SelectStepwise(wl.ForestClassifier(**settings), max_steps=4, **options)
        return auc(selector.fit(table, y).path_.columns)

    def theirs():
        options = {"scoring": "roc_auc", "cv": folds, "n_jobs": jobs, "n_features_to_select": 4}
        selector = SequentialFeatureSelector(RandomForestClassifier(**settings), **options)
        return auc(np.compress(selector.fit(table.to_numpy(), y).support_, table.columns).tolist())

    race("Forward selection of 4 of 10 columns, 5 folds (ROC AUC of the choice)", ours, theirs)


def imputation(study, jobs):
    """Hide a quarter of the known ages, and see how near each imputer gets."""
    steps = make_pipeline(
        *study5.plain_steps(1)[:-1], f.SelectColumns(study5.PLAIN), f.OrdinalCodes()
    )
    table = steps.fit_transform(study.X)
    hidden = np.flatnonzero(table["Age"].is_not_null())[::4]
    ages = table["Age"].to_numpy()[hidden]
    table = table.with_columns(table["Age"].clone().scatter(hidden, None))
    settings = {"n_estimators": 500, "n_jobs": jobs, "random_state": 0}

    def error(filled):
        return metrics.root_mean_squared_error(ages, filled[hidden, table.columns.index("Age")])

    def ours():
        imputer = f.ImputeByModel("Age", wl.ForestRegressor(**settings))
        return error(imputer.fit_transform(table).to_numpy())

    def theirs(**options):
        imputer = impute.IterativeImputer(RandomForestRegressor(**settings), **options)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return error(imputer.fit_transform(table.to_numpy()))

    label = "Imputing by 500 trees, `IterativeImputer`"
    race(f"{label} as it comes (RMSE)", ours, theirs)
    race(f"{label} cut to one fit (RMSE)", ours, lambda: theirs(max_iter=1, skip_complete=True))


def speed(study, jobs):
    print(
        f"\n| Work, n_jobs={jobs} | woodlot, s | scikit-learn, s | Times faster | Ours | Theirs |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    big_forest(study, jobs)
    trials(study, jobs, n_trees=10)
    trials(study, jobs, n_trees=100)
    stepwise(study, jobs)
    imputation(study, jobs)


def steps(study, jobs):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200_000, 10))
    full = pl.DataFrame(values)
    gappy = pl.DataFrame(np.where(rng.random(values.shape) < 0.1, np.nan, values)).fill_nan(None)
    text = pl.DataFrame(rng.choice(list("abcdefghij"), (200_000, 5)))
    few = full[:10_000, :5].with_columns(gappy[:10_000, 0])
    frame = full.to_pandas()
    one_hot = preprocessing.OneHotEncoder(sparse_output=False)
    quartiles = preprocessing.KBinsDiscretizer(4, encode="ordinal", subsample=None)
    pairs = {
        "Median imputation, `SimpleImputer`": (
            lambda: f.Impute().fit_transform(gappy),
            lambda: impute.SimpleImputer(strategy="median").fit_transform(gappy),
        ),
        "Neighbours on 10,000 rows, `KNNImputer`": (
            lambda: f.ImputeByNeighbours("column_0").fit_transform(few),
            lambda: impute.KNNImputer().fit_transform(few),
        ),
        "One-hot, `OneHotEncoder`": (
            lambda: f.OneHot().fit_transform(text),
            lambda: one_hot.fit_transform(text),
        ),
        "Quartile bins, `KBinsDiscretizer`": (
            lambda: f.QuantileBins("column_0", labels=False).fit_transform(full),
            lambda: quartiles.fit_transform(full[:, :1]),
        ),
        "Spearman matrix, pandas": (
            lambda: evaluation.correlations(full, method="spearman"),
            lambda: frame.corr("spearman"),
        ),
        "Confusion matrix, scikit-learn": (
            lambda: evaluation.confusion_matrix(text[:, 0], text[:, 1]),
            lambda: metrics.confusion_matrix(text[:, 0], text[:, 1]),
        ),
    }
    print("\n| Step on 200,000 rows, usual tool | woodlot, s | Usual tool, s | Times faster |")
    print("|---|--:|--:|--:|")
    for label, sides in pairs.items():
        race(label, *(lambda side=side: (side(), None)[1] for side in sides))


def paired_seeds(label, network, X, y, splitter, pool):
    """Print a row for `N_SEEDS` splits. `pool` picks a split's unlabelled rows."""
    runs = []
    for seed, (train, test) in enumerate(splitter.split(X, y)):
        models = {"random": network(pretrain=False), "pretrained": network()}
        options = {"folds": [(train, test)], "random_state": seed, "n_jobs": 1}
        runs.append(
            evaluation.compare(models, X, y, fit_params={"unlabelled": pool(test)}, **options)
        )
    for metric in ("accuracy", "log_loss"):
        values = np.hstack([run.values[metric] for run in runs])
        # The correction for overlap assumes that the test rows are the lesser part; where they
        # are nearly all the rows, the training sets hardly overlap and the plain interval holds.
        share = runs[0].test_share if runs[0].test_share <= 0.5 else 0.0
        result = evaluation.Comparison(runs[0].names, [metric], {metric: values}, share)
        gap, (plain, pretrained) = result.difference("pretrained"), values.mean(axis=1)
        interval = f"{gap.mean:+.3f} ({gap.low:+.3f} to {gap.high:+.3f})"
        cells = [label, evaluation.METRICS[metric].label, f"{plain:.3f}", f"{pretrained:.3f}"]
        print("|", " | ".join([*cells, interval, result.verdicts["pretrained"]]), "|", flush=True)


def pretraining(study, jobs):
    print(
        f"\n| {N_SEEDS} paired seeds | Metric | Random start | Pretrained | Gap (95%) | Verdict |"
    )
    print("|---|---|--:|--:|--:|---|")
    X, y = study4.labelled(study)
    quarters = model_selection.StratifiedShuffleSplit(N_SEEDS, test_size=0.25, random_state=0)
    paired_seeds("Titanic", study4.network, X, y, quarters, lambda test: study.test)

    def network(**options):
        return PretrainedClassifier(Autoencoder(), validation_fraction=0, **options)

    X, y = load_digits(return_X_y=True)
    hundreds = model_selection.StratifiedShuffleSplit(N_SEEDS, train_size=100, random_state=0)
    paired_seeds("Digits, 100 labels", network, X, y, hundreds, lambda test: X[test])


def main():
    parts = {"speed": speed, "steps": steps, "pretraining": pretraining}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    study = Study(arguments.data / "titanic", out=Path())
    with threadpool_limits(arguments.jobs):
        for name in [arguments.only] if arguments.only else parts:
            parts[name](study, arguments.jobs)


if __name__ == "__main__":
    main()
