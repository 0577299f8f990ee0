import json
import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import woodlot as wl
from woodlot.cli.app import app
from woodlot.errors import Notice, WoodlotError, no_notices
from woodlot.report.forecast_cards import series_plots
from woodlot.tables import iter_tables


def rmse(predicted, truth):
    return float(np.sqrt(np.mean((np.asarray(predicted) - np.asarray(truth)) ** 2)))


def fit(table, horizon=8, series=("shop",), **options):
    model = wl.AutoRegressor(n_jobs=1)
    return model.fit(table, "units", times="week", series=series, horizon=horizon, **options)


def last_year(table, rows):
    earlier = table.with_columns(pl.col("week") + timedelta(weeks=52))
    return rows.drop("units").join(earlier, on=["shop", "week"], maintain_order="left")["units"]


def test_it_beats_last_year_and_carries_the_keys(fitted, sales):
    train, test, _ = sales
    assert fitted.predictions.columns == ["row", "shop", "week", "units"]
    ours = rmse(fitted.predictions["units"], test["units"])
    assert ours < 0.8 * rmse(last_year(train, test), test["units"])
    assert "in steps of 1 week, up to 8 weeks ahead" in repr(fitted)
    assert "--series shop --horizon '8 weeks'" in fitted.command
    assert not fitted.shifts
    assert not fitted.notices
    assert "\n#   units, same week last year\n" in fitted.model.recipe_.to_toml()


def test_features_are_what_their_names_say(fitted, sales):
    train, test, _ = sales
    features = fitted.model.miner_.transform(test)
    recent = train.group_by("shop").agg(last=pl.last("units"), mean=pl.col("units").tail(13).mean())
    expected = test.join(recent, on="shop", maintain_order="left")
    np.testing.assert_allclose(features["units, same week last year"], last_year(train, test))
    np.testing.assert_allclose(features["last units"], expected["last"])
    np.testing.assert_allclose(features["mean units over the last 13 weeks"], expected["mean"])
    units = train["units"].to_numpy().reshape(6, -1)
    weeks = units.shape[1] + np.arange(8)[:, None] + [*range(-54, -49), *range(-106, -101)]
    around = units[:, weeks].mean(axis=2).ravel()
    np.testing.assert_allclose(features["mean units around this week in earlier years"], around)
    assert features["steps ahead"].to_list() == list(range(1, 9)) * 6


def test_the_scores_and_the_baseline_match_their_definitions(fitted, sales):
    train, outer = sales[0], fitted.outer
    tested = train[outer.rows].with_columns(fold=outer.backtest.fold, ours=outer.scored.predicted)
    by_fold = {"wape": [], "mase": [], "naive": []}
    for rows in tested.partition_by("fold"):
        known = train.filter(pl.col("week") < rows["week"].min())
        scales = known.group_by("shop").agg(scale=pl.col("units").diff(52).abs().mean())
        rows = rows.join(scales, on="shop")
        errors = (rows["units"] - rows["ours"]).abs()
        by_fold["wape"].append(errors.sum() / rows["units"].sum())
        by_fold["mase"].append((errors / rows["scale"]).mean())
        by_fold["naive"].append(rmse(last_year(train, rows), rows["units"]))
    assert outer.n_folds == 3
    assert outer.backtest.naive == "same period last year"
    assert fitted.scores["wape"].mean == pytest.approx(np.mean(by_fold["wape"]))
    assert fitted.scores["mase"].mean == pytest.approx(np.mean(by_fold["mase"]))
    assert fitted.baseline["rmse"].mean == pytest.approx(np.mean(by_fold["naive"]))
    assert fitted.beats_baseline
    steps = json.loads(json.dumps(fitted.metrics))["backtest"]["by_steps"]
    assert [line["from"] for line in steps] == list(range(1, 9))


