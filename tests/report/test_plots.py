import io
import subprocess
import sys
import warnings

import numpy as np
import polars as pl
import pytest
from matplotlib.text import Text
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

from woodlot import TreeClassifier, TreeRegressor, WoodlotError, evaluation, report, selection
from woodlot.models.autoencoder import ReconstructionErrors
from woodlot.report.palette import SERIES


def drawn_texts(figure):
    """Draw the figure, check that no label leaves it or is read as TeX, and return the labels."""
    with warnings.catch_warnings():
        # Whether a font with Japanese characters is installed is up to the machine.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(io.BytesIO(), format="raw", dpi=figure.dpi)
        assert figure.bbox_inches.padded(0.05).count_contains(figure.get_tightbbox().corners()) == 4
    texts = [text for text in figure.findobj(Text) if text.get_visible()]
    assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())
    return [text.get_text() for text in texts]


def squeezed(texts):
    return "".join("".join(texts).split())


def test_names_and_values_show_as_typed_in_every_plot(awkward):
    levels, table = awkward.levels, awkward.table
    classes = pl.Series("$y$", awkward.targets["multiclass"])
    whole = table.hstack([classes, pl.Series(awkward.long[1:], awkward.targets["regression"])])
    tree = TreeClassifier(max_depth=3).fit(table, classes)
    ranks = np.arange(len(levels), 0.0, -1)
    figures = [
        (report.plot_histogram(whole, "<script>"), levels),
        (report.plot_histogram(whole, "^a.*$"), ["^a.*$"]),
        (report.plot_against_target(whole, "$x$ {0}", "$y$"), ["$x$ {0}", "$y$", *levels]),
        (report.plot_against_target(whole, "<script>", awkward.long[1:]), levels),
        (report.plot_against_target(whole.rename({"$y$": "^y$"}), "<script>", "^y$"), ["^y$"]),
        (report.plot_against_target(whole, "^a.*$", "$x$ {0}"), ["^a.*$", "$x$ {0}"]),
        (report.plot_correlations(evaluation.correlations(whole[:, 1:3])), whole.columns[1:3]),
        (report.plot_confusion(evaluation.confusion_matrix(classes, classes.reverse())), levels),
        (
            report.plot_importances(
                selection.Importances(levels, ranks, ranks / 9, "impurity", 50)
            ),
            levels,
        ),
        (report.plot_explanation(tree.explain(table[:2]), 1), table.columns),
        (report.plot_tree(tree), ["<script>"]),
    ]
    for figure, names in figures:
        drawn = squeezed(drawn_texts(figure))
        assert [name for name in names if squeezed(name) not in drawn] == []


def test_an_effect_is_drawn_for_any_feature_of_a_model(awkward, awkward_run):
    for name in ("<script>", "^a.*$"):
        assert name in drawn_texts(report.plot_effect(awkward_run.model, awkward.table, name))


def test_the_results_of_experiments_are_drawn_with_their_figures():
    rng = np.random.default_rng(0)
    X = pl.DataFrame(rng.normal(size=(80, 3)), schema=["a", "b", "c"])
    y, model = X["a"] + rng.normal(size=80) > 0, TreeClassifier(max_depth=2)
    comparison = evaluation.compare({"$one$": model, "two": TreeClassifier()}, X, y)
    median = np.median(comparison.values[comparison.metrics[0]][0])
    assert {"$one$", f"{median:.4g}"} <= set(drawn_texts(report.plot_trials(comparison)))

    roc = evaluation.cross_validate(model, X, y).roc_curve()
    assert f"mean AUC {roc.auc:.3f}" in drawn_texts(report.plot_roc(roc))

    curve = evaluation.learning_curve(model, X, y, sizes=3)
    held_out = report.plot_learning_curve(curve).axes[0].lines[1]
    np.testing.assert_allclose(held_out.get_ydata(), curve.test.mean(axis=1))

    path = selection.SelectStepwise(model).fit(X, y).path_
    assert any(text.endswith(" b") for text in drawn_texts(report.plot_stepwise(path)))

    errors = report.plot_reconstruction(ReconstructionErrors(np.array([0.3, 0.1, 0.2]), 0.5))
    assert errors.axes[0].lines[0].get_ydata().tolist() == [0.1, 0.2, 0.3]


