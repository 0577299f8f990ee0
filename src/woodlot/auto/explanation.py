"""Tracing an Auto model's predictions back to the columns of the user's table."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from woodlot.arrays import Floats
from woodlot.blend.bagged import TreeAverage
from woodlot.blend.boosted import BoostedTrees
from woodlot.blend.problem import apply_link
from woodlot.blend.weighting import Member
from woodlot.errors import no_notices
from woodlot.models.explanation import Explanation, choose_outputs
from woodlot.trees.attribution import attribute

if TYPE_CHECKING:
    from woodlot.auto.estimators import AutoModel

__all__ = ["Explanation", "explain"]

_STEPS = 32
_BLOCK_ROWS = 1024


class _Parts(NamedTuple):
    """A member's mean of every output, and each feature's part in each row's chosen output."""

    base: Floats
    by_feature: Floats
    method: str


def explain(model: "AutoModel", rows: Any, of: object = None) -> Explanation:
    """Return each source column's contribution to the prediction for each of `rows`.

    A classifier's prediction is the probability of the class `of`: by default the positive one of
    two classes, and the predicted one of more. A feature that was made from several columns shares
    its contribution among them, by how much each explains of it in the training rows.
    """
    typed = model.schema_.conform(rows)
    with no_notices():
        features = model.miner_.transform(typed)
        matrix = model.encoder_.transform(features)
    blended = model.blend_.predict(matrix, model.n_jobs)
    outputs = model.finish(blended)
    classes = getattr(model, "classes_", None)
    chosen = model.scored(outputs, np.empty(0), None).predicted
    if model.task_ == "binary":
        chosen = np.full(len(matrix), model.positive_)
    positions, names = choose_outputs(model.target_.name, classes, chosen, of)

    members = model.blend_.members
    parts = [_member_parts(member, matrix, positions, model.n_jobs) for member in members]
    weights = [member.weight for member in members]
    start = np.tensordot(weights, [part.base for part in parts], 1)
    by_feature = np.tensordot(weights, [part.by_feature for part in parts], 1)
    own = np.eye(len(start))[positions]
    by_feature *= _mean_slope(model.finish, start, blended, own, positions)[:, None]
    base = model.finish(start[None])[0, positions]
    prediction = outputs[np.arange(len(outputs)), positions]
    by_feature = _add_up_to(by_feature, prediction - base)

    columns, split = _shares_by_column(model, features.columns)
    contributions = by_feature @ split
    # What no column can carry, such as a clipped score where nothing contributes, is in the base.
    base = prediction - contributions.sum(axis=1)
    method = _method(
        model, parts, shares_features=any(len(each.sources) > 1 for each in model.features_)
    )
    return Explanation(
        typed[:, [typed.get_column_index(name) for name in columns]],
        contributions,
        base,
        prediction,
        names,
        classes is not None,
        method,
    )


def _shares_by_column(model: "AutoModel", features: list[str]) -> tuple[list[str], Floats]:
    """Return the source columns, and each one's share of each feature: (features, columns)."""
    shares = {
        each.name: dict(zip(each.sources, each.shares, strict=True)) for each in model.features_
    }
    used = {name for sources in shares.values() for name in sources}
    columns = [name for name in model.schema_.names if name in used]
    return columns, np.array(
        [[shares[each].get(name, 0.0) for name in columns] for each in features]
    )


def _member_parts(
    member: Member, matrix: Floats, positions: NDArray[np.int64], n_jobs: int | None
) -> _Parts:
    learner = member.model
    if isinstance(learner, TreeAverage):
        base, values, method = attribute(learner.ensemble, matrix, positions, n_jobs=n_jobs)
        return _Parts(base, values[:, :, 0], method)

    def linked(raw: Floats) -> Floats:
        return apply_link(raw, learner.link)

    start, by_score, method = _score_parts(learner, matrix, n_jobs)
    end = start + by_score.sum(axis=1)
    directions = np.eye(len(start))
    slopes = [_mean_slope(linked, start, end, direction, positions) for direction in directions]
    base = linked(start[None])[0]
    change = member.predict(matrix, n_jobs)[np.arange(len(matrix)), positions] - base[positions]
    return _Parts(base, _add_up_to(np.einsum("rfs,sr->rf", by_score, slopes), change), method)


def _score_parts(learner: Any, matrix: Floats, n_jobs: int | None) -> tuple[Floats, Floats, str]:
    """Return the scores before the link: their base, and (rows, features, scores) parts."""
    if isinstance(learner, BoostedTrees):
        found = [attribute(ensemble, matrix, n_jobs=n_jobs) for ensemble in learner.ensembles]
        base = np.concatenate([each.base for each in found]) + learner.offset
        methods = " and ".join(sorted({each.method for each in found}))
        return base, np.concatenate([each.values for each in found], axis=2), methods
    blocks = np.array_split(matrix, len(matrix) // _BLOCK_ROWS + 1)
    bases, values = zip(*map(learner.contributions, blocks), strict=True)
    return bases[0], np.concatenate(values), "the model's own terms"


def _mean_slope(
    function: Callable[[Floats], Floats],
    start: Floats,
    end: Floats,
    direction: Floats,
    positions: NDArray[np.int64],
) -> Floats:
    """Average each row's slope of one output along `direction`, on the way from start to end."""
    shares = (np.arange(_STEPS) + 0.5) / _STEPS
    way = start + shares[:, None, None] * (end - start)
    step = 1e-6 * (np.abs(start).max() + np.abs(end).max(axis=1, keepdims=True))
    step[step == 0] = 1e-6
    above, below = (
        function((way + side * step * direction).reshape(-1, len(start))) for side in (1, -1)
    )
    rises = (above - below).reshape(_STEPS, len(end), above.shape[1]).mean(axis=0)
    return rises[np.arange(len(end)), positions] / (2 * step[:, 0])


def _add_up_to(parts: Floats, totals: Floats) -> Floats:
    """Spread what each row's parts lack over them, in proportion to their size."""
    sizes = np.abs(parts)
    shares = sizes / np.maximum(sizes.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    return parts + shares * (totals - parts.sum(axis=1))[:, None]


def _method(model: "AutoModel", parts: list[_Parts], shares_features: bool) -> str:
    if model.model == "auto" or model.metric_ == "rmsle":
        users: dict[str, list[str]] = {}
        for member, part in zip(model.blend_.members, parts, strict=True):
            users.setdefault(part.method, []).append(member.name)
        steps = ", ".join(f"{method} ({'; '.join(names)})" for method, names in users.items())
        method = f"approximate, from {steps}, rescaled to the prediction and weighted"
    else:
        method = parts[0].method
    shared = (
        "; a feature made from several columns is shared among them by their association with it"
    )
    return method + shared * shares_features
