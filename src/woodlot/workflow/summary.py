"""A run's outcome in a few sentences, for the terminal and the notebook."""

import math
import shlex
from typing import TYPE_CHECKING

from woodlot.errors import counted
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import METRICS
from woodlot.workflow.dependence import likely_group, relied_on_date

if TYPE_CHECKING:
    from woodlot.workflow.result import RunResult

SCORE_HEADER = ("metric", "score", "95% interval", "baseline")
_ALWAYS_SHOWN = ("accuracy", "log_loss", "roc_auc", "f1", "rmse", "mae", "r2")


def headline(result: "RunResult") -> str:
    """State the task and the rows that were used."""
    target, train = result.train.examples.target, result.train
    task = f"classification into {target.n_classes} classes" if target.n_classes else "regression"
    left_out = f" ({train.n_left_out:,} more left out)" if train.n_left_out else ""
    return (
        f"Predicting {target.name} ({task}) from {counted(train.n_rows, 'row')} of "
        f"{train.name}{left_out}."
    )


def score_rows(
    scores: dict[str, Score], baseline: dict[str, Score], metric: str
) -> list[tuple[str, str, str, str]]:
    """Return the usual metrics and the model's own: name, score, interval and baseline."""
    return [
        (
            METRICS[name].label,
            in_digits(score.mean, score),
            interval(score),
            in_digits(baseline[name].mean, score) if name in baseline else "",
        )
        for name, score in scores.items()
        if name in (*_ALWAYS_SHOWN, metric)
    ]


def caveats(result: "RunResult") -> list[str]:
    """Say what mining gained, and where the score would be another."""
    outer, label = result.outer, METRICS[result.model.metric_].label
    n_mined = sum(feature.mined for feature in result.model.miner_.features_)
    lines = []
    if outer and (gain := outer.mining_gain):
        lines.append(
            f"Mining kept {counted(n_mined, 'feature')}. Against the raw columns, {label} is "
            f"better by {in_digits(gain.mean, gain)} ({interval(gain)}): {gain_verdict(gain)}."
        )
    elif result.model.mine and not n_mined:
        lines.append("Mining kept no feature: none helped on rows that it was not chosen on.")
    if suspects := ", ".join(result.model.audit_.suspects):
        lines.append(
            f"All but gives the target away: {suspects}. Check that it is known before the outcome."
        )
        if outer and (score := outer.without_suspects):
            lines[-1] += f" Without it, {label} is {in_digits(score.mean, score)}."
    if outer and (score := outer.without_twins):
        lines.append(
            f"{outer.n_twins:,} of the held-out rows repeat a training row. On the others, {label} "
            f"is {in_digits(score.mean, score)} ({interval(score)})."
        )
    elif n_duplicates := result.model.audit_.n_duplicates:
        lines.append(f"The table has {counted(n_duplicates, 'duplicate row')}.")
    if outer and (key := likely_group(result)):
        lines.append(
            f"Rows with the same {key} have alike targets. If new rows will have a {key} of their "
            f"own, this score is too good: use --group {shlex.quote(key)}."
        )
    if outer and (date := relied_on_date(result)):
        lines.append(
            f"The model relies on {date}. If it will predict later dates, this score is too good: "
            f"use --time-column {shlex.quote(date)}."
        )
    return lines


def gain_verdict(gain: Score) -> str:
    """Say which side of zero a gain's interval lies on."""
    return "a clear gain" if gain.low > 0 else "a loss" if gain.high < 0 else "no clear change"


def interval(score: Score) -> str:
    """Write a score's interval."""
    return f"{in_digits(score.low, score)} to {in_digits(score.high, score)}"


def in_digits(value: float, score: Score) -> str:
    """Write `value` with the decimals that suit `score`: three for a share, none for a price."""
    size = max(abs(score.mean), score.sd)
    decimals = 3 if size == 0 or 0.01 <= size < 10 else max(2 - math.floor(math.log10(size)), 0)
    return f"{value:,.{decimals}f}" if decimals < 9 else f"{value:.3g}"
