"""Copies of an unfitted model, with its open seeds filled in."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from sklearn.base import BaseEstimator, clone


def seeded_clone(model: Any, seed: int | None, n_threads: int | None = None) -> Any:
    """Clone `model`. Where a part has None, it gets `seed` and, if woodlot's, `n_threads`."""
    copy = deepcopy(clone(model))  # A frozen estimator is its own clone.
    for part in _estimators(copy):
        if vars(part).get("random_state", 0) is None:
            part.random_state = seed
        if vars(part).get("n_jobs", 1) is None and type(part).__module__.startswith("woodlot."):
            part.n_jobs = n_threads
    return copy


def _estimators(value: Any) -> Iterator[Any]:
    """Unlike `get_params`, this also finds the steps that a recipe holds in a list."""
    if isinstance(value, BaseEstimator):
        yield value
        value = list(vars(value).values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _estimators(item)
