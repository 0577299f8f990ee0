"""A search over the hidden layers of an autoencoder, or of a network that starts from one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
from sklearn.base import clone

from woodlot.errors import WoodlotError
from woodlot.evaluation.cloning import seeded_clone
from woodlot.models.autoencoder import Autoencoder
from woodlot.parallel import map_jobs
from woodlot.selection.search import SearchTable, ranked


@dataclass(frozen=True, repr=False, eq=False)
class LayoutTable(SearchTable):
    """The ranked layouts, and the fitted `models` in the same order."""

    models: list[Any]


def search_layouts(
    model: Any,
    layouts: Sequence[Sequence[int]],
    X: Any,
    y: Any = None,
    *,
    unlabelled: Any = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> LayoutTable:
    """Fit `model` once for each layout of hidden layers, and rank the results.

    An `Autoencoder` is ranked by reconstruction error. A pretrained network is ranked by its
    score on the validation rows, which are the same for all, and then by that error. So few rows
    rank noisily: for a firmer choice, use `GridSearch` over `autoencoder__hidden_layers`.
    """
    is_supervised = not isinstance(model, Autoencoder)
    if not layouts or (is_supervised and (y is None or not getattr(model, "pretrain", False))):
        raise WoodlotError("Give layouts, and an Autoencoder or else a pretrained network and y.")
    if not is_supervised and unlabelled is not None:
        raise WoodlotError("An Autoencoder needs no labels. Stack all of its rows in X.")
    candidates = [seeded_clone(_shaped(model, one), random_state) for one in layouts]
    arguments = {"X": X, "y": y, "unlabelled": unlabelled} if is_supervised else {"X": X}
    fitted = map_jobs(partial(_fit, arguments), candidates, n_jobs)
    rows = [_row(one) for one in fitted]
    order = sorted(
        range(len(rows)),
        key=lambda i: (-(rows[i].get("validation score") or 0.0), rows[i]["reconstruction error"]),
    )
    metric = "validation score" if is_supervised else "reconstruction error"
    return LayoutTable(metric, ranked(pl.DataFrame(rows)[order]), [fitted[i] for i in order])


def _shaped(model: Any, layout: Sequence[int]) -> Any:
    if isinstance(model, Autoencoder):
        return clone(model).set_params(hidden_layers=layout)
    return clone(model).set_params(autoencoder=_shaped(model.autoencoder or Autoencoder(), layout))


def _fit(arguments: dict[str, Any], model: Any) -> Any:
    return model.fit(**arguments)


def _row(model: Any) -> dict[str, Any]:
    autoencoder = getattr(model, "autoencoder_", model)
    row: dict[str, Any] = {"layout": "-".join(map(str, autoencoder.hidden_layers))}
    if autoencoder is not model:
        row["validation score"] = model.validation_score_
    if getattr(model, "thresholds", None) is not None:
        row["threshold"] = model.threshold_
    return {**row, "reconstruction error": autoencoder.error_, "epochs": len(autoencoder.losses_)}
