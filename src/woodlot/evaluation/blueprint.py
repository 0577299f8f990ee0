"""Quick, independent copies of an unfitted model, with its open seeds filled in."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

from sklearn.base import BaseEstimator, clone

_IMMUTABLE = frozenset({type(None), bool, int, float, str})


@dataclass(frozen=True)
class Blueprint:
    """An unfitted model, cloned once: `clone` takes as long as a small forest takes to grow."""

    model: Any

    @classmethod
    def of(cls, model: Any) -> Self:
        """Clone `model`."""
        return cls(clone(model))

    def build(self, seed: int | None = None, n_threads: int | None = None) -> Any:
        """Return a copy. Where a part has None, it gets `seed` and, if woodlot's, `n_threads`."""
        return _copy(self.model, seed, n_threads)


def _copy(value: Any, seed: int | None, n_threads: int | None) -> Any:
    kind = type(value)
    if kind in (list, tuple):
        return kind(_copy(item, seed, n_threads) for item in value)
    if not isinstance(value, BaseEstimator):
        return value if kind in _IMMUTABLE else deepcopy(value)
    state = {
        name: item if type(item) in _IMMUTABLE else _copy(item, seed, n_threads)
        for name, item in vars(value).items()
    }
    if state.get("random_state", 0) is None:
        state["random_state"] = seed
    if state.get("n_jobs", 1) is None and kind.__module__.startswith("woodlot."):
        state["n_jobs"] = n_threads
    copy = object.__new__(kind)
    vars(copy).update(state)
    return copy
