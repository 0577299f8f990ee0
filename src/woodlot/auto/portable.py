"""Giving a fitted recipe's steps the form in which they can be exported."""

from collections.abc import Collection

import polars as pl

from woodlot.errors import WoodlotError
from woodlot.export.lowering import Unsupported
from woodlot.export.portable import Portable, portable_form
from woodlot.features.recipe import Recipe


def make_portable(
    recipe: Recipe, raw: pl.DataFrame, made: pl.DataFrame, to: Portable, searched: Collection[str]
) -> None:
    """Rewrite the steps that led from `raw` to `made`, or refuse one that is not `searched`."""
    table = pl.DataFrame(raw.to_dict() | made.to_dict())
    for position, step in enumerate(recipe.steps_):
        with recipe.blaming(position):
            try:
                is_allowed = getattr(step, "name", None) in searched
                step.operations_ = portable_form(step.operations_, table, to, is_allowed)
            except Unsupported as refusal:
                raise WoodlotError(
                    f"A portable model cannot have the feature {step.outputs()[0]!r}: {refusal}. "
                    "Take it out of the recipe."
                ) from None
