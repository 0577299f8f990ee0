"""Which learners try a table, in which order and with what settings. No search: shape decides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from woodlot.blend.bagged import try_forest, try_tree
from woodlot.blend.boosted import try_boosting
from woodlot.blend.external import check_extra_members, try_external
from woodlot.blend.gaussian_process import ProcessSettings, try_process
from woodlot.blend.linear import try_linear
from woodlot.blend.network import NetworkSettings, try_network
from woodlot.blend.problem import OutOfFold, Problem
from woodlot.errors import WoodlotError
from woodlot.export.portable import MAX_NODES, Portable
from woodlot.runtime.layers import LinkName
from woodlot.trees.boosting.booster import Settings

ModelChoice = Literal["auto", "forest", "tree"]
Effort = Literal["normal", "high"]

_SKEWED = 0.5
_MAX_CLASSES_TO_BOOST = 50


@dataclass(frozen=True)
class Learner:
    """A way to fit a member. `time_share` is of the time that the learners before it have left."""

    name: str
    fit: Callable[[Problem], OutOfFold]
    time_share: float = 1.0
    suits: Callable[[Problem], bool] = lambda problem: True
    is_extra: bool = False
    """Whether the user gave it."""
    kind: Literal["booster", "linear", "other"] = "other"
    """A portable model has no others: they hold training rows, or are slow in a database."""
    averages_repeats: bool = False
    """Whether it is the mean of its folds' models, and so gains from repeated cross-validation."""


class Lineup(NamedTuple):
    """Learners that each build on those before, and further ones that need only the first kind."""

    in_turn: list[Learner]
    side_by_side: list[Learner]


@dataclass(frozen=True)
class BlendSettings:
    """What the user asked to be fitted."""

    model: ModelChoice = "auto"
    effort: Effort = "normal"
    extra_members: Mapping[str, Any] | None = None
    portable: Portable | None = None

    def check(self, has_classes: bool) -> None:
        """Refuse settings that do not exist, or do not go together."""
        if self.model not in get_args(ModelChoice):
            raise WoodlotError(f"There is no model {self.model!r}. Choose auto, forest or tree.")
        if self.effort not in get_args(Effort):
            raise WoodlotError(f"There is no effort {self.effort!r}. Choose normal or high.")
        if self.model != "auto" and (self.effort == "high" or self.extra_members):
            raise WoodlotError(
                f"High effort and extra members are for the blend, and not a lone {self.model}."
            )
        if self.portable and (self.model == "forest" or self.extra_members):
            raise WoodlotError(
                "A portable model has neither a forest nor extra members. A forest can be "
                "exported as it is: leave out portable."
            )
        if self.extra_members is not None:
            taken = ["blend", *(one.name for one in (*BLEND_LEARNERS, *HIGH_EFFORT_LEARNERS))]
            check_extra_members(self.extra_members, taken, has_classes)

    def lineup(self, problem: Problem) -> Lineup:
        """Return the learners that suit `problem`."""
        if self.model == "tree":
            return Lineup([Learner("tree", try_tree)], [])
        if self.model == "forest":
            n_rows = len(problem.rows.y)
            n_trees = 400 if n_rows < 20_000 else 200 if n_rows < 200_000 else 100
            return Lineup([Learner("forest", lambda p: try_forest(p, n_trees, tune=True))], [])
        extra = [
            Learner(name, partial(try_external, name=name, estimator=estimator), is_extra=True)
            for name, estimator in (self.extra_members or {}).items()
        ]
        kinds = [*BLEND_LEARNERS, *extra], HIGH_EFFORT_LEARNERS if self.effort == "high" else []
        lineup = Lineup(*([one for one in learners if one.suits(problem)] for learners in kinds))
        return lineup if self.portable is None else _compact(lineup, MAX_NODES[self.portable])


def _compact(lineup: Lineup, max_nodes: int) -> Lineup:
    """Keep the linear members and the boosters, which share `max_nodes`."""
    n_boosters = sum(one.kind == "booster" for learners in lineup for one in learners)

    def limited(learner: Learner) -> Learner:
        share = max_nodes // max(n_boosters, 1)
        return replace(
            learner,
            fit=lambda problem: learner.fit(replace(problem, max_nodes=share)),
            averages_repeats=False,
        )

    return Lineup(*([limited(one) for one in kind if one.kind != "other"] for kind in lineup))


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
        noise_gain=2.0 if problem.n_classes else 0.0,
    )


def _plain(problem: Problem) -> Settings:
    """Blind to target encodings, which crowd out the others; so its errors are its own."""
    return replace(_greedy(problem), learning_rate=0.12, left_out=problem.from_target)


def _thorough(problem: Problem) -> Settings:
    """Small steps on all the rows and few of the columns, so that weak columns get their turn."""
    return replace(
        _random(problem), learning_rate=0.06, row_share=1.0, column_share=0.35, l2=1.0, noise_gain=0
    )


def _thorough_raw(problem: Problem) -> Settings:
    return replace(_thorough(problem), column_share=0.5, left_out=problem.mined)


