"""The report as one HTML file, with no script and nothing to fetch.

To add to it, write a function that yields cards, and list the function in `SECTIONS`.
"""

from collections.abc import Callable, Iterable
from pathlib import PurePath

from markupsafe import Markup

from woodlot.errors import counted
from woodlot.report import model_cards as model
from woodlot.report import score_cards as score
from woodlot.report.decision_cards import decisions
from woodlot.report.forecast_cards import series_plots, steps_ahead
from woodlot.report.guard import dispensable
from woodlot.report.links import tables
from woodlot.report.markup import parts, templates
from woodlot.report.run import Run
from woodlot.report.word_cards import words

Cards = Callable[[Run], Iterable[Markup]]

# Each section's anchor, heading and contents.
SECTIONS: list[tuple[str, str, list[Cards]]] = [
    ("summary", "", [score.opening]),
    ("forecast", "What does it forecast?", [series_plots, steps_ahead]),
    (
        "quality",
        "How good is the model?",
        [score.confusion, score.curves, score.errors, score.all_scores, score.leaderboard],
    ),
    ("decisions", "Whom should I act on?", [decisions]),
    ("trust", "Can I trust that?", [score.checks, score.slices, score.shifts]),
    (
        "drivers",
        "What drives it?",
        [model.importances, model.mined, words, model.effects, model.tree],
    ),
    ("tables", "The related tables", [tables]),
    ("next", "What should I do next?", [score.next_steps]),
    ("columns", "The columns", [model.columns, model.notices]),
    ("reproduce", "Reproduce it", [model.command]),
]


def render_page(run: Run) -> str:
    """Return the page's HTML. Nothing is fitted again for it."""
    sections = [(anchor, heading, _cards(run, makers)) for anchor, heading, makers in SECTIONS]
    sections = [section for section in sections if section[2]]
    target, members = run.dataset.target, run.model.blend_.members
    facts = [
        PurePath(run.train.name).name,
        counted(run.dataset.n_rows, "row"),
        counted(run.train.cells.width, "column"),
        f"{target.n_classes:,} classes" if target.n_classes else "regression",
        f"blend of {len(members)} models" if len(members) > 1 else members[0].name,
    ]
    page = templates.get_template("page.html")
    return page.render(target=target.name, facts=facts, sections=sections)


def _cards(run: Run, makers: list[Cards]) -> list[Markup]:
    cards: list[Markup] = []
    for make in makers:
        name = make.__name__.replace("_", " ")
        made = [parts.card("", f"The part {name!r} could not be made.", "")]
        with dispensable(f"the report's part {name!r}"):
            made = list(make(run))
        cards += made
    return cards
