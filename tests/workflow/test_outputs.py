import io
import json
import threading
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import woodlot as wl
from woodlot.report import model_cards, page, score_cards
from woodlot.workflow import outputs

QUICK = {"model": "tree", "mine": False, "folds": 2}


def line(target="y"):
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    return pl.DataFrame({"x": x, target: x + noise})


def fail(*args, **options):
    raise OverflowError("too far")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("far", [datetime(9999, 12, 31), datetime(1, 1, 1)])
def test_the_ends_of_the_calendar_are_drawn(far):
    days = [far] * 10 + [datetime(2020, 1, 1) + timedelta(9 * day) for day in range(90)]
    table = line().with_columns(ends=pl.Series(days), y=pl.col("x") + np.arange(100) / 9)
    report = wl.run(table, "y", **QUICK).report
    assert 'aria-label="ends"' in report
    assert "could not be" not in report
    wl.report.plot_histogram(table, "ends").savefig(io.BytesIO())
    wl.report.plot_against_target(table, "ends", "y").savefig(io.BytesIO())


def test_a_huge_target_gets_its_files_and_plots(tmp_path):
    result = wl.run(line().with_columns(pl.col("y") * 1e70), "y", out=tmp_path, **QUICK)
    assert names(tmp_path) == ["metrics.json", "model.woodlot", "recipe.toml", "report.html"]
    assert "could not be" not in result.report
    assert max(map(len, str(result).split())) < 40
    figure = wl.report.plot_residuals([1e200, 3e200], [2e200, -1e200])
    figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("module", "function", "told", "n_plots"),
    [(score_cards, "plot_residuals", "plot 'Residuals'", 2), (model_cards, "outline", "'tree'", 3)],
)
def test_a_failing_part_costs_that_part_alone(monkeypatch, module, function, told, n_plots):
    monkeypatch.setattr(module, function, fail)
    with pytest.warns(wl.Notice, match=f"{told}.*too far"):
        report = wl.run(line(), "y", **QUICK).report
    assert (report.count('role="img"'), report.count("could not be")) == (n_plots, 1)


def test_a_failing_report_costs_the_report_alone_and_leaves_no_stale_file(tmp_path, monkeypatch):
    wl.run(line("old"), "old", test=line(), out=tmp_path, **QUICK)
    monkeypatch.setattr(page, "render_page", fail)
    with pytest.warns(wl.Notice) as told:
        result = wl.run(line(), "y", out=tmp_path, **QUICK)
    assert "Left out report.html" in str(told[0].message)
    assert wl.load(tmp_path / "model.woodlot").target_.name == "y"
    stale = ["predictions.earlier-1.csv", "report.earlier-1.html"]
    assert names(tmp_path) == sorted([*stale, *(path.name for path in result.files)])


def test_two_fits_into_one_folder_do_not_mix(tmp_path, monkeypatch):
    first, second = (wl.run(line(name), name, **QUICK) for name in ("first", "second"))
    rival = threading.Thread(target=outputs.write_outputs, args=(second, tmp_path, True, False))
    render = page.render_page

    def let_the_rival_in(run):
        if run is first:
            rival.start()
            rival.join(0.5)
        return render(run)

    assert second.report
    monkeypatch.setattr(page, "render_page", let_the_rival_in)
    outputs.write_outputs(first, tmp_path, True, False)
    rival.join()

    assert wl.load(tmp_path / "model.woodlot").target_.name == "second"
    assert json.loads((tmp_path / "metrics.json").read_text())["target"] == "second"
    assert "Predicting second" in (tmp_path / "report.html").read_text("utf-8")
