"""From a raw table to the model's table: schema, audit, search and recipe in one transformer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from woodlot import mining
from woodlot.audit.checks import Audit, audit, find_suspects
from woodlot.audit.related import with_related_findings
from woodlot.auto.linking import link_tables, tell_of_use, times_to_split_by
from woodlot.auto.portable import make_portable
from woodlot.budget import Budget
from woodlot.data.dataset import Dataset, read_with_target
from woodlot.data.target import Target, TaskChoice
from woodlot.display import NotebookSummary, html_summary
from woodlot.errors import NoUsableColumn, WoodlotError, notify
from woodlot.export.portable import Portable, check_portable
from woodlot.features.base import as_names, require_choice, without
from woodlot.features.recipe import Recipe, named_columns
from woodlot.features.training import Training
from woodlot.mining import output
from woodlot.mining.evidence import MinedFeature, describe_recipe
from woodlot.mining.training_rows import Restorer, TrainingRows
from woodlot.models.matrix import require_positions
from woodlot.related.linked import Related
from woodlot.related.links import Link
from woodlot.related.table import Table
from woodlot.results import Listing
from woodlot.runtime.embedding import TextModel
from woodlot.runtime.operations import needs, run
from woodlot.runtime.related import conform_tables
from woodlot.runtime.related_tables import Tables
from woodlot.runtime.slots import Columns, typed
from woodlot.tables import (
    ReadOptions,
    Schema,
    check_row_order,
    find_column,
    frame_of,
    nameless,
    to_series,
)
from woodlot.tables.collection import NamedTable

# Features of other rows learn from at most this many, which bounds the model's size.
MAX_REFERENCE_ROWS = 200_000
# The rest of a time limit is for fitting the recipe that was found.
_SEARCH_SHARE = 0.6


class FeatureMiner(NotebookSummary, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Find, name and test the features that a person would have made by hand.

    It returns a Polars frame of the usable raw columns and the features that it kept. Train on
    the result of `fit_transform`, in which no row's features have seen that row's target.

    Args:
        task: "classification" or "regression"; by default inferred from `y`.
        mine: If False, only infer the columns' kinds, audit them and apply `recipe`.
        recipe: A `Recipe`, or the path of one, with features to make first. A recipe that came
            from mining is used in place of a new search.
        keep: Columns that the model gets whatever the audit finds.
        time_limit: Seconds. The search stops early to keep it.
        encode: Return only numbers. "ordinal" has a code per level and keeps missing values, for
            trees; "one-hot" has a column per level, scaled and imputed, for any model.
        decimal, date_order: As in `ReadOptions`, for values that could be read in two ways.
        text_model: A pretrained sentence model for free text, by its folder or its name on the
            Hugging Face hub, from which it is downloaded if need be.
        portable: "sql" or "onnx" keeps to features that export so and copy no training rows.

    Attributes:
        features_: The kept features with their evidence, the largest gain first.
        proposed_: The names of all that were considered.
        recipe_: The fitted `Recipe`.
        audit_: The excluded columns and other findings.
        set_aside_: For each usable column that the model does not get as it is, the reason.
        sources_: For each output column, the raw columns that it comes from.
        schema_: The raw columns that `transform` needs.
        related_: The related tables that it needs, each with the schema of its columns in use.
    """

    features_: Listing[MinedFeature]
    proposed_: list[str]
    recipe_: Recipe
    audit_: Audit
    set_aside_: dict[str, str]
    sources_: dict[str, tuple[str, ...]]
    schema_: Schema
    related_: dict[str, Schema] = {}  # noqa: RUF012
    n_features_in_: int
    encoder_: output.Encoder | None
    training_rows_: TrainingRows | None

    def __init__(
        self,
        task: TaskChoice | None = None,
        mine: bool = True,
        recipe: Recipe | str | PathLike[str] | None = None,
        keep: str | Sequence[str] = (),
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        encode: output.EncodeChoice | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        text_model: str | PathLike[str] | None = None,
        portable: Portable | None = None,
    ) -> None:
        self.task = task
        self.mine = mine
        self.recipe = recipe
        self.keep = keep
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.encode = encode
        self.decimal = decimal
        self.date_order = date_order
        self.text_model = text_model
        self.portable = portable

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
        related: Any = None,
        links: Sequence[Link] | None = None,
        **options: Any,
    ) -> Self:
        """Audit and mine a path or frame. `y` is the target's values, or its name in `X`.

        `groups` and `times` are likewise values or a name.
        `related` tables give look-ups and aggregates, along `links` or inferred ones.
        `options` are those of `ReadOptions`, for a path, such as `sheet="2024"`.
        """
        self.fit_transform(X, y, sample_weight, groups, times, related, links, **options)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
        related: Any = None,
        links: Sequence[Link] | None = None,
        **options: Any,
    ) -> pl.DataFrame:
        """Fit, and return the training table. No feature uses a row's group or later `times`."""
        budget = Budget.of(self.time_limit)
        check_row_order(X, y, sample_weight, groups, times)
        if y is None and self.mine:
            raise WoodlotError("FeatureMiner requires y to be passed, but the target y is None.")
        reading = self._read_options(**options)
        if isinstance(y, str):
            schema, raw, _, y = read_with_target(X, y, self.task, reading)
        else:
            schema, raw = Schema.settle(X, reading)
        # A transformer returns every row, so it cannot leave any out as a `Dataset` does.
        target = None if y is None else Target.of(to_series(y), self.task)
        groups, times = (raw[schema[x].name] if isinstance(x, str) else x for x in (groups, times))
        training = Training.of(raw.height, target, sample_weight, groups, times)
        main = Table("", schema, raw, NamedTable(X, reading))
        linked = link_tables(main, training.times, related, links, self.recipe, reading, [X])
        training = replace(training, related=linked)
        self.audit_ = audit(raw, target, self.kept_names(raw, linked))
        table = self._fit(schema, raw, training, y, budget)
        self.audit_.announce()
        return self._as_requested(table, X)

    def fit_dataset(self, dataset: Dataset, found: Audit) -> pl.DataFrame:
        """Like `fit_transform`, on rows that are already typed, checked and audited."""
        groups, times = (
            None if column is None else nameless(column)
            for column in (dataset.groups, dataset.times)
        )
        related, budget = cast(Related | None, dataset.related), Budget.of(self.time_limit)
        training = Training(
            len(dataset), dataset.target, dataset.weights, groups, times, related=related
        )
        self.audit_ = found
        return self._fit(dataset.schema, dataset.table, training, dataset.labels, budget)

    def transform(
        self, X: Any, options: ReadOptions | None = None, related: Any = None
    ) -> pl.DataFrame:
        """Return the model's table for a path or frame of new rows, and their `related` tables."""
        check_is_fitted(self)
        require_positions(X, self.n_features_in_, type(self).__name__)
        options = options or self._read_options()
        tables = None if related is None else conform_tables(self.related_, related, options)
        return self._as_requested(self.features_of(self.schema_.conform(X, options), tables), X)

    def features_of(self, raw: pl.DataFrame, tables: Tables | None = None) -> pl.DataFrame:
        """Like `transform`, for a table that already conforms to `schema_`."""
        return self._typed_outputs(run(self.recipe_.operations_, raw.to_dict(), tables))

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose "pandas" frames, with text as categories, or "polars" ones, the "default"."""
        if transform is not None:
            require_choice("transform", transform, ("default", "pandas", "polars"))
            # scikit-learn's clone copies an attribute of this name.
            self._sklearn_output_config = {"transform": transform}
        return self

    def exporter(self, tables: Tables | None = None) -> Callable[..., pl.DataFrame]:
        """Return a `transform` for the batches of one file, which may hold training rows.

        It takes a frame that conforms to `schema_`, and optionally a mask of the rows that have a
        target. Training rows get their values from `fit_transform`, so the export leaks nothing.
        """
        check_is_fitted(self)
        restorer = self.training_rows_ and Restorer(self.training_rows_)

        def export(raw: pl.DataFrame, labelled: Any = True) -> pl.DataFrame:
            raw = pl.DataFrame([raw[name] for name in self.schema_.names])
            table = self.features_of(raw, tables)
            return restorer.restore(raw, table, np.asarray(labelled)) if restorer else table

        return export

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Name the columns of the model's table."""
        check_is_fitted(self)
        names = self.sources_ if self.encoder_ is None else output.encoded_names(self.encoder_)
        return np.array(list(names), dtype=object)

    def check_loaded(self) -> None:
        """Refuse a recipe that does not fit the schema."""
        if not set(needs(self.recipe_.operations_, self.sources_)) <= set(self.schema_.names):
            raise ValueError("its miner reads a column that nothing makes")

    def kept_names(self, raw: pl.DataFrame, related: Any) -> list[str]:
        """Return `keep` as the table, or a related one, spells it."""
        names = [*raw.columns, *(related.labels if related else ())]
        return [find_column(names, name) for name in as_names(self.keep)]

    def _fit(
        self, schema: Schema, raw: pl.DataFrame, training: Training, y: Any, budget: Budget
    ) -> pl.DataFrame:
        """Fit behind `audit_`, and return the training table."""
        budget, related = budget.share(_SEARCH_SHARE), training.related
        check_portable(self.portable, related is not None, self.text_model is not None)
        seed = int(check_random_state(self.random_state).randint(2**31))
        times = times_to_split_by(training.times, related)
        training = replace(
            training, times=times, seed=seed, n_jobs=self.n_jobs, max_reference=MAX_REFERENCE_ROWS
        )
        self.n_features_in_, keep = raw.width, self.kept_names(raw, related)
        given, inputs = self._given_recipe(raw, training.target), raw
        if related is not None:
            self.audit_ = with_related_findings(self.audit_, raw, related, training.target, keep)
            unusable = (one.column for one in self.audit_.excluded if not one.minable)
            hidden = {*given.drop, *unusable}.difference(keep)
            # A key that is no feature, such as the group, is still needed to find a row's events.
            keys = [column for column in related.schema if column.name not in schema]
            hidden.update(column.name for column in keys)
            training = replace(training, related=related.hiding(hidden))
            given.links, given.drop = related.links, [*given.drop, *(one.name for one in keys)]
            schema, inputs = related.with_key_columns(schema), related.with_keys(raw)

        gains = self._search(given, inputs, training, keep, budget)
        table = self.recipe_.fit_with(inputs, training, y)
        if self.portable is not None:
            searched = self.recipe_.mined if given.origin is None else ()
            make_portable(self.recipe_, inputs, table, self.portable, searched)
        self.sources_ = {name: tuple(sources) for name, sources in self.recipe_.sources_.items()}
        self._require_columns()
        table = self._typed_outputs(table.to_dict())
        needed = {*self.recipe_.inputs_, *self.sources_}
        self.schema_ = schema.select(name for name in schema.names if name in needed)
        self.related_ = related.schemas(self.recipe_.operations_) if related else {}
        if related is not None:
            tell_of_use(related, self.sources_, self.audit_)

        self.features_, self.recipe_.notes = describe_recipe(self.recipe_, raw, table, gains)
        self._explain_dropped(raw, schema)
        self._add_suspects(table, training.target)
        self.training_rows_ = self._training_rows(inputs, table, training)
        self.encoder_ = None if self.encode is None else output.fit_encoder(table, self.encode)
        return table

    def _search(
        self, given: Recipe, raw: pl.DataFrame, training: Training, keep: list[str], budget: Budget
    ) -> dict[str, float]:
        """Choose the unfitted `recipe_`, and return the gain of each column that it makes."""
        text_model = None if self.text_model is None else TextModel.find(self.text_model, True)
        excluded = [one.column for one in self.audit_.excluded]
        given.drop = [name for name in dict.fromkeys([*given.drop, *excluded]) if name not in keep]
        if training.target is None or not (self.mine or given.steps):
            self.recipe_, self.proposed_ = given, []
            return {}
        ids = [one.column for one in self.audit_.excluded if one.minable]
        mined = mining.find_features(
            given, raw, training, ids, keep, self.mine, budget, text_model, self.portable
        )
        self.recipe_, self.proposed_ = mined.recipe, mined.proposed
        return mined.gains

    def _read_options(self, **options: Any) -> ReadOptions:
        options = {"decimal": self.decimal, "date_order": self.date_order} | options
        return ReadOptions(**options)

    def _given_recipe(self, raw: pl.DataFrame, target: Target | None) -> Recipe:
        if self.recipe is None:
            return Recipe()
        recipe = clone(self.recipe) if isinstance(self.recipe, Recipe) else Recipe.read(self.recipe)
        reasons = {item.column: item.reason for item in self.audit_.excluded if not item.minable}
        for position, step in enumerate(recipe.steps):
            with recipe.blaming(position):
                for name in named_columns(step):
                    if target and name == target.name and name not in raw.columns:
                        raise WoodlotError(f"A feature may not read the target, {name!r}.")
                    if name in reasons:
                        notify(f"The recipe reads {name!r}, which is left out. {reasons.pop(name)}")
        return recipe

    def _require_columns(self) -> None:
        if not self.sources_:
            raise NoUsableColumn(
                f"No column is left to learn from. {' '.join(self.audit_.sentences()[:3])} "
                "To use a column anyway, name it in keep (--keep)."
            )

    def _as_requested(self, table: pl.DataFrame, X: Any) -> pl.DataFrame:
        """Apply `encode` and `set_output`."""
        if self.encoder_ is not None:
            table = output.encoded(table, self.encoder_)
        if getattr(self, "_sklearn_output_config", {}).get("transform") == "pandas":
            return output.as_pandas(table, X)
        return table

    def _add_suspects(self, table: pl.DataFrame, target: Target | None) -> None:
        """Columns are as suspect as a feature of them that alone predicts almost perfectly."""
        names = [
            feature.name
            for feature in self.features_
            if len(feature.sources) == 1 or feature.name not in self.recipe_.cross_fitted_
        ]
        if names:
            found = find_suspects(frame_of([table[name] for name in names]), target)
            suspects = list(self.audit_.suspects)
            for name in found:
                if set(suspects).isdisjoint(self.sources_[name]):
                    suspects += self.sources_[name]
            self.audit_ = replace(self.audit_, suspects=suspects)

    def _typed_outputs(self, columns: Columns) -> pl.DataFrame:
        return pl.DataFrame({name: typed(columns[name]) for name in self.sources_})

    def _explain_dropped(self, raw: pl.DataFrame, schema: Schema) -> None:
        """Give the reasons in `set_aside_`. The audit's exclusions leave the recipe's `drop`."""
        excluded = {one.column for one in self.audit_.excluded}
        excluded.update(one.name for one in schema if one.bound and one.utc_of)
        self.recipe_.drop = [name for name in self.recipe_.drop if name not in excluded]
        used = {source for sources in self.sources_.values() for source in sources}
        self.set_aside_ = {
            name: "The model gets the features made from it, and not the column itself."
            if name in used
            else "Its values are too varied to learn from, and nothing made from it helped."
            for name in self.recipe_.drop
            if name in raw.columns
        }

    def _training_rows(
        self, raw: pl.DataFrame, table: pl.DataFrame, training: Training
    ) -> TrainingRows | None:
        """Keep the cross-fitted values, which `exporter` gives back to their rows."""
        if not (names := [name for name in self.recipe_.cross_fitted_ if name in self.sources_]):
            return None
        known = without(raw, [name for name in raw.columns if name not in self.schema_])
        values = pl.DataFrame([table[name] for name in dict.fromkeys(names)])
        return TrainingRows.of(known[training.reference], values[training.reference])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = self.mine
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _repr_html_(self) -> str:
        if not hasattr(self, "features_"):
            return html_summary("FeatureMiner", ["Not fitted."])
        kept = f"Kept {len(self.features_):,} of {len(self.proposed_):,} proposed features."
        rows = [
            (item.name, ", ".join(item.sources), f"{item.coverage:.0%}", f"{item.gain:.1%}")
            for item in self.features_
        ]
        header = ("feature", "from", "covers", "gain") if rows else ()
        return html_summary("FeatureMiner", [kept, *self.audit_.sentences()], header, rows)
