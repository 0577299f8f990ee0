"""A program's layers in SQL. A matrix is a list of values."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from woodlot.arrays import Floats
from woodlot.export.lowering import Exporter
from woodlot.export.sql.reading import chosen, finite
from woodlot.export.sql.script import Query, Script, Sql, Value, total
from woodlot.export.sql.trees import ensemble_outputs
from woodlot.runtime.dense import Dense, Networks, Standardise
from woodlot.runtime.external import External
from woodlot.runtime.forecasts import Mix, Relative
from woodlot.runtime.layers import Blend, Clip, Link, Scale, Temperature, Trees
from woodlot.runtime.neighbours import Kernel, Neighbours, Space
from woodlot.runtime.piecewise import Curves, Piecewise

Cells = list[Value]

_ACTIVATIONS = {"tanh": "tanh({})", "relu": "greatest({}, 0)", "logistic": "(tanh({} / 2) + 1) / 2"}


def _exp(power: object) -> str:
    """PostgreSQL raises an error where a result, or a product with it, would be infinite or 0."""
    return f"exp(least(greatest({power}, -500), 709))"


def _shares(script: Script, parts: list[str]) -> Cells:
    values = [script.let(part) for part in parts]
    whole = script.let(total(list(map(str, values))))
    return [script.let(f"{value} / {whole}") for value in values]


def _trees(sql: Sql, layer: Trees, cells: Cells) -> Cells:
    script = sql.target
    sums = [one for each in layer.ensembles for one in ensemble_outputs(script, each, cells)]
    return [script.let(f"{one} + {script.constant(layer.offset)}") for one in sums]


def _link(sql: Sql, layer: Link, cells: Cells) -> Cells:
    script = sql.target
    if layer.name in ("logit", "softmax"):
        scores = [script.let(script.constant(0)), *cells] if layer.name == "logit" else cells
        highest = script.let(f"greatest({', '.join(map(str, scores))})")
        return _shares(script, [_exp(f"{score} - {highest}") for score in scores])
    spelled = {
        "identity": "{0}",
        "root": "greatest({0}, 0) * greatest({0}, 0)",
        "log": _exp("{0}"),
        "log1p": f"{_exp('{0}')} - 1",
    }
    return [script.let(spelled[layer.name].format(cell)) for cell in cells]


def _scale(sql: Sql, layer: Scale, cells: Cells) -> Cells:
    script, factor = sql.target, sql.target.constant(layer.factor)
    pairs = zip(cells, layer.shift, strict=True)
    return [script.let(f"{factor} * {cell} + {script.constant(shift)}") for cell, shift in pairs]


def _clip(sql: Sql, layer: Clip, cells: Cells) -> Cells:
    low, high = map(sql.target.constant, (layer.low, layer.high))
    clipped = "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} THEN {2} ELSE {0} END"
    return [sql.target.let(clipped.format(cell, low, high)) for cell in cells]


def _temperature(sql: Sql, layer: Temperature, cells: Cells) -> Cells:
    least, power = map(sql.target.constant, (layer.least, layer.power))
    return _shares(sql.target, [f"power(greatest({cell}, {least}), {power})" for cell in cells])


def _blend(sql: Sql, layer: Blend, cells: Cells) -> Cells:
    script, weights = sql.target, [sql.target.constant(one.weight) for one in layer.members]
    outputs = [sql.apply(member.layers, cells) for member in layer.members]
    return [
        script.let(total([f"{weight} * {one}" for weight, one in zip(weights, same, strict=True)]))
        for same in zip(*outputs, strict=True)
    ]


def _piecewise(sql: Sql, layer: Piecewise, cells: Cells) -> Cells:
    """A number's curve is a sum of ramps, which all outputs share. A category's is a list."""
    script, curves, start = sql.target, layer.curves, layer.intercept
    ramps: Cells = []
    slopes: list[Floats] = []
    terms: list[list[str]] = [[] for _ in start]
    for cell, knots, values, if_missing in _each(curves, cells):
        if cell.n_levels:
            for own, column, missing in zip(terms, values.T, if_missing, strict=True):
                at_codes = script.array(np.interp(np.arange(cell.n_levels), knots, column))
                own.append(
                    f"coalesce({chosen(script, at_codes, cell)}, {script.constant(missing)})"
                )
            continue
        start = start + values[0]
        ramps.append(script.let(f"CAST(CAST({cell} IS NULL AS INTEGER) AS DOUBLE PRECISION)"))
        slopes.append(if_missing - values[0])
        for (low, high), rise in zip(pairwise(knots), np.diff(values, axis=0), strict=True):
            if rise.any():
                ramps.append(script.let(_ramp(cell, script.constant(low), script.constant(high))))
                slopes.append(rise / (high - low or 1))
    for own, weights in zip(terms, np.transpose(slopes), strict=False):
        own.append(script.dot(ramps, weights))
    pairs = zip(terms, map(script.constant, start), strict=True)
    return [script.let(total([*own, constant])) for own, constant in pairs]


def _each(curves: Curves, cells: Cells) -> Iterator[tuple[Value, Floats, Floats, Floats]]:
    """Yield each curve's cell, its knots, its values there, and its value if missing."""
    for column, ends, missing in zip(
        curves.columns, pairwise(curves.starts), curves.if_missing, strict=True
    ):
        yield cells[column], curves.knots[slice(*ends)], curves.values[slice(*ends)], missing


