"""The report's opening sentences and its checks of the score."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from markupsafe import Markup

from woodlot.errors import counted
from woodlot.evaluation.intervals import Score
from woodlot.evaluation.metrics import METRICS, Metric
from woodlot.report.content import Bar, Remark, Shift
from woodlot.report.wording import listed, named, score
from woodlot.workflow.outer import OuterScore
from woodlot.workflow.summary import gain_verdict

if TYPE_CHECKING:
    from woodlot.workflow.result import RunResult

_MAX_EXCLUSIONS = 8
# With fewer rows, finding no difference says nothing.
_MIN_TEST_ROWS = 30


def summary(result: "RunResult", columns: list[Bar], shifts: list[Shift]) -> list[str]:
    """Say how good the model is, how that was measured, what drives it and what the audit found."""
    outer = result.outer
    if outer is None:
        opening = ["The model has no score, since cross-validation was skipped."]
    else:
        measured = Markup(
            "This comes from {}, with the audit, the mining and the training all redone without "
            "the held-out rows."
        ).format(outer.method)
        opening = [_verdict(result, outer), measured]
    driving = [bar.name for bar in columns[:3] if bar.share >= 0.05]
    if driving and (outer is None or beats_baseline(result)):
        opening[-1] += Markup(" The model relies most on {}.").format(listed(driving))
    return [*opening, _audit_summary(result, shifts)]


def headline_metrics(result: "RunResult") -> list[Metric]:
    """Return three metrics: the one asked for or else the most familiar, then the usual ones."""
    model = result.model
    usual = (
        ("rmse", "mae", "r2")
        if model.task_ == "regression"
        else ("accuracy", "roc_auc", "log_loss")
    )
    names = dict.fromkeys([*[model.metric_] * (model.metric is not None), *usual])
    return [METRICS[name] for name in names if name in result.scores][:3]


def beats_baseline(result: "RunResult") -> bool:
    """Whether the whole interval of the model's own metric is on the good side of the baseline."""
    metric = METRICS[result.model.metric_]
    ours, constant = result.scores.get(metric.name), result.baseline.get(metric.name)
    if ours is None or constant is None:
        return False
    return ours.low > constant.mean if metric.greater_is_better else ours.high < constant.mean


def repeats_flatter(result: "RunResult") -> bool:
    """Whether the score is worse on the held-out rows that repeat no training row."""
    outer, metric = result.outer, METRICS[result.model.metric_]
    if outer is None or outer.without_twins is None:
        return False
    return (outer.without_twins.mean < outer.scores[metric.name].mean) == metric.greater_is_better


def checks(result: "RunResult", shifts: list[Shift]) -> list[Remark]:
    """List what speaks for and against the score, the warnings first."""
    found = [*_score_checks(result), *_column_checks(result), *_row_checks(result, shifts)]
    return sorted(found, key=lambda remark: remark.tone != "warning")


def mining_note(result: "RunResult") -> str:
    """Say how many features mining proposed and kept, and what they gained together."""
    miner, outer = result.model.miner_, result.outer
    n_kept = sum(feature.mined for feature in miner.features_)
    if not result.model.mine and not n_kept:
        return "Mining was switched off."
    if not miner.proposed_:
        return "Mining had nothing to try, or too few rows or too little time."
    tried = counted(len(miner.proposed_), "candidate")
    if not n_kept:
        return f"Of {tried}, none helped on rows that it was not chosen on, so none was kept."
    note = f"Mining tried {tried} and kept {counted(n_kept, 'feature')}."
    metric = METRICS[result.model.metric_]
    if outer and (gain := outer.mining_gain) and (raw := outer.without_mining):
        note += (
            f" With them, held-out {metric.label} goes from {score(raw.mean, metric)} to "
            f"{score(outer.scores[metric.name].mean, metric)}: {gain_verdict(gain)}."
        )
    return note + " The cut in loss on each card was measured during the search."


def _verdict(result: "RunResult", outer: OuterScore) -> Markup:
    metric = headline_metrics(result)[0]
    ours = outer.scores[metric.name]
    claim = "the model's {0} is <b>{1}</b>"
    if metric.name == "accuracy":
        claim = "the model is right in <b>{1}</b> of cases"
    sentence = Markup(f"On rows that it has not seen, {claim} (95% interval {{2}}).")
    sentence = sentence.format(metric.label, score(ours.mean, metric), _interval(ours, metric))
    if constant := outer.baseline.get(metric.name):
        guess = "the mean" if result.model.task_ == "regression" else "the commonest class"
        guess = "the class shares" if metric.needs_proba else guess
        sentence += f" Always predicting {guess} gives {score(constant.mean, metric)}."
    if not beats_baseline(result):
        sentence += Markup(" <b>The model is not clearly better than that.</b>")
    return sentence


