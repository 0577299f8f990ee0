"""Other tools at their defaults. Each returns its loss and the seconds that its fit took."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from suite import loss


def _fit_and_score(model, frame, table, train, test):
    features, y = frame.drop(columns=table.target), frame[table.target]
    started = time.perf_counter()
    model.fit(features.iloc[train], y.iloc[train])
    seconds = time.perf_counter() - started
    if table.task == "regression":
        return loss(model.predict(features.iloc[test]), None, y.iloc[test]), seconds
    return loss(model.predict_proba(features.iloc[test]), model.classes_, y.iloc[test]), seconds


def run_skrub(system, table, train, test, args):
    from skrub import tabular_pipeline

    model = tabular_pipeline("regressor" if table.task == "regression" else "classifier")
    return _fit_and_score(model, table.as_pandas(), table, train, test)


def run_catboost(system, table, train, test, args):
    from catboost import CatBoostClassifier, CatBoostRegressor

    frame = table.as_pandas()
    text = list(frame.drop(columns=table.target).select_dtypes(exclude="number"))
    frame[text] = frame[text].astype(object).fillna("missing").astype(str).astype(object)
    kind = CatBoostRegressor if table.task == "regression" else CatBoostClassifier
    model = kind(cat_features=text, verbose=False, allow_writing_files=False)
    return _fit_and_score(model, frame, table, train, test)


def run_autogluon(system, table, train, test, args):
    """AutoGluon pins other versions of our libraries, so it runs in an environment of its own."""
    frame = table.as_pandas()
    script = Path(__file__).with_name("autogluon_fit.py")
    with tempfile.TemporaryDirectory() as folder:
        frame.iloc[train].to_csv(f"{folder}/train.csv", index=False)
        frame.iloc[test].to_csv(f"{folder}/test.csv", index=False)
        python = args.autogluon_python or sys.executable
        subprocess.run([python, script, folder, table.target, table.task], check=True)
        with np.load(f"{folder}/outcome.npz") as outcome:
            classes = None if table.task == "regression" else outcome["classes"]
            return loss(outcome["outputs"], classes, outcome["truth"]), float(outcome["seconds"])


PEERS = {"skrub": run_skrub, "catboost": run_catboost, "autogluon": run_autogluon}
