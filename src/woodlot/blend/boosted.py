"""Gradient-boosted trees as a learner of the blend."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from woodlot.arrays import Floats
from woodlot.blend.problem import OutOfFold, Problem, Rows, class_link
from woodlot.parallel import map_threads, thread_count
from woodlot.runtime.layers import LinkName, Trees, apply_link, linked
from woodlot.trees import Ensemble
from woodlot.trees.boosting.booster import Booster, Settings
from woodlot.trees.boosting.codes import CodedMatrix
from woodlot.trees.boosting.losses import Loss
from woodlot.trees.jit import Array

_MAX_ROUNDS = 1000
_ROUNDS_A_CHECK = 10
_MIN_IMPROVEMENT = 2e-4
# Trees cost time at every prediction, so each must take off this share of the loss, times its
# learning rate.
_ROUND_PRICE = 7e-4
# All the rows bear somewhat more rounds than a fold's do.
_REFIT_ROUNDS = 1.3
_AVERAGED_REFIT_ROUNDS = 1.15
# A run this long has more signal than noise, so more rows help it as much as averaging does.
_MAX_ROUNDS_TO_AVERAGE = 250
_MAX_RATE_TO_DOUBLE = 0.15


def try_boosting(
    problem: Problem,
    settings: Settings,
    link: LinkName = "identity",
    spares_trees: bool = True,
    n_refits: int = 0,
) -> OutOfFold:
    """Boost on every fold in step, until the pooled held-out loss stops falling.

    One stopping point for all folds flatters the held-out predictions less than one each. The
    result is the mean of the folds' boosters. In regression, `link` is the scale on which the trees
    add up, and with `spares_trees` they stop once they gain little, and a long run is fitted again
    as one booster. With `n_refits` and the time for them, the result is the mean of that many
    boosters on all the rows.
    """
    link = class_link(problem.n_classes) if problem.n_classes else link
    spares_trees &= not problem.n_classes  # With classes, the last trees and the mean both count.
    job, rows = _Job(problem, settings, link, spares_trees), problem.rows
    started, codes = time.monotonic(), job.codes(rows.matrix)
    runs = [
        (job.booster(codes, rows, train, seed), test)
        for seed, (train, test) in enumerate(problem.folds)
    ]
    # Going forward in time, no fold has seen the latest rows.
    refits = problem.forward and not problem.more_rows
    n_rounds, held_out = job.boost(runs, _MAX_ROUNDS, refits)
    ensembles = [booster.ensemble(n_rounds) for booster, _ in runs]
    if problem.max_nodes is not None:
        sizes = [len(ensemble.nodes) for ensemble in ensembles]
        is_cut_short = 1.2 * _REFIT_ROUNDS * sizes[0] > problem.max_nodes
        if is_cut_short and settings.learning_rate <= _MAX_RATE_TO_DOUBLE and problem.budget.left:
            faster = replace(settings, learning_rate=2 * settings.learning_rate)
            return try_boosting(problem, faster, link, spares_trees)
        refits |= problem.is_small and sum(sizes) > problem.max_nodes
    if spares_trees and problem.is_small and n_rounds > _MAX_ROUNDS_TO_AVERAGE:
        refits |= problem.budget.left > time.monotonic() - started

    def refit(seed: int, factor: float) -> Ensemble:
        booster = job.booster(codes, rows, slice(None), len(problem.folds) + seed)
        booster.advance(round(factor * n_rounds), problem.n_jobs)
        return booster.ensemble(booster.n_rounds)

    if refits:
        kept = refit(0, _REFIT_ROUNDS)
    elif n_refits and problem.budget.left > 2 * (time.monotonic() - started):
        kept = _mean([refit(seed, _AVERAGED_REFIT_ROUNDS) for seed in range(n_refits)])
    elif problem.is_small:
        kept = _mean(ensembles)
    else:
        kept, held_out = job.boost_further(ensembles[0], held_out)
        ensembles = [kept]
    *by_fold, layers = (linked(link, Trees((one,))) for one in [*ensembles, kept])
    gains = np.sum([booster.gains(n_rounds) for booster, _ in runs], axis=0)
    return OutOfFold(held_out, layers, problem.by_fold(by_fold), gains)


def _mean(ensembles: list[Ensemble]) -> Ensemble:
    merged = Ensemble.merge(ensembles)
    return replace(merged, values=merged.values / len(ensembles))


@dataclass(frozen=True)
class _Job:
    """What the boosters of one learner share."""

    problem: Problem
    settings: Settings
    link: LinkName
    spares_trees: bool

    def codes(self, matrix: Floats) -> CodedMatrix:
        return CodedMatrix.of(matrix, self.problem.n_levels, self.problem.n_jobs)

    def booster(
        self,
        codes: CodedMatrix,
        rows: Rows,
        train: Array | slice,
        seed: int,
        scores: Floats | None = None,
    ) -> Booster:
        weights = np.zeros(len(rows.y))
        weights[train] = rows.weights[train]
        targets = np.sqrt(rows.y) if self.link == "root" else rows.y
        seed += self.problem.seed
        return Booster(codes, targets, weights, self._loss(), self.settings, seed, scores)

    def _loss(self) -> Loss:
        if self.problem.n_classes:
            return Loss.of_classes(self.problem.n_classes)
        if self.link == "log":
            # Unlike a logged target, this fits the mean itself and accepts zeros.
            return Loss.tweedie()
        return Loss.quantile() if self.problem.absolute_error else Loss()

    def boost(
        self, runs: list[tuple[Booster, Array]], max_rounds: int, refits: bool = False
    ) -> tuple[int, Floats]:
        """Advance boosters, each watched on its own rows.

        Return the best number of rounds and its held-out predictions. `refits` spares time for one.
        """
        problem, started = self.problem, time.monotonic()
        best_loss, best_rounds, best = np.inf, 0, np.empty(0)
        # Whole folds share threads better than the parts of one small tree do.
        n_jobs = problem.n_jobs if len(runs) == 1 else 1
        n_turns = -(-len(runs) // thread_count(problem.n_jobs))
        n_rounds, price = 0, self.spares_trees * _ROUND_PRICE * self.settings.learning_rate
        while n_rounds < max_rounds:
            step = max(_ROUNDS_A_CHECK, n_rounds // 10)

            def advance(run: tuple[Booster, Array], step: int = step) -> Floats:
                run[0].advance(step, n_jobs)
                return run[0].scores(run[1])

            scores = np.hstack(map_threads(advance, runs, problem.n_jobs))
            held_out, n_rounds = apply_link(scores.T, self.link), n_rounds + step
            loss, spent = problem.loss(held_out), time.monotonic() - started
            to_refit = refits * 1.5 * spent / n_turns
            least_gain = max(_MIN_IMPROVEMENT, price * (n_rounds - best_rounds))
            if loss < best_loss * (1 - least_gain) or not best_rounds:
                best_loss, best_rounds, best = loss, n_rounds, held_out
            elif n_rounds - best_rounds >= 2 * _ROUNDS_A_CHECK + best_rounds // 10:
                break
            if problem.budget.left < to_refit + 2 * spent * step / n_rounds:
                break
            if self._is_full(runs[0][0].ensemble, n_rounds):
                break
        return best_rounds, best

    def _is_full(self, ensemble: Callable[[int], Ensemble], n_rounds: int) -> bool:
        """Tell whether a refit of a tenth more rounds would have too many nodes."""
        most = self.problem.max_nodes
        return most is not None and 1.1 * _REFIT_ROUNDS * len(ensemble(n_rounds).nodes) > most

    def boost_further(self, ensemble: Ensemble, held_out: Floats) -> tuple[Ensemble, Floats]:
        """Go on boosting on each further part of a large table, for as long as that helps."""
        problem, part_seconds = self.problem, 0.0
        for seed, load in enumerate(problem.more_rows, 1):
            started = time.monotonic()
            if problem.budget.left <= part_seconds:
                break
            tested, part = problem.rows.take(problem.tested), load()
            if not np.ptp(part.y):
                continue
            rows = Rows(
                *map(np.concatenate, zip(vars(tested).values(), vars(part).values(), strict=True))
            )
            scores = ensemble.predict(rows.matrix, problem.n_jobs)
            booster = self.booster(
                self.codes(rows.matrix), rows, slice(len(tested.y), None), seed, scores
            )
            runs = [(booster, np.arange(len(tested.y)))]
            n_rounds, improved = self.boost(runs, max(_MAX_ROUNDS // len(problem.more_rows), 1))
            if problem.loss(improved) >= problem.loss(held_out):
                break
            longer = Ensemble.merge([ensemble, booster.ensemble(n_rounds)])
            if len(longer.nodes) > (problem.max_nodes or np.inf):
                break
            ensemble, held_out = longer, improved
            part_seconds = time.monotonic() - started
        return ensemble, held_out