def _audit_summary(result: "RunResult", shifts: list[Shift]) -> Markup:
    audit, found = result.model.audit_, []
    if leaks := [each.column for each in audit.excluded if each.is_leak]:
        text = "The audit left out {}, which would give the outcome away."
        found.append(Markup(text).format(listed(leaks)))
    if idle := [each for each in audit.excluded if not each.is_leak]:
        kinds = {"an id" if each.minable else "constant" for each in idle}
        start = "It also" if leaks else "The audit"
        names = listed([each.column for each in idle])
        found.append(
            Markup("{} left out {} for being {}.").format(start, names, " or ".join(sorted(kinds)))
        )
    if suspects := audit.suspects:
        text = "The target follows almost perfectly from {}, which may be a leak."
        found.append(Markup(text).format(listed(suspects)))
    if kept := result.train.keep:
        found.append(
            Markup("Kept on request, whatever the audit would say: {}.").format(listed(kept))
        )
    if not found:
        found.append(Markup("The audit found no leak, id or constant column."))
    if n_duplicates := audit.n_duplicates:
        found.append(Markup("The table has {}.").format(counted(n_duplicates, "duplicate row")))
    if shifts:
        names = listed([shift.column for shift in shifts], 3)
        found.append(Markup("The test file differs from the training file in {}.").format(names))
    return Markup(" ").join(found)


def _score_checks(result: "RunResult") -> Iterator[Remark]:
    outer, metric = result.outer, METRICS[result.model.metric_]
    if outer is None:
        yield Remark("There is no score", "No rows were held out to test the model.", "warning")
        return
    yield Remark(
        "The score comes from held-out rows",
        f"Measured by {outer.method}. Nothing that the model learned, its features and threshold "
        "included, saw the rows that it was scored on.",
        "good",
    )
    if (ours := outer.scores.get(metric.name)) and (constant := outer.baseline.get(metric.name)):
        is_better = beats_baseline(result)
        yield Remark(
            "It beats the baseline" if is_better else "It does not clearly beat the baseline",
            f"The interval for {metric.label} is {_interval(ours, metric)}, and a constant "
            f"prediction gives {score(constant.mean, metric)}.",
            "good" if is_better else "warning",
        )


def _column_checks(result: "RunResult") -> Iterator[Remark]:
    audit, outer, metric = result.model.audit_, result.outer, METRICS[result.model.metric_]
    if audit.suspects:
        text = "That is often a sign of a value recorded after the outcome."
        if outer and (without := outer.without_suspects):
            text += (
                f" Held-out {metric.label} is {score(outer.scores[metric.name].mean, metric)} with "
                f"it, and {score(without.mean, metric)} without."
            )
        title = Markup("All but gives the target away: {}").format(listed(audit.suspects))
        yield Remark(title, text, "warning")
    by_reason: dict[str, list[str]] = {}
    used = {source for feature in result.model.features_ for source in feature.sources}
    for each in result.excluded:
        if each.column not in used or each.minable:
            by_reason.setdefault(each.reason, []).append(each.column)
    for reason, names in list(by_reason.items())[:_MAX_EXCLUSIONS]:
        yield Remark(Markup("Left out {}").format(listed(names, 12)), reason)
    if rest := [name for names in list(by_reason.values())[_MAX_EXCLUSIONS:] for name in names]:
        yield Remark(Markup("Also left out {}").format(listed(rest, 12)), "metrics.json says why.")
    if kept := result.train.keep:
        text = "If a kept column gives the outcome away, the score will not hold on new rows."
        yield Remark(Markup("Kept on request: {}").format(listed(kept)), text, "warning")
    elif not audit.excluded and not audit.suspects:
        text = (
            "No column copies the target, is a term of it, gives it away by being filled, or just "
            "names the row."
        )
        yield Remark("No leak was found", text, "good")


def _row_checks(result: "RunResult", shifts: list[Shift]) -> Iterator[Remark]:
    outer, metric = result.outer, METRICS[result.model.metric_]
    if outer and (fresh := outer.without_twins):
        every = outer.scores[metric.name].mean
        yield Remark(
            f"Training rows recur among the held-out rows ({outer.n_twins:,})",
            f"On the other rows, {metric.label} is {score(fresh.mean, metric)} "
            f"({_interval(fresh, metric)}), against {score(every, metric)} on all.",
            "warning" if repeats_flatter(result) else "note",
        )
    elif n_duplicates := result.model.audit_.n_duplicates:
        effect = "They hardly change the score." if outer else "They were all kept."
        yield Remark(f"The table has {counted(n_duplicates, 'duplicate row')}", effect)
    if n_left_out := result.train.n_left_out:
        text = "A row with no target, or with a weight of 0, teaches nothing."
        yield Remark(f"Left out {counted(n_left_out, 'row')}", text)
    if shifts:
        text = Markup(
            "The score holds for rows like the training rows. The largest shift is in {}."
        )
        title = f"The test file differs in {counted(len(shifts), 'column')}"
        yield Remark(title, text.format(named(shifts[0].column)), "warning")
    elif result.test is not None and result.test.height >= _MIN_TEST_ROWS:
        text = "No column that the model uses is clearly spread differently."
        yield Remark("The test file looks like the training file", text, "good")


def _interval(found: Score, metric: Metric) -> str:
    return f"{score(found.low, metric)} to {score(found.high, metric)}"
