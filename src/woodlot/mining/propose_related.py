"""Look-ups and aggregates of related tables."""

from collections.abc import Iterator

from woodlot.features.related import compute_together
from woodlot.features.related_candidates import candidate_steps
from woodlot.mining.pool import Item
from woodlot.mining.search import Search, Shortlist
from woodlot.runtime.operations import lineage

import os
MAX_KEPT = int(os.environ.get("KEPT", 45))
N_ROUNDS = int(os.environ.get("ROUNDS", 3))
N_SHORTLISTED = int(os.environ.get("SHORT", 16))


def related_features(search: Search) -> Iterator[Shortlist]:
    """Each round screens the candidates against what the rounds before it left unexplained."""
    related, pool, trial = search.pool.training.related, search.pool, search.trial
    if related is None:
        return
    steps = list(candidate_steps(related))
    for step in steps:
        pool.propose(step)
    items = []
    for step, column in zip(steps, compute_together(steps, related), strict=True):
        sources = lineage(step.plan(related))[column.name]
        items.append(pool.items.setdefault(column.name, Item(column.name, [column], tuple(sources), step)))
    # A looked-up category with many levels serves as a key for later proposers.
    search.parts += [item for item in items if item.is_scattered and item.step.statistic == "value"]
    items = [item for item in items if not item.is_scattered]
    n_before = len(trial.items)
    for _ in range(N_ROUNDS):
        room = MAX_KEPT + n_before - len(trial.items)
        shortlist = search.shortlist(items, min(N_SHORTLISTED, room))
        yield shortlist
        search.parts += [item for item in shortlist.candidates if item in trial.items]
        items = [item for item in items if item not in shortlist.candidates]
        if not (shortlist.candidates and search.budget.left):
            break
