"""A user's scikit-learn estimator as a learner of the blend."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from woodlot.blend.penalised import training_sets
from woodlot.blend.problem import OutOfFold, Predictor, Problem
from woodlot.errors import WoodlotError, notify
from woodlot.models.dense import fit_standardise
from woodlot.runtime.external import External
from woodlot.runtime.layers import apply_layers
from woodlot.runtime.shapley import background_of


def check_extra_members(members: Any, taken: Collection[str], has_classes: bool) -> None:
    """Refuse what is not a mapping from new names to estimators of the right kind."""
    if not isinstance(members, Mapping) or not all(isinstance(name, str) for name in members):
        raise WoodlotError('extra_members names each estimator, as in {"neighbours": estimator}.')
    wanted = "classifier" if has_classes else "regressor"
    for name, estimator in members.items():
        if name in taken:
            raise WoodlotError(f"The blend already has a member {name!r}. Choose another name.")
        if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
            raise WoodlotError(f"The extra member {name!r} is not a scikit-learn estimator object.")
        needed = "predict_proba" if has_classes else "predict"
        if get_tags(estimator).estimator_type not in (wanted, None) or not hasattr(
            estimator, needed
        ):
            raise WoodlotError(f"The extra member {name!r} must be a {wanted} with {needed}.")


def try_external(problem: Problem, name: str, estimator: Any) -> OutOfFold:
    """Fit a clone on each fold, and one on all rows."""
    rows, background = problem.rows, background_of(problem.rows.matrix)
    preparation: Predictor = ()
    if not get_tags(estimator).input_tags.allow_nan:
        preparation = (fit_standardise(rows.matrix, problem.n_levels > 0, np.std),)
    inputs = apply_layers(preparation, rows.matrix)
    is_weighted = bool(np.ptp(rows.weights))
    if is_weighted and not has_fit_parameter(estimator, "sample_weight"):
        notify(f"The extra member {name!r} takes no sample_weight, so it is fitted without.")
        is_weighted = False

    def fit(train: NDArray[np.intp]) -> Predictor:
        problem.budget.require()
        weights = {"sample_weight": rows.weights[train]} if is_weighted else {}
        fitted = _seeded(estimator, problem.seed)
        fitted.fit(inputs[train], rows.y[train], **weights)
        return (External(fitted, preparation, problem.n_classes, background),)

    try:
        models = [fit(train) for train in training_sets(problem)]
        result = problem.out_of_fold(models[-1], problem.by_fold(models))
    except (ValueError, TypeError) as error:
        raise WoodlotError(f"The extra member {name!r} failed: {error}") from error
    if not np.isfinite(result.held_out).all():
        raise WoodlotError(f"The extra member {name!r} predicted missing or infinite values.")
    return result


def _seeded(estimator: Any, seed: int) -> Any:
    """Return a clone in which every `random_state` that was left open is `seed`."""
    given = estimator.get_params()
    unset = [key for key in given if key.split("__")[-1] == "random_state" and given[key] is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed))
