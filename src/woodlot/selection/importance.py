"""Ranking columns by importance, and keeping those above a share of the largest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from woodlot import models
from woodlot.arrays import Floats
from woodlot.data.target import infer_task
from woodlot.errors import WoodlotError, no_notices, notify
from woodlot.evaluation.cloning import seeded_clone
from woodlot.evaluation.experiment import last_step
from woodlot.features.base import require_choice
from woodlot.results import Result
from woodlot.selection.scores import require_target
from woodlot.selection.selector import LearningSelector
from woodlot.tables import check_row_order, to_frame, to_series

_KINDS = ("permutation", "impurity")
_N_SHUFFLES = 10


@dataclass(frozen=True, repr=False, eq=False)
class Importances(Result):
    """Columns and their importances, largest first. `threshold` is on the relative scale."""

    names: list[str]
    values: Floats
    sd: Floats | None
    kind: str
    threshold: float | None = None

    @property
    def relative(self) -> Floats:
        """The importances scaled so that the largest is 100."""
        largest = self.values.max()
        return self.values / largest * 100 if largest > 0 else np.zeros(len(self.values))

    @property
    def kept(self) -> list[str]:
        """The columns strictly above the threshold, the most important first."""
        if self.threshold is None:
            return self.names
        return self.names[: np.count_nonzero(self.relative > self.threshold)]

    @property
    def table(self) -> pl.DataFrame:
        spread = {} if self.sd is None else {"sd": self.sd}
        return pl.DataFrame(
            {"column": self.names, "importance": self.values, **spread, "relative": self.relative}
        )

    def describe(self) -> list[str]:
        lines = [f"{self.kind.title()} importance"]
        if self.threshold is not None:
            lines.append(
                f"Above {self.threshold:g}% of the largest: {len(self.kept):,} of "
                f"{len(self.names):,} columns."
            )
        return lines


def importances(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    kind: str = "permutation",
    threshold: float | None = None,
    random_state: int = 0,
) -> Importances:
    """Rank the columns of a fitted model.

    "permutation" is the loss from shuffling a column. Given held-out `X` and `y`, it is the drop
    in any model's `score`; without them, a forest's own out-of-bag measure. "impurity" is a tree
    model's `feature_importances_`, which favours columns of many values.
    """
    require_choice("kind", kind, _KINDS)
    sd: Floats | None
    if kind == "permutation" and X is not None:
        names, values, sd = _by_shuffling(model, X, y, np.random.default_rng(random_state))
    else:
        names, values, sd = _from_fit(last_step(model), kind)
    order = np.argsort(-values, kind="stable")
    ranked = [names[position] for position in order]
    return Importances(ranked, values[order], None if sd is None else sd[order], kind, threshold)


class SelectByImportance(LearningSelector):
    """Keep the columns whose importance is strictly above `threshold` percent of the largest.

    `model` is fitted on the training rows, by default a forest; see `importances` for `kind`.
    The ranking is in `importances_` and the fitted model in `model_`.
    """

    model_: Any
    importances_: Importances

    def __init__(
        self,
        model: Any = None,
        threshold: float = 15.0,
        kind: str = "permutation",
        random_state: int = 0,
    ) -> None:
        self.model = model
        self.threshold = threshold
        self.kind = kind
        self.random_state = random_state

    def select(self, table: pl.DataFrame, y: Any) -> list[str]:
        require_choice("kind", self.kind, _KINDS)
        if not 0 <= self.threshold < 100:
            raise WoodlotError(f"The threshold is {self.threshold}. Give a percentage below 100.")
        model = seeded_clone(model_or_forest(self.model, y), self.random_state)
        if self.kind == "permutation" and hasattr(last_step(model), "permutation_importance"):
            last_step(model).permutation_importance = True
        self.model_ = model.fit(table, y)
        self.importances_ = importances(model, kind=self.kind, threshold=self.threshold)
        if not set(self.importances_.names) <= set(table.columns):
            raise WoodlotError(
                "The model ranks columns that its own steps make. Put those steps before the "
                "selector, and give the selector the bare model."
            )
        if not self.importances_.kept:
            notify("No column has a positive importance, so all of them are kept.")
        return self.importances_.kept or table.columns


def model_or_forest(model: Any, y: Any) -> Any:
    """Return `model` or, for None, a forest for the task that `y` suggests."""
    require_target(y)
    if model is not None:
        return model
    is_regression = infer_task(to_series(y)) == "regression"
    return (models.ForestRegressor if is_regression else models.ForestClassifier)(
        min_samples_leaf=3
    )


def _from_fit(model: Any, kind: str) -> tuple[list[str], Floats, Floats | None]:
    is_permutation = kind == "permutation"
    values = getattr(model, f"{'permutation' if is_permutation else 'feature'}_importances_", None)
    if values is None:
        raise WoodlotError(
            f"This {type(model).__name__} has no {kind} importances. Fit a woodlot forest with "
            "permutation_importance=True, pass held-out X and y, or for another fitted tree model "
            "ask for kind='impurity'."
        )
    names = getattr(model, "feature_names_in_", [f"x{i}" for i in range(len(values))])
    sd = model.permutation_importances_sd_ if is_permutation else None
    return [str(name) for name in names], np.asarray(values, dtype=np.float64), sd


def _by_shuffling(
    model: Any, X: Any, y: Any, rng: np.random.Generator
) -> tuple[list[str], Floats, Floats]:
    check_row_order(X, y)
    # scikit-learn's permutation_importance turns a Polars frame into one array, losing its types.
    table = to_frame(X)

    def score(frame: pl.DataFrame) -> float:
        return model.score(frame.to_numpy() if isinstance(X, np.ndarray) else frame, y)

    orders = [rng.permutation(table.height) for _ in range(_N_SHUFFLES)]
    intact = score(table)
    with no_notices():
        shuffled = [[score(table.with_columns(one[order])) for order in orders] for one in table]
    drops = intact - np.array(shuffled)
    return table.columns, drops.mean(axis=1), drops.std(axis=1, ddof=1)
