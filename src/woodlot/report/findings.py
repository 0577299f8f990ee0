"""What speaks for and against a run's score, worded once for the terminal, Python and the page.

To add a finding, write a function that yields it, and list the function in `CHECKS`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from woodlot.errors import counted
from woodlot.report.forecast_findings import series_options
from woodlot.report.guard import dispensable
from woodlot.report.run import Run
from woodlot.report.wording import (
    code,
    figure,
    interval,
    joined,
    listed,
    metric_label,
    named,
    phrase,
)
from woodlot.runtime.lookups import AsOf, Lookup, TokenSum
from woodlot.runtime.neighbours import Kernel, Neighbours
from woodlot.runtime.operations import Fill, Operation, names_in
from woodlot.runtime.program import Program
from woodlot.runtime.slots import is_scratch

# From this share of all importance, the model is said to rely on a column.
_RELIED_ON = 0.03
_DEPENDENCE_TITLES = {
    **dict.fromkeys(["subject", "category"], "Rows with the same {} have similar targets"),
    **dict.fromkeys(["time", "date"], "Rows that are close in {} have similar targets"),
    "copies": "Some rows are copies of others",
}
_MAX_EXCLUSIONS = 8
# With fewer rows, finding no difference says nothing.
_MIN_TEST_ROWS = 30

Place = Literal["lead", "summary", "page"]
"""Under the verdict, everywhere; after the scores in the terminal and Python; or nowhere else."""


@dataclass(frozen=True)
class Finding:
    """One fact about a run. Its texts are plain strings or `Phrase`s.

    The page lists the `evidence` under "Can I trust that?", and the `advice` under "What should I
    do next?". `place` says where else both are shown.
    """

    title: str
    evidence: str = ""
    advice: str = ""
    tone: Literal["good", "note", "warning"] = "note"
    place: Place = "page"

    @property
    def sentences(self) -> str:
        """The whole finding as running text."""
        return joined([phrase("{}.", self.title), self.evidence, self.advice])


Check = Callable[[Run], Iterable[Finding]]


def findings(run: Run, checks: Iterable[Check]) -> list[Finding]:
    """Run some checks, and put the warnings first."""
    found: list[Finding] = []
    for check in checks:
        if check not in run.findings_by_check:
            run.findings_by_check[check] = []
            with dispensable(f"the check {check.__name__!r}"):
                run.findings_by_check[check] += check(run)
        found += run.findings_by_check[check]
    return sorted(found, key=lambda finding: finding.tone != "warning")


def suspects(run: Run) -> Iterator[Finding]:
    """Columns that may be leaks, and the score without them."""
    if names := run.model.audit_.suspects:
        evidence = "It may be a leak: a value that was recorded after the outcome."
        if run.outer and (without := run.outer.without_suspects):
            ours = figure(run.scores[run.metric.name])
            evidence += (
                f" Held-out {run.metric_label} is {ours} with it, and {figure(without)} without."
            )
        option = code(*(word for name in names for word in ("--drop", name)))
        yield Finding(
            phrase("May give the target away: {}", listed(names)),
            evidence,
            phrase("If it is not known at the time of a prediction, fit again with {}.", option),
            "warning",
            "summary",
        )


def score(run: Run) -> Iterator[Finding]:
    """How the score was measured, and whether it beats a constant prediction."""
    if run.outer is None:
        advice: str = phrase(
            "Fit again without {} before you rely on the model.", code("--folds", "0")
        )
        yield Finding("There is no score", "No rows were held out.", advice, "warning", "summary")
        return
    yield Finding(
        "The score comes from held-out rows",
        f"Measured by {run.outer.method}. Nothing that the model learned, its features and "
        "threshold included, saw the rows that it was scored on.",
        tone="good",
    )
    baseline = f"the {run.backtest.naive}" if run.backtest else "a constant prediction"
    for metric in run.headline_metrics[:1]:
        ours, constant = run.scores[metric.name], run.baseline[metric.name]
        evidence = (
            f"The interval for {metric_label(metric, run.positive)} is {interval(ours)}, and "
            f"{baseline} gives {figure(ours, constant.mean)}."
        )
        if run.backtest and (gain := run.backtest.gain):
            evidence += f" On the same rows, the interval for the gain is {interval(gain)}."
        if run.beats_baseline:
            yield Finding("It beats the baseline", evidence, tone="good")
        else:
            advice = "Find more rows or better columns before you use this model."
            yield Finding(
                "It does not clearly beat the baseline", evidence, advice, "warning", "summary"
            )


def exclusions(run: Run) -> Iterator[Finding]:
    """The columns that were left out, by reason, and those that were kept on request."""
    audit = run.model.audit_
    by_reason: dict[str, list[str]] = {}
    for each in run.excluded:
        if each.is_leak:
            advice = phrase("If it is known in advance, use {}.", code("--keep", each.column))
            title = phrase("Left out {} as a leak", named(each.column))
            yield Finding(
                title, each.reason, "" if "--keep" in each.reason else advice, "warning", "summary"
            )
        elif each.column not in run.importance or each.minable:
            by_reason.setdefault(each.reason, []).append(each.column)
    for reason, names in list(by_reason.items())[:_MAX_EXCLUSIONS]:
        evidence = reason if len(names) == 1 else f"For each: {reason[0].lower()}{reason[1:]}"
        yield Finding(phrase("Left out {}", listed(names, 12)), evidence, place="summary")
    if rest := [name for names in list(by_reason.values())[_MAX_EXCLUSIONS:] for name in names]:
        title = phrase("Also left out {}", listed(rest, 12))
        yield Finding(title, "metrics.json says why.", place="summary")
    if run.train.keep:
        evidence = "If a kept column is a leak, the score will not hold on new rows."
        yield Finding(
            phrase("Kept on request: {}", listed(run.train.keep)),
            evidence,
            tone="warning",
            place="summary",
        )
    elif not audit.suspects and not any(each.is_leak for each in audit.excluded):
        evidence = "No column copies the target, is a term of it, or gives it away by being filled."
        yield Finding("No leak was found", evidence, tone="good")
    if run.train.n_left_out:
        evidence = "A row with no target, or with a weight of 0, teaches nothing."
        yield Finding(f"Left out {counted(run.train.n_left_out, 'row')}", evidence)


def duplicates(run: Run) -> Iterator[Finding]:
    """Repeated rows, and the score on the others."""
    outer, metric, n_duplicates = run.outer, run.metric, run.model.audit_.n_duplicates
    if outer and (on_new := outer.without_twins):
        every = outer.scores[metric.name]
        flatters = (on_new.mean < every.mean) == metric.greater_is_better
        advice = (
            "If rows were recorded twice, remove them and fit again. If new data will repeat old "
            "rows just as often, the score stands."
        )
        yield Finding(
            f"{outer.n_twins:,} of the held-out rows repeat a training row",
            f"On the others, {run.metric_label} is {figure(on_new)} ({interval(on_new)}), against "
            f"{figure(every)} on all.",
            advice if flatters and n_duplicates else "",
            "warning" if flatters else "note",
            place="summary",
        )
    elif n_duplicates:
        effect = "They hardly change the score." if outer else "They were all kept."
        title = f"The table has {counted(n_duplicates, 'duplicate row')}"
        yield Finding(title, effect, place="summary")


def dependence(run: Run) -> Iterator[Finding]:
    """Rows that give one another away, and the score with and without their help."""
    if run.outer is None or (both := run.outer.dependence) is None:
        return
    title = phrase(_DEPENDENCE_TITLES[both.kind], listed(both.columns))
    is_cautious = both.headline == "unrelated"
    shown = (each for each in (*run.headline_metrics, run.metric) if both.differs_in(each))
    if (metric := next(shown, None)) is None:
        if is_cautious:
            yield Finding(title, f"The score is therefore {both.unrelated.applies}.", place="lead")
        return
    figures = [
        f"{figure(way.scores[metric.name])} ({interval(way.scores[metric.name])}) {way.applies}"
        for way in (both.unrelated, both.like_these)
    ]
    text = "Held-out {} is {}, and {}. The scores here are the {}."
    label = metric_label(metric, run.positive)
    evidence = phrase(text, label, *figures, "former" if is_cautious else "latter")
    is_in_time, advice = both.kind in ("time", "date"), ""
    if is_cautious:
        advice = phrase("If new rows will be like these, use {}.", code("--like-these"))
    if len(both.columns) == 1 and both.kind != "copies" and (is_in_time or not is_cautious):
        option = code("--time-column" if is_in_time else "--group", both.columns[0])
        advice = joined([advice, phrase("To train {}, use {}.", both.unrelated.applies, option)])
    yield Finding(title, evidence, advice, "warning" if is_cautious else "note", "lead")


def drift(run: Run) -> Iterator[Finding]:
    """Whether the test file is like the training file."""
    if names := [shift.column for shift in run.shifts]:
        used = [name for name in names if run.importance.get(name, 0) >= _RELIED_ON]
        advice = "The model relies on {}. Look for a change of unit or source."
        yield Finding(
            phrase("The test file differs from the training file in {}", listed(names, 3)),
            "The score holds for rows like the training rows.",
            phrase(advice, listed(used)) if used else "",
            "warning",
            "summary",
        )
    elif run.test is not None and run.test.height >= _MIN_TEST_ROWS:
        evidence = "No column that the model uses has a clearly different distribution."
        yield Finding("The test file looks like the training file", evidence, tone="good")


def series(run: Run) -> Iterator[Finding]:
    """A table of series that is not being forecast."""
    if found := series_options(run):
        evidence = "This model knows nothing of a series' past, such as last year's value."
        advice = phrase("To forecast from its history, add {}.", found[1])
        yield Finding(found[0], evidence, advice, place="summary")


def stored_values(run: Run) -> Iterator[Finding]:
    """The keys and rows of the training table that the model file predicts with."""
    model = run.model
    held: list[str] = []
    names = (name for one in model.program_.operations for name in _stored_columns(one))
    if keyed := list(dict.fromkeys(names)):
        held.append(phrase("values of {}", listed(keyed)))
    layers = (layer for member in model.blend_.members for layer in member.layers)
    if sizes := [len(layer.coefficients) for layer in layers if isinstance(layer, Kernel)]:
        # Cells overlap, so a row may be stored several times, or not at all.
        n_rows = counted(min(max(sizes), model.n_rows_), "training row")
        held.append(f"the features of up to {n_rows}, whose targets can be estimated from it")
    if past := model.program_.past:
        held.append(f"the last {counted(past.rows.height, 'row')} of the history")
    if held:
        evidence = phrase(f"It predicts with {', and '.join(['{}'] * len(held))}.", *held)
        advice = "Share it as you would share the table."
        yield Finding("The model file holds training data", evidence, advice, place="summary")


def _stored_columns(operation: Operation) -> list[str]:
    """Return the columns of which an operation holds single training values."""
    match operation:
        case Lookup() | TokenSum():
            return operation.reads()
        # Bins have only edges, and write their labels straight to a feature.
        case AsOf() if is_scratch(operation.values.columns[0]):
            return names_in(operation.position)
        case Fill(model=Program(layers=[*_, Neighbours()])):
            return [operation.value.name, *operation.using]
    return []


def related_tables(run: Run) -> Iterator[Finding]:
    """The related tables that a prediction needs, and how much each matters."""
    if names := list(run.model.program_.related):
        shares = run.model.importance_by_table()
        names.sort(key=lambda name: -shares.get(name, 0.0))
        own = [phrase("{} {:.0%}", named(name), shares.get(name, 0.0)) for name in names]
        evidence = phrase("Their shares of the importance: {}.", joined(own, ", "))
        advice = phrase("Give them again to predict, with {}.", code("--related"))
        yield Finding("The model reads related tables", evidence, advice, place="summary")


CHECKS: list[Check] = [
    related_tables,
    suspects,
    score,
    exclusions,
    duplicates,
    dependence,
    series,
    drift,
    stored_values,
]