def test_calibration_matches_scikit_learn_and_its_bars_match_scipy():
    rng = np.random.default_rng(0)
    stated = rng.random(500)
    happened = rng.random(500) < stated**2
    axes = report.plot_calibration(happened, stated).axes[0]
    observed, expected = calibration_curve(happened, stated, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(axes.lines[-1].get_xydata(), np.c_[expected, observed])
    wilson = [binomtest(round(share * 50), 50).proportion_ci(method="wilson") for share in observed]
    bars = np.array(axes.collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(bars, wilson, atol=1e-4)


def test_bars_count_every_row_and_residuals_are_actual_minus_predicted():
    table = {"level": [f"l{row % 20}" if row % 7 else None for row in range(300)]}
    bars = report.plot_histogram(table, "level").axes[0].patches
    assert sum(bar.get_width() for bar in bars) == 300
    assert bars[-1].get_width() == table["level"].count(None)
    dots = report.plot_residuals([5, 7], [1, 8]).axes[0].collections[0]
    assert dots.get_offsets().tolist() == [[1, 4], [8, -1]]


def test_margins_follow_the_size():
    figure = report.plot_histogram({"town": ["Llanfairpwllgwyngyll", "Ely"] * 600}, "town")
    for width in (3, 12):
        figure.set_figwidth(width)
        drawn_texts(figure)
        assert figure.get_tightbbox().width > width - 0.4


def test_boxes_and_bins_are_numpys():
    amounts = np.random.default_rng(0).normal(size=200)
    table = {"side": ["a"] * 120 + ["b"] * 80, "amount": amounts}
    whiskers, boxes, medians = (
        report.plot_against_target(table, "side", "amount").axes[0].collections
    )
    drawn = [each.get_paths()[1].vertices[:2, 0] for each in (whiskers, boxes, medians)]
    np.testing.assert_allclose(drawn, np.percentile(amounts[120:], [[5, 95], [25, 75], [50, 50]]))

    bars = report.plot_histogram(table, "amount", bins=5).axes[0].patches
    assert [bar.get_height() for bar in bars] == np.histogram(amounts, 5)[0].tolist()


def test_a_drawn_tree_puts_yes_on_the_left():
    X = pl.DataFrame({"age": [10, 20, 30, 40]})
    figure = report.plot_tree(TreeClassifier().fit(X, ["young", "old", "old", "old"]))
    places = {text.get_text(): text.get_position()[0] for text in figure.axes[0].texts}
    root = places["age ≤\N{NO-BREAK SPACE}15?"]
    assert places["young\n.00  1.00\n25% of rows"] < root < places["old\n1.00  .00\n75% of rows"]
    assert places["yes"] < root < places["no"]


def test_a_deep_tree_is_cut_by_default_and_refused_when_too_wide():
    X = np.arange(512.0)[:, None]
    tree = TreeRegressor().fit(X, X[:, 0])
    assert drawn_texts(report.plot_tree(tree)).count("…") == 16
    with pytest.raises(WoodlotError, match="max_depth=6 or less"):
        report.plot_tree(tree, max_depth=8)


def test_bad_input_is_refused_by_name():
    with pytest.raises(WoodlotError, match="Did you mean 'age'"):
        report.plot_histogram({"age": [1, 2]}, "agee")
    with pytest.raises(WoodlotError, match="'age' is empty"):
        report.plot_histogram({"age": [None, None]}, "age")
    with pytest.raises(WoodlotError, match="one prediction per row"):
        report.plot_predicted([1, 2], [1])


def test_plots_leave_pyplot_and_the_settings_alone():
    script = (
        "import sys, matplotlib; settings = dict.items(matplotlib.rcParams)\n"
        "before = list(settings)\n"
        "from woodlot.report import plot_predicted; plot_predicted([1, 2], [1, 3])\n"
        "assert 'matplotlib.pyplot' not in sys.modules and list(settings) == before"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
COLOUR_BLINDNESS = {
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("simulation", COLOUR_BLINDNESS.values(), ids=COLOUR_BLINDNESS)
def test_the_two_main_colours_differ_in_lightness_for_colour_blind_readers(simulation):
    linear = (np.array([list(bytes.fromhex(color[1:])) for color in SERIES[:2]]) / 255) ** 2.2
    blue, orange = (linear @ np.transpose(simulation)).clip(0, 1) @ [0.2126, 0.7152, 0.0722]
    assert (orange + 0.05) / (blue + 0.05) > 1.5
