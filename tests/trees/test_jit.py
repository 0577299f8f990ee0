import importlib.util

import numba
import pytest
from numba.core.caching import CacheImpl

from woodlot.errors import notices_to
from woodlot.trees import jit

SOURCE = "from woodlot.trees.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def run_afresh(tmp_path, monkeypatch):
    """Import and call a kernel as a new process would. Return the notices."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (tmp_path / "doubling.py").write_text(SOURCE)

    def run():
        jit._announce_compiling.cache_clear()
        spec = importlib.util.spec_from_file_location(__name__, tmp_path / "doubling.py")
        module, notices = importlib.util.module_from_spec(spec), []
        module.__name__ = "numba"  # Numba reloads a cached kernel's module by name.
        with notices_to(notices.append):
            exec(spec.loader.get_code(__name__), vars(module))
            assert module.double(21) == 42
        return notices

    return run


def test_only_the_first_use_compiles_and_it_says_so(run_afresh):
    assert "Compiling" in run_afresh()[0]
    assert run_afresh() == []


def test_a_change_to_an_imported_kernel_compiles_again(run_afresh, monkeypatch):
    run_afresh()
    monkeypatch.setattr(jit, "_digest", lambda path: "another")
    assert run_afresh()


def test_kernels_work_when_no_folder_is_writable(run_afresh, monkeypatch, tmp_path):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert "Compiling" in run_afresh()[0]
    assert not list(tmp_path.rglob("*.nbi"))


def test_small_jobs_do_without_a_kernel_until_compiling_would_have_paid(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    halve = jit.kernel(lambda x: x / 2)
    assert jit.is_worth_compiling(halve, 0.001)
    with jit.compiling_if_it_pays():
        assert [jit.is_worth_compiling(halve, 0.6) for _ in range(3)] == [False, False, True]
    assert jit.is_on_disk(halve) is False
    halve(1)
    assert jit.is_on_disk(halve)
    with jit.compiling_if_it_pays():
        assert jit.is_worth_compiling(halve, 0.001)
