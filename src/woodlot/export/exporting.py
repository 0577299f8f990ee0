"""Writing a model for a database or for ONNX Runtime."""

from typing import Any, Literal, get_args

from woodlot.errors import WoodlotError, suggestion
from woodlot.export.lowering import Unsupported
from woodlot.export.onnx.lowering import graph_of
from woodlot.export.sql.duckdb import DuckDB
from woodlot.export.sql.lowering import script_of
from woodlot.export.sql.postgres import Postgres
from woodlot.parallel import require_polars_threads
from woodlot.runtime.program import program_of
from woodlot.tables.atomic import PathLike, atomic_path

Format = Literal["duckdb", "postgres", "onnx"]

_NAMES = {"duckdb": "DuckDB", "postgres": "PostgreSQL", "onnx": "ONNX"}


def export_model(model: Any, path: PathLike, *, to: Format, table: str = "input") -> None:
    """Write a fitted model, or its `Program`, as a SQL script or an ONNX graph.

    The script creates the view `predictions` over `table`: that table's columns, then
    `prediction`, and `p_<class>` for each class.
    """
    if to not in get_args(Format):
        advice = suggestion(str(to), _NAMES) or " Choose duckdb, postgres or onnx."
        raise WoodlotError(f"There is no format {to!r}.{advice}")
    program = program_of(model)
    if program is None:
        raise WoodlotError(
            f"Cannot export this {type(model).__name__}: it is unfitted or only transforms, or "
            "one of its parts is not woodlot's."
        )
    if program.past is not None:
        raise WoodlotError(
            "Cannot export a forecast, which reads its series' history. Write its forecasts with "
            "'woodlot forecast' or 'woodlot predict' instead."
        )
    require_polars_threads()
    try:
        if to == "onnx":
            content = graph_of(program)
        else:
            header = list(getattr(model, "feature_names_in_", ()))
            script = DuckDB() if to == "duckdb" else Postgres()
            content = script_of(program, script, table, header).encode()
    except Unsupported as refusal:
        part = "the model" if refusal.feature is None else f"the feature {refusal.feature!r}"
        portable = "onnx" if to == "onnx" else "sql"
        raise WoodlotError(
            f"Cannot export {part} to {_NAMES[to]}: {refusal}. Fit with --portable {portable} "
            f"(in Python, portable={portable!r}). Remove a feature of your own from the recipe."
        ) from None
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
