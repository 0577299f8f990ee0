"""A forward search: each proposer in turn shortlists features, and the trial accepts some."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from woodlot.budget import Budget
from woodlot.mining.candidate import Candidate
from woodlot.mining.pool import Pool
from woodlot.mining.trial import Trial
from woodlot.runtime.embedding import TextModel


class Shortlist(NamedTuple):
    """Candidates for one trial. Those that are `screened` need less evidence in it."""

    candidates: list[Candidate]
    screened: Collection[Candidate]


Proposer = Callable[["Search"], Iterable[Shortlist]]
"""Each shortlist is tried before the next is asked for, so a generator can see how it fared."""


@dataclass
class Search:
    """Grows a trial's model from `raw` columns and from `ids`, which are not modelled as they are.

    A raw column that is not in the model at the start is one that is better left out.
    """

    pool: Pool
    trial: Trial
    raw: list[Candidate]
    ids: list[Candidate]
    budget: Budget
    n_rows: int
    """Of the whole table, of which the pool may hold a sample."""
    text_model: TextModel | None = None
    parts: list[Candidate] = field(default_factory=list)
    """Features of single columns, which later proposers may build on."""
    keys: list[Candidate] = field(default_factory=list)
    """Features that serve only to group rows."""

    def run(self, proposers: Iterable[Proposer]) -> bool:
        """Search, and tell whether the time was enough for every proposer."""
        for propose in proposers:
            if not self.budget.left:
                return False
            for candidates, screened in propose(self):
                if self.budget.left:
                    new = [item for item in candidates if item not in self.trial.items]
                    self.trial.accept(new, screened)
        return True

    def shortlist(self, items: list[Candidate], limit: int) -> Shortlist:
        """Screen `items` against the model's residuals, and list at most `limit` of them."""
        screened = self.trial.screened(items, limit)
        return Shortlist(screened, screened)

    def ranked(self) -> list[Candidate]:
        """The model's columns that may be mined further, the most useful first."""
        return [item for item in self.trial.ranked() if item in self.raw or item in self.parts]
