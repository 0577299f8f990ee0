"""Work on real worker processes, on a cluster that these tests start on the loopback address."""

import os
import signal
import socket
import sys
import time

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal
from sklearn.metrics import log_loss

import woodlot as wl
from woodlot.auto import learning
from woodlot.data import sampling
from woodlot.errors import notices_to
from woodlot.parallel import map_jobs, thread_count
from woodlot.parallel import scheduler as connection
from woodlot.tables import partitions

WORKER_BYTES = 700_000_000


def make_table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b, grams = rng.normal(size=n_rows), rng.normal(size=n_rows), rng.integers(1, 900, n_rows)
    odds = a + np.abs(b) + grams / 300 - 2.3 + rng.logistic(size=n_rows)
    table = pl.DataFrame({"a": a, "b": b, "parcel": grams, "y": odds > 0})
    return table.with_columns(pl.format("{} g", "parcel").alias("parcel"))


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, memory_limit=WORKER_BYTES, **options) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def short_parts(monkeypatch):
    monkeypatch.setattr(sampling, "PART_ROWS", 12_000)
    monkeypatch.setattr(learning, "HOLDOUT_FROM_ROWS", 5_000)
    monkeypatch.setattr(partitions, "BATCH_CELLS", 20_000)


def n_tasks_run(address):
    with Client(address, set_as_default=False) as client:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_trees_folds_candidates_and_members_have_the_bits_of_a_local_run(address):
    table = make_table(400)
    X, y = table.drop("y"), table["y"]

    def trees():
        return wl.ForestClassifier(20, random_state=0).fit(X, y).ensemble_.nodes

    def candidates():
        search = wl.selection.GridSearch(wl.ForestClassifier(5), {"max_depth": [1, 4]}, folds=2)
        return search.fit(X, y).predict_proba(X)

    def folds():
        return wl.run(table, "y", folds=2).outer.scored.proba

    def members():
        return wl.AutoClassifier(effort="high", mine=False).fit(X, y).predict_proba(X)

    for work in (trees, candidates, folds, members):
        local, before = work(), n_tasks_run(address)
        with Client(address):
            np.testing.assert_array_equal(work(), local)
        assert n_tasks_run(address) >= before + 4


def test_a_sorted_data_set_larger_than_a_worker_trains_as_well_as_in_memory(
    address, short_parts, tmp_path
):
    table, new = make_table(48_000), make_table(20_000, seed=1)
    n_bytes = 0
    for number, rows in enumerate(table.sort("y").iter_slices(2_000)):
        rows = rows.with_columns(scan=pl.format("{}" + " " * 15_000, "a").cast(pl.Binary))
        rows.write_parquet(tmp_path / f"{number:02}.parquet", statistics=False)
        n_bytes += rows.estimated_size()
    assert n_bytes > WORKER_BYTES

    spread = wl.run(tmp_path, "y", model="forest", drop=["scan"], scheduler=address)
    alone = wl.AutoClassifier("forest").fit(table.drop("y"), table["y"])

    wl.save(spread.model, tmp_path / "model.woodlot")
    loss = log_loss(new["y"], wl.load(tmp_path / "model.woodlot").predict_proba(new))
    assert loss < 1.02 * log_loss(new["y"], alone.predict_proba(new))
    assert spread.scores["log_loss"].low < loss < spread.scores["log_loss"].high
    assert spread.metrics["rows"] == 48_000


def test_the_workers_predict_partitions_in_order(address, short_parts, tmp_path):
    table = make_table(12_000).with_columns(kind=pl.when(pl.col("b") > 1).then(pl.lit("big")))
    model = wl.AutoClassifier("tree", mine=False).fit(table[:500].drop("y"), table["y"][:500])
    table = table.with_columns(table["kind"].clone().scatter([7_000, 11_000], "new"))
    table.write_parquet(tmp_path / "rows.parquet")
    expected_notices = []
    with notices_to(expected_notices.append):
        expected = pl.concat(wl.workflow.predictions(model, table, proba=True))
    assert "'kind' has 2 cells" in expected_notices[0]

    for source in (tmp_path / "rows.parquet", dd.from_pandas(table.to_pandas(), npartitions=3)):
        notices = []
        with Client(address), notices_to(notices.append):
            batches = list(wl.workflow.predictions(model, source, proba=True))
        assert len(batches) == 3
        assert_frame_equal(pl.concat(batches), expected, check_exact=True)
        assert notices[0].endswith(expected_notices[0])


def test_an_error_on_a_worker_reaches_the_caller(address):
    with Client(address), pytest.raises(wl.WoodlotError, match="n_jobs cannot be 0"):
        map_jobs(thread_count, [1, 0], None)


def test_a_killed_worker_changes_nothing(address, short_parts, monkeypatch):
    frame = dd.from_pandas(make_table(36_000).sort("y").to_pandas(), npartitions=6)
    new = make_table(500, seed=1)
    expected = wl.run(frame, "y", model="forest", mine=False)
    fit_blend, killed = learning.fit_blend, []

    def kill_then_fit(problem, *rest):
        """By now the workers hold the shuffled rows, which the trees are yet to grow on."""
        [holder] = client.who_has(problem.more_rows[0].pieces[:1]).popitem()[1]
        killed.append(client.run(os.getpid, workers=[holder])[holder])
        os.kill(killed[0], signal.SIGKILL)
        while holder in client.nthreads():
            time.sleep(0.05)
        return fit_blend(problem, *rest)

    monkeypatch.setattr(learning, "fit_blend", kill_then_fit)
    with Client(address) as client:
        result = wl.run(frame, "y", model="forest", mine=False)
        assert killed[0] not in client.run(os.getpid).values()

    np.testing.assert_array_equal(result.model.outputs(new), expected.model.outputs(new))
    assert result.scores == expected.scores


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_or_silent_scheduler_gets_a_message(monkeypatch, listens):
    assert connection.CONNECT_SECONDS < 15
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        nowhere = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(wl.WoodlotError, match=f"Cannot reach a Dask scheduler at {nowhere}"):
            wl.run(make_table(50), "y", scheduler=nowhere)


def test_a_scheduler_without_dask_names_the_extra(address, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "distributed", None)
        with pytest.raises(wl.WoodlotError, match=r"woodlot\[dask\]"):
            wl.run(make_table(50), "y", scheduler=address)
