"""What drives a run's model: importances, mined features, effects and a small tree."""

from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from woodlot.arrays import Floats
from woodlot.auto.effects import Effect, model_effects
from woodlot.auto.estimators import AutoModel
from woodlot.data.tabulation import sample_rows
from woodlot.evaluation.labels import show
from woodlot.evaluation.metrics import METRICS, Scored
from woodlot.models.tree import TreeClassifier, TreeRegressor
from woodlot.report.content import Bar, Discovery, Sketch
from woodlot.report.outline import outline
from woodlot.report.wording import named, percent

N_EFFECTS = 6
SKETCH_DEPTH = 3
SKETCH_ROWS = 3_000
SKETCH_LEVELS = 30
MAX_DISCOVERIES = 90
_SKETCH_SETTINGS: dict[str, Any] = {
    "max_depth": SKETCH_DEPTH,
    "min_samples_leaf": 0.01,
    "cp": 0.002,
    "random_state": 0,
}


def feature_bars(model: AutoModel) -> list[Bar]:
    """Return the features by importance."""
    mined = {feature.name for feature in model.miner_.features_}
    return [Bar(each.name, each.importance, each.name in mined) for each in model.features_]


def column_bars(model: AutoModel) -> list[Bar]:
    """Return the source columns by importance. A feature's is shared among its sources."""
    totals = model.importance_by_column()
    return sorted((Bar(*item) for item in totals.items()), key=lambda bar: -bar.share)


def discoveries(model: AutoModel) -> list[Discovery]:
    """Return the mined features with their evidence, the largest gain first."""
    return [
        Discovery(
            feature.name,
            tuple(feature.sources),
            [(show(raw), show(made)) for raw, made in feature.examples],
            feature.coverage,
            feature.gain,
            feature.mined,
        )
        for feature in model.miner_.features_[:MAX_DISCOVERIES]
    ]


def effects(model: AutoModel, features: pl.DataFrame) -> list[Effect]:
    """Return how the prediction moves with each of the most important features."""
    top = [each.name for each in model.features_[:N_EFFECTS] if each.importance > 0]
    return model_effects(model, features, top)


def sketch(model: AutoModel, features: pl.DataFrame) -> Sketch | None:
    """Fit a small tree to the model's own predictions, and say how closely it follows them."""
    rows = features[sample_rows(features.height, SKETCH_ROWS)]
    readable = pl.DataFrame(
        [each for each in rows if each.dtype != pl.String or each.n_unique() <= SKETCH_LEVELS]
    )
    if not readable.width:
        return None
    outputs = model.outputs_from_features(rows)
    imitate = _sketch_of_classes if model.task_ == "multiclass" else _sketch_of_one_output
    return imitate(model, readable, outputs)


def _sketch_of_classes(model: AutoModel, rows: pl.DataFrame, outputs: Floats) -> Sketch:
    # As text, since a tree takes no class such as 2.5.
    labels = model.classes_.astype(str)[model.decide(outputs)]
    tree = TreeClassifier(**_SKETCH_SETTINGS).fit(rows, labels)
    caption = Markup(
        "Each box shows the class that the model most often predicts there. The tree picks the "
        "model's class for <b>{}</b> of the training rows."
    ).format(percent(tree.score(rows, labels)))
    return Sketch(outline(tree, SKETCH_DEPTH), caption)


def _sketch_of_one_output(model: AutoModel, rows: pl.DataFrame, outputs: Floats) -> Sketch:
    is_binary, target = model.task_ == "binary", named(model.target_.name)
    followed = outputs[:, model.positive_ if is_binary else 0]
    tree = TreeRegressor(**_SKETCH_SETTINGS).fit(rows, followed)
    imitated = tree.predict(rows)
    explained = np.nan_to_num(METRICS["r2"].score(Scored(followed, imitated)), nan=1.0)
    shown, agrees = Markup("predicted {}").format(target), Markup()
    if is_binary:
        positive = named(model.classes_[model.positive_])
        shown = Markup("probability of {} = {}").format(target, positive)
        same = percent(np.mean((imitated > model.threshold_) == (followed > model.threshold_)))
        agrees = Markup(", and picks the model's class for <b>{}</b> of them").format(same)
    caption = Markup(
        "Each box shows the model's mean {}. The tree accounts for <b>{}</b> of the variance in "
        "the model's predictions for the training rows{}."
    ).format(shown, percent(explained), agrees)
    return Sketch(outline(tree, SKETCH_DEPTH, in_percent=is_binary), caption)
