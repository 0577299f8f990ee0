"""Replacing a file all at once, so that a failed run leaves the earlier one whole."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from woodlot.errors import WoodlotError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write to, which takes the place of `path` if the block succeeds.

    The temporary path has the same name, and missing folders are made. To replace
    several files together, enter all their blocks first.
    """
    try:
        target = Path(path).expanduser()
        if target.is_dir():
            raise WoodlotError(f"Cannot write {path}: it is a folder. Give a file's name.")
        if target.exists() and not target.is_file():
            yield target  # A pipe or a device such as /dev/null must not be replaced.
            return
        target = target.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
            temporary = Path(folder, Path(path).name)
            try:
                yield temporary
            except WoodlotError as error:
                error.args = (str(error).replace(str(temporary), str(path)),)
                raise
            # Without this, a power cut could keep the new name but not the new content.
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WoodlotError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file is unchanged."
        ) from error


def refuse_overwrite(output: PathLike, inputs: Iterable[object]) -> None:
    """Raise if `output` is, by any name, one of the files that are read. Frames are ignored."""
    target = Path(output).expanduser()
    for source in inputs:
        if isinstance(source, str | os.PathLike) and _would_change(target, source):
            name = "the file on standard input" if source == "-" else source
            raise WoodlotError(
                f"Writing {output} would change {name}, which is an input. Choose another output."
            )


def _would_change(target: Path, source: PathLike) -> bool:
    with suppress(OSError):  # An input that cannot be opened is the reader's to report.
        path = Path(source).expanduser()
        read = os.fstat(sys.stdin.fileno()) if source == "-" else path.stat()
        is_inside = target.suffix == ".parquet" and path.resolve() in target.resolve().parents
        return is_inside or (target.is_file() and os.path.samestat(target.stat(), read))
    return False
