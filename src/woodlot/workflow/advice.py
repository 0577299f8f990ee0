"""What to do after a run, from the most to the least pressing."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from woodlot.audit.profile import ColumnProfile
from woodlot.errors import counted
from woodlot.report.content import Bar, Remark, Shift, Slices
from woodlot.report.wording import listed, named, percent
from woodlot.workflow.dependence import RELIED_ON, likely_group, relied_on_date
from woodlot.workflow.remarks import beats_baseline, repeats_flatter

if TYPE_CHECKING:
    from woodlot.workflow.result import RunResult

_MOST_ADVICE = 6
_FEW_CLASS_ROWS = 10


def advice(
    result: "RunResult",
    profiles: list[ColumnProfile],
    columns: list[Bar],
    slices: Slices | None,
    shifts: list[Shift],
) -> list[Remark]:
    """Return the steps that this run's findings call for, and last how to use the model."""
    importance = {bar.name: bar.share for bar in columns}
    steps = [
        *_about_the_score(result),
        *_about_new_rows(result, profiles, importance, shifts),
        *_about_the_target(result),
        *_about_the_columns(result, columns, slices),
    ]
    extra = ["--interval", "0.9"] if result.model.task_ == "regression" else ["--proba"]
    use = Markup("{} predicts for a new file, and {} gives the reasons for one row.").format(
        _code("woodlot", "predict", "model.woodlot", "new.csv", *extra),
        _code("woodlot", "explain", "model.woodlot", "new.csv", "--row", "1"),
    )
    return [*steps[:_MOST_ADVICE], Remark("Put the model to work", use)]


def _about_the_score(result: "RunResult") -> Iterator[Remark]:
    if suspects := result.model.audit_.suspects:
        text = Markup("If it is not known at the time of a prediction, fit again with {}.")
        title = Markup("Check when {} is recorded").format(named(suspects[0]))
        yield Remark(title, text.format(_code("--drop", suspects[0])))
    if result.outer is None:
        text = Markup("Fit again without {} before you rely on it.").format(_code("--folds", "0"))
        yield Remark("Score the model", text)
    elif not beats_baseline(result):
        yield Remark(
            "Find more rows or better columns before you use this model",
            "These columns say little about the target, or there are too few rows to show it.",
        )
    elif repeats_flatter(result) and result.model.audit_.n_duplicates:
        yield Remark(
            "Decide whether the duplicate rows are real",
            "If they were recorded twice, remove them and fit again: they flatter the score. "
            "If new data will repeat old rows just as often, the score stands.",
        )


def _about_new_rows(
    result: "RunResult",
    profiles: list[ColumnProfile],
    importance: dict[str, float],
    shifts: list[Shift],
) -> Iterator[Remark]:
    examples = result.train.examples
    if moved := [shift.column for shift in shifts if importance.get(shift.column, 0) >= RELIED_ON]:
        text = Markup(
            "The model relies on {}, where the two files differ. Look for a change of unit or "
            "source, and train on rows that are more like the test rows if you can."
        )
        yield Remark("Find out why the test file differs", text.format(listed(moved)))
    used = [each for each in profiles if importance.get(each.name, 0) >= RELIED_ON]
    if date := relied_on_date(result):
        text = Markup(
            "The folds mix earlier and later rows, and the model uses {}. If it will predict "
            "later dates than it was trained on, {} gives the score to expect."
        ).format(named(date), _code("--time-column", date))
        yield Remark("Test it forward in time", text)
    keys = [
        each.name
        for each in used
        if each.kind in ("category", "text")
        and max(50, each.n_rows / 30) <= each.n_distinct <= 0.85 * (each.n_rows - each.n_missing)
    ]
    key = likely_group(result) or max(keys, key=importance.__getitem__, default=None)
    if key and examples.groups is None:
        text = Markup(
            "Rows share values of {0}, and the model learns from that. If new rows will have a "
            "{0} of their own, {1} gives the score to expect."
        ).format(named(key), _code("--group", key))
        yield Remark(Markup("Ask whether new rows will share a {}").format(named(key)), text)


def _about_the_target(result: "RunResult") -> Iterator[Remark]:
    target, model = result.train.examples.target, result.model
    if target.classes is None:
        low, median, high = np.quantile(target.values, [0, 0.5, 0.99])
        if model.metric is None and low >= 0 and high > 5 * median > 0:
            text = Markup(
                "The top 1% of the target is over {:.0f} times its median, so a few large rows "
                "dominate RMSE. If an error in percent is what counts, fit with {}."
            ).format(high // median, _code("--metric", "rmsle"))
            yield Remark("Consider relative errors", text)
        return
    sizes = np.bincount(target.values, minlength=target.n_classes)
    if rare := target.classes[sizes < _FEW_CLASS_ROWS].tolist():
        text = Markup("With under {} rows, a class can be neither learned nor scored well: {}.")
        yield Remark(
            "Add rows of the rarest classes, or merge them",
            text.format(_FEW_CLASS_ROWS, listed(rare)),
        )
    if model.metric is None and (confusion := result.confusion):
        counts = np.asarray(confusion.counts)
        recalls = np.diag(counts) / np.maximum(counts.sum(axis=1), 1e-12)
        worst = int(np.where(sizes >= _FEW_CLASS_ROWS, recalls, 1).argmin())
        if recalls[worst] < 0.6 and _FEW_CLASS_ROWS <= sizes[worst] < sizes.max() / 2:
            label = target.classes[worst]
            option = ["--metric", "f1", *["--positive", str(label)] * (target.n_classes == 2)]
            text = Markup(
                "The model finds {} of the rows of class {}, since it aims at being right most "
                "often. {} finds more of them, at the price of more false alarms."
            ).format(percent(recalls[worst]), named(label), _code(*option))
            yield Remark("Decide what a missed case costs", text)


def _about_the_columns(
    result: "RunResult", columns: list[Bar], slices: Slices | None
) -> Iterator[Remark]:
    if slices and slices.worst and beats_baseline(result):
        worst = slices.worst[0]
        text = Markup(
            "The error is {:.1f} times the average where {} is {} ({}). A column that tells those "
            "rows apart may help most."
        ).format(
            worst.error / slices.overall,
            named(worst.column),
            named(worst.group),
            counted(worst.n_rows, "row"),
        )
        yield Remark("Look at the rows where it does worst", text)
    if result.model.miner_.features_:
        text = Markup(
            "You may know a feature that the search did not try. Add it to recipe.toml, or remove "
            "one that makes no sense to you, and fit again with {}."
        ).format(_code("--recipe", "recipe.toml"))
        yield Remark("Add what you know to the recipe", text)
    if len(idle := [bar.name for bar in reversed(columns) if bar.share < 0.001]) >= 3:
        text = Markup(
            "Each of these has under 0.1% of the importance: {}. If they cost something to "
            "collect, see whether the score holds without them."
        ).format(listed(idle))
        yield Remark(f"Try without {counted(len(idle), 'idle column')}", text)


def _code(*words: str) -> Markup:
    return Markup("<code>{}</code>").format(shlex.join(words))
