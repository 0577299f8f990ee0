"""Cutting a long table into a sample, to mine and validate on, and a rest to learn from in parts.

Each row has a key, and the sample is the rows with the smallest. The key is random, or the same
within a group, or falls with time. So a row that is held out from the sample is as new to the rest
as it is to the sample.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.data.dataset import Dataset, Loaders, Part
from woodlot.tables import nameless
from woodlot.tables.keys import row_digests

PART_ROWS = 1_000_000
"""A longer table is mined on a sample of this size, and the rest is learned from part by part."""


def sampling_keys(
    random: Floats, groups: pl.Series | None, times: pl.Series | None, seed: int
) -> Floats:
    """Return each row's key. A group's or a moment's is the same in every partition."""
    if times is not None:
        # A row without a time comes into the sample, where it is refused.
        moments = nameless(times).to_physical().cast(pl.Float64)
        return -moments.fill_nan(None).fill_null(np.inf).to_numpy()
    if groups is None:
        return random
    # Multiply-shift hashing: each seed's odd multiplier orders the groups anew.
    odd = np.random.default_rng(seed).integers(2**64, dtype=np.uint64) | np.uint64(1)
    groups = groups.alias("group")
    groups = groups.to_physical() if groups.dtype.is_temporal() else groups
    by_group = row_digests(groups.to_frame()) * odd / 2.0**64
    return np.where(groups.is_null().to_numpy(), random, by_group)


def sampled(dataset: Dataset, seed: int) -> Dataset:
    """Cut a long table in memory down to a sample that has every class."""
    if dataset.rest or len(dataset) <= PART_ROWS:
        return dataset
    rng, target = np.random.default_rng(seed), dataset.target
    keys = sampling_keys(rng.random(len(dataset)), dataset.groups, dataset.times, seed)
    in_sample = keys <= np.partition(keys, PART_ROWS - 1)[PART_ROWS - 1]
    if target.classes is not None:
        is_absent = np.bincount(target.values[in_sample], minlength=target.n_classes) == 0
        in_sample |= is_absent[target.values]
    rest = rng.permutation(np.flatnonzero(~in_sample))
    if len(rest) < PART_ROWS / 4:
        return dataset
    return replace(dataset.take(np.flatnonzero(in_sample)), rest=_RestInMemory(dataset, rest))


@dataclass(frozen=True)
class _RestInMemory:
    whole: Dataset
    shuffled_rows: NDArray[np.intp]

    @property
    def n_rows(self) -> int:
        return len(self.shuffled_rows)

    def parts(
        self, encode: Callable[[Dataset], Part], n_parts: int, n_wanted: int
    ) -> Loaders[Part]:
        def load(rows: NDArray[np.intp]) -> Part:
            return encode(self.whole.take(np.sort(rows)))

        wanted = np.array_split(self.shuffled_rows, n_parts)[:n_wanted]
        return nullcontext([partial(load, rows) for rows in wanted])
