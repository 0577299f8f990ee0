"""Look-ups and aggregates of related tables."""

from collections.abc import Iterator

from woodlot.features.related import compute_together
from woodlot.features.related_candidates import candidate_steps, score_steps
from woodlot.mining.candidate import Candidate
from woodlot.mining.search import Search, Shortlist
from woodlot.runtime.operations import lineage

MAX_KEPT = 45
MAX_SCORES = 3
N_ROUNDS = 3
N_SHORTLISTED = 16


def related_features(search: Search) -> Iterator[Shortlist]:
    """Each round screens the candidates against what the rounds before it left unexplained."""
    related, pool, trial = search.pool.training.related, search.pool, search.trial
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
    n_before = len(trial.items)
    for _ in range(N_ROUNDS):
        room = MAX_KEPT + n_before - len(trial.items)
        shortlist = search.shortlist(items, min(N_SHORTLISTED, room))
        yield shortlist
        items = [item for item in items if item not in shortlist.candidates]
        if not (shortlist.candidates and search.budget.left):
            break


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
