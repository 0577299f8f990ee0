"""The miner's rounds, in order. A new kind of feature is one more entry of `PROPOSERS`."""

from collections.abc import Iterator
from itertools import chain

from woodlot.features.groups import GroupSize
from woodlot.features.levels import AsCategory
from woodlot.mining import (
    propose_combinations,
    propose_groups,
    propose_parts,
    propose_places,
    propose_text,
)
from woodlot.mining.candidate import FEW_LEVELS, MAX_PLAIN_LEVELS, Candidate
from woodlot.mining.propose_related import related_features, related_scores
from woodlot.mining.readability import DISCOUNT
from woodlot.mining.screen import pick_in_turn
from woodlot.mining.search import Proposer, Search, Shortlist

# Higher than the trial's, as this screen looks at hundreds of candidates.
Z_OF_COMBINATION = 3.5
N_COMBINATIONS = 8
MAX_TRIAL_PARTS = 48
MAX_TEXT_COLUMNS = 30
MAX_FLAGGED_COLUMNS = 6
_GAIN_FOR_SECOND_PASS = 0.02


def prose_scores(search: Search) -> Iterator[Shortlist]:
    """Sentences are scored first, or each stray word of theirs would look like a finding."""
    scores = propose_text.text_scores(search, of_prose=True)
    yield Shortlist(scores, scores)


def evident_parts(search: Search) -> Iterator[Shortlist]:
    """All that a person would make at first sight gets a trial, as some matter only together."""
    trial = search.trial
    mined = [item for item in (*search.ids, *search.raw) if not item.is_number]
    mined.sort(key=lambda item: item.is_text and item.n_levels <= FEW_LEVELS)
    for item in mined[:MAX_TEXT_COLUMNS]:
        if search.budget.left:
            search.parts += propose_parts.parts_of(item, search.pool, item in search.ids)
    evident = [item for item in _usable_parts(search) if item.is_evident]
    evident += [*_code_features(search), *_family_features(search), *_place_features(search)]
    for item in evident:
        item.is_evident = True
    screened = trial.screened(evident, MAX_TRIAL_PARTS // 2)
    best = sorted(evident, key=lambda item: (item not in screened, -trial.relation(item)))
    yield Shortlist([item for item in evident if item in best[:MAX_TRIAL_PARTS]], screened)


def combinations(search: Search) -> Iterator[Shortlist]:
    """The other parts, word flags, counts, group statistics, arithmetic and crosses."""
    ranked = search.ranked()
    texts = sorted(search.raw, key=lambda item: -item.is_text * item.n_levels)
    steps = chain(
        propose_combinations.counts(search.raw),
        propose_groups.group_statistics(_keys(search), ranked),
    )
    computed = [item for item in _usable_parts(search) if item not in search.trial.items]
    computed += search.pool.add_all(steps)
    binned_steps = [(item.step, item.binned) for item in computed if item.step]
    binned_steps += chain(*map(propose_text.word_flags, texts[:MAX_FLAGGED_COLUMNS]))
    binned_steps += [*propose_combinations.pairs(ranked), *propose_combinations.crosses(ranked)]
    for step, _ in binned_steps:
        search.pool.propose(step)
    screen = search.trial.screen()
    picked = pick_in_turn(
        binned_steps,
        lambda one: screen.binned_score(one[1]) * DISCOUNT ** search.pool.difficulty_of(one[0]),
        lambda one: screen.explain_by_bins(one[1]),
        Z_OF_COMBINATION,
        N_COMBINATIONS,
    )
    items = search.pool.add_all(step for step, _ in picked)
    yield Shortlist(items, items)


def target_encodings(search: Search) -> Iterator[Shortlist]:
    """Strong encodings hide weaker ones, so a pass that lowers the loss earns a second.

    Names and titles are scored here, after their parts, which are easier to read.
    """
    trial, phrases = search.trial, propose_text.text_scores(search, of_prose=False)
    for _ in range(2):
        before = trial.result.losses.sum()
        encodings = propose_groups.TargetEncodingSearch(search.pool, trial)
        items = search.pool.add_all(encodings.run(_keys(search), search.ranked(), search.raw))
        items, phrases = items + phrases, []
        yield Shortlist(items, items)
        if (
            not search.budget.left
            or trial.result.losses.sum() > (1 - _GAIN_FOR_SECOND_PASS) * before
        ):
            break


def left_out_columns(search: Search) -> Iterator[Shortlist]:
    """A column that was left out returns if its features have missed some of what it knows."""
    left_out = [item for item in search.raw if item not in search.trial.items]
    yield search.shortlist(left_out, len(left_out))


PROPOSERS: list[Proposer] = [
    related_features,
    related_scores,
    prose_scores,
    evident_parts,
    combinations,
    target_encodings,
    left_out_columns,
]


def _code_features(search: Search) -> list[Candidate]:
    """Mark the whole numbers that are codes, which later rounds treat as they do categories."""
    for item in search.raw:
        item.is_code = propose_groups.is_code(item, search.pool.training.scores)
    return search.pool.add_all(
        AsCategory(item.name) if item.n_levels <= MAX_PLAIN_LEVELS else GroupSize(item.name)
        for item in search.raw
        if item.is_code
    )


def _family_features(search: Search) -> list[Candidate]:
    """Totals and statistics across related columns. The statistics may be paired later."""
    pool = search.pool
    totals = pool.add_all(propose_combinations.totals(search.raw, pool.training.scores[:, 0]))
    for item in totals:
        item.difficulty = 0
    statistics = pool.add_all(propose_combinations.series_statistics(search.raw))
    search.parts += statistics
    return totals + statistics


def _place_features(search: Search) -> list[Candidate]:
    """Rotations and distances. The squares of a grid become keys."""
    places = propose_places.find_places([*search.raw, *search.parts])
    for item in search.pool.add_all(propose_places.grid_cells(places)):
        item.is_evident = item.is_code = True
        search.keys.append(item)
    return search.pool.add_all(propose_places.place_features(places))


def _keys(search: Search) -> list[Candidate]:
    keys = filter(propose_groups.is_key, (*search.raw, *search.ids, *search.parts, *search.keys))
    return sorted(keys, key=lambda item: (not (item.is_text or item.is_code), -item.n_levels))


def _usable_parts(search: Search) -> list[Candidate]:
    return [
        item
        for item in search.parts
        if not (item.is_high_cardinality or _is_serial(item, search.ids))
    ]


def _is_serial(item: Candidate, ids: list[Candidate]) -> bool:
    """An id's running number says when a row was filed, which a new row will not share."""
    whole = next((column for column in ids if column.sources == item.sources), None)
    if whole is None:
        return False
    values = item.values.drop_nulls()
    is_counter = item.is_number or str(values[0]).isdigit()
    return is_counter and (values.is_sorted() or item.n_levels > whole.n_levels / 2)
