"""Look-ups, aggregates and scores of related tables."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from woodlot.features.proxy import BinnedColumn
from woodlot.features.related import compute_together
from woodlot.features.related_candidates import candidate_steps, score_steps
from woodlot.mining.candidate import Candidate
from woodlot.mining.search import Search, Shortlist
from woodlot.mining.trial import Z_OF_RELATION, Trial
from woodlot.runtime.operations import lineage

N_CONTENDERS = 84
N_SEEDED = 5
MAX_AT_ONCE = 30
N_ROUNDS = 2
N_SHORTLISTED = 6
MAX_SCORES = 2
MIN_CONTRIBUTION = 3e-4
# From this rank correlation, two candidates say the same.
_ALIKE = 0.95
_N_PERIODS = 12


def related_features(search: Search) -> Iterator[Shortlist]:
    """Take the best of many in one trial, and then what explains the residuals that they leave."""
    related, pool = search.pool.training.related, search.pool
    if related is None:
        return
    steps = {pool.propose(step): step for step in candidate_steps(related)}
    for column in compute_together(list(steps.values()), related):
        name, step = column.name, steps[column.name]
        sources = tuple(lineage(step.plan(related))[name])
        pool.items[name] = Candidate(name, [column], sources, step)
    # Later proposers build on a look-up as on a column of the main table.
    search.parts += [pool.items[name] for name, step in steps.items() if step.statistic == "value"]
    items = [pool.items[name] for name in steps if not pool.items[name].is_high_cardinality]
    _admit_best(search.trial, items, related.times)
    for _ in range(N_ROUNDS):
        if search.budget.left:
            shortlist = search.shortlist(items, N_SHORTLISTED)
            items = [item for item in items if item not in shortlist.candidates]
            yield shortlist


def related_scores(search: Search) -> Iterator[Shortlist]:
    """Scores for the many levels of a row's events."""
    pool, training = search.pool, search.pool.training
    if training.related is None:
        return
    items = []
    for step in score_steps(training.related):
        if search.budget.left:
            name, columns = pool.propose(step), step.fit_with(training.related.keys, training)
            sources = tuple(step.sources()[columns[0].name])
            items.append(pool.items.setdefault(name, Candidate(name, columns, sources, step)))
    yield search.shortlist(items, MAX_SCORES)


def _admit_best(trial: Trial, items: list[Candidate], times: pl.Series | None) -> None:
    """Aggregates are noisy views of a few traits, so they help together more than each one shows.

    Those that contribute most on held-out rows are therefore tried as one.
    """
    screen = trial.target_screen()
    if times is not None:
        # Histories grow with time, so any of them would go with a target that drifts.
        ticks = times.to_physical().cast(pl.Float64).to_numpy()
        screen.explain_by_bins([BinnedColumn.of_numbers(ticks, _N_PERIODS)])
    relations = {item: screen.binned_score(item.binned) for item in items}
    related = [item for item in items if relations[item] > Z_OF_RELATION]
    contenders = _unalike(sorted(related, key=lambda item: -relations[item]))
    if not contenders:
        return
    contributions = trial.contributions(contenders)
    # A true cause is the one that a small fold overfits, so the most related need not contribute.
    others = [item for item in contenders[N_SEEDED:] if contributions[item] > MIN_CONTRIBUTION]
    others.sort(key=lambda item: -contributions[item])
    trial.accept_together([*contenders[:N_SEEDED], *others][:MAX_AT_ONCE])


def _unalike(items: list[Candidate]) -> list[Candidate]:
    """Take the first candidates that do not repeat an earlier one."""
    taken: list[Candidate] = []
    ranks = np.zeros((N_CONTENDERS, len(items[0].values) if items else 0))
    for item in items:
        own = item.binned[0].codes - item.binned[0].codes.mean()
        own /= np.linalg.norm(own) or 1.0
        if np.abs(ranks @ own).max() < _ALIKE:
            ranks[len(taken)] = own
            taken.append(item)
        if len(taken) == N_CONTENDERS:
            break
    return taken
