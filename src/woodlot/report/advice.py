"""Findings that are only advice: what might improve the model. The page alone shows them."""

from collections.abc import Iterator

import numpy as np

from woodlot.display import percent
from woodlot.errors import counted
from woodlot.report.findings import Check, Finding
from woodlot.report.run import Run
from woodlot.report.wording import code, listed, named, phrase

_FEW_CLASS_ROWS = 10


def skewed_target(run: Run) -> Iterator[Finding]:
    """A long tail, which RMSE attends to before all else."""
    target = run.dataset.target
    if target.classes is None and run.model.metric is None:
        low, median, high = np.quantile(target.values, [0, 0.5, 0.99])
        if low >= 0 and high > 5 * median > 0:
            text = (
                "The top 1% of the target is over {:.0f} times its median, so a few large rows "
                "dominate RMSE. If an error in percent is what counts, fit with {}."
            )
            advice = phrase(text, high // median, code("--metric", "rmsle"))
            yield Finding("Consider relative errors", advice=advice)


def rare_classes(run: Run) -> Iterator[Finding]:
    """Classes too small to learn, and a minority class that is mostly missed."""
    sizes, names = run.class_sizes, run.class_names
    if rare := [name for name, size in zip(names, sizes, strict=True) if size < _FEW_CLASS_ROWS]:
        text = "With under {} rows, a class can be neither learned nor scored well: {}."
        advice = phrase(text, _FEW_CLASS_ROWS, listed(rare))
        yield Finding("Add rows of the rarest classes, or merge them", advice=advice)
    if run.model.metric is None and run.confusion:
        counts = np.asarray(run.confusion.counts)
        recalls = np.diag(counts) / np.maximum(counts.sum(axis=1), 1e-12)
        worst = int(np.where(sizes >= _FEW_CLASS_ROWS, recalls, 1).argmin())
        if recalls[worst] < 0.6 and _FEW_CLASS_ROWS <= sizes[worst] < sizes.max() / 2:
            label = names[worst]
            option = code("--metric", "f1", *["--positive", label] * (len(names) == 2))
            text = (
                "The model's recall for class {} is {}, since it aims at being right most often. "
                "{} finds more of those rows, at the price of more false positives."
            )
            advice = phrase(text, named(label), percent(recalls[worst]), option)
            yield Finding("Decide what a missed case costs", advice=advice)


def worst_slice(run: Run) -> Iterator[Finding]:
    """The rows that a new column would help most."""
    if run.slices and run.slices.worst and run.beats_baseline:
        worst = run.slices.worst[0]
        advice = phrase(
            "The error is {:.1f} times the average where {} is {} ({}). A column that tells those "
            "rows apart may help most.",
            worst.error / run.slices.overall,
            named(worst.column),
            named(worst.group),
            counted(worst.n_rows, "row"),
        )
        yield Finding("Look at the rows where it does worst", advice=advice)


def columns(run: Run) -> Iterator[Finding]:
    """Features to add, and columns to do without."""
    if run.model.miner_.features_:
        text = (
            "You may know a feature that the search did not try. Add it to recipe.toml, or remove "
            "one that makes no sense to you, and fit again with {}."
        )
        advice = phrase(text, code("--recipe", "recipe.toml"))
        yield Finding("Add what you know to the recipe", advice=advice)
    if len(idle := [name for name, share in reversed(run.importance.items()) if share < 0.001]) > 2:
        text = (
            "Each of these has under 0.1% of the importance: {}. If they cost something to "
            "collect, see whether the score holds without them."
        )
        title = f"Try without {counted(len(idle), 'unimportant column')}"
        yield Finding(title, advice=phrase(text, listed(idle)))


def usage(run: Run) -> Iterator[Finding]:
    """The commands that use the model."""
    extra = ["--interval", "0.9"] if run.model.task_ == "regression" else ["--proba"]
    advice = phrase(
        "{} predicts for a new file, and {} gives the reasons for one row.",
        code("woodlot", "predict", "model.woodlot", "new.csv", *extra),
        code("woodlot", "explain", "model.woodlot", "new.csv", "--row", "1"),
    )
    yield Finding("Put the model to work", advice=advice)


TIPS: list[Check] = [skewed_target, rare_classes, worst_slice, columns, usage]
