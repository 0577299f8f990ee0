"""The model file: a versioned zip of JSON and `.npy` arrays."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from woodlot.errors import WoodlotError
from woodlot.runtime.external import external_members
from woodlot.runtime.program import Program, program_of
from woodlot.storage.arrays import array_from_bytes, array_to_bytes
from woodlot.storage.codec import Decoder, Encoder
from woodlot.storage.format1.models import migrated
from woodlot.storage.format1.saved import restored
from woodlot.storage.objects import build
from woodlot.tables.atomic import PathLike, atomic_path
from woodlot.tables.limits import check_archive

FORMAT_VERSION = 2

_MANIFEST, _PROGRAM, _ESTIMATOR = "manifest.json", "program.json", "estimator.json"


def save(model: Any, path: PathLike) -> None:
    """Write a woodlot model, step or pipeline of them to `path`, all at once or not at all.

    The file holds values from the training data, such as category levels and group keys.
    """
    encoder, documents = Encoder(), {}
    program = program_of(model)
    if names := list(getattr(model, "extra_members", None) or external_members(program)):
        raise WoodlotError(
            f"Cannot save the extra member {names[0]!r}. A model file holds only data, so that "
            "loading it runs no code. Save the model with pickle."
        )
    if model is not program:
        documents[_ESTIMATOR] = encoder.encode(model, _parts(program))
    if program is not None:
        documents[_PROGRAM] = encoder.encode(program)
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, document in documents.items():
            _add(
                archive, name, json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
            )
        for number, array in enumerate(encoder.arrays):
            _add(archive, f"arrays/{number}.npy", array_to_bytes(array))
        manifest = {"format": "woodlot", "version": FORMAT_VERSION, "crc32": _checksums(archive)}
        _add(archive, _MANIFEST, json.dumps(manifest, indent=1).encode())


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. Loading runs no code from the file and reads no other."""
    return _opened(path, _Contents.estimator)


def load_program(path: PathLike) -> Program:
    """Read only what a model predicts with. That needs no scikit-learn and nothing that trains."""
    program = _opened(path, _Contents.program)
    if program is None:
        raise WoodlotError(
            f"{path} holds no program: its model is unfitted or only transforms, or one of its "
            "steps is no operation. Open it with woodlot.load."
        )
    return program


class _Contents:
    """The objects in a checked archive."""

    def __init__(self, archive: zipfile.ZipFile, version: int) -> None:
        self._archive, self._is_format_1 = archive, version == 1
        self._decoder = Decoder(
            lambda number: array_from_bytes(_read(archive, f"arrays/{number}.npy")),
            migrated if self._is_format_1 else build,
            lambda: _parts(self.program()),
        )

    def program(self) -> Program | None:
        if self._is_format_1:
            return restored(program_of(self._document("model.json")))
        if _PROGRAM not in self._archive.namelist():
            return None
        if not isinstance(program := self._document(_PROGRAM), Program):
            raise ValueError("it holds no program")
        return program

    def estimator(self) -> Any:
        if self._is_format_1:
            return restored(self._document("model.json"))
        return (
            self._document(_ESTIMATOR) if _ESTIMATOR in self._archive.namelist() else self.program()
        )

    def _document(self, name: str) -> Any:
        node = json.loads(_read(self._archive, name))
        if not (node["$"] in ("object", "pipeline") or node["$"][0].isupper()):
            raise ValueError("it holds no model")
        return self._decoder.decode(node)


def _parts(program: Program | None) -> list[Any]:
    """List what an estimator shares with its program, and so refers to by number."""
    return [] if program is None else [program, program.schema, *program.operations]


def _opened(path: PathLike, read: Callable[[_Contents], Any]) -> Any:
    file = Path(path).expanduser()
    if not file.is_file():
        advice = "Name the model.woodlot in it." if file.is_dir() else "Check the path."
        raise WoodlotError(f"There is no model file {path}. {advice}")
    try:
        with zipfile.ZipFile(file) as archive:
            return read(_Contents(archive, _checked_version(archive, file.stat().st_size)))
    except _Refused as error:
        raise WoodlotError(f"{path}: {error}") from None
    except PermissionError as error:
        raise WoodlotError(f"{path}: Cannot read it: {error.strerror}.") from error
    # The content is untrusted, so whatever it makes a parser or a check raise means the same.
    except Exception as error:
        raise WoodlotError(
            f"{path} is damaged, or is not a woodlot model file ({str(error)[:200]}). "
            "Copy it again, or fit the model again."
        ) from error


class _Refused(Exception):
    """A file that may be whole, but that this release will not open."""


def _add(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    # A ZipInfo has a fixed date, so the same model gives the same bytes.
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16
    archive.writestr(member, content, zipfile.ZIP_DEFLATED, compresslevel=1)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    # Asked for everything, Python would unpack past a size that was declared too small.
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size + 1)


def _checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    return {m.filename: m.CRC for m in archive.infolist() if m.filename != _MANIFEST}


def _checked_version(archive: zipfile.ZipFile, file_bytes: int) -> int:
    try:
        check_archive(archive, file_bytes)
    except WoodlotError as error:
        raise _Refused(error) from None
    # Python bounds what it unpacks by the declared size only for these two methods.
    methods = {member.compress_type for member in archive.infolist()}
    if not methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is packed in an unknown way")
    manifest = json.loads(_read(archive, _MANIFEST))
    if manifest["format"] != "woodlot" or manifest["version"] < 1:
        raise ValueError("its manifest names another format")
    if manifest["version"] > FORMAT_VERSION:
        raise _Refused(
            f"It was saved in format {manifest['version']}, by a newer woodlot; this one reads up "
            f"to format {FORMAT_VERSION}. Upgrade woodlot."
        )
    if manifest["crc32"] != _checksums(archive):
        raise ValueError("its content was changed after it was saved")
    return manifest["version"]