def test_intervals_widen_follow_the_scale_and_cover(make_sales):
    table = make_sales(100, 20).with_columns(pl.col("units") ** 0.2)
    is_test = table["week"] > table["week"].unique().sort()[91]
    test = table.filter(is_test)
    model = fit(table.filter(~is_test))
    low, high = model.predict_interval(test).T
    assert (
        0.82
        < ((low <= test["units"].to_numpy()) & (test["units"].to_numpy() <= high)).mean()
        < 0.97
    )
    widths = (high - low).reshape(20, 8)
    assert widths[:, -1].sum() > 1.1 * widths[:, 0].sum()
    assert widths[-1].mean() > 4 * widths[0].mean()


def test_newer_actuals_move_the_forecast_without_a_refit(fitted, sales):
    _, test, later = sales
    with pytest.warns(Notice, match="48 rows further ahead, up to 16 weeks"):
        stale = fitted.model.predict(later)
    doubled = test.with_columns(pl.col("units") * 2)
    fresh, raised = (fitted.model.predict(later, history=one) for one in (test, doubled))
    assert rmse(fresh, later["units"]) < rmse(stale, later["units"])
    assert raised.sum() > 1.4 * fresh.sum()
    corrected = fitted.model.with_history(doubled).predict(later, history=test)
    np.testing.assert_allclose(corrected, fresh)


def test_the_stored_tail_is_all_the_history_that_counts(make_sales):
    table = make_sales(608, 2)
    is_test = table["week"] > table["week"].unique().sort()[599]
    train, test = table.filter(~is_test), table.filter(is_test)
    model = fit(train)
    assert model.program_.past.rows.height < 0.7 * train.height
    np.testing.assert_allclose(model.predict(test, history=train), model.predict(test), rtol=1e-12)


def test_a_peak_that_has_occurred_only_once_is_expected_again(make_sales):
    table = make_sales(100).with_columns(place=pl.col("week").rank("dense") - 1)
    table = table.with_columns(pl.col("units") * (1 + 4 * (pl.col("place") % 52 == 44)))
    train, peak = (
        table.filter(one).drop("place") for one in (pl.col("place") < 92, pl.col("place") == 96)
    )
    model = fit(train)
    assert "trees on history" not in model.leaderboard_["member"]
    assert model.predict(peak).sum() > 0.75 * peak["units"].sum()


def test_a_new_series_borrows_until_it_has_a_history(fitted, sales):
    train, test, _ = sales
    old, new = (
        one.filter(pl.col("shop") == "s0").with_columns(shop=pl.lit("new")) for one in (train, test)
    )
    with pytest.warns(Notice) as told:
        cold = fitted.model.predict(new)
    assert any("no earlier actual of the series in 8 rows" in str(one.message) for one in told)
    assert (train["units"].min() < cold).all()
    assert (cold < train["units"].max()).all()
    with no_notices():
        warm = fitted.model.predict(new, history=old.tail(60))
    np.testing.assert_allclose(warm, new["units"], rtol=0.3)


