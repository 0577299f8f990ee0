"""Boosted trees: LightGBM fits them, and the engine stores and runs them."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.blend.problem import OutOfFold, Problem, Rows, class_link
from woodlot.budget import Cost
from woodlot.parallel import map_threads, thread_count
from woodlot.runtime.layers import LinkName, Trees, apply_link, linked
from woodlot.trees import Ensemble, Tree

_ROUNDS_A_CHECK = 10
_MIN_IMPROVEMENT = 2e-4
# All the rows bear somewhat more rounds than a fold's do.
_REFIT_ROUNDS = 1.2


def try_boosting(
    problem: Problem, settings: Mapping[str, Any], max_rounds: int, link: LinkName = "identity"
) -> OutOfFold:
    """Boost on every fold in step, until the pooled held-out loss stops falling.

    One stopping point for all folds flatters the held-out predictions less than one each. `link`
    is the scale on which the trees add up, for amounts.
    """
    objective = _Objective.of(problem, link)
    params = _params(problem, objective) | dict(settings)
    whole = objective.dataset(problem.rows, problem.n_levels, params)
    runs = [
        _Run(whole.subset(train), whole.subset(test), params | {"seed": problem.seed + index})
        for index, (train, test) in enumerate(problem.folds)
    ]
    # A large table's one booster has seen nearly every row, unless it lacks just the latest.
    refits = problem.is_small or (problem.forward and not problem.more_rows)
    rounds, held_out, seconds_to_finish = _boost(runs, problem, objective, max_rounds, refits)
    gains = np.array([run.booster.feature_importance("gain", rounds) for run in runs])

    def finish() -> Trees:
        if not refits:
            return objective.convert(runs[0].booster, rounds, problem.n_levels)
        import lightgbm

        booster = lightgbm.train(params, whole, round(_REFIT_ROUNDS * rounds))
        return objective.convert(booster, None, problem.n_levels)

    if problem.more_rows:
        model, held_out = _boost_further(finish(), held_out, problem, objective, params, max_rounds)
        return OutOfFold(held_out, lambda: linked(objective.link, model), gains)
    return OutOfFold(held_out, lambda: linked(objective.link, finish()), gains, seconds_to_finish)


@dataclass(frozen=True)
class _Objective:
    """LightGBM holds labels as float32, so amounts go in as (y - centre) / scale."""

    name: str
    link: LinkName
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, problem: Problem, link: LinkName) -> "_Objective":
        if problem.n_classes:
            name = "binary" if problem.n_classes == 2 else "multiclass"
            return cls(name, class_link(problem.n_classes))
        y = problem.rows.y
        if link == "log":
            # Unlike a logged target, this fits the mean itself and accepts zeros.
            return cls("tweedie", "log", 0.0, float(y.mean()))
        name = "l1" if problem.absolute_error else "l2"
        y = np.sqrt(y) if link == "root" else y
        return cls(name, link, float(y.mean()), float(y.std()) or 1.0)

    def dataset(self, rows: Rows, n_levels: NDArray[Any], params: Any, **extra: Any) -> Any:
        import lightgbm

        return lightgbm.Dataset(
            rows.matrix,
            ((np.sqrt(rows.y) if self.link == "root" else rows.y) - self.centre) / self.scale,
            weight=rows.weights if np.ptp(rows.weights) else None,
            categorical_feature=np.flatnonzero(n_levels).tolist(),
            params=params,
            **extra,
        ).construct()

    def prediction(self, output: Floats) -> Floats:
        """Turn LightGBM's output into probabilities or amounts."""
        if self.link == "logit":
            return np.column_stack([1 - output, output])
        scaled = output.reshape(len(output), -1) * self.scale + self.centre
        return apply_link(scaled, "root") if self.link == "root" else scaled

    def raw_terms(self) -> tuple[float, float]:
        """Return a and b such that our raw score is a * LightGBM's + b."""
        return (1.0, float(np.log(self.scale))) if self.link == "log" else (self.scale, self.centre)

    def convert(self, booster: Any, rounds: int | None, n_levels: NDArray[Any]) -> Trees:
        factor, offset = self.raw_terms()
        n_scores = booster.num_model_per_iteration()
        trees = list(read_trees(booster.model_to_string(rounds), factor))
        ensembles = [
            Ensemble.from_trees(trees[score::n_scores], n_levels, average=False)
            for score in range(n_scores)
        ]
        return Trees(tuple(ensembles), offset)


class _Run:
    """One booster and the rows that it is watched on."""

    def __init__(self, train: Any, test: Any, params: dict[str, Any]) -> None:
        import lightgbm

        self.booster = lightgbm.Booster(params, train)
        self.booster.add_valid(test, "held out")

    def advance(self, problem: Problem) -> Floats:
        import lightgbm

        # LightGBM's log level belongs to the thread, and is set by any call that reads parameters.
        quiet = {"verbose": -1, "num_threads": self.booster.params["num_threads"]}
        lightgbm.Dataset(np.zeros((1, 1)), params=quiet).construct()
        for _ in range(_ROUNDS_A_CHECK):
            self.booster.update()
            if not problem.budget.left:
                break
        # LightGBM keeps its held-out predictions up to date, but shows them to a metric only.
        outputs = []

        def keep_output(output: Floats, _: Any) -> tuple[str, float, bool]:
            outputs.append(output.copy())
            return "none", 0.0, False

        self.booster.eval_valid(keep_output)
        return outputs[0]


