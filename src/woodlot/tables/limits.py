"""The sizes past which a file is refused at once, well above what real tables have."""

import zipfile

from woodlot.errors import WoodlotError

MAX_COLUMNS = 50_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_LINE_BYTES = 32 << 20
MAX_SHEET_CELLS = 50_000_000

# Real tables and models pack about 10 to 1. An archive made to exhaust memory packs 1,000 to 1.
_FREE_UNPACKED_BYTES = 64 << 20
_MAX_PACKING_RATIO = 200
# A sheet or a JSON file stores only its values, but is read as a full rectangle.
_FREE_CELLS = 4_000_000
_MAX_CELLS_PER_VALUE = 100


def check_width(n_columns: int) -> None:
    """Refuse a table with too many columns."""
    if n_columns > MAX_COLUMNS:
        raise WoodlotError(
            f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Each case should be a row; if it is, keep fewer columns."
        )


def is_too_sparse(n_cells: int, n_values: int) -> bool:
    """Return whether a table is so large and so empty that a small file would fill the memory."""
    return n_cells > _FREE_CELLS + _MAX_CELLS_PER_VALUE * n_values


def long_cell_error(place: str) -> WoodlotError:
    """Return the error for a cell that is too long. `place` is a line or a column."""
    return WoodlotError(
        f"{place} has a cell of more than {MAX_CELL_CHARACTERS:,} characters, which is the limit. "
        "Shorten it, or look for a quote that is never closed."
    )


def check_unpacked(packed_bytes: int, unpacked_bytes: int) -> None:
    """Refuse compressed data that swells more than honest data does."""
    if unpacked_bytes > _FREE_UNPACKED_BYTES + _MAX_PACKING_RATIO * packed_bytes:
        raise WoodlotError(
            f"It unpacks to more than {_MAX_PACKING_RATIO} times its size, which is the limit. "
            "If you trust it, unpack it yourself or save it again without compression."
        )


def check_archive(archive: zipfile.ZipFile, file_bytes: int) -> None:
    """Refuse a zip file by the sizes that it declares, before any of it is unpacked."""
    check_unpacked(file_bytes, sum(member.file_size for member in archive.infolist()))