def _place(script: Script, x: Value, knots: Floats, values: Floats, if_missing: Floats) -> Value:
    """Follow Python to the last bit: a distance's root would make 1e-16 into 1e-8."""
    at, own = list(map(script.constant, knots)), list(map(script.constant, values[:, 0]))
    segments = " ".join(
        f"WHEN {x} < {high} THEN {start} + ({x} - {low}) / ({high} - {low}) * ({end} - {start})"
        for (low, high), (start, end) in zip(pairwise(at), pairwise(own), strict=True)
        if low != high
    )
    return script.let(
        f"CASE WHEN {x} IS NULL THEN {script.constant(if_missing[0])} "
        f"WHEN {x} < {at[0]} THEN {own[0]} {segments} ELSE {own[-1]} END"
    )


def _ramp(x: Value, low: str, high: str) -> str:
    """Without a width, it is a step. Either is 0 for NULL."""
    if low == high:
        return f"CAST(CASE WHEN {x} >= {low} THEN 1 ELSE 0 END AS DOUBLE PRECISION)"
    return (
        f"CASE WHEN {x} >= {high} THEN {high} - {low} WHEN {x} > {low} THEN {x} - {low} ELSE 0 END"
    )


def _kernel(sql: Sql, layer: Kernel, cells: Cells) -> Cells:
    script, space = sql.target, layer.space
    places = [_place(script, *curve) for curve in _each(space.axes, cells)]
    weights = {f"weight{at}": one for at, one in enumerate(layer.coefficients.T)}
    axes = {f"axis{at}": one for at, one in enumerate(layer.points)}
    points, conditions = pl.DataFrame(axes | weights), []
    if layer.centres is not None:
        squares = [
            script.let(_squared_distance(script, space, places, map(script.constant, centre)))
            for centre in layer.centres.T
        ]
        branches = " ".join(f"WHEN {one} THEN {at}" for at, one in enumerate(squares))
        nearest = f"CASE least({', '.join(map(str, squares))}) {branches} END"
        points = points.with_columns(run=np.arange(len(points)) * len(squares) // len(points))
        conditions.append(f"run = {script.let(nearest, 'integer')}")
    table = script.table("points", points, "run" * len(conditions))
    distance = f"sqrt({_squared_distance(script, space, places, axes)})"
    ratio = f"({distance} * {script.constant(1 / space.bandwidth)})"
    near = _exp(f"-{ratio}")
    near += f" * (1 + {script.constant(space.smoothness)} * {ratio})" if space.smoothness else ""
    query = Query(table, tuple(conditions), is_aggregate=True)
    sums = script.select([(f"sum({name} * {near})", "number") for name in weights], query)
    pairs = zip(sums, layer.intercept, strict=True)
    return [script.let(f"{one} + {script.constant(start)}") for one, start in pairs]


def _squared_distance(script: Script, space: Space, places: Cells, others: Iterable[str]) -> str:
    manhattan = np.zeros(len(places)) if space.manhattan is None else space.manhattan
    return total(
        [
            f"CASE WHEN {other} = {place} THEN 0 ELSE {script.constant(mismatch)} END"
            if mismatch > 0
            else f"abs({other} - {place}) * (abs({other} - {place}) + {script.constant(linear)})"
            for place, other, mismatch, linear in zip(
                places, others, space.mismatch, manhattan, strict=True
            )
        ]
    )


def _networks(sql: Sql, layer: Networks, cells: Cells) -> Cells:
    script, scores = sql.target, []
    for embedding, head in zip(layer.embeddings, layer.heads, strict=True):
        scores.append(sql.apply([embedding, Clip(low=0.0), head], cells))
    sums = (total(list(map(str, same))) for same in zip(*scores, strict=True))
    return [script.let(f"{one} / {len(scores)}") for one in sums]


def _standardise(sql: Sql, layer: Standardise, cells: Cells) -> Cells:
    script, columns = sql.target, []
    for position, cell in enumerate(cells):
        if position in layer.codes:
            flags = [
                script.let(f"CASE WHEN {cell} = {code} THEN {script.constant(1)} ELSE 0 END")
                for code in layer.codes[position]
            ]
            columns += [
                *flags,
                script.let(f"{script.constant(1)} - {total(list(map(str, flags)))}"),
            ]
        else:
            mean, spread = map(script.constant, layer.scales[position])
            scaled = finite(script, script.quotient(script.let(f"{cell} - {mean}"), spread))
            columns.append(script.let(f"coalesce({scaled}, 0)"))
    return columns


def _dense(sql: Sql, layer: Dense, cells: Cells) -> Cells:
    script = sql.target
    for depth, (weights, biases) in enumerate(zip(layer.weights, layer.biases, strict=True), 1):
        activation = _ACTIVATIONS[layer.activation] if depth < len(layer.weights) else "{}"
        cells = [
            script.let(activation.format(f"({script.dot(cells, own)} + {script.constant(bias)})"))
            for own, bias in zip(weights.T, biases, strict=True)
        ]
    return cells


LAYERS: dict[type, Exporter] = {
    Trees: _trees,
    Link: _link,
    Scale: _scale,
    Clip: _clip,
    Temperature: _temperature,
    Blend: _blend,
    Piecewise: _piecewise,
    Kernel: _kernel,
    Standardise: _standardise,
    Dense: _dense,
    Networks: _networks,
    **dict.fromkeys([Mix, Relative], "it is a forecast"),
    External: "one of its extra_members is not woodlot's own",
    Neighbours: "a database would choose other rows among equally near ones; use ImputeByModel",
}