def _params(problem: Problem, objective: _Objective) -> dict[str, Any]:
    return {
        "objective": objective.name,
        "num_class": problem.n_classes if problem.n_classes > 2 else 1,
        "metric": "None",
        "verbose": -1,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "seed": problem.seed,
        # Whole folds share threads better than the parts of one small tree do.
        "num_threads": 1 if problem.is_small else thread_count(problem.n_jobs),
    }


def _boost(
    runs: list[_Run], problem: Problem, objective: _Objective, max_rounds: int, refits: bool = False
) -> tuple[int, Floats, float]:
    """Return the best number of rounds, its held-out predictions, and the seconds to finish."""
    best_loss, best_rounds, best, to_finish = np.inf, 0, np.empty(0), 0.0
    params = runs[0].booster.params
    to_convert_a_round = params["num_leaves"] * params["num_class"] * Cost.CONVERTED_LEAF
    n_turns = -(-len(runs) // thread_count(problem.n_jobs))
    started = time.monotonic()
    for rounds in range(_ROUNDS_A_CHECK, max_rounds + _ROUNDS_A_CHECK, _ROUNDS_A_CHECK):
        outputs = map_threads(lambda run: run.advance(problem), runs, problem.n_jobs)
        held_out = objective.prediction(np.concatenate(outputs))
        loss, spent = problem.loss(held_out), time.monotonic() - started
        to_finish_here = rounds * to_convert_a_round + refits * 1.5 * spent / n_turns
        if loss < best_loss * (1 - _MIN_IMPROVEMENT):
            best_loss, best_rounds, best, to_finish = loss, rounds, held_out, to_finish_here
        elif rounds - best_rounds >= 2 * _ROUNDS_A_CHECK + best_rounds // 10:
            break
        if problem.budget.left < to_finish_here + 2 * spent * _ROUNDS_A_CHECK / rounds:
            break
    return best_rounds, best, to_finish


def _boost_further(
    model: Trees,
    held_out: Floats,
    problem: Problem,
    objective: _Objective,
    params: dict[str, Any],
    max_rounds: int,
) -> tuple[Trees, Floats]:
    """Go on boosting on each further part of a large table, for as long as that helps."""
    factor, offset = objective.raw_terms()
    tested = problem.rows.take(problem.tested)
    rounds_a_part = max(max_rounds // len(problem.more_rows), _ROUNDS_A_CHECK)

    def resumed(rows: Rows, reference: Any = None) -> Any:
        start = ((model.apply(rows.matrix, problem.n_jobs) - offset) / factor).ravel("F")
        return objective.dataset(
            rows, problem.n_levels, params, init_score=start, reference=reference
        )

    part_seconds = 0.0
    for load in problem.more_rows:
        started = time.monotonic()
        if problem.budget.left <= part_seconds:
            break
        rows = load()
        if not np.ptp(rows.y):
            continue
        train = resumed(rows)
        run = _Run(train, resumed(tested, train), params)
        rounds, improved, _ = _boost([run], problem, objective, rounds_a_part)
        if problem.loss(improved) >= problem.loss(held_out):
            break
        more = objective.convert(run.booster, rounds, problem.n_levels)
        pairs = zip(model.ensembles, more.ensembles, strict=True)
        model = Trees(tuple(Ensemble.merge(pair) for pair in pairs), offset)
        held_out = apply_link(model.apply(tested.matrix, problem.n_jobs), objective.link)
        part_seconds = time.monotonic() - started
    return model, held_out


def read_trees(text: str, factor: float) -> Iterator[Tree]:
    """Read LightGBM's text form of a model, with every leaf multiplied by `factor`."""
    for block in text[: text.index("end of trees")].split("\nTree=")[1:]:
        yield _read_tree(dict(line.split("=") for line in block.strip().split("\n")[1:]), factor)


def _read_tree(fields: dict[str, str], factor: float) -> Tree:
    """Splits keep LightGBM's numbers, and the leaves follow them."""

    def numbers(dtype: type, *keys: str, leaves: str = "") -> NDArray[Any]:
        text = " ".join([*(fields[key] for key in keys), leaves * n_leaves])
        return np.fromstring(text, dtype, sep=" ")

    n_leaves = int(fields["num_leaves"])
    left, right = (numbers(np.int32, key, leaves="0 ") for key in ("left_child", "right_child"))
    for children in (left, right):
        children[children < 0] = n_leaves - 2 - children[children < 0]
        children[n_leaves - 1 :] = -1
    threshold = numbers(np.float64, "threshold", leaves="nan ")
    # Bit 0: a category. Bit 1: missing goes left. Bit 3: training saw missing values; where it
    # did not, LightGBM reads them as zero.
    decision = numbers(np.int32, "decision_type", leaves="0 ")
    is_category = (decision & 1) > 0
    missing_left = np.where(decision & 8, (decision & 2) > 0, threshold >= 0) & ~is_category
    left_levels: dict[int, NDArray[Any]] = {}
    if is_category.any():
        bits = np.unpackbits(numbers(np.uint32, "cat_threshold").view(np.uint8), bitorder="little")
        starts = 32 * numbers(np.int64, "cat_boundaries")
        for order, node in enumerate(np.flatnonzero(is_category).tolist()):
            left_levels[node] = np.flatnonzero(bits[starts[order] : starts[order + 1]])
        threshold[is_category] = np.nan
    value = numbers(np.float64, "internal_value", "leaf_value") * factor
    cover = numbers(np.float64, "internal_count", "leaf_count")
    feature = numbers(np.int32, "split_feature", leaves="-1 ")
    return Tree(left, right, feature, threshold, missing_left, value[:, None], cover, left_levels)
