"""A chain of steps that can be saved as text, edited and passed back."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any, Self

import polars as pl
from sklearn import config_context
from sklearn.base import clone

from woodlot.data.target import Target
from woodlot.errors import WoodlotError
from woodlot.features.base import Operations, Step, extended, references, without
from woodlot.features.expression import Expression
from woodlot.features.extract import TextFeature
from woodlot.features.groups import CrossFitted
from woodlot.features.origin import Origin
from woodlot.features.recipe_file import read_recipe, spell_history, spell_recipe
from woodlot.features.related import RelatedAggregate, RelatedFeature, compute_together, required
from woodlot.features.target_encoding import TargetEncoding
from woodlot.features.training import Training
from woodlot.related.links import Link
from woodlot.runtime.events import fused
from woodlot.runtime.operations import Watch
from woodlot.runtime.past import Past
from woodlot.tables import check_row_order, to_frame, to_series


class Recipe(Step):
    """Steps that run in order, each on the table that the one before it left.

    `drop` names columns, raw or derived, that steps may read but the result leaves out. The other
    arguments come from the miner or a file: `mined` names the features that were chosen on the
    data that `origin` describes, `notes` has a comment per feature, and `places` says where each
    step was written. `links` lead to the related tables. The fitted steps are in `steps_`.
    """

    steps_: list[Step]
    inputs_: list[str]
    derived_: list[str]
    cross_fitted_: list[str]
    sources_: dict[str, list[str]]
    dependable_: dict[str, str]
    """The features that nearly always found something in training, each with its text."""

    def __init__(
        self,
        steps: Sequence[Step] = (),
        drop: Sequence[str] = (),
        *,
        links: Sequence[Link] = (),
        mined: Sequence[str] = (),
        origin: Origin | None = None,
        notes: Mapping[str, str] | None = None,
        places: Sequence[str] = (),
    ) -> None:
        self.steps = steps
        self.drop = drop
        self.links = links
        self.mined = mined
        self.origin = origin
        self.notes = notes
        self.places = places

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Read a recipe from a TOML file."""
        return cls(**read_recipe(path))

    def to_toml(self) -> str:
        """Spell the recipe as the text of a TOML file."""
        text = spell_recipe(
            self.steps, self.drop, self.mined, self.origin, self.notes or {}, self.links
        )
        operations = self.operations_ if hasattr(self, "steps_") else []
        return text + "".join(
            spell_history(one.outputs) for one in operations if isinstance(one, Past)
        )

    def inputs(self) -> list[str]:
        return self.inputs_

    def outputs(self) -> list[str]:
        return [name for name in self.derived_ if name in self.sources_]

    def dropped(self) -> list[str]:
        return [name for name in self.columns_in_ if name not in self.sources_]

    def sources(self) -> dict[str, list[str]]:
        return {name: self.sources_[name] for name in self.outputs()}

    @property
    def operations_(self) -> Operations:  # type: ignore[override]
        """The operations of all steps, in order. Those that read related tables come first."""
        steps = sorted(self.steps_, key=lambda step: not isinstance(step, RelatedFeature))
        own = fused(operation for step in steps for operation in step.operations_)
        return [*own, *(Watch(feature, text) for feature, text in self.dependable_.items())]

    def fit(self, X: Any, y: Any = None, **rows: Any) -> Self:
        """Fit each step in turn. Takes the arguments of `fit_transform`."""
        self.fit_transform(X, y, **rows)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
    ) -> pl.DataFrame:
        """Fit, and return the training table with its group features cross-fitted."""
        check_row_order(X, y, sample_weight, groups, times)
        table = to_frame(X)
        uses_target = y is not None and any(isinstance(step, TargetEncoding) for step in self.steps)
        target = Target.of(to_series(y)) if uses_target else None
        training = Training.of(table.height, target, sample_weight, groups, times)
        return without(self.fit_with(table, training, y), self.drop)

    def fit_with(self, table: pl.DataFrame, training: Training, y: Any) -> pl.DataFrame:
        """Fit on the folds of `training`. The result still has the columns of `drop`."""
        self.columns_in_, self.steps_ = table.columns, []
        labels = training.related.labels if training.related else ()
        lineage = {name: [name] for name in (*table.columns, *labels)}
        self.derived_ = []
        self.cross_fitted_ = []
        read: set[str] = set()
        self._compute_related(training)
        for position, unfitted in enumerate(self.steps):
            with self.blaming(position):
                step = _copy(unfitted)
                table = self._fit_step(step, table, training, y)
            self.steps_.append(step)
            read.update(source for name in step.inputs() for source in lineage[name])
            if isinstance(step, CrossFitted) or set(self.cross_fitted_) & set(step.inputs()):
                self.cross_fitted_ += step.outputs()
            lineage |= {
                name: list(dict.fromkeys(source for item in inputs for source in lineage[item]))
                for name, inputs in step.sources().items()
            }
            self.derived_ += [name for name in step.outputs() if name not in self.derived_]
        self.dependable_ = {
            step.output(): step.column
            for step in self.steps_
            if isinstance(step, TextFeature) and _nearly_always_finds(step, table)
        }
        self.inputs_ = [name for name in self.columns_in_ if name in read]
        self.sources_ = {name: lineage[name] for name in table.columns if name not in self.drop}
        return table

    def _compute_related(self, training: Training) -> None:
        """Pass over each link once for all steps, which then find their columns made."""
        steps = {at: one for at, one in enumerate(self.steps) if isinstance(one, RelatedAggregate)}
        for position, step in steps.items():
            with self.blaming(position):
                step.plan(required(training.related))
        if steps:
            compute_together(list(steps.values()), required(training.related))

    def _fit_step(
        self, step: Step, table: pl.DataFrame, training: Training, y: Any
    ) -> pl.DataFrame:
        # A step that looks at all columns must not pick up the dropped ones, nor other outcomes.
        is_crossed = isinstance(step, CrossFitted)
        unseen = {*self.drop, *(self.cross_fitted_ if is_crossed else ())}
        shown = without(table, list(unseen - set(named_columns(step))))
        if isinstance(step, CrossFitted | RelatedAggregate):
            return extended(table, step.fit_with(shown, training))
        with config_context(transform_output="default"):
            result = step.fit_transform(shown, y)
        made = [result[name] for name in step.outputs()]
        return without(extended(table, made), step.dropped())

    @contextmanager
    def blaming(self, position: int) -> Iterator[None]:
        """Say which step, or which line of a file, an error comes from."""
        try:
            yield
        except (ValueError, OverflowError, pl.exceptions.PolarsError) as error:
            place = self.places[position] if position < len(self.places) else ""
            place = place or f"Step {position + 1}, {type(self.steps[position]).__name__}"
            reason = str(error).strip().partition("\n")[0]
            raise WoodlotError(f"{place}: {reason}") from error


def _nearly_always_finds(step: TextFeature, table: pl.DataFrame) -> bool:
    if not {step.column, step.output()} <= set(table.columns):
        return False
    return table[step.output()].count() >= 0.99 * table[step.column].count()


def _copy(step: Any) -> Step:
    if not isinstance(step, Step):
        raise WoodlotError(
            "This is no woodlot step. Wrap it: ApplyToColumns(transformer, columns)."
        )
    return clone(step)


def named_columns(step: Step) -> list[str]:
    """Return the columns that an unfitted step names in its arguments."""
    if isinstance(step, Expression):
        return step.inputs()
    return references(vars(step))
