import importlib
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "titanic"


@pytest.fixture(scope="session")
def script():
    """Import a study's script by its number, so that the figures test the steps that users read."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        yield lambda number: importlib.import_module(
            next(EXAMPLES.glob(f"study{number}_*.py")).stem
        )


@pytest.fixture(scope="session")
def study(script, data_dir, tmp_path_factory):
    return script(1).Study(data_dir / "titanic", tmp_path_factory.mktemp("studies"))
