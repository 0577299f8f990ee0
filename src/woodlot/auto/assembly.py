"""Putting a fit's results together as a program."""

from dataclasses import replace

from woodlot.audit.strength import source_shares
from woodlot.auto.learning import Learned
from woodlot.auto.miner import FeatureMiner
from woodlot.data.dataset import Dataset
from woodlot.features.text_scores import NgramOutcome
from woodlot.runtime.program import Program


def assemble_program(
    dataset: Dataset, miner: FeatureMiner, learned: Learned, with_shares: bool
) -> Program:
    """Return the program from raw rows to the blend's outputs, which are not yet calibrated."""
    read_options = {"decimal": miner.decimal, "date_order": miner.date_order}
    return Program(
        # The schema tells of unseen levels, in the user's own names.
        replace(learned.encoder.encoding, tells=False),
        (learned.blend,),
        miner.schema_,
        tuple(miner.recipe_.operations_),
        target=dataset.target_column,
        id_column=dataset.id_column or miner.audit_.id_column,
        shares=_source_shares(learned, miner) if with_shares else {},
        read_options={name: one for name, one in read_options.items() if one is not None},
        related=miner.related_,
    )


def _source_shares(learned: Learned, miner: FeatureMiner) -> dict[str, dict[str, float]]:
    """Return each feature's source columns, and the part that each has in it."""
    shares, table = {}, learned.dataset.table
    for feature in learned.features:
        sources = miner.sources_[feature.name]
        own = [1 / len(sources)] * len(sources)
        if set(sources) <= set(table.columns):
            own = source_shares(feature, [table[name] for name in sources])
        shares[feature.name] = dict(zip(sources, own, strict=True))
    for step in miner.recipe_.steps_:
        # A score of several texts knows each one's part, which no association would show.
        for name in step.outputs() if isinstance(step, NgramOutcome) else ():
            if step.shares_.keys() == shares.get(name, {}).keys():
                shares[name] = step.shares_
    return shares
