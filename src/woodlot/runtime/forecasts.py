"""The layers and intervals of a forecast, which work relative to each series' level and scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats, require_shapes
from woodlot.runtime.attribution import parts_of
from woodlot.runtime.conformal import ConformalIntervals
from woodlot.runtime.layers import (
    Layer,
    apply_layers,
    require_columns,
    require_width,
    width_after,
)
from woodlot.runtime.slots import Columns
from woodlot.trees.attribution import Attribution

Positions = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Mix(Layer):
    """A weighted mean of those of the inputs `columns` that are present, or else `fallback`.

    The logarithms of the weights run from `near`, one step ahead, to `far`, at the horizon.
    """

    columns: Positions
    near: Floats
    far: Floats
    ahead: int
    """The input that holds the steps ahead."""
    horizon: int
    fallback: float

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        parts, has_any = self._parts(matrix)
        return np.where(has_any, parts.sum(axis=1), self.fallback)[:, None]

    def width_after(self, width: int) -> int:
        require_columns(np.append(self.columns, self.ahead), width)
        require_shapes(near=(self.near, self.columns.shape), far=(self.far, self.columns.shape))
        return 1

    def contributions(self, matrix: Floats, n_jobs: int | None) -> Attribution:
        values = np.zeros((*matrix.shape, 1))
        values[:, self.columns, 0] = self._parts(matrix, self.fallback)[0]
        return Attribution(np.array([self.fallback]), values, "exact terms")

    def _parts(self, matrix: Floats, centre: float = 0.0) -> tuple[Floats, NDArray[np.bool_]]:
        values = np.ascontiguousarray(matrix[:, self.columns])
        is_present = ~np.isnan(values)
        way = way_to_horizon(matrix[:, self.ahead], self.horizon)[:, None]
        weights = np.exp(self.near + way * (self.far - self.near)) * is_present
        totals = weights.sum(axis=1, keepdims=True)
        has_any = totals > 0
        shares = weights / np.where(has_any, totals, 1.0)
        return shares * np.where(is_present, values - centre, 0.0), has_any[:, 0]


def way_to_horizon(ahead: Floats, horizon: int) -> Floats:
    """Place steps ahead on a logarithmic scale, from 0 at one step to 1 at the horizon."""
    return np.log(np.nan_to_num(ahead).clip(1, horizon)) / np.log(max(horizon, 2))


@dataclass(frozen=True, eq=False)
class Relative(Layer):
    """`start` plus a row's scale times what `layers` predict, so that all series learn together.

    The scale is `least` plus the sizes of the inputs `scales`, each times its `share`. `layers`
    get the inputs `plain` as they are, then `amounts` less the start and over the scale, and then,
    if there are amounts, the scale.
    """

    start: Mix | None
    scales: Positions
    shares: Floats
    least: float
    plain: Positions
    amounts: Positions
    layers: tuple[Layer, ...] = ()

    def prepared(self, matrix: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the start and the scale, each as a column, and the inner layers' inputs."""
        start = np.zeros((len(matrix), 1)) if self.start is None else self.start.apply(matrix)
        sizes = np.abs(np.nan_to_num(np.ascontiguousarray(matrix[:, self.scales]))) * self.shares
        scale = self.least + sizes.sum(axis=1, keepdims=True)
        relative = [(matrix[:, self.amounts] - start) / scale, scale] if len(self.amounts) else []
        return start, scale, np.hstack([matrix[:, self.plain], *relative])

    def apply(self, matrix: Floats, n_jobs: int | None = 1) -> Floats:
        start, scale, inputs = self.prepared(matrix)
        return start + scale * apply_layers(self.layers, inputs, n_jobs)

    def width_after(self, width: int) -> int:
        require_columns(self._read, width)
        require_columns(self.scales, width)
        require_shapes(shares=(self.shares, self.scales.shape))
        require_width(len(self.scales) > 0, width_after(self.layers, len(self._read)) == 1)
        return 1 if self.start is None else self.start.width_after(width)

    def contributions(self, matrix: Floats, n_jobs: int | None) -> Attribution:
        _, scale, inputs = self.prepared(matrix)
        inner = parts_of(self.layers, inputs, np.zeros(len(matrix), np.int64), n_jobs)
        base, values = np.zeros(1), np.zeros((*matrix.shape, 1))
        if self.start is not None:
            base, values, _ = self.start.contributions(matrix, n_jobs)
        np.add.at(values[:, :, 0].T, self._read, (scale * inner.by_feature).T)
        values[:, self.scales[0]] += scale * inner.base
        return Attribution(base, values, inner.method)

    @property
    def _read(self) -> Positions:
        return np.concatenate([self.plain, self.amounts, self.scales[: len(self.amounts) > 0]])


@dataclass(frozen=True, eq=False)
class ForecastIntervals:
    """Conformal intervals from backtests, in units of a spread that is each row's own.

    The spread is a weighted sum of 1, the forecast's size and the slots `scales`, times the
    slot `ahead` to the power `growth`.
    """

    scales: tuple[str, ...]
    weights: Floats
    ahead: str
    growth: float
    conformal: ConformalIntervals

    def around(self, predicted: Floats, coverage: float, columns: Columns) -> Floats:
        """Return each forecast's low and high end."""
        terms = spread_terms(predicted, [columns[name].to_numpy() for name in self.scales])
        ahead = columns[self.ahead].fill_null(1).to_numpy()
        spreads = (terms * self.weights).sum(axis=1) * ahead**self.growth
        return self.conformal.around(predicted, coverage, spreads)

    def check_loaded(self) -> None:
        """Refuse weights that do not fit the terms."""
        require_shapes(weights=(self.weights, (2 + len(self.scales),)))


def spread_terms(predicted: Floats, scales: list[Floats]) -> Floats:
    """Return what a spread is a sum of. Where a scale is missing, the forecast's size stands in."""
    sizes = np.abs(predicted)
    filled = [np.where(np.isnan(scale), sizes, scale) for scale in scales]
    return np.column_stack([np.ones(len(sizes)), sizes, *filled])
