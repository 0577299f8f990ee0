"""Which learners try a table, in which order and with what settings. No search: shape decides."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from woodlot.blend import similarity
from woodlot.blend.bagged import try_forest, try_tree
from woodlot.blend.boosted import try_boosting
from woodlot.blend.linear import try_linear
from woodlot.blend.problem import OutOfFold, Problem
from woodlot.trees.boosting.booster import Settings

ModelChoice = Literal["auto", "forest", "tree"]

_SKEWED = 0.5
_MAX_CLASSES_TO_BOOST = 50


@dataclass(frozen=True)
class Learner:
    """A way to fit a member. `time_share` is of the time that the learners before it have left."""

    name: str
    fit: Callable[[Problem], OutOfFold]
    time_share: float = 1.0
    suits: Callable[[Problem], bool] = lambda problem: True


def lineup(model: ModelChoice, problem: Problem) -> list[Learner]:
    """Return the learners for `model`. The first is the one whose importances are shown."""
    if model == "tree":
        return [Learner("tree", try_tree)]
    if model == "forest":
        n_rows = len(problem.rows.y)
        n_trees = 400 if n_rows < 20_000 else 200 if n_rows < 200_000 else 100
        return [Learner("forest", lambda p: try_forest(p, n_trees, tune=True))]
    return [learner for learner in BLEND_LEARNERS if learner.suits(problem)]


def _n_trees(problem: Problem) -> int:
    n_rows = len(problem.rows.y)
    return 200 if n_rows < 5_000 else 100 if n_rows < 50_000 else 60


def _boosts(problem: Problem) -> bool:
    return problem.n_classes <= _MAX_CLASSES_TO_BOOST


def _log_target_suits(problem: Problem) -> bool:
    return _log_link_suits(problem) and bool(problem.rows.y.min() > 0)


def _log_link_suits(problem: Problem) -> bool:
    """Amounts with a long right tail, such as prices and counts, tend to change by factors."""
    y = problem.rows.y
    if problem.n_classes or y.min() < 0 or not y.std():
        return False
    if not all(y[train].any() for train, _ in problem.folds):
        return False  # Nothing but zeros has no logarithm.
    return bool(np.mean(((y - y.mean()) / y.std()) ** 3) > _SKEWED)


def _greedy(problem: Problem) -> Settings:
    """In a small table, levels split off one at a time."""
    n_rows, n_columns = problem.rows.matrix.shape
    return Settings(
        learning_rate=0.08 if problem.is_small else 0.12,
        max_leaves=int(np.clip(n_rows**0.5 / 5, 8, 127)),
        min_leaf=int(np.clip(n_rows // 2000, 3, 40)),
        l2=3.0,
        row_share=min(0.8, 45 / n_rows**0.5 if problem.is_small else 0.2),
        column_share=float(np.clip(6 / n_columns, 0.3, 1.0)),
        group_penalty=np.inf if problem.is_small else 1.2,
    )


def _random(problem: Problem) -> Settings:
    """Random thresholds give a smoother fit, and levels split in groups."""
    greedy = _greedy(problem)
    return replace(
        greedy,
        learning_rate=0.12,
        max_leaves=greedy.max_leaves * 3 // 2,
        column_share=max(greedy.column_share, 0.6),
        random_cuts=True,
        group_penalty=1.2,
    )


def _plain(problem: Problem) -> Settings:
    """Blind to target encodings, which crowd out the others; so its errors are its own."""
    return replace(_greedy(problem), learning_rate=0.12, left_out=problem.from_target)


BLEND_LEARNERS = [
    Learner("forest", lambda p: try_forest(p, _n_trees(p)), 0.25),
    Learner("boosted trees", lambda p: try_boosting(p, _greedy(p)), 0.7, _boosts),
    Learner("linear", lambda p: try_linear(p, _log_target_suits(p)), 0.5),
    Learner("linear with trend", lambda p: try_linear(p, trend=True), 0.5, lambda p: p.forward),
    Learner(
        "similarity",
        lambda p: similarity.try_similarity(p, _log_target_suits(p)),
        0.5,
        lambda p: len(p.rows.y) <= similarity.MAX_ROWS,
    ),
    Learner(
        "extra trees",
        lambda p: try_forest(p, _n_trees(p), random_cuts=True),
        0.3,
        lambda p: p.is_small and not p.n_classes,
    ),
    Learner(
        "boosted extra trees",
        lambda p: try_boosting(p, _random(p)),
        0.7,
        lambda p: p.is_small and _boosts(p),
    ),
    Learner(
        "boosted log trees",
        lambda p: try_boosting(p, _plain(p), "log"),
        0.7,
        _log_link_suits,
    ),
    Learner(
        "boosted root trees",
        lambda p: try_boosting(p, _plain(p), "root"),
        suits=lambda p: p.is_small and _log_link_suits(p),
    ),
]
