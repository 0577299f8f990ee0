import numpy as np
import polars as pl
import pytest

import woodlot as wl
from woodlot.audit.checks import audit
from woodlot.auto import subjects
from woodlot.workflow import splits
from woodlot.workflow.splits import Split
from woodlot.workflow.training_file import Roles, read_training_file


def split_of(n_rows, rate=0.5, n_folds=None, **roles):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "patient": np.arange(n_rows) // 10,
            "y": np.arange(n_rows) < rate * n_rows,
        }
    )
    file = read_training_file(table, Roles("y", **roles), None, None)
    return Split.of(file.dataset, n_folds, 0)


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({"n_rows": 4_000}, "5-fold cross-validation"),
        ({"n_rows": 10_000}, "2 folds of 5-fold cross-validation"),
        ({"n_rows": 20_000}, "a holdout of 4,000 rows"),
        ({"n_rows": 20_000, "rate": 0.02}, "5-fold cross-validation"),
        ({"n_rows": 20_000, "n_folds": 5}, "5-fold cross-validation"),
        ({"n_rows": 20_000, "group": "patient"}, "5-fold cross-validation, by patient"),
        ({"n_rows": 20_000, "time": "patient"}, "5-fold cross-validation, forward in patient"),
    ],
)
def test_folds_stop_once_enough_independent_and_rare_rows_are_tested(settings, method):
    assert split_of(**settings).method == method


def test_the_whole_table_is_audited_once(monkeypatch):
    audited = []

    def recording(table, *arguments):
        audited.append(table.height)
        return audit(table, *arguments)

    for module in (splits, subjects):
        monkeypatch.setattr(module, "audit", recording)
    x = np.random.default_rng(0).normal(size=(100, 2))
    table = pl.DataFrame({"id": range(100), "x": x[:, 0], "y": x.sum(axis=1)})

    result = wl.run(table, "y", model="tree", mine=False, folds=2, n_jobs=1)

    assert audited == [100, 50, 50]
    assert [each.column for each in result.excluded] == ["id"]
