"""Fit AutoGluon's default preset for at most 60 s. Called by peers.py, in another environment."""

import sys
import time

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor

folder, target, task = sys.argv[1:]
train, test = (pd.read_csv(f"{folder}/{name}.csv") for name in ("train", "test"))
metric = "root_mean_squared_error" if task == "regression" else "log_loss"
started = time.perf_counter()
predictor = TabularPredictor(target, task, metric, path=f"{folder}/models", verbosity=0)
predictor.fit(train, time_limit=60)
outcome = {"seconds": time.perf_counter() - started}
if task == "regression":
    outcome |= {"outputs": predictor.predict(test).to_numpy(), "truth": test[target].to_numpy()}
else:
    proba = predictor.predict_proba(test)
    outcome |= {
        "outputs": proba.to_numpy(),
        "classes": [str(label) for label in proba.columns],
        "truth": [str(label) for label in test[target]],
    }
np.savez(f"{folder}/outcome.npz", **outcome)
