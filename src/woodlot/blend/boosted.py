"""Gradient-boosted trees as a learner of the blend."""

import time
from dataclasses import dataclass

import numpy as np

from woodlot.arrays import Floats
from woodlot.blend.problem import OutOfFold, Problem, Rows, class_link
from woodlot.parallel import map_threads, thread_count
from woodlot.runtime.layers import Layer, LinkName, Trees, apply_link, linked
from woodlot.trees import Ensemble
from woodlot.trees.boosting.booster import Booster, Settings
from woodlot.trees.boosting.codes import CodedMatrix
from woodlot.trees.boosting.losses import Loss
from woodlot.trees.jit import Array

_MAX_ROUNDS = 1000
_ROUNDS_A_CHECK = 10
_MIN_IMPROVEMENT = 2e-4
# All the rows bear somewhat more rounds than a fold's do.
_REFIT_ROUNDS = 1.2


def try_boosting(problem: Problem, settings: Settings, link: LinkName = "identity") -> OutOfFold:
    """Boost on every fold in step, until the pooled held-out loss stops falling.

    One stopping point for all folds flatters the held-out predictions less than one each. In
    regression, `link` is the scale on which the trees add up.
    """
    link = class_link(problem.n_classes) if problem.n_classes else link
    job, rows = _Job(problem, settings, link), problem.rows
    codes = job.codes(rows.matrix)
    runs = [
        (job.booster(codes, rows, train, seed), test)
        for seed, (train, test) in enumerate(problem.folds)
    ]
    # A large table's one booster has seen nearly every row, unless it lacks just the latest.
    refits = problem.is_small or (problem.forward and not problem.more_rows)
    n_rounds, held_out, seconds_to_finish = job.boost(runs, _MAX_ROUNDS, refits)
    gains = np.array([booster.gains(n_rounds) for booster, _ in runs])
    if not refits:
        kept, held_out = job.boost_further(runs[0][0].ensemble(n_rounds), held_out)
        layers = linked(link, Trees((kept,)))
        return OutOfFold(held_out, lambda: layers, problem.by_fold(lambda _: layers), gains)

    def refit() -> tuple[Layer, ...]:
        booster = job.booster(codes, rows, slice(None), len(problem.folds))
        booster.advance(round(_REFIT_ROUNDS * n_rounds), problem.n_jobs)
        return linked(link, Trees((booster.ensemble(booster.n_rounds),)))

    predict = problem.by_fold(lambda fold: linked(link, Trees((runs[fold][0].ensemble(n_rounds),))))
    return OutOfFold(held_out, refit, predict, gains, seconds_to_finish)


@dataclass(frozen=True)
class _Job:
    """What the boosters of one learner share."""

    problem: Problem
    settings: Settings
    link: LinkName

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
    ) -> tuple[int, Floats, float]:
        """Advance boosters, each watched on its own rows.

        Return the best number of rounds, its held-out predictions, and the seconds to refit.
        """
        problem, started = self.problem, time.monotonic()
        best_loss, best_rounds, best, to_refit = np.inf, 0, np.empty(0), 0.0
        # Whole folds share threads better than the parts of one small tree do.
        n_jobs = problem.n_jobs if len(runs) == 1 else 1
        n_turns = -(-len(runs) // thread_count(problem.n_jobs))
        n_rounds = 0
        while n_rounds < max_rounds:
            step = max(_ROUNDS_A_CHECK, n_rounds // 10)

            def advance(run: tuple[Booster, Array], step: int = step) -> Floats:
                run[0].advance(step, n_jobs)
                return run[0].scores(run[1])

            scores = np.hstack(map_threads(advance, runs, problem.n_jobs))
            held_out, n_rounds = apply_link(scores.T, self.link), n_rounds + step
            loss, spent = problem.loss(held_out), time.monotonic() - started
            to_refit_here = refits * 1.5 * spent / n_turns
            if loss < best_loss * (1 - _MIN_IMPROVEMENT) or not best_rounds:
                best_loss, best_rounds, best, to_refit = loss, n_rounds, held_out, to_refit_here
            elif n_rounds - best_rounds >= 2 * _ROUNDS_A_CHECK + best_rounds // 10:
                break
            if problem.budget.left < to_refit_here + 2 * spent * step / n_rounds:
                break
        return best_rounds, best, to_refit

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
            n_rounds, improved, _ = self.boost(runs, max(_MAX_ROUNDS // len(problem.more_rows), 1))
            if problem.loss(improved) >= problem.loss(held_out):
                break
            ensemble, held_out = Ensemble.merge([ensemble, booster.ensemble(n_rounds)]), improved
            part_seconds = time.monotonic() - started
        return ensemble, held_out
