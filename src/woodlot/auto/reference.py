"""What a model keeps of its training rows, so that later files can be checked against them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from woodlot.arrays import Floats
from woodlot.auto.learning import Learned
from woodlot.auto.miner import FeatureMiner
from woodlot.evaluation.drift import Histogram
from woodlot.evaluation.intervals import Replicates, Score
from woodlot.evaluation.metrics import Metric, Scored


@dataclass(frozen=True, eq=False)
class Reference:
    """Summaries of the training table, and of the model's held-out predictions for it.

    Attributes:
        histograms: For each column in use, and for each feature that was read out of one text.
        mean, sd: Of each output.
        score: In the model's own metric.
    """

    histograms: dict[str, Histogram]
    mean: Floats
    sd: Floats
    score: Score | None

    @classmethod
    def of(cls, learned: Learned, miner: FeatureMiner, held_out: Scored, metric: Metric) -> Self:
        """Summarise a fit."""
        table = learned.dataset.inputs
        columns = {one.name: table[one.name] for one in miner.schema_ if not one.utc_of}
        texts = [(one.name,) for one in miner.schema_ if one.kind in ("text", "category")]
        for feature in learned.features:
            is_part = miner.sources_[feature.name] in texts
            if is_part and feature.name not in miner.recipe_.cross_fitted_:
                columns.setdefault(feature.name, feature)
        outputs = held_out.predicted[:, None] if held_out.proba is None else held_out.proba
        return cls(
            {name: Histogram.of(column) for name, column in columns.items()},
            outputs.mean(axis=0),
            np.std(outputs, axis=0),
            Replicates.of([len(outputs)]).score(held_out, metric),
        )
