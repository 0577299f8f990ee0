"""The parts of the page about acting on a model of two classes: whom to flag, and at what cost."""

from collections.abc import Iterator

from markupsafe import Markup

from woodlot.display import percent
from woodlot.evaluation.cutoffs import CostCurve, Cutoffs, GainsCurve, PrecisionRecallCurve
from woodlot.report.decision_plots import plot_cost, plot_lift, plot_precision_recall
from woodlot.report.markup import chart, parts
from woodlot.report.run import Run
from woodlot.report.wording import named, phrase


def decisions(run: Run) -> Iterator[Markup]:
    """Precision against recall, lift, cost by cut-off, and what the top rows would catch."""
    if run.outer is None or run.model.task_ != "binary":
        return
    scored, positive, label = run.outer.scored, run.model.positive_, named(run.positive)
    assert scored.proba is not None
    points = Cutoffs.of(
        run.positive, scored.truth == positive, scored.proba[:, positive], scored.weights
    )
    caption = phrase(
        "Of the rows flagged as {}, the share that is right, as more are found.", label
    )
    yield chart(
        "Precision against recall",
        caption,
        lambda: plot_precision_recall(PrecisionRecallCurve(points)),
    )
    caption = phrase("How much commoner {} is among the highest-ranked rows than among all.", label)
    yield chart("Lift", caption, lambda: plot_lift(GainsCurve(points)))
    cost = CostCurve(points, scored.cost or (1, 1))
    text = "A false alarm costs {} and a miss {}. The dashed line is the model's threshold."
    yield chart(
        "Cost by cut-off",
        text.format(*(f"{one:g}" for one in cost.cost)),
        lambda: plot_cost(cost, run.model.threshold_),
    )
    rows = [
        (percent(top), f"{cutoff:.3f}", percent(recall), percent(precision), f"{lift:.1f}")
        for top, _, cutoff, _, recall, precision, lift in GainsCurve(points).table.rows()
    ]
    table = parts.table(["top rows", "from probability", "caught", "right", "lift"], rows)
    caption = phrase(
        "The share of all {} that is caught, and of the flagged rows that is right.", label
    )
    yield parts.card("Acting on the top rows", caption, table)
