"""How much each of a fitted model's features matters."""

from dataclasses import dataclass

import numpy as np

from woodlot.audit.strength import source_shares
from woodlot.auto.learning import Learned
from woodlot.auto.miner import FeatureMiner


@dataclass(frozen=True)
class FeatureImportance:
    """A column of the model's table, the raw columns that it came from, and how much it matters.

    `importance` is the feature's share of the forest's out-of-bag permutation importance, and
    `sd` that share's standard error. For a lone tree it is the share of the drop in impurity.
    """

    name: str
    sources: tuple[str, ...]
    shares: tuple[float, ...]
    """Each source's part in the feature."""
    importance: float
    sd: float


def rank_features(learned: Learned, miner: FeatureMiner) -> list[FeatureImportance]:
    """Return the features, the most important first."""
    estimates = next(iter(learned.results.values())).importances
    assert estimates is not None
    means = estimates.sum(axis=0).clip(0)
    spreads = np.sqrt(((estimates - estimates.mean(axis=0)) ** 2).sum(axis=0))
    total = means.sum() or 1.0
    ranked = []
    for feature, mean, sd in zip(learned.features, means / total, spreads / total, strict=True):
        sources = miner.sources_[feature.name]
        shares = source_shares(feature, [learned.dataset.table[name] for name in sources])
        ranked.append(
            FeatureImportance(feature.name, sources, tuple(shares), float(mean), float(sd))
        )
    return sorted(ranked, key=lambda feature: -feature.importance)
