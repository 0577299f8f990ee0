"""Tables of a SQLite or PostgreSQL database, read through SQLAlchemy. `ADDRESS#name` is one."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from woodlot.errors import WoodlotError, suggestion

_URL = re.compile(r"(?i)(postgres(ql)?|sqlite)(\+\w+)?://")
_PASSWORD_IN_QUERY = re.compile(r"(?i)(?<=[?&]password=)[^&]*")
_PASSWORD_OF_USER = re.compile(r"(?s)(://[^:/]*:).*@")
_CONNECT_SECONDS = 10


class ForeignKey(NamedTuple):
    """Columns of a table that are declared to refer to those of another."""

    table: str
    columns: list[str]
    referred_table: str
    referred_columns: list[str]


def without_password(source: str) -> str:
    """Return an address as it may be shown."""
    return _PASSWORD_OF_USER.sub(r"\1***@", _PASSWORD_IN_QUERY.sub("***", source))


def split_address(source: Any) -> tuple[str, str] | None:
    """Return the database that `source` names and the table or "", or None if it names none."""
    if not isinstance(source, str | os.PathLike):
        return None
    whole = os.fspath(source)
    address, table = re.findall(r"(?s)^(.*?)(?:#([^#@]*))?$", whole)[0]
    if _URL.match(whole):
        return address, table
    if _is_sqlite(whole):
        return whole, ""
    return (address, table) if table and _is_sqlite(address) else None


def table_names(address: str) -> list[str]:
    """List a database's tables and views."""
    with _connected(address) as (_, inspector):
        return _names(inspector)


def foreign_keys(address: str) -> list[ForeignKey]:
    """List the foreign keys that a database declares."""
    with _connected(address) as (_, inspector):
        return [
            ForeignKey(table, key["constrained_columns"], key["referred_table"], referred)
            for (_, table), keys in inspector.get_multi_foreign_keys().items()
            for key in keys
            if (referred := key["referred_columns"])
        ]


def read_rows(address: str, name: str) -> dict[str, list[Any]]:
    """Return a table's values by column."""
    with _connected(address) as (connection, inspector):
        from sqlalchemy import column, select, table

        if name not in (names := _names(inspector)):
            advice = suggestion(name, names) or f" It has: {', '.join(names)}."
            problem = f"It has no table {name!r}." if name else "Add #TABLE to name a table."
            raise WoodlotError(problem + advice)
        columns = [each["name"] for each in inspector.get_columns(name)]
        # A server returns rows in any order, and the folds must not depend on that.
        order: list[Any] = [*map(column, inspector.get_pk_constraint(name)["constrained_columns"])]
        rows = connection.execute(select(table(name, *map(column, columns))).order_by(*order)).all()
    if not rows:
        raise WoodlotError("It has no rows.")
    return dict(zip(columns, map(list, zip(*rows, strict=True)), strict=True))


def _names(inspector: Any) -> list[str]:
    return sorted([*inspector.get_table_names(), *inspector.get_view_names()])


def _is_sqlite(name: str) -> bool:
    try:
        path = Path(name).expanduser()
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except (OSError, RuntimeError):
        return False  # The reader of files says what is wrong with it.


@contextmanager
def _connected(address: str) -> Iterator[tuple[Any, Any]]:
    """Yield a connection and its inspector. No error carries the password, not even as a cause."""
    try:
        import sqlalchemy

        url = _url(address)
        is_server = url.get_backend_name() == "postgresql"
        settings = {"connect_timeout": _CONNECT_SECONDS} if is_server else {}
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=settings)
        with engine.connect() as connection:
            yield connection, sqlalchemy.inspect(connection)
    except ImportError:
        raise WoodlotError('A database needs an extra: pip install "woodlot[database]"') from None
    except WoodlotError:
        raise
    except sqlalchemy.exc.DBAPIError as error:
        reason = str(error.orig).strip().partition("\n")[0]
        raise WoodlotError(f"Cannot read the database: {without_password(reason)}") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError):
        raise WoodlotError(
            "This is no database address. Write postgresql://USER:PASSWORD@HOST:PORT/NAME."
        ) from None


def _url(address: str) -> Any:
    from sqlalchemy import URL, make_url

    if address.lower().startswith("postgres") and _URL.match(address):
        # No part of a password may be taken for the host's name, which errors quote.
        rest = _PASSWORD_IN_QUERY.sub(_escaped, address.partition("://")[2])
        rest = re.sub(r"@(?=.*@)", _escaped, rest)
        return make_url(f"postgresql+psycopg://{rest}")
    path = str(make_url(address).database) if _URL.match(address) else address
    if not _is_sqlite(path):
        raise WoodlotError("There is no such SQLite file.")
    return URL.create("sqlite", database=str(Path(path).expanduser()))


def _escaped(found: re.Match[str]) -> str:
    return found[0].replace("@", "%40")