def _thorough_greedy(problem: Problem) -> Settings:
    greedy = _greedy(problem)
    return replace(greedy, learning_rate=0.05, row_share=min(2.5 * greedy.row_share, 1.0), l2=0.5)


def _raw(problem: Problem) -> Settings:
    """Blind to the mined features, which were chosen on these same rows and so look too good."""
    return replace(_random(problem), left_out=problem.mined)


def _has_raw_and_mined(problem: Problem) -> bool:
    return 0 < len(problem.mined) < len(problem.n_levels)


def _boosting(
    name: str,
    settings: Callable[[Problem], Settings],
    suits: Callable[[Problem], bool] = lambda problem: True,
    link: LinkName = "identity",
    spares_trees: bool = True,
) -> Learner:
    def fit(problem: Problem) -> OutOfFold:
        return try_boosting(problem, settings(problem), link, spares_trees)

    return Learner(
        name,
        fit,
        0.5,
        lambda problem: _boosts(problem) and suits(problem),
        kind="booster",
        averages_repeats=not spares_trees,
    )


def _try_refitted(problem: Problem) -> OutOfFold:
    """Where there is little noise, all the rows help more than the variety of folds does."""
    return try_boosting(problem, _thorough(problem), spares_trees=False, n_refits=6)


def _try_raw_process(problem: Problem) -> OutOfFold:
    """Mined features repeat their sources, which bends the distances between rows."""
    importances = problem.importances
    if importances is not None:
        importances = importances.copy()
        importances[list(problem.mined)] = 0
    settings = ProcessSettings(n_steps=150, batch_rows=400, cell_rows=1_800)
    raw = replace(problem, importances=importances)
    return try_process(raw, settings, _log_target_suits(problem))


def _process(
    name: str, suits: Callable[[Problem], bool], may_log: bool = True, **settings: Any
) -> Learner:
    def fit(problem: Problem) -> OutOfFold:
        log_link = may_log and _log_target_suits(problem)
        return try_process(problem, ProcessSettings(**settings), log_link)

    return Learner(name, fit, 0.6, lambda problem: _boosts(problem) and suits(problem))


def _network(name: str, **settings: Any) -> Learner:
    def fit(problem: Problem) -> OutOfFold:
        return try_network(problem, NetworkSettings(**settings), _log_target_suits(problem))

    # It keeps the folds' networks, and going forward in time none has seen the latest rows.
    return Learner(name, fit, suits=lambda problem: not problem.forward, averages_repeats=True)


BLEND_LEARNERS = [
    Learner(
        "forest",
        lambda p: try_forest(p, _n_trees(p)),
        0.25,
        lambda p: not (p.is_small and _boosts(p)),
    ),
    _boosting("boosted trees", _greedy),
    Learner("linear", lambda p: try_linear(p, _log_target_suits(p)), 0.5, kind="linear"),
    Learner(
        "linear with trend",
        lambda p: try_linear(p, trend=True),
        0.5,
        lambda p: p.forward,
        kind="linear",
    ),
    _boosting("boosted extra trees", _random, lambda p: p.is_small),
    _boosting("boosted log trees", _plain, _log_link_suits, "log"),
    _process("Gaussian process", lambda p: p.is_small and p.n_classes != 2),
    _boosting("boosted raw trees", _raw, lambda p: p.is_small and _has_raw_and_mined(p)),
    Learner(
        "extra trees",
        lambda p: try_forest(p, 100, random_cuts=True),
        0.5,
        lambda p: p.is_small and p.n_classes != 2 and len(p.rows.y) <= 20_000,
    ),
]

# The dearest come early, so that threads and workers finish together.
HIGH_EFFORT_LEARNERS = [
    _process(
        "fine Gaussian process",
        lambda p: p.n_classes != 2 and len(p.rows.y) <= 100_000,
        n_steps=200,
        batch_rows=500,
        cell_rows=1_800,
    ),
    _network(
        "network", hidden_layers=(128, 128), learning_rate=0.005, weight_decay=0.2, max_steps=6_000
    ),
    Learner(
        "raw Gaussian process",
        _try_raw_process,
        suits=lambda p: p.is_small and not p.n_classes and _has_raw_and_mined(p),
    ),
    _process(
        "unlogged Gaussian process",
        lambda p: p.is_small and _log_target_suits(p),
        may_log=False,
        n_steps=100,
    ),
    _network(
        "sparse network",
        hidden_layers=(64, 64, 64),
        n_segments=4,
        weight_decay=0.03,
        lasso=0.3,
        focus=0.4,
    ),
    _network("smooth network", n_segments=1, lasso=0.1, focus=0.6),
    _boosting("slowly boosted extra trees", _thorough, spares_trees=False),
    Learner(
        "refitted extra trees",
        _try_refitted,
        suits=lambda p: p.is_small and _boosts(p) and not p.forward,
    ),
    _boosting("slowly boosted raw trees", _thorough_raw, _has_raw_and_mined, spares_trees=False),
    _boosting("slowly boosted trees", _thorough_greedy, spares_trees=False),
    _boosting("boosted root trees", _plain, _log_link_suits, "root"),
]
