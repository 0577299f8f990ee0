"""What a pinned model is held to: all that it gives through its documented names."""

from datetime import date

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

import woodlot as wl

METHODS = ["predict", "predict_proba", "transform", "reconstruct", "apply"]
ATTRIBUTES = """
    classes_ threshold_ feature_names_in_ n_features_in_ leaderboard_ proposed_ set_aside_ sources_
    feature_importances_ permutation_importances_ permutation_importances_sd_ oob_score_ cp_table_
    selected_ dropped_ importances_ path_ table_ best_params_ best_score_ losses_ validation_score_
""".split()  # noqa: SIM905
FEATURE_FIELDS = ["name", "sources", "importance", "examples", "coverage", "gain"]


def outputs(model, rows):
    """Return a flat dict of lists of numbers and text. `rows` is None for what predicts nothing."""
    if rows is None:
        return dict(flatten("settings", model))
    found = {name: getattr(model, name)(rows) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "predict_interval"):
        found["interval"] = model.predict_interval(rows, 0.8)
    if hasattr(model, "explain"):
        explanation = model.explain(rows)
        found["explain"] = {"contributions": explanation.table, "base": explanation.base}
    if isinstance(model, wl.AutoClassifier | wl.AutoRegressor):
        found["command"] = pl.concat(wl.workflow.predictions(model, rows))
    parts = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    found["fitted"] = dict(enumerate(map(fitted_attributes, parts)))
    return dict(pair for name, value in found.items() for pair in flatten(name, value))


def fitted_attributes(model):
    found = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    if hasattr(model, "rules"):
        found["rules"] = model.rules()
    if isinstance(model, wl.features.Step | wl.FeatureMiner):
        found["names out"] = model.get_feature_names_out()
    if hasattr(model, "audit_"):
        found["excluded"] = {each.column: each.reason for each in model.audit_.excluded}
        found["kinds"] = {column.name: column.kind for column in model.schema_.columns}
        found["features"] = {
            field: [getattr(each, field) for each in model.features_ if hasattr(each, field)]
            for field in FEATURE_FIELDS
        }
    return found


def flatten(key, value):
    """Yield a key and a list of plain values for each part of `value`."""
    if isinstance(value, pl.DataFrame):
        yield f"{key} columns", value.columns
        value = value.with_columns(pl.selectors.temporal().cast(pl.String)).to_dict()
    elif isinstance(value, BaseEstimator):
        yield f"{key} class", [type(value).__name__]
        value = value.get_params(deep=False)
    elif hasattr(value, "table"):
        yield from flatten(key, value.table)
        return
    elif hasattr(value, "low"):
        value = [value.mean, value.sd, value.low, value.high]
    if isinstance(value, dict):
        for name, part in value.items():
            yield from flatten(f"{key}/{name}", part)
    else:
        yield key, plain(value)


def plain(value):
    if isinstance(value, np.ndarray | np.generic):
        value = value.T.tolist()
    if isinstance(value, list | tuple | pl.Series):
        return [item for part in value for item in plain(part)]
    if isinstance(value, BaseEstimator):
        return [type(value).__name__]
    return [str(value) if isinstance(value, date) else value]
