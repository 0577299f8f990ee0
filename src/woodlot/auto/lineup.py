"""Which learners try a table, in which order and with what settings. No search: shape decides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from woodlot.models import similarity
from woodlot.models.bagged import try_forest, try_tree
from woodlot.models.boosted import try_boosting
from woodlot.models.linear import try_linear
from woodlot.models.training import Abandoned, Problem, Trial

ModelChoice = Literal["auto", "forest", "tree"]

_SKEWED = 1.0
_MAX_CLASSES_TO_BOOST = 50


@dataclass(frozen=True)
class Entry:
    """A learner. `fit` also gets the trials before it; `time_share` is of the time then left."""

    name: str
    fit: Callable[[Problem, Mapping[str, Trial]], Trial]
    time_share: float = 1.0


def lineup(model: ModelChoice, problem: Problem) -> list[Entry]:
    """Return the learners for `model`. The first is the one whose importances are shown."""
    n_rows = len(problem.rows.y)
    if model == "tree":
        return [Entry("tree", lambda p, _: try_tree(p))]
    if model == "forest":
        n_trees = 400 if n_rows < 20_000 else 200 if n_rows < 200_000 else 100
        return [Entry("forest", lambda p, _: try_forest(p, n_trees, tune=True))]
    logs = _log_link_suits(problem)
    positive = logs and bool(problem.rows.y.min() > 0)
    n_trees = 200 if n_rows < 5_000 else 100 if n_rows < 50_000 else 60
    entries = [Entry("forest", lambda p, _: try_forest(p, n_trees), 0.25)]
    if problem.n_classes <= _MAX_CLASSES_TO_BOOST:
        entries.append(Entry("boosted trees", lambda p, _: try_boosting(p, *_deep(p)), 0.7))
    entries.append(Entry("linear", lambda p, _: try_linear(p, positive), 0.5))
    if n_rows <= similarity.MAX_ROWS:
        entries.append(Entry("similarity", lambda p, seen: _try_similarity(p, seen, positive), 0.5))
    if problem.n_classes <= 2 and (logs or len(problem.folds) > 1):
        name = "boosted trees, log scale" if logs else "boosted trees, shallow"
        entries.append(Entry(name, lambda p, _: try_boosting(p, *_shallow(p), log_link=logs)))
    return entries


def _log_link_suits(problem: Problem) -> bool:
    """Amounts with a long right tail, such as prices and counts, tend to change by factors."""
    y = problem.rows.y
    if problem.n_classes or y.min() < 0 or not y.std():
        return False
    return bool(np.mean(((y - y.mean()) / y.std()) ** 3) > _SKEWED)


def _try_similarity(problem: Problem, seen: Mapping[str, Trial], log_link: bool) -> Trial:
    guide = seen.get("boosted trees", seen["forest"]).importances
    if guide is None or not len(guide):
        raise Abandoned
    return similarity.try_similarity(problem, guide.mean(axis=0), log_link)


def _deep(problem: Problem) -> tuple[dict[str, Any], int]:
    n_rows = len(problem.rows.y)
    settings = {
        "num_leaves": int(np.clip(n_rows**0.5 / 3, 8, 127)),
        "learning_rate": 0.07 if n_rows < 50_000 else 0.12,
        "feature_fraction": 0.4 if len(problem.n_levels) > 8 else 0.8,
        "min_data_in_leaf": int(np.clip(n_rows // 1000, 3, 40)),
        "lambda_l2": 3.0,
        "max_cat_to_onehot": 1 << 20,
    }
    return settings, 600 if problem.n_classes <= 2 else max(1200 // problem.n_classes, 50)


def _shallow(problem: Problem) -> tuple[dict[str, Any], int]:
    settings, rounds = _deep(problem)
    return settings | {
        "num_leaves": max(settings["num_leaves"] // 3, 4),
        "learning_rate": 0.12,
        "max_cat_to_onehot": 32,
        "min_data_per_group": 10,
        "cat_smooth": 20,
    }, rounds
