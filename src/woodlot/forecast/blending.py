"""Backtesting the members of a forecast, and weighting them."""

from dataclasses import dataclass, replace

import numpy as np

from woodlot.arrays import Floats
from woodlot.blend.problem import OutOfFold, Problem
from woodlot.forecast import learners
from woodlot.forecast.learners import Layout, Learner, Training
from woodlot.runtime.forecasts import Mix
from woodlot.runtime.layers import Blend, Member
from woodlot.tables.numbering import Codes

MIX, HISTORY, CALENDAR = "mix of naive forecasts", "trees on history", "trees on calendar"

_MIN_WEIGHT = 0.04
# A member with 10% more error than another gets about half its weight.
_SHARPNESS = 7.0
_NAIVE_PRIOR = 0.15


@dataclass(frozen=True)
class Backtester:
    """Fits a learner up to each backtest's origin, and lastly on all training rows.

    Attributes:
        sets: For each of those fits, its rows of `problem`, and `Training.levels` for them.
        n_distinct: Rows from this position on repeat earlier ones, from other origins.
    """

    problem: Problem
    layout: Layout
    sets: list[tuple[Codes, Floats]]
    n_distinct: int

    def run(self, learner: Learner, time_share: float, *, repeats: bool = True) -> OutOfFold:
        """Return the backtests' forecasts. Without `repeats`, a row is learned from once."""
        problem, seconds = self.problem, time_share * self.problem.budget.left / len(self.sets)
        models = []
        for rows, levels in self.sets:
            used = repeats | (rows < self.n_distinct)
            own = replace(problem, budget=problem.budget.of(seconds))
            models.append(
                learner(Training(own, self.layout, problem.rows, rows[used], levels[used]))
            )
        return problem.out_of_fold(models[-1], problem.by_fold(models))

    def calendar(self) -> OutOfFold:
        """Backtest the trees on what is known in advance."""
        return self.run(learners.calendar_trees, 0.25, repeats=False)


def fit_blend(
    tester: Backtester, naive: dict[str, int], calendar: OutOfFold
) -> tuple[Blend, dict[str, OutOfFold], Floats]:
    """Return the blend, every member's result and the blend's backtest forecasts."""
    mixes: dict[int, Mix] = {}

    def mixed(training: Training) -> Mix:
        # The sets are nested, so their sizes tell them apart.
        if len(training.used) not in mixes:
            mixes[len(training.used)] = learners.mixed_naive(training)
        return mixes[len(training.used)]

    results = {
        CALENDAR: calendar,
        MIX: tester.run(lambda training: (mixed(training),), 0.1),
        HISTORY: tester.run(
            lambda training: learners.history_trees(training, mixed(training)), 0.5
        ),
    }
    results |= {name: tester.run(learners.naive(column), 0.0) for name, column in naive.items()}
    stacked = np.array([result.held_out for result in results.values()])
    prior = np.array([_NAIVE_PRIOR if name in naive else 1.0 for name in results])
    weights = choose_weights(tester.problem, stacked, prior)
    members = [
        Member(name, result.layers, float(weight))
        for (name, result), weight in zip(results.items(), weights, strict=True)
        if weight
    ]
    return Blend(tuple(members)), results, np.tensordot(weights, stacked, 1)


def choose_weights(problem: Problem, stacked: Floats, prior: Floats) -> Floats:
    """Weight each member by a power of its error, not by a fit: a few backtests mislead.

    The error is a geometric mean over the backtests, so that no one shock decides. It is of MAE,
    which is steadier, and of RMSE, since MAE alone favours zeros in sparse counts.
    """
    errors = np.abs(stacked[:, :, 0] - problem.rows.y[problem.tested])
    errors = errors / (errors.mean() or 1.0) + 1e-9
    ends = np.cumsum([len(test) for _, test in problem.folds])[:-1]
    sizes = [
        np.average(part**power, axis=1, weights=problem.rows.weights[test]) ** (1 / power)
        for part, (_, test) in zip(np.split(errors, ends, axis=1), problem.folds, strict=True)
        for power in ((1,) if problem.absolute_error else (1, 2))
    ]
    logs = np.log(sizes).mean(axis=0)
    weights = prior * np.exp(_SHARPNESS * (logs.min() - logs))
    weights[weights < _MIN_WEIGHT * weights.sum()] = 0
    return weights / weights.sum()
