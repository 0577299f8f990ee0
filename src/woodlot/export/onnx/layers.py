"""A program's layers in ONNX."""

import operator
from collections.abc import Iterable
from functools import reduce

import numpy as np

from woodlot.arrays import Floats
from woodlot.export.lowering import Exporter
from woodlot.export.onnx.graph import Onnx, Tensor, last_passing
from woodlot.export.onnx.trees import ensemble_outputs
from woodlot.runtime.dense import Dense, Networks, Standardise
from woodlot.runtime.external import External
from woodlot.runtime.forecasts import Mix, Relative
from woodlot.runtime.layers import Blend, Clip, Link, Scale, Temperature, Trees
from woodlot.runtime.neighbours import Kernel, Neighbours, Space
from woodlot.runtime.piecewise import Curves, Piecewise

_ACTIVATIONS = {
    "tanh": lambda x: x.op("Tanh"),
    "relu": lambda x: x.op("Max", 0.0),
    "logistic": lambda x: ((x * 0.5).op("Tanh") + 1) * 0.5,
}


def _trees(onnx: Onnx, layer: Trees, matrix: Tensor) -> Tensor:
    outputs = [ensemble_outputs(ensemble, matrix) for ensemble in layer.ensembles]
    return onnx.target.joined(outputs) + layer.offset


def _link(onnx: Onnx, layer: Link, scores: Tensor) -> Tensor:
    match layer.name:
        case "identity":
            return scores
        case "root":
            return scores.op("Max", 0.0).op("Pow", 2.0)
        case "log" | "log1p":
            return scores.op("Exp") - float(layer.name == "log1p")
        case "logit":
            scores = scores * np.array([0.0, 1.0])
    return _shares((scores - scores.op("ReduceMax", np.array([1]))).op("Exp"))


def _shares(matrix: Tensor) -> Tensor:
    return matrix / matrix.summed(keepdims=True)


def _blend(onnx: Onnx, layer: Blend, matrix: Tensor) -> Tensor:
    parts = (onnx.apply(member.layers, matrix) * member.weight for member in layer.members)
    return reduce(operator.add, parts)


def curve_values(curves: Curves, matrix: Tensor) -> Tensor:
    """Return (rows, curves, outputs)."""
    x, knots = matrix.columns(curves.columns), curves.knots
    first = x.is_missing().where(0.0, 0.0) + curves.starts[:-1].astype(np.float64)
    low = last_passing(lambda knot: knot.pick(knots) <= x, first, np.diff(curves.starts))
    high = (low + 1).op("Min", curves.starts[1:] - 1.0)
    left, right, start = low.pick(knots), high.pick(knots), low.pick(curves.values)
    share = ((left < x) & (x < right)).where((x - left) / (right - left), 0.0)
    values = start + share.widened() * (high.pick(curves.values) - start)
    return x.is_missing().widened().where(curves.if_missing, values)


def _kernel(onnx: Onnx, layer: Kernel, matrix: Tensor) -> Tensor:
    space, places = layer.space, curve_values(layer.space.axes, matrix)
    points: Iterable[Tensor | Floats] = layer.points
    if layer.centres is not None:
        run = _squared_distances(space, places, layer.centres).op("ArgMin", axis=1, keepdims=0)
        n_runs = layer.centres.shape[1]
        points = [run.pick(axis.reshape(n_runs, -1)) for axis in layer.points]
    ratios = _squared_distances(space, places, points).op("Sqrt") * (1 / space.bandwidth)
    near = ratios.op("Neg").op("Exp") * (ratios * space.smoothness + 1)
    if layer.centres is None:
        return near @ layer.coefficients + layer.intercept
    coefficients = run.pick(layer.coefficients.reshape(n_runs, -1, len(layer.intercept)))
    return (near.widened() * coefficients).summed() + layer.intercept


def _squared_distances(space: Space, places: Tensor, points: Iterable[Tensor | Floats]) -> Tensor:
    """Axis by axis: a matrix product would lose the digits of small distances."""
    squares = []
    for axis, (others, mismatch) in enumerate(zip(points, space.mismatch, strict=True)):
        gaps = (places.columns(axis) - others).op("Abs")
        linear = 0.0 if space.manhattan is None else space.manhattan[axis]
        squares.append((gaps > 0).cast() * mismatch if mismatch > 0 else gaps * (gaps + linear))
    return reduce(operator.add, squares)


def _networks(onnx: Onnx, layer: Networks, matrix: Tensor) -> Tensor:
    pairs = zip(layer.embeddings, layer.heads, strict=True)
    scores = [onnx.apply([embedding, Clip(low=0.0), head], matrix) for embedding, head in pairs]
    return reduce(operator.add, scores) / len(scores)


def _standardise(onnx: Onnx, layer: Standardise, matrix: Tensor) -> Tensor:
    blocks = []
    for position in sorted([*layer.scales, *layer.codes]):
        column = matrix.columns([position])
        if position in layer.codes:
            flags = column.equals(layer.codes[position].astype(np.float64)).cast()
            blocks += [flags, 1 - flags.summed(keepdims=True)]
        else:
            mean, spread = layer.scales[position]
            scaled = ((column - mean) / (spread or np.inf)).finite()
            blocks.append(scaled.is_missing().where(0.0, scaled))
    return onnx.target.joined(blocks)


def _dense(onnx: Onnx, layer: Dense, matrix: Tensor) -> Tensor:
    for depth, (weights, biases) in enumerate(zip(layer.weights, layer.biases, strict=True), 1):
        matrix = matrix @ weights.astype(np.float64) + biases.astype(np.float64)
        matrix = _ACTIVATIONS[layer.activation](matrix) if depth < len(layer.weights) else matrix
    return matrix


LAYERS: dict[type, Exporter] = {
    Trees: _trees,
    Link: _link,
    Scale: lambda onnx, layer, matrix: matrix * layer.factor + layer.shift,
    Clip: lambda onnx, layer, matrix: matrix.op("Max", layer.low).op("Min", layer.high),
    Temperature: lambda onnx, layer, matrix: _shares(
        matrix.op("Max", layer.least).op("Pow", layer.power)
    ),
    Blend: _blend,
    Piecewise: lambda onnx, layer, matrix: (
        curve_values(layer.curves, matrix).summed() + layer.intercept
    ),
    Kernel: _kernel,
    Standardise: _standardise,
    Dense: _dense,
    Networks: _networks,
    **dict.fromkeys([Mix, Relative], "it is a forecast"),
    External: "one of its extra_members is not woodlot's own",
    Neighbours: "ONNX would choose other rows among equally near ones; use ImputeByModel",
}
