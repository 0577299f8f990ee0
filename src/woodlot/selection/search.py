"""Grid and random search over a model's parameters, with a ranked table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.utils.validation import column_or_1d

from woodlot.errors import WoodlotError, counted, suggestion
from woodlot.evaluation.cloning import seeded_clone
from woodlot.evaluation.experiment import routed
from woodlot.evaluation.metrics import METRICS
from woodlot.results import Result
from woodlot.selection.scores import as_utility, experiment_for, fold_means
from woodlot.selection.wrapper import Wrapper
from woodlot.tables import to_series


@dataclass(frozen=True, repr=False, eq=False)
class SearchTable(Result):
    """The candidates of a search, best first, with their settings and scores."""

    metric: str
    ranking: pl.DataFrame

    @property
    def table(self) -> pl.DataFrame:
        return self.ranking

    def describe(self) -> list[str]:
        label = METRICS[self.metric].label if self.metric in METRICS else self.metric
        return [f"{counted(self.ranking.height, 'candidate')} ranked by {label}"]


class _Search(Wrapper):
    metric: str | None
    folds: Any
    n_jobs: int | None
    random_state: int
    table_: SearchTable
    best_params_: dict[str, Any]
    best_score_: float

    def _candidates(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, times: Any = None
    ) -> Self:
        """Score each candidate on the same folds, and refit the best on all rows."""
        candidates = self._candidates()
        models = [self._configured(settings) for settings in candidates]
        experiment = experiment_for(
            self, models, X, y, sample_weight=sample_weight, groups=groups, times=times
        )
        metric = experiment.metrics[0]
        scores = experiment.score_each([experiment.trials(one) for one in models])[0]
        means = fold_means(scores)
        order = np.argsort(-as_utility(means, metric), kind="stable")
        columns = {**_as_columns(candidates), metric.name: pl.Series(means)}
        if scores.shape[1] > 1:
            columns["sd"] = pl.Series([pl.Series(row).fill_nan(None).std() for row in scores])
        self.table_ = SearchTable(metric.name, ranked(pl.DataFrame(columns)[order]))
        self.best_params_, self.best_score_ = candidates[order[0]], float(means[order[0]])
        best = seeded_clone(models[order[0]], self.random_state, self.n_jobs)
        y = column_or_1d(y, warn=True) if isinstance(y, np.ndarray) else y
        self.model_ = best.fit(X, y, **routed(best, experiment.row_params))
        return self

    def _configured(self, settings: Mapping[str, Any]) -> Any:
        model = clone(self.model)
        # Outer parameters first: they may swap in the parts that the inner ones belong to.
        for name in sorted(settings, key=len):
            if name not in (known := model.get_params()):
                advice = suggestion(name, known) or " See its get_params()."
                raise WoodlotError(f"{type(model).__name__} has no parameter {name!r}.{advice}")
            model.set_params(**{name: clone(settings[name], safe=False)})
        return model


class GridSearch(_Search):
    """Try every combination in `grid`, a map from parameter to values, and predict with the best.

    `folds` is as in `cross_validate`, or "oob" for a forest's out-of-bag score, which takes one
    fit per candidate. See `table_`, `best_params_`, `best_score_` and `model_`. The best of many
    scores flatters: cross-validate the search itself for an honest one.
    """

    def __init__(
        self,
        model: Any,
        grid: Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]],
        *,
        metric: str | None = None,
        folds: Any = 5,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.model = model
        self.grid = grid
        self.metric = metric
        self.folds = folds
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _candidates(self) -> list[dict[str, Any]]:
        from sklearn.model_selection import ParameterGrid

        return list(ParameterGrid(self.grid))


class RandomSearch(_Search):
    """Like `GridSearch`, for `n_candidates` draws from `space`: lists or SciPy distributions."""

    def __init__(
        self,
        model: Any,
        space: Mapping[str, Any],
        n_candidates: int = 20,
        *,
        metric: str | None = None,
        folds: Any = 5,
        n_jobs: int | None = None,
        random_state: int = 0,
    ) -> None:
        self.model = model
        self.space = space
        self.n_candidates = n_candidates
        self.metric = metric
        self.folds = folds
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _candidates(self) -> list[dict[str, Any]]:
        from sklearn.model_selection import ParameterSampler

        if self.n_candidates < 1:
            raise WoodlotError(f"n_candidates is {self.n_candidates}. Ask for at least one.")
        sampler = ParameterSampler(self.space, self.n_candidates, random_state=self.random_state)
        # Its length is capped at the size of a grid of lists; asking for no more avoids a warning.
        sampler.n_iter = len(sampler)
        return list(sampler)


def ranked(table: pl.DataFrame) -> pl.DataFrame:
    """Put each row's rank, from 1, in front of a table that is in order."""
    return pl.DataFrame({"#": range(1, table.height + 1), **table.to_dict()})


def _as_columns(candidates: list[dict[str, Any]]) -> dict[str, pl.Series]:
    def plain(value: object) -> object:
        return value if isinstance(value, Real) else str(value)

    names = dict.fromkeys(name for settings in candidates for name in settings)
    return {
        name: to_series([plain(one[name]) if name in one else None for one in candidates])
        for name in names
    }
