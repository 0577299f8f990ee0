"""Paired comparison of models on the same splits, and of one model without each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import stdtrit

from woodlot.errors import WoodlotError
from woodlot.evaluation.experiment import Experiment, Trial, held_out_folds
from woodlot.evaluation.intervals import Score, defined_score, gain_verdict
from woodlot.evaluation.metrics import METRICS
from woodlot.results import Result
from woodlot.tables import check_row_order, require_column, to_frame


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Models scored on the same splits. The first is the reference; the first metric decides.

    `values` maps each metric to an array with a row per model and a column per trial.
    """

    names: list[str]
    metrics: list[str]
    values: dict[str, NDArray[np.float64]]
    test_share: float

    def difference(self, name: str, metric: str | None = None) -> Score:
        """Return a model's score minus the reference's, trial by trial, with its interval.

        The interval allows for the overlap of the training sets, and for the number of models
        (Bonferroni), so that all the intervals hold together with 95% confidence.
        """
        metric = metric or self.metrics[0]
        for wanted, known in ((name, self.names), (metric, self.metrics)):
            if wanted not in known:
                raise WoodlotError(f"{wanted!r} was not compared. Choose from {', '.join(known)}.")
        differences = self.values[metric][self.names.index(name)] - self.values[metric][0]
        score = defined_score(differences, self.test_share)
        df = np.count_nonzero(~np.isnan(differences)) - 1
        if df < 1:
            return score
        widening = stdtrit(df, 1 - 0.025 / (len(self.names) - 1)) / stdtrit(df, 0.975)
        half_width = float((score.high - score.mean) * widening)
        return replace(score, low=score.mean - half_width, high=score.mean + half_width)

    @property
    def verdicts(self) -> dict[str, str]:
        """For each model but the reference: "better", "worse" or "no clear difference"."""
        differences = {name: self.difference(name) for name in self.names[1:]}
        is_loss = not METRICS[self.metrics[0]].greater_is_better
        return {
            name: gain_verdict(Score(-d.mean, d.sd, -d.high, -d.low) if is_loss else d)
            for name, d in differences.items()
        }

    @property
    def verdict(self) -> str:
        """The finding in plain words."""
        against = f"{self.names[0]!r} in {METRICS[self.metrics[0]].label}"
        verdicts = self.verdicts
        sentences = [
            f"Clearly {finding} than {against}: {', '.join(map(repr, names))}."
            for finding in ("better", "worse")
            if (names := [name for name in verdicts if verdicts[name] == finding])
        ]
        return " ".join(sentences) or f"No clear difference from {against}."

    @property
    def trials(self) -> pl.DataFrame:
        """A row per model and trial, with a column per metric."""
        n_trials = self.values[self.metrics[0]].shape[1]
        return pl.DataFrame(
            {
                "model": np.repeat(self.names, n_trials),
                "trial": np.tile(np.arange(1, n_trials + 1), len(self.names)),
                **{metric: self.values[metric].ravel() for metric in self.metrics},
            }
        )

    @property
    def table(self) -> pl.DataFrame:
        """A row per model: the first metric's spread and difference, and the others' means."""
        first, *others = self.metrics
        verdicts = self.verdicts
        rows = []
        for position, name in enumerate(self.names):
            values = self.values[first][position]
            score, difference = defined_score(values, 0.0), self.difference(name)
            differences = (
                (difference.mean, difference.low, difference.high)
                if position
                else (None, None, None)
            )
            means = [defined_score(self.values[other][position], 0.0).mean for other in others]
            median = pl.Series(values).fill_nan(None).median()
            verdict = verdicts.get(name, "reference")
            rows.append([name, score.mean, median, score.sd, *differences, verdict, *means])
        header = ["model", first, "median", "sd", "difference", "low", "high", "verdict", *others]
        return pl.DataFrame(rows, schema=header, orient="row")

    def describe(self) -> list[str]:
        n_trials = self.values[self.metrics[0]].shape[1]
        return [f"{len(self.names)} models on the same {n_trials} splits", self.verdict]


def compare(models: Mapping[str, Any], X: Any, y: Any, **options: Any) -> Comparison:
    """Score named models on the same splits, and say whether each differs from the first.

    `options` are those of `cross_validate`; here 5 folds are repeated 3 times by default.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise WoodlotError("Give two or more models by name, as in {'plain': a, 'tuned': b}.")
    experiment = Experiment.of(list(models.values()), X, y, **{"repeats": 3, **options})
    trials = {str(name): experiment.trials(model) for name, model in models.items()}
    return _run(experiment, trials)


def ablate(
    model: Any, X: Any, y: Any, columns: Sequence[str] | None = None, **options: Any
) -> Comparison:
    """Compare a model on all the columns of `X` with itself without each of `columns` in turn.

    A verdict of "worse" means that the model needs the column. `options` are those of `compare`.
    """
    check_row_order(X, y, *options.values())
    table = to_frame(X)
    if table.width < 2:
        raise WoodlotError("Leaving a column out needs a table of two or more.")
    experiment = Experiment.of([model], table, y, **{"repeats": 3, **options})
    trials = {"all columns": experiment.trials(model)}
    for name in [columns] if isinstance(columns, str) else columns or table.columns:
        require_column(table, name)
        others = [other for other in table.columns if other != name]
        trials[f"without {name}"] = experiment.trials(model, others)
    return _run(experiment, trials)


def _run(experiment: Experiment, trials: dict[str, list[Trial]]) -> Comparison:
    held_out_folds(experiment)
    metrics = [metric.name for metric in experiment.metrics]
    values = dict(zip(metrics, experiment.score_each(list(trials.values())), strict=True))
    return Comparison(list(trials), metrics, values, experiment.test_share)
