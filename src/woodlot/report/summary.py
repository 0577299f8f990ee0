"""A run's outcome in a few sentences and one table, for the terminal, Python and the page."""

from woodlot.errors import counted
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import METRICS
from woodlot.report.findings import CHECKS, Finding, findings
from woodlot.report.run import Run
from woodlot.report.wording import bold, figure, interval, joined, phrase

SCORE_HEADER = ("metric", "score", "95% interval", "baseline")
_ALWAYS_SHOWN = ("accuracy", "log_loss", "roc_auc", "f1", "rmse", "mae", "r2")


def headline(run: Run) -> str:
    """State the task and the rows that were used."""
    target = run.dataset.target
    task = f"classification into {target.n_classes} classes" if target.n_classes else "regression"
    left_out = f" ({run.n_left_out:,} more left out)" if run.n_left_out else ""
    rows = f"{counted(run.n_rows, 'row')} of {run.source}{left_out}"
    return f"Predicting {target.name} ({task}) from {rows}."


def verdict(run: Run) -> str:
    """Say how good the model is, and how that was measured."""
    if run.outer is None:
        return "The model has no score, since cross-validation was skipped."
    metric = run.headline_metrics[0]
    ours = run.scores[metric.name]
    claim = "On rows that it has not seen ({}), the model's {} is {} (95% interval {})."
    sentences = [phrase(claim, run.outer.method, metric.label, bold(figure(ours)), interval(ours))]
    if constant := run.baseline.get(metric.name):
        guess = "the mean" if run.model.task_ == "regression" else "the commonest class"
        guess = "the class shares" if metric.needs_proba else guess
        sentences.append(
            phrase("Always predicting {} gives {}.", guess, figure(ours, constant.mean))
        )
    if not run.beats_baseline:
        sentences.append(bold("The model is not clearly better than that."))
    return joined(sentences)


def score_rows(
    scores: dict[str, Score],
    baseline: dict[str, Score],
    metric: str | None,
    positive: object = None,
) -> list[tuple[str, str, str, str]]:
    """Return the score table's rows: the usual metrics and `metric`, or without it all."""
    return [
        (
            METRICS[name].label,
            figure(score),
            interval(score),
            figure(score, baseline[name].mean) if name in baseline else "",
        )
        for name, score in scores.items()
        if metric is None or name in (*_ALWAYS_SHOWN, metric)
    ]


def mining_note(run: Run) -> str:
    """Say how many features mining proposed and kept, and what they gained together."""
    miner, outer = run.model.miner_, run.outer
    n_kept = sum(feature.mined for feature in miner.features_)
    if not run.model.mine and not n_kept:
        return "Mining was switched off."
    if not miner.proposed_:
        return "Mining had nothing to try, or too few rows or too little time."
    tried = f"Mining tried {counted(len(miner.proposed_), 'candidate')}"
    if not n_kept:
        return f"{tried} and kept none: none helped on rows that it was not chosen on."
    note = f"{tried} and kept {counted(n_kept, 'feature')}."
    if outer and (gain := outer.mining_gain):
        change = (
            "a clear gain" if gain.low > 0 else "a loss" if gain.high < 0 else "no clear change"
        )
        note += (
            f" Against the raw columns, held-out {run.metric.label} is better by {figure(gain)} "
            f"({interval(gain)}): {change}."
        )
    return note


def key_findings(run: Run) -> list[Finding]:
    """Return the findings that nobody should miss."""
    return [each for each in findings(run, CHECKS) if each.in_summary or each.tone == "warning"]
