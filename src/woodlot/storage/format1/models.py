"""Each object of format 1 as what it has become: a part of a program, or a `Saved` estimator."""

from dataclasses import replace
from typing import Any

import numpy as np

from woodlot.runtime.conformal import ConformalIntervals
from woodlot.runtime.dense import Dense, Standardise
from woodlot.runtime.encoding import Encoding
from woodlot.runtime.layers import (
    Blend,
    Clip,
    Layer,
    Link,
    Member,
    Scale,
    Temperature,
    Trees,
    linked,
)
from woodlot.runtime.neighbours import Kernel, Neighbours, Space
from woodlot.runtime.operations import Watch
from woodlot.runtime.piecewise import Curves, Piecewise
from woodlot.runtime.program import Program, preceded_by, program_of
from woodlot.storage.classes import class_named
from woodlot.storage.format1.saved import Saved, restored
from woodlot.storage.format1.steps import operations_of

_BANDWIDTH = 2.0
_MIN_PROBABILITY = 1e-6


def migrated(name: str, state: dict[str, Any]) -> Any:
    """Convert one object, whose own parts are converted already."""
    saved = Saved(class_name=name, **state)
    match name:
        case "Column" | "Schema" | "Ensemble":
            return class_named(name)(**state)
        case "Layers":
            return Dense(**state)
        case "ErrorBands":
            return ConformalIntervals(**state)
        case "Member":
            return Member(saved.name, _layers(saved.model), saved.weight)
        case "Pipeline":
            saved.named_steps = dict(saved.steps)
        case "Recipe" if "steps_" in state:
            own = [operation for step in saved.steps_ for operation in step.operations_]
            saved.operations_ = [*own, *(Watch(*pair) for pair in saved.dependable_.items())]
        case "ApplyToColumns" if "columns_in_" in state:
            saved.operations_ = restored(saved).operations_
        case _ if "columns_in_" in state:
            saved.operations_ = operations_of(saved)
        case _ if program := _program(saved):
            saved.program_ = program
    return saved


def _program(model: Saved) -> Program | None:
    classes = getattr(model, "classes_", None)
    if hasattr(model, "blend_"):
        return _auto_program(model, classes)
    if hasattr(model, "ensemble_"):
        return Program(_encoding(model.encoder_), (Trees((model.ensemble_,)),), classes=classes)
    if hasattr(model, "points_"):
        values, n_classes = model.values_.to_numpy(), 0
        if values.dtype == object:
            classes, values = np.unique(values, return_inverse=True)
            n_classes = len(classes)
        return _scaled(
            model, classes, Neighbours(model.points_, values, model.n_neighbours, n_classes)
        )
    if hasattr(model, "prepare_"):
        return preceded_by([model.prepare_], _network_program(model, classes))
    return program_of(getattr(model, "model_", None))


def _auto_program(model: Saved, classes: Any) -> Program:
    layers: list[Layer] = [Blend(tuple(model.blend_.members))]
    if classes is None:
        line = Scale(model.stretch_.slope, np.array([model.stretch_.shift]))
        layers.append(Link("log1p") if model.metric_ == "rmsle" else line)
        layers += [] if model.floor_ is None else [Clip(model.floor_)]
    else:
        fit = model.calibration_
        layers += [] if fit.sharpness == 1 else [Temperature(fit.sharpness, _MIN_PROBABILITY)]
        layers.append(Scale(1 - fit.smoothing, fit.smoothing * fit.prior))
    return Program(
        replace(_encoding(model.encoder_), tells=False),
        tuple(layers),
        model.miner_.schema_,
        tuple(model.miner_.recipe_.operations_),
        target=model.target_,
        id_column=model.id_column_,
        classes=classes,
        positive=getattr(model, "positive_", None),
        decision_weights=getattr(model, "leanings_", None),
        intervals=getattr(model, "bands_", None),
        shares={
            one.name: dict(zip(one.sources, one.shares, strict=True)) for one in model.features_
        },
    )


def _network_program(model: Saved, classes: Any) -> Program:
    if classes is None:
        return _scaled(
            model, None, model.layers_, Scale(model.target_sd_, np.array([model.target_mean_]))
        )
    if len(classes) > 2:
        return _scaled(model, classes, model.layers_, Link("softmax"))
    weights = np.array([model.threshold_, 1 - model.threshold_])
    return replace(_scaled(model, classes, model.layers_, Link("logit")), decision_weights=weights)


def _scaled(model: Saved, classes: Any, *layers: Layer) -> Program:
    scaling = Standardise(model.encoder_.scales_, model.encoder_.slots_)
    return Program(_encoding(model.encoder_.columns_), (scaling, *layers), classes=classes)


def _encoding(encoder: Saved) -> Encoding:
    levels = tuple(None if one is None else tuple(one) for one in encoder.levels_)
    return Encoding(tuple(encoder.names_), levels, tuple(encoder.dates_), tells=True)


def _layers(learner: Saved) -> tuple[Layer, ...]:
    match learner.class_name:
        case "TreeAverage":
            return (Trees((learner.ensemble,)),)
        case "BoostedTrees":
            return linked(learner.link, Trees(tuple(learner.ensembles), learner.offset))
        case "LinearModel":
            t = learner.terms
            terms = Curves.of_terms(t.column, t.start, t.width, t.scale, t.if_missing)
            curves = terms.combined(learner.coefficients, learner.centre)
            return linked(learner.link, Piecewise(curves, learner.intercept), Clip(*learner.limits))
    s = learner.space
    space = Space.of(s.column, s.mismatch, s.knots, s.places, _BANDWIDTH)
    return linked(
        learner.link, Kernel(space, learner.points, learner.coefficients, learner.intercept)
    )
