"""Sampling a partitioned table that is never in memory, and reading its rest in parts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.blend.problem import Rows
from woodlot.data.dataset import Dataset, has_weight
from woodlot.data.sampling import sampling_keys
from woodlot.data.target import MAX_CLASSES, Target
from woodlot.errors import counted, notify
from woodlot.parallel.partitions import map_partitions, shuffled
from woodlot.tables import ReadOptions, Schema, nameless
from woodlot.tables.partitions import Partitions, conformer_of, read_partition
from woodlot.tables.schema.cell_notices import Findings

# The cut is estimated from this many of the sample's keys, which fixes its size to about 1%.
_SURVEYED_KEYS = 10_000


@dataclass(frozen=True)
class Draw:
    """Which rows are the sample: those with a key up to `cut`, or among `rare_keys`."""

    target: str
    group: str | None
    time: str | None
    seed: int
    dropped: tuple[str, ...] = ()
    cut: float = np.inf
    rare_keys: tuple[float, ...] = ()
    """One key for each class that the cut would miss."""

    def read(self, position: int, part: Any, whole: bool = True) -> tuple[pl.DataFrame, Floats]:
        """Return a partition's rows that have a target, and their keys."""
        needed = list(dict.fromkeys(filter(None, (self.target, self.group, self.time))))
        cells = read_partition(part, None if whole else needed)
        if not callable(part):
            # Dask may order a partition's rows anew each time, and keys must be the same.
            names = [name for name in cells.columns if name not in (*needed, *self.dropped)]
            by = pl.DataFrame({str(i): cells[name] for i, name in enumerate([*needed, *names])})
            cells = cells[by.select(pl.arg_sort_by(by.columns)).to_series()]
        labels = nameless(cells[self.target])
        labels = labels.fill_nan(None) if labels.dtype.is_float() else labels
        cells = cells.filter(labels.is_not_null()) if labels.has_nulls() else cells
        groups, times = (None if name is None else cells[name] for name in (self.group, self.time))
        random = self.random(position, "keys").random(cells.height)
        return cells, sampling_keys(random, groups, times, self.seed)

    def takes(self, keys: Floats) -> NDArray[np.bool_]:
        """Mark the keys that belong to the sample."""
        return (keys <= self.cut) | np.isin(keys, self.rare_keys)

    def random(self, position: int, purpose: str) -> np.random.Generator:
        """Return a partition's own random numbers, which are the same on any worker."""
        return np.random.default_rng([self.seed, position, *purpose.encode()])


def draw_sample(
    partitions: Partitions, draw: Draw, n_wanted: int
) -> tuple[pl.DataFrame, Draw, int]:
    """Return about `n_wanted` rows, the draw that picks them, and how many rows have a target."""
    share = min(_SURVEYED_KEYS / n_wanted, 1.0)
    surveys = map_partitions(partial(_survey, draw, share), partitions.parts)
    counts, key_samples, class_keys = zip(*surveys, strict=True)
    keys, rank = np.concatenate(key_samples), round(share * n_wanted)
    if len(keys) > 1.25 * rank:
        draw = replace(draw, cut=float(np.partition(keys, rank)[rank]))
    if all(each is not None for each in class_keys):
        least = _least_keys(pl.concat(class_keys, how="vertical_relaxed"))
        if least is not None:
            draw = replace(draw, rare_keys=tuple(least["key"].filter(least["key"] > draw.cut)))
    pieces = map_partitions(partial(_sampled_rows, draw), partitions.parts)
    return pl.concat(pieces, how="vertical_relaxed", rechunk=True), draw, sum(counts)


def _survey(
    draw: Draw, share: float, position: int, part: Any
) -> tuple[int, Floats, pl.DataFrame | None]:
    cells, keys = draw.read(position, part, whole=False)
    is_shown = draw.random(position, "survey").random(len(keys)) < share
    labelled = pl.DataFrame({"label": nameless(cells[draw.target]), "key": keys})
    return len(keys), keys[is_shown], _least_keys(labelled)


