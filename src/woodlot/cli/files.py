"""The files that a command is given."""

from typing import TYPE_CHECKING, Any

import woodlot
from woodlot.errors import WoodlotError

if TYPE_CHECKING:
    from woodlot.auto.base import AutoModel
    from woodlot.runtime.program import Program


def load_model(
    path: str, related: Any = None, options: Any = None, history: Any = None
) -> "AutoModel":
    """Load a model of the kind that the commands take, with its related tables and history."""
    from woodlot.auto.base import AutoModel

    model = woodlot.load(path)
    if not isinstance(model, AutoModel):
        raise WoodlotError(
            f"{path} holds a {type(model).__name__}, which only Python can use. The commands take "
            "models from 'woodlot fit', AutoClassifier or AutoRegressor."
        )
    model.program_ = model.program_.with_related(related, options).with_history(history, options)
    return model


def related_sources(program: "Program", related: list[str] | None) -> list[str]:
    """Return the sources as they were typed, and the file of each table that `program` reads."""
    from woodlot.tables.collection import named_tables

    tables = named_tables(related or [])
    return [*(related or ()), *(tables[name].source for name in program.related if name in tables)]


def check_output(output: str | None, *inputs: str | None) -> None:
    """Refuse, before any prediction, an output that is an input or has no known format."""
    from woodlot.tables import check_ending, refuse_overwrite

    if output not in (None, "-"):
        refuse_overwrite(str(output), inputs)
        check_ending(str(output))
