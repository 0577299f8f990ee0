import os
from pathlib import Path

import pytest
from hypothesis import settings

# Seeded, and without deadlines: the first example may wait for a kernel to compile.
settings.register_profile("woodlot", derandomize=True, deadline=None, max_examples=50)
settings.load_profile("woodlot")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public tables: $WOODLOT_DATA, or shared/data beside the checkout."""
    folder = Path(os.environ.get("WOODLOT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if folder.is_dir():
        return folder
    if os.environ.get("CI"):
        pytest.fail(f"CI needs the public tables in {folder}")
    pytest.skip(f"no public tables in {folder}")