def _least_keys(labelled: pl.DataFrame) -> pl.DataFrame | None:
    """Return each label's smallest key, or None if the labels are too many to be classes."""
    least = labelled.group_by("label").min()
    return least if least.height <= MAX_CLASSES else None


def _sampled_rows(draw: Draw, position: int, part: Any) -> pl.DataFrame:
    cells, keys = draw.read(position, part)
    cells = cells.with_columns(pl.lit(None).alias(name) for name in draw.dropped)
    # Rows of text point into their partition's buffers, and would keep all of them alive.
    return pl.read_ipc(cells.filter(draw.takes(keys)).write_ipc(None).getvalue())


@dataclass(frozen=True)
class PartitionReader:
    """Turns a partition's cells into a dataset with the sample's kinds and classes."""

    schema: Schema
    target: Target
    weight: str | None
    options: ReadOptions | None

    def __call__(self, cells: pl.DataFrame) -> tuple[Dataset, Findings]:
        conformer = conformer_of("", self.schema, self.options)
        table = conformer.conform(cells)
        labels, classes = nameless(table[self.target.name]), self.target.classes
        if classes is None:
            values = labels.cast(pl.Float64)
        else:
            known = pl.Series(classes.tolist()).cast(labels.dtype)
            values = labels.replace_strict(
                known, range(len(known)), default=None, return_dtype=pl.Int64
            )
        kept, weights = values.is_not_null(), None
        if self.weight is not None:
            kept = has_weight(table[self.weight], kept, numbered=False)
            weights = nameless(table[self.weight]).cast(pl.Float64).to_numpy()
        target = replace(self.target, values=values.fill_null(0).to_numpy())
        part = Dataset(table, self.schema, target, self.schema[target.name], weights)
        return part if kept.all() else part.take(np.flatnonzero(kept)), conformer.findings


@dataclass(frozen=True)
class PartitionedRest:
    """The rows of a partitioned table that are not in its sample."""

    name: str
    partitions: Partitions
    draw: Draw
    decode: PartitionReader
    n_rows: int

    @contextmanager
    def parts(
        self, encode: Callable[[Dataset], Rows], n_parts: int, n_wanted: int
    ) -> Iterator[list[Callable[[], Rows]]]:
        """Deal the rows at random into `n_parts`, and yield loaders of the first `n_wanted`."""
        split = partial(_split, self.draw, self.decode, encode, n_parts, n_wanted)
        with shuffled(split, _join, self.partitions.parts, n_wanted) as (summaries, loaders):
            whole = Findings()
            for findings, _ in summaries:
                whole.absorb(findings)
            whole.report(self.decode.schema, self._tell, numbered=False)
            if n_left_out := sum(count for _, count in summaries):
                self._tell(f"Left out {counted(n_left_out, 'row')} without a target or a weight.")
            yield loaders

    def _tell(self, message: str) -> None:
        notify(f"{self.name}, outside the sample: {message}")


def _split(
    draw: Draw,
    decode: PartitionReader,
    encode: Callable[[Dataset], Rows],
    n_parts: int,
    n_wanted: int,
    position: int,
    part: Any,
) -> tuple[Any, ...]:
    """Pieces are bare arrays, whose size Dask knows when it decides what to move to disk."""
    cells, keys = draw.read(position, part)
    rng = draw.random(position, "parts")
    cells = cells.filter(~draw.takes(keys) & (rng.integers(n_parts, size=len(keys)) < n_wanted))
    dataset, findings = decode(cells)
    rows = encode(dataset)
    homes = rng.integers(n_wanted, size=len(dataset))
    pieces = (rows.take(np.flatnonzero(homes == home)) for home in range(n_wanted))
    summary = findings, cells.height - len(dataset)
    return summary, *((piece.matrix, piece.y, piece.weights) for piece in pieces)


def _join(pieces: list[tuple[Floats, ...]]) -> Rows:
    return Rows(*map(np.concatenate, zip(*pieces, strict=True)))
