"""Tracing the outputs of layers back to the features that went in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.runtime.layers import Blend, Clip, Layer, Member, Method, Scale, Trees, apply_layers
from woodlot.trees.attribution import attribute

_STEPS = 32

Positions = NDArray[np.int64]


class Parts(NamedTuple):
    """The mean of every output, and each feature's part in each row's chosen output."""

    base: Floats
    by_feature: Floats
    method: str


def parts_of(
    layers: Sequence[Layer],
    matrix: Floats,
    positions: Positions,
    n_jobs: int | None,
    method: Method = "auto",
) -> Parts:
    """Share the change from the base to each row's output at `positions` among the features.

    The first layer splits its own scores. The others are smooth, so they pass a part on at their
    mean slope between the base and the row. `method` is for trees, as in `attribute`.
    """
    first, *rest = layers
    if isinstance(first, Trees) and len(first.ensembles) == 1 and not rest:
        base, values, used = attribute(first.ensembles[0], matrix, positions, method, n_jobs)
        return Parts(base + first.offset, values[:, :, 0], used)
    scores = first.apply(matrix, n_jobs)
    if isinstance(first, Blend):
        parts = [
            parts_of(member.layers, matrix, positions, n_jobs, method) for member in first.members
        ]
        weights = [member.weight for member in first.members]
        start = np.tensordot(weights, [part.base for part in parts], 1)
        by_feature = np.tensordot(weights, [part.by_feature for part in parts], 1)
        own = np.eye(len(start))[positions]
        by_feature *= _mean_slope(rest, start, scores, own, positions)[:, None]
        used = _blend_method(first.members, parts, rest)
    else:
        options = (method,) if isinstance(first, Trees) else ()
        start, by_score, used = first.contributions(matrix, n_jobs, *options)
        smooth = [layer for layer in rest if not isinstance(layer, Clip)]
        slopes = [_mean_slope(smooth, start, scores, one, positions) for one in np.eye(len(start))]
        by_feature = np.einsum("rfs,sr->rf", by_score, slopes)
    base = apply_layers(rest, start[None])[0]
    change = apply_layers(rest, scores)[np.arange(len(matrix)), positions] - base[positions]
    return Parts(base, _add_up_to(by_feature, change), used)


def _mean_slope(
    layers: Sequence[Layer], start: Floats, end: Floats, direction: Floats, positions: Positions
) -> Floats:
    """Average each row's slope of one output along `direction`, on the way from start to end."""
    shares = (np.arange(_STEPS) + 0.5) / _STEPS
    way = start + shares[:, None, None] * (end - start)
    step = 1e-6 * (np.abs(start).max() + np.abs(end).max(axis=1, keepdims=True))
    step[step == 0] = 1e-6
    above, below = (
        apply_layers(layers, (way + side * step * direction).reshape(-1, len(start)))
        for side in (1, -1)
    )
    rises = (above - below).reshape(_STEPS, len(end), above.shape[1]).mean(axis=0)
    return rises[np.arange(len(end)), positions] / (2 * step[:, 0])


def _add_up_to(parts: Floats, totals: Floats) -> Floats:
    """Spread what each row's parts lack over them, in proportion to their size."""
    sizes = np.abs(parts)
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    return parts + shares * (totals - parts.sum(axis=1))[:, None]


def _blend_method(members: Sequence[Member], parts: list[Parts], rest: list[Layer]) -> str:
    is_linear = all(isinstance(layer, Scale | Clip) for layer in rest)
    if is_linear and [len(member.layers) for member in members] == [1]:
        return parts[0].method
    users: dict[str, list[str]] = {}
    for member, part in zip(members, parts, strict=True):
        users.setdefault(part.method, []).append(member.name)
    steps = ", ".join(f"{method} ({'; '.join(names)})" for method, names in users.items())
    return f"approximate, from {steps}, rescaled to the prediction and weighted"
