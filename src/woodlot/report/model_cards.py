"""The parts of the page about the model and its data: importances, features, effects, columns."""

import platform
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from woodlot.audit.profile import ColumnProfile, profile
from woodlot.auto.effects import model_effects
from woodlot.data.privacy import MIN_ROWS, RARE, generalised, in_common_rows, is_common
from woodlot.data.tabulation import sample_rows
from woodlot.display import percent
from woodlot.errors import no_notices
from woodlot.models.tree import TreeClassifier, TreeRegressor
from woodlot.report.markup import chart, parts
from woodlot.report.model_plots import draw_effect
from woodlot.report.outline import outline
from woodlot.report.run import Run
from woodlot.report.summary import mining_note
from woodlot.report.wording import bold, named, phrase

_N_EFFECTS = 6
_MAX_NOTICES = 200
_LIBRARIES = ("woodlot", "polars", "numpy", "numba", "scikit-learn")
_TREE_ROWS = 3_000
_TREE_LEVELS = 30
_TREE_DEPTH = 3


def importances(run: Run) -> Iterator[Markup]:
    """The importance of each feature, and of each source column."""
    model, made = run.model, {feature.name for feature in run.model.miner_.features_}
    caption = "Shares of the rise in the model's loss on held-out rows when a column is shuffled."
    bars = parts.bars([(each.name, each.importance) for each in model.features_], made)
    yield parts.card("Importance by feature", caption, bars, "half")
    if made:
        caption = "The same, for each column together with all that was mined from it."
        bars = parts.bars(list(run.importance.items()), ())
        yield parts.card("Importance by source column", caption, bars, "half")


def mined(run: Run) -> Iterator[Markup]:
    """The mined features with their evidence, the largest gain first."""
    cards = [parts.feature_card(feature) for feature in run.model.miner_.features_[:90]]
    caption = " The cut in loss on each card was measured during the search." if cards else ""
    yield parts.gallery("Mined features", mining_note(run) + caption, cards)


def effects(run: Run) -> Iterator[Markup]:
    """The partial dependence on each of the most important features."""
    top = [each.name for each in run.model.features_[:_N_EFFECTS] if each.importance > 0]
    cards = []
    for effect in model_effects(run.model, run.features, top, run.class_names):
        if effect.has_levels:
            kept = [is_common(level, run.features[effect.feature]) for level in effect.values]
            values = list(compress(effect.values, kept))
            effect = replace(effect, values=values, means=effect.means[:, kept])
        if not effect.values:
            continue
        output = named(effect.outputs[0]) if len(effect.outputs) == 1 else "the classes that move"
        caption = phrase("Probability of {}" if effect.is_probability else "Predicted {}", output)
        draw = partial(draw_effect, effect, titled=False)
        cards.append(chart(named(effect.feature), caption, draw))
    if cards:
        text = (
            "Partial dependence: the mean prediction when one feature is set to each value and all "
            "others are left as they are. This describes the model, and is no proof of cause."
        )
        yield parts.gallery("How the prediction moves", text, cards)


def tree(run: Run) -> Iterator[Markup]:
    """A surrogate tree, fitted to the model's own predictions, and how closely it follows them."""
    model, rows = run.model, run.features[sample_rows(run.features.height, _TREE_ROWS)]
    outputs, target = model.outputs_from_features(rows), named(model.target_.name)
    shareable = (
        each.set(~in_common_rows(each), RARE) if each.dtype == pl.String else each for each in rows
    )
    rows = pl.DataFrame(
        [each for each in shareable if each.dtype != pl.String or each.n_unique() <= _TREE_LEVELS]
    )
    settings: dict[str, Any] = {"max_depth": _TREE_DEPTH, "cp": 0.002, "random_state": 0}
    settings["min_samples_leaf"] = max(MIN_ROWS, rows.height // 100)
    if not rows.width:
        return
    if model.task_ == "multiclass":
        followed = np.array(run.class_names)[model.decide(outputs)]
        surrogate, shown = TreeClassifier(**settings), phrase("commonest prediction")
        fidelity = "picks the model's class for {} of the training rows"
    else:
        followed = outputs[:, model.positive_ if model.task_ == "binary" else 0]
        surrogate, shown = TreeRegressor(**settings), phrase("mean predicted {}", target)
        fidelity = "accounts for {} of the variance in the model's predictions on training rows"
    if model.task_ == "binary":
        shown = phrase("mean probability of {} = {}", target, named(run.positive))
    with no_notices():
        share = bold(percent(np.nan_to_num(surrogate.fit(rows, followed).score(rows, followed))))
    caption = phrase("Each box shows the model's {}. The tree {}.", shown, phrase(fidelity, share))
    root = outline(surrogate, _TREE_DEPTH, in_percent=model.task_ == "binary")
    yield parts.card("The model as a small tree", caption, parts.tree(root))


def columns(run: Run) -> Iterator[Markup]:
    """A profile of the target, and then of the columns by their association with it."""
    dataset = run.mined
    target = dataset.labels if dataset.target.classes is None else dataset.labels.cast(pl.String)
    with no_notices():
        profiles = profile(None, dataset.table, dataset.target)
        profiles.sort(key=lambda each: -(each.association or 0))
        shown = [_shareable(profile(None, target.to_frame())[0], target)]
    shown += [_shareable(each, dataset.table[each.name]) for each in profiles]
    roles = {
        each.column: "parts only" if each.column in run.importance else "left out"
        for each in run.excluded
    }
    roles |= dict.fromkeys(run.model.audit_.suspects, "suspect") | {target.name: "target"}
    caption = (
        "The training rows. Association runs from 0, for none, to 1, for a column that gives the "
        "target. Values that fewer than five rows hold are left out or rounded, so a range runs "
        "from about the fifth smallest value to the fifth largest."
    )
    table = parts.columns(shown, roles)
    yield parts.card("", caption, table)


def notices(run: Run) -> Iterator[Markup]:
    """What was skipped or assumed while reading and fitting."""
    if run.notices:
        yield parts.notices(run.shareable_notices[:_MAX_NOTICES])


def command(run: Run) -> Iterator[Markup]:
    """The command, seed and versions that repeat the run."""
    settings = {"seed": run.seed, "Python": platform.python_version()}
    yield parts.command(run.command, settings | {name: version(name) for name in _LIBRARIES})


def _shareable(found: ColumnProfile, column: pl.Series) -> ColumnProfile:
    levels = [(level, count) for level, count in found.levels if count >= MIN_ROWS]
    has_range = found.quantiles and found.n_distinct >= MIN_ROWS
    quantiles = generalised(found.quantiles, column) if has_range else []
    return replace(found, levels=levels, quantiles=quantiles)
