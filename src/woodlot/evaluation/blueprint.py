"""An unfitted model, as `selection` hands it to an experiment."""

from dataclasses import dataclass
from typing import Any, Self

from woodlot.evaluation.cloning import seeded_clone


@dataclass(frozen=True)
class Blueprint:
    """An unfitted model whose clones are plain models."""

    model: Any

    @classmethod
    def of(cls, model: Any) -> Self:
        """Wrap `model`."""
        return cls(model)

    def build(self, seed: int | None = None, n_threads: int | None = None) -> Any:
        """Return a seeded clone."""
        return seeded_clone(self.model, seed, n_threads)

    def __sklearn_clone__(self) -> Any:
        return self.build()
