"""A run's outcome in a few sentences and one table, for the terminal, Python and the page."""

from woodlot.data.target import guess_task
from woodlot.errors import counted
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import METRICS
from woodlot.report.findings import CHECKS, Finding, Place, findings
from woodlot.report.forecast_findings import forecast_note
from woodlot.report.run import Run
from woodlot.report.wording import bold, code, figure, interval, joined, metric_label, named, phrase

SCORE_HEADER = ("metric", "score", "95% interval", "baseline")
_ALWAYS_SHOWN = (
    *("cost", "accuracy", "log_loss", "roc_auc", "f1"),
    *("rmse", "mae", "r2", "wape", "mase"),
)


def headline(run: Run) -> str:
    """State the task and the rows that were used."""
    target = run.dataset.target
    task = f"classification into {target.n_classes} classes" if target.n_classes else "regression"
    left_out = f" ({run.train.n_left_out:,} more left out)" if run.train.n_left_out else ""
    rows = f"{counted(run.dataset.n_rows, 'row')} of {run.train.name}{left_out}"
    return f"Predicting {target.name} ({task}) from {rows}."


def opening(run: Run) -> list[str]:
    """The task, the verdict, and the findings that must be read beside it."""
    return [task_note(run), verdict(run), *(each.sentences for each in _placed(run, "lead"))]


def remarks(run: Run) -> list[str]:
    """The findings that follow the scores in a summary."""
    return [each.sentences for each in _placed(run, "summary")]


def task_note(run: Run) -> str:
    """State the task and the positive class, with the options that override them."""
    if forecast := forecast_note(run):
        return forecast
    guess = guess_task(run.dataset.labels)
    note: str = phrase("The task is {}; {} changes it.", run.model.task_, code("--task"))
    if guess.task == run.model.task_:
        note = guess.sentence()
    if run.positive is None:
        return note
    text = "{} The positive class is {}; {} changes it."
    if run.model.task_ == "binary" and (threshold := run.model.threshold_) != 0.5:
        text += f" It is predicted above a probability of {threshold:.3g}."
    return phrase(text, note, named(run.positive), code("--positive"))


def verdict(run: Run) -> str:
    """Say how good the model is, and how that was measured."""
    if run.outer is None or not run.headline_metrics:
        return "The model has no score."
    metric = run.headline_metrics[0]
    ours, label = run.scores[metric.name], metric_label(metric, run.positive)
    claim = "On rows that it has not seen ({}), the model's {} is {} (95% interval {})."
    sentences = [phrase(claim, run.outer.method, label, bold(figure(ours)), interval(ours))]
    if constant := run.baseline.get(metric.name):
        guess = "the mean" if run.model.task_ == "regression" else "the commonest class"
        guess = "the class shares" if metric.needs_proba else guess
        guess = "the cheaper class" if metric.name == "cost" else guess
        text = "Always predicting {} gives {}."
        if run.backtest is not None:
            text, guess = "The best naive forecast, the {}, gives {}.", run.backtest.naive
        sentences.append(phrase(text, guess, figure(ours, constant.mean)))
    if not run.beats_baseline:
        sentences.append(bold("The model is not clearly better than that."))
    elif (lift := run.scores.get("lift")) and run.has_rare_positive:
        text = "Among the 10% of rows that it ranks highest, {} is {} times as common (the lift)."
        sentences.append(phrase(text, named(run.positive), bold(f"{lift.mean:.1f}")))
    return joined(sentences)


def score_table(run: Run) -> list[tuple[str, str, str, str]]:
    """Return the summary's scores, the headline metrics first."""
    names = [metric.name for metric in run.headline_metrics]
    ranking = ("average_precision", "lift") if run.has_rare_positive else ()
    names += [name for name in run.scores if name in (*_ALWAYS_SHOWN, *ranking)]
    return score_rows({name: run.scores[name] for name in names}, run.baseline, None, run.positive)


def score_rows(
    scores: dict[str, Score],
    baseline: dict[str, Score],
    metric: str | None,
    positive: object = None,
) -> list[tuple[str, str, str, str]]:
    """Return rows under `SCORE_HEADER`: the usual metrics and `metric`, or without it all."""
    return [
        (
            metric_label(METRICS[name], positive),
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
    if (past := run.model.program_.past) and not n_kept:
        return f"The series' history and the calendar give {counted(len(past.outputs), 'feature')}."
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
        way, by = "better", gain
        if gain.mean < 0:
            way, by = "worse", Score(-gain.mean, gain.sd, -gain.high, -gain.low)
        note += (
            f" Against the raw columns, held-out {run.metric_label} is {way} by {figure(by)} "
            f"({interval(by)}): {change}."
        )
    return note


def _placed(run: Run, place: Place) -> list[Finding]:
    return [finding for finding in findings(run, CHECKS) if finding.place == place]
