import subprocess

import pytest

import woodlot as wl
from woodlot.cli import compiling
from woodlot.trees.growing.loop import grow
from woodlot.trees.walking import walk_block


def test_the_kernels_compiled_ahead_are_those_that_a_fit_calls():
    kernels = [grow, walk_block]
    X, y = [[0.0], [1.0], [2.0]] * 9, [0, 1, 1] * 9
    for model in (wl.ForestClassifier(2), wl.TreeRegressor()):
        model.fit(X, y).predict(X)
    before = [list(kernel.signatures) for kernel in kernels]
    compiling._use_kernels()
    assert [kernel.signatures for kernel in kernels] == before


@pytest.mark.parametrize(
    ("on_disk", "n_jobs", "n_started"), [(False, 2, 1), (False, 1, 0), (True, 2, 0), (None, 2, 0)]
)
def test_a_compiler_starts_only_if_it_helps_and_ends_with_the_fit(
    on_disk, n_jobs, n_started, monkeypatch
):
    started = []

    def start(*args, **options):
        started.append(subprocess.Popen(*args, **options))
        return started[-1]

    monkeypatch.setattr(compiling, "is_on_disk", lambda kernel: on_disk)
    monkeypatch.setattr(compiling, "Popen", start)
    with pytest.raises(KeyboardInterrupt), compiling.compiling_ahead(n_jobs):
        raise KeyboardInterrupt
    assert [process.poll() is not None for process in started] == [True] * n_started