def test_it_is_the_same_alone_saved_and_explained(fitted, sales, tmp_path):
    test, model = sales[1], fitted.model
    expected = model.predict(test)
    wl.save(model, path := tmp_path / "model.woodlot")
    for other in (wl.load(path), wl.load_program(path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(other.predict(test), expected)
        np.testing.assert_array_equal(other.predict_interval(test), model.predict_interval(test))
    assert model.program_.predict(test.row(20, named=True)) == pytest.approx(expected[20], 1e-12)
    reasons = model.explain(test)
    assert reasons.reasons(47)[0].column == "past units"
    assert np.ptp(reasons.base) < 1e-6 * expected.max()


def test_the_report_plots_the_total_and_some_series(fitted):
    page = fitted.report
    for text in (
        "Error by steps ahead",
        'aria-label="Total"',
        'aria-label="shop s5"',
        "90% interval",
    ):
        assert text in page
    assert "could not be" not in page
    assert "differs from the training file" not in page


def test_the_commands_forecast_the_coming_periods(fitted, sales, tmp_path):
    _, test, later = sales
    model, history, rows = (str(tmp_path / name) for name in ("m.woodlot", "h.csv", "rows.csv"))
    wl.save(fitted.model, model)
    test.write_csv(history)
    later.drop("units").write_csv(rows)
    expected = fitted.model.predict(later, history=test)
    for words in (["forecast", model], ["predict", model, rows]):
        output = str(tmp_path / f"{words[0]}.csv")
        done = CliRunner().invoke(app, [*words, "--history", history, "--output", output])
        assert done.exit_code == 0, done.exception
        table = wl.read_table(output)
        assert table["shop", "week"].equals(later["shop", "week"])
        np.testing.assert_allclose(table["units"], expected)
    assert wl.workflow.forecast(fitted.model).columns == [
        "shop",
        "week",
        "units",
        "units_low",
        "units_high",
    ]


def test_coming_periods_skip_closed_days_and_ended_series():
    days = pl.date_range(datetime(2024, 1, 1), datetime(2024, 3, 29), eager=True).alias("week")
    table = days.to_frame().join(
        pl.DataFrame({"shop": [1, 2, None], "size": [5, 7, 9]}), how="cross"
    )
    table = table.filter(
        pl.col("week").dt.weekday() < 6, (pl.col("size") != 7) | (pl.col("week").dt.month() == 1)
    )
    table = table.with_columns(units=pl.col("size") * pl.col("week").dt.weekday() + 0.5)
    with pytest.warns(Notice, match="Left out 1 series"):
        coming = wl.workflow.forecast(fit(table, "1 week", holidays="none"))
    assert coming["shop"].to_list() == [1] * 5 + [None] * 5
    np.testing.assert_allclose(
        coming["units"], np.outer([5, 9], range(1, 6)).ravel() + 0.5, rtol=0.05
    )


def test_year_and_month_columns_are_the_time_everywhere(tmp_path):
    months = pl.date_range(datetime(2019, 1, 1), datetime(2023, 6, 1), "1mo", eager=True).dt
    table = pl.DataFrame(
        {"year": months.year(), "month": months.month(), "name": months.strftime("%b")}
    )
    table = table.with_columns(units=100.5 + 50 * (pl.col("month") == 2) + pl.col("year") % 2)
    train, test = table.head(48), table.tail(6)
    with pytest.warns(Notice, match="read from 'year' and 'month'"):
        result = wl.run(train, "units", time_column="month", series=[], test=test, folds=0)
    assert not result.shifts
    wl.save(result.model, path := tmp_path / "model.woodlot")
    model = wl.load(path)
    coming = wl.workflow.forecast(model, test.head(1))
    assert coming["year", "month"].rows() == [(2023, month) for month in range(2, 8)]
    assert coming["units"].arg_max() == 0
    assert not wl.workflow.check(model, test).columns


def test_daylight_saving_neither_repeats_nor_invents_an_hour():
    ends = datetime(2023, 10, 28), datetime(2024, 3, 31)
    hours = pl.datetime_range(*ends, "1h", time_zone="Europe/Berlin", eager=True)
    hours = pl.concat([hours.head(150), hours.tail(150)])
    table = pl.DataFrame({"week": hours, "units": hours.dt.hour() + 0.5})
    coming = wl.workflow.forecast(fit(table, 4, [], holidays="none"))
    assert coming["week"].dt.hour().to_list() == [1, 3, 4]
    np.testing.assert_allclose(coming["units"], [1.5, 3.5, 4.5], atol=0.5)


def test_what_names_a_series_is_never_taken_for_a_leak(make_sales):
    size = 10.0 ** pl.col("shop").str.tail(1).cast(int)
    table = make_sales(40).with_columns(size=size, units=size + pl.int_range(pl.len()) % 3)
    audit = fit(table, 2).audit_
    assert not audit.suspects
    assert not audit.excluded


def test_a_pandas_index_is_told_how_to_become_the_time(make_sales):
    frame = pd.DataFrame(make_sales(20).to_dict(as_series=False)).set_index("week")
    with pytest.raises(WoodlotError, match="reset_index"):
        fit(frame)


def test_a_short_history_is_forecast_without_an_interval():
    table = pl.DataFrame({"week": range(8), "units": [3.5, 4, 4, 5, 6, 6, 7, 8]})
    with pytest.warns(Notice, match="too short for a 90% interval"):
        assert wl.workflow.forecast(fit(table, 2, [])).columns == ["week", "units"]


def test_a_column_that_the_test_rows_lack_is_used_through_its_past(make_sales):
    table = make_sales(80, 10)
    orders = pl.Series(np.random.default_rng(0).gamma(9, 10, table.height))
    table = table.with_columns(orders=orders).with_columns(
        units=pl.col("orders").shift(2).over("shop")
    )
    is_test = table["week"] > table["week"].unique().sort()[77]
    train, test = table.filter(~is_test).drop_nulls(), table.filter(is_test)
    with pytest.warns(Notice, match="Only the past of 'orders'"):
        result = wl.run(
            train, "units", time_column="week", series=["shop"], test=test["shop", "week"], folds=0
        )
    assert rmse(result.predictions["units"], test["units"]) < 0.5 * test["units"].std()


@pytest.fixture(scope="module")
def heated():
    """A model that needs a trailing window, and the hours after its history."""
    rng, start = np.random.default_rng(0), datetime(2024, 1, 1)
    hours = [start + timedelta(hours=hour) for hour in range(700)]
    table = pl.DataFrame({"week": hours, "heat": rng.normal(size=700)})
    table = table.with_columns(units=pl.col("heat").rolling_mean(24, min_samples=1) * 10)
    return fit(table.head(600), 100, series=[], holidays="none"), table.tail(100)


def test_windows_of_a_known_column_run_through_the_rows_to_forecast(heated):
    model, test = heated
    assert model.features_[0].name == "mean heat over the last 24 hours"
    assert rmse(model.predict(test.drop("units")), test["units"]) < 0.3 * test["units"].std()
    with pytest.raises(WoodlotError, match="--past-only heat"):
        wl.workflow.forecast(model)


def test_the_daily_profile_moves_with_the_last_departure_from_it(heated):
    model, test = heated
    days = model.program_.past.rows["units"].to_numpy()[-8 * 24 :].reshape(8, 24)
    name = "mean units, same time in the last 8 days, plus the departure of the last hour"
    expected = days.mean(axis=0) + days[-1, -1] - days[:, -1].mean()
    np.testing.assert_allclose(model.miner_.transform(test)[name][:24], expected, atol=1e-6)


def test_no_command_restarts_a_window_with_a_batch_or_at_a_missing_target(heated, monkeypatch):
    model, test = heated
    expected = model.predict(test)
    monkeypatch.setattr(iter_tables, "__defaults__", (None, 7))
    is_known = np.arange(100) % 3 > 0
    holed = test.with_columns(pl.when(pl.Series(is_known)).then("units"))
    error = pytest.approx(rmse(expected[is_known], test["units"].filter(is_known)))
    assert wl.workflow.evaluate(model, holed).scores["rmse"].mean == error
    assert wl.workflow.check(model, holed).score.mean == error
    assert wl.workflow.explain_row(model, test, 60).prediction == pytest.approx(expected[59])
    np.testing.assert_allclose(wl.workflow.prediction_table(model, test)["units"], expected)
    features = pl.concat(wl.workflow.feature_tables(model, test))
    np.testing.assert_allclose(features["mean heat over the last 24 hours"] * 10, test["units"])


def test_evaluate_stands_it_beside_the_best_naive_forecast(fitted, sales, tmp_path):
    train, test, later = sales
    model, history, rows = (str(tmp_path / name) for name in ("m.woodlot", "h.csv", "rows.csv"))
    wl.save(fitted.model, model)
    found = wl.workflow.evaluate(wl.load(model), test)
    assert found.naive == "same period last year"
    assert found.baseline["rmse"].mean == pytest.approx(rmse(last_year(train, test), test["units"]))
    test.write_csv(history)
    later.write_csv(rows)
    done = CliRunner().invoke(app, ["evaluate", model, rows, "--history", history])
    wape = np.abs(fitted.model.predict(later, history=test) - later["units"]).sum()
    assert f"{wape / later['units'].sum():.3f}" in done.output


def test_high_effort_grows_more_trees_and_does_as_well(fitted, sales):
    train, test, _ = sales
    model = wl.AutoRegressor(effort="high", n_jobs=1)
    model.fit(train, "units", times="week", series="shop", horizon=8)
    assert len(pickle.dumps(model.blend_)) > 1.5 * len(pickle.dumps(fitted.model.blend_))
    normal, high = (rmse(one.predict(test), test["units"]) for one in (fitted.model, model))
    assert high < 1.1 * normal


def test_a_related_table_gives_what_is_known_in_advance(make_sales):
    table = make_sales(120)
    offers = table["shop", "week"].with_columns(
        cut=np.random.default_rng(0).integers(0, 2, table.height)
    )
    table = table.with_columns(pl.col("units") * (1 + offers["cut"]))
    is_test = table["week"] > table["week"].unique().sort()[111]
    related, links = {"offers": offers}, [wl.Link("offers", on=["shop", "week"])]
    with no_notices():
        model = fit(table.filter(~is_test), related=related, links=links)
    test = table.filter(is_test)
    on, off = (model.predict(test, {"offers": offers.with_columns(cut=cut)}) for cut in (1, 0))
    assert on.sum() > 1.5 * off.sum()


def test_a_table_of_series_says_which_options_to_add(make_sales):
    result = wl.run(make_sales(30), "units", time_column="week", folds=0, mine=False, model="tree")
    assert "--series shop --horizon N" in repr(result)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.with_columns(pl.col("units") - 50),
        lambda table: table.with_columns((pl.col("units") > 90).cast(pl.Int64)),
        lambda table: table.with_columns(pl.col("week").rank("dense")),
        lambda table: table.filter(pl.col("week").rank("dense") <= 12),
        lambda table: table.filter(pl.col("shop") == "s0"),
        lambda table: pl.concat([table, table]).sample(fraction=0.4, seed=0),
        lambda table: table.rename({"shop": "^s.*$"}).with_columns(
            pl.col("units").alias("last units").shuffle(0)
        ),
    ],
    ids=["negative", "mostly zero", "numbered", "short", "single", "gaps and repeats", "odd names"],
)
def test_awkward_tables_are_backtested_and_plotted(make_sales, change):
    table = change(make_sales(60, 3))
    with no_notices():
        result = wl.run(
            table,
            "units",
            time_column="week",
            series=table.columns[:1],
            horizon=3,
            folds=1,
            n_jobs=1,
        )
    assert "could not be" not in "".join(series_plots(result))
    assert np.isfinite(result.outer.scored.predicted).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": None}, "Say how far ahead"),
        ({"horizon": "90 years"}, "says nothing of a horizon"),
        ({"time_column": None}, "needs its time"),
        ({"series": ["shopp"]}, "Did you mean 'shop'"),
        ({"series": ["units"]}, "is the target"),
        ({"series": ["shop", "week"]}, "only one of"),
        ({"group": "shop"}, "Name that column in series"),
        ({"model": "tree"}, "a blend of its own"),
        ({"holidays": "Atlantis"}, "no calendar of holidays"),
        ({"series": None, "horizon": None, "holidays": "US"}, "for a forecast"),
    ],
)
def test_options_that_cannot_work_are_refused(make_sales, options, message):
    options = {"time_column": "week", "series": ["shop"], "horizon": 4} | options
    with pytest.raises(WoodlotError, match=message):
        wl.run(make_sales(30), "units", **options)


def test_rows_without_a_time_are_refused(fitted, sales):
    timeless = sales[1].with_columns(pl.col("week").shift(1))
    with pytest.raises(
        WoodlotError, match="A row to forecast needs a time in 'week', and row 1 has none"
    ):
        fitted.model.predict(timeless)
    with pytest.raises(WoodlotError, match="A row of the history needs a time in 'week'"):
        fitted.model.predict(sales[2], history=timeless)
