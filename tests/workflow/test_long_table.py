"""Tables that are learned from in parts, with the size of a part cut down."""

import numpy as np
import polars as pl
import pytest

import woodlot as wl
from woodlot.auto import learning
from woodlot.blend.problem import Rows
from woodlot.data import sampling
from woodlot.data.dataset import Dataset
from woodlot.errors import notices_to
from woodlot.tables import partitions, read_cells
from woodlot.workflow.training_file import Roles, read_or_sample

N_ROWS = 10_000
RNG = np.random.default_rng(0)
X = RNG.normal(size=N_ROWS)
TABLE = pl.DataFrame(
    {
        "n": np.arange(N_ROWS),
        "x": X,
        "home": RNG.integers(0, 2_000, N_ROWS),
        "day": RNG.integers(0, 300, N_ROWS),
        "y": np.where(X + RNG.normal(size=N_ROWS) > 0, "yes", "no"),
    }
)


@pytest.fixture(autouse=True)
def short_parts(monkeypatch):
    monkeypatch.setattr(sampling, "PART_ROWS", 2_000)
    monkeypatch.setattr(learning, "HOLDOUT_FROM_ROWS", 1_000)
    monkeypatch.setattr(partitions, "BATCH_CELLS", 10_000)


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.write_parquet(tmp_path / "table.parquet")
        return tmp_path / "table.parquet"

    return save


def row_numbers(part: Dataset):
    return Rows(part.table["n"].to_numpy()[:, None], part.target.values, np.ones(len(part)))


def divide(source, **roles):
    """Return the sample, and each part of the rest."""
    sample = read_or_sample(source, Roles("y", **roles), None, None, seed=0).dataset
    with sample.rest.parts(row_numbers, 4, 4) as loaders:
        return sample, [load() for load in loaders]


def test_each_row_of_a_sorted_table_is_in_the_sample_or_in_one_mixed_part(saved):
    sample, parts = divide(saved(TABLE.sort("y")))

    numbers = np.concatenate([sample.table["n"], *(part.matrix[:, 0] for part in parts)])
    assert sorted(numbers) == list(range(N_ROWS))
    assert len(sample) == pytest.approx(2_200, abs=5)
    for part in parts:
        assert part.y.mean() == pytest.approx(0.5, abs=0.05)
        assert sample.target.classes[part.y].tolist() == TABLE["y"][part.matrix[:, 0]].to_list()


def test_the_rest_shares_no_group_with_the_sample(saved):
    sample, parts = divide(saved(TABLE), group="home")

    for part in parts:
        assert not set(TABLE["home"][part.matrix[:, 0]]) & set(sample.groups)


def test_the_rest_is_earlier_than_the_sample(saved):
    sample, parts = divide(saved(TABLE), time="day")

    assert max(TABLE["day"][part.matrix[:, 0]].max() for part in parts) < sample.times.min()


def test_a_class_of_one_row_stays_a_class_and_empty_targets_are_counted(saved):
    rare = [f"rare {i}" for i in range(8)]
    y = TABLE["y"].clone().scatter(range(0, 8_000, 1_000), rare).scatter([1, 9_999], None)

    result = wl.run(saved(TABLE.with_columns(y)), "y", model="forest", mine=False)

    assert result.model.classes_.tolist() == ["no", *rare, "yes"]
    assert (result.train.n_rows, result.train.n_left_out) == (N_ROWS - 2, 2)


@pytest.mark.parametrize("in_memory", [False, True])
def test_shuffled_labels_score_at_chance(saved, in_memory):
    table = TABLE.with_columns(TABLE["y"].shuffle(0))

    result = wl.run(table if in_memory else saved(table), "y", model="forest", mine=False)

    assert result.scores["roc_auc"].mean == pytest.approx(0.5, abs=0.08)
    assert len(result.mined) <= 2_000


@pytest.mark.parametrize("options", [{"folds": 2}, {"time_column": "day"}, {"group": "home"}])
def test_any_way_of_scoring_finds_the_signal(saved, options):
    result = wl.run(saved(TABLE), "y", model="forest", mine=False, **options)

    # The best possible is 0.75, for a signal and a noise of equal size.
    assert result.scores["accuracy"].mean == pytest.approx(0.75, abs=0.06)


def test_weights_outside_the_sample_count_and_are_checked(saved):
    amounts = TABLE.with_columns(y=pl.col("n") % 2 * 10.0 + pl.col("x"), w=pl.col("n") % 2 * 9 + 1)
    options = {"model": "forest", "mine": False, "weight": "w", "drop": ["n", "home", "day"]}

    model = wl.run(saved(amounts), "y", **options).model

    assert model.predict(amounts).mean() == pytest.approx(100 / 11, abs=0.3)
    outside = divide(saved(TABLE))[1][0].matrix[0, 0]
    with pytest.raises(wl.WoodlotError, match="'w' is -1 in a row outside"):
        wl.run(saved(amounts.with_columns(amounts["w"].scatter(outside, -1))), "y", **options)


def test_cells_lost_outside_the_sample_are_counted(saved):
    outside = sorted(x for part in divide(saved(TABLE))[1] for x in part.matrix[:3, 0])
    table, notices = TABLE.with_columns(TABLE["x"].cast(pl.String).scatter(outside, "oops")), []

    with notices_to(notices.append):
        divide(saved(table))

    [notice] = notices
    assert notice.endswith(
        "sample: Column 'x' has 12 cells that could not be read as a number, now missing."
    )


def test_rows_beyond_the_budget_are_told_of(saved, monkeypatch):
    monkeypatch.setattr(learning, "MAX_PARTS", 2)

    result = wl.run(saved(TABLE), "y", model="forest", mine=False, folds=0)

    assert result.notices == ["The model learns from a sample of about 4,000 rows."]


def test_partitions_hold_what_the_ordinary_reader_finds_in_folders_named_by_value(tmp_path):
    table = TABLE.with_columns(
        site=pl.when(pl.col("n") < 5_000).then(pl.lit("7")).otherwise(pl.lit("x"))
    )
    table.write_parquet(tmp_path, partition_by="site")

    parts = partitions.Partitions.of(tmp_path).parts

    assert len(parts) > 2
    assert pl.concat(map(partitions.read_partition, parts)).equals(read_cells(tmp_path))
