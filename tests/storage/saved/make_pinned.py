"""Pin what release 0.1 predicts: save a model of every class and mode, with its outputs.

This runs on woodlot 0.1.0 alone, and records how `format-1-pinned` was made. The tests hold every
later release to that folder, so never write it with another release.
"""

import json
import lzma
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from pinned_outputs import outputs
from sklearn.pipeline import Pipeline, make_pipeline

import woodlot as wl
from woodlot import features as f
from woodlot import models, selection
from woodlot.errors import no_notices

FOLDER = Path(__file__).with_name("format-1-pinned")
CITIES = ["Zürich", "東京", "Москва", "القاهرة", "St. John's", "NA"]
SURNAMES = ["O'Neil", "Müller", "李", "Иванов", "de la Cruz", "İnce", "Straße", "Παππάς", "Ng"]
TITLES = ["Mr", "Mrs", "Dr", "Miss"]
WORDS = ["good", "bad", "très", "хорошо", "良い", "don't", "e-mail", "€5", "x_1", "Late", "ok!"]
ODD_TEXT = [
    *["a\u00a0b", "a\u3000b\u2009c", "tab\there", "two  spaces", "line\nbreak", "zero\u200bwidth"],
    *[
        'say "good"',
        "it's",
        "$1,200.50",
        "£3 or ¥400",
        "-7.5e3 kg",
        "½ ²",
        "٣٤ ５６ bhp",
        "😀 good",
    ],
    *["e\u0301 ǅ ß ﬁ İ", "GOOD, Bad.", "^a.*$", "\\", "=1+1", "12:00 am", "25:61", "9" * 30 + " h"],
    *["1.234,5 bhp", ".5h", "1 000 rpm", "a/b//c", "/", "नमस्ते दुनिया", "x" * 300],
]
NUMBERS = ["size", "count", "price"]
PLAIN = [*NUMBERS, "city", "flag"]


def make_table(n_rows, seed):
    """Return a table with every kind of column, and an amount that depends on most of them."""
    rng = np.random.default_rng(seed)
    size, price = rng.normal(size=n_rows).round(2), rng.lognormal(6, 1, n_rows).round(2)
    count, power, hour, city, title, shop, days = (
        rng.integers(0, top, n_rows) for top in (5, 150, 24, len(CITIES), 4, 30, 900)
    )
    notes = [" ".join(rng.choice(WORDS, rng.integers(1, 6))) for _ in range(n_rows)]
    start = [datetime(2021, 1, 1) + timedelta(int(n), int(rng.integers(86_400))) for n in days]
    table = pl.DataFrame(
        {
            "size": size,
            "count": count,
            "price": price,
            "flag": rng.random(n_rows) < 0.4,
            "city": [CITIES[n] for n in city],
            "shop": [f"{'ABC'[n % 3]}/{n:03}" for n in shop],
            "name": [f"{rng.choice(SURNAMES)}, {TITLES[n]}. N{rng.integers(999)}" for n in title],
            "motor": [f"{50 + n / 2} bhp @ {n % 7 + 1},500rpm" for n in power],
            "lasts": [f"{n % 9}h {n % 60}m" if n % 4 else f"{n},5m" for n in days],
            "clock": [f"{n}:30" if n % 2 else f"{n % 12 + 1}:05 pm" for n in hour],
            "note": notes,
            "start": start,
            "end": [each.date() + timedelta(int(rng.integers(40))) for each in start],
        }
    )
    amount = size + (city == 1) + 2 * (title == 2) + power / 50 + np.sin(shop) + days / 900
    amount += np.array(["good" in note for note in notes]) + rng.normal(0, 0.3, n_rows)
    for name in table.drop("count").columns:
        table = with_cells(table, name, [None] * (n_rows // 20), rng)
    return table, amount


def with_cells(table, name, cells, rng):
    values = table[name].to_list()
    for row, cell in zip(rng.permutation(table.height), cells, strict=False):
        values[row] = cell
    return table.with_columns(pl.Series(name, values, table[name].dtype))


def later_table(training):
    """Return new rows with awkward cells, then some training rows, then a row of nothing."""
    table, rng = make_table(280, seed=1)[0], np.random.default_rng(2)
    far = [datetime(1, 1, 1), datetime(1677, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 999_999)]
    far += [datetime(2000, 2, 29), datetime(2262, 12, 31), datetime(9999, 12, 31, 23, 59)]
    extremes = [np.inf, -np.inf, np.nan, 0.0, -0.0, 1e15, -1e15, 1e-300, 0.5, 2.5, -0.1, 0.3]
    odd = dict.fromkeys(["shop", "name", "motor", "lasts", "clock", "note"], ODD_TEXT)
    odd |= {"size": extremes, "price": extremes, "count": [None, -3, 7, 10**12]}
    odd |= {"city": ["Αθήνα", "서울", "rare", "0"], "start": far, "end": [n.date() for n in far]}
    for name, cells in odd.items():
        table = with_cells(table, name, cells, rng)
    return pl.concat([table, training.head(19), table.clear(1)])


def as_text(table):
    """Spell a table as a European spreadsheet would."""

    def spelled(name, pattern):
        cells = [v if v is None or not np.isfinite(v) else pattern(v) for v in table[name]]
        return pl.Series(name, [v if isinstance(v, str) else None for v in cells], pl.String)

    swap = str.maketrans(",.", ".,")
    return table.with_columns(
        spelled("price", lambda value: f"{value:,.2f} €".translate(swap)),
        spelled("size", lambda value: f"{value * 100:.1f}%".translate(swap)),
        pl.col("start").dt.strftime("%d/%m/%Y %H:%M"),
        pl.col("end").dt.strftime("%d %b %Y"),
        pl.col("flag").replace_strict({True: "yes", False: "no"}, default=None),
        postcode=pl.col("count").abs().mod(9).cast(pl.String).str.zfill(5),
    )


def named(steps):
    """Return a recipe of `steps`, numbered since several would share a default name."""
    return f.Recipe([step.set_params(name=f"#{n}") for n, step in enumerate(steps)])


def text_steps():
    for column in ("name", "motor", "note"):
        yield from (f.Extract(column, p) for p in (r"(\w+)\.", r"\d+", r"(?i)\bgood\b|\s\S+$"))
        yield from (f.ExtractToken(column, n, count=c) for n in (1, 2, -1) for c in (1, 2))
        yield from (f.ExtractPrefix(column), f.ExtractPrefix(column, 3, upper=True))
        yield from (f.TextLength(column), f.TextLength(column, "words"), f.TextShape(column))
    yield from (f.ExtractToken("shop", n, "/") for n in (1, 3, -1, -2))
    yield f.ExtractToken("name", 1, ", ", 2)
    yield from (f.HasWord("note", word) for word in ("good", "Late", "хорошо", "don't", "良い"))
    for mark in ".,":
        yield from (f.ExtractNumber("motor", n, decimal=mark) for n in (1, 2, -1))
        yield from (f.ExtractNumber("motor", unit=unit, decimal=mark) for unit in ("bhp", "rpm"))
        yield f.ExtractQuantity("lasts", {"h": 60, "m": 1}, mark)
    yield from (f.ClockTime("clock"), f.ExtractNumber("note"))


def number_steps():
    parts = ["year", "month", "day of month", "weekday", "day of year", "hour", "minute"]
    yield from (f.DatePart("start", part) for part in [*parts, "minute of day", "day"])
    yield from (f.DatePart("end", part) for part in ("weekday", "day"))
    yield from (f.Arithmetic(NUMBERS, how) for how in ("sum", "difference", "product", "ratio"))
    yield f.Arithmetic(["end", "start"], "difference")
    yield from (f.CountValue(NUMBERS), f.CountValue(NUMBERS, 0), f.CountValue(PLAIN[3:], "東京"))
    yield from (f.Cross(["city", "count"]), f.Cross(["shop", "flag", "size"]))
    for labels in (True, False):
        yield from (f.QuantileBins("price", 5, labels), f.QuantileBins("count", 9, labels))
        yield f.FixedWidthBins("size", 0.1, labels=labels)
        yield f.FixedWidthBins("price", 250, 30, labels)
    for others in ("keep", "missing", "elsewhere"):
        yield f.MergeLevels("city", {"Europe": ["Zürich", "Москва"], "アジア": ["東京"]}, others)
    yield f.MergeLevels("count", {"few": [0, 1]})


def expressions():
    unary = "abs sign round floor ceil sqrt cbrt exp ln log2 log10 log1p sin cos tan"
    yield from (f"{name}(size)" for name in unary.split())
    yield from (f"{name}(size, count)" for name in ("mod", "pow", "power", "least", "greatest"))
    yield from (f"size {sign} count" for sign in ("+", "-", "*", "/", "%", "<", ">=", "=", "<>"))
    yield from (f"{name}(note)" for name in ("length", "lower", "upper", "trim", "ltrim", "rtrim"))
    yield from (f"{name}(name, 2)" for name in ("left", "right", "substr"))
    yield from (f"{name}(note, 'good')" for name in ("strpos", "starts_with", "ends_with"))
    yield from (f'{name}("start")' for name in ("year", "month", "day", "hour"))
    yield from ["round(price, 1)", "-size + 1 / 2", "substr(name, 2, 3)", "city || '-' || shop"]
    yield from ["split_part(shop, '/', 2)", r"regexp_like(name, '^\w+,')", "note LIKE '%go_d%'"]
    yield from ["note ILIKE 'late%'", "city IN ('東京', 'St. John''s')", "count NOT IN (1, 2)"]
    yield from ["size BETWEEN 0 AND 1", "size IS NULL", "size > 0 AND NOT count = 1 OR price > 500"]
    yield from ["date_part('dow', \"start\")", "\"start\" > '2022-06-01'", '"end" - "start"']
    yield from ["coalesce(size, price, 0)", "nullif(count, 2)", "if(size > 0, 'up', 'down')"]
    yield from [
        "cast(count AS text)",
        "try_cast(right(shop, 2) AS double)",
        "try_cast(size AS int)",
    ]
    yield "CASE WHEN size < 0 THEN 'low' WHEN size < 1 THEN city END"


def group_steps():
    yield from (f.GroupSize(keys) for keys in ("shop", ["city", "count"], "end", "size"))
    for statistic in ("mean", "median", "min", "max", "std"):
        yield f.GroupStatistic("shop", "price", statistic)
    for compare in ("difference", "ratio"):
        yield f.GroupStatistic(["city", "flag"], "size", compare=compare)


def outcome_steps():
    yield from (f.GroupOutcome("shop"), f.GroupOutcome(["city", "count"], 5, fill=True))
    yield from (f.NearbyOutcome("price"), f.NearbyOutcome("start", 2, "city"))
    yield f.WordOutcome("note", 2)


def fit_steps(table, amount, targets):
    tree = wl.TreeRegressor(max_depth=3, random_state=0)
    levels = ["city", "count", "flag"]
    steps = {
        "text": named(text_steps()),
        "numbers": named(number_steps()),
        "expressions": named(map(f.Expression, expressions())),
        "groups": named(group_steps()),
        "outcomes": named(outcome_steps()),
        "pairwise": f.Pairwise(["size", "count"]),
        "pairwise-all": f.Pairwise(operations=["*"]),
        "rare": f.MergeRareLevels(),
        "rare-named": f.MergeRareLevels(["shop", "count"], 5, "其他"),
        "one-hot": make_pipeline(f.SelectColumns(PLAIN), f.OneHot()),
        "one-hot-drop-first": f.OneHot(levels, drop_first=True),
        "binary-codes": f.BinaryCodes(["shop", *levels]),
        "ordinal": f.OrdinalCodes(),
        "ordinal-ordered": f.OrdinalCodes(levels, {"city": CITIES}),
        "impute-median": f.Impute(),
        "impute-mean": f.Impute(["size", "price"], "mean", by="city"),
        "impute-mode": f.Impute(["count", "shop"], "mode", by=["city", "flag"]),
        "impute-neighbours": f.ImputeByNeighbours(["size", "city"], 3, using=["price", "shop"]),
        "impute-tree": f.ImputeByModel("size", tree, using=["price", "city"]),
        "impute-forest": f.ImputeByModel(["city"], wl.ForestClassifier(3, random_state=0)),
        "apply": f.ApplyToColumns(f.OneHot(), ["city"]),
        "apply-keep": f.ApplyToColumns(f.Impute(), ["size"], keep=True),
        "drop": f.DropColumns(["note", "end"]),
        "chain": f.Recipe(
            [f.Extract("name", r"(\w+)\.", "title"), f.Impute("size", by="title")], drop=["name"]
        ),
        "matrix": models.MatrixEncoder(),
    }
    for name, step in steps.items():
        yield f"step-{name}", step.fit(table, amount)
    for name in ("text", "many"):
        yield f"step-outcomes-{name}", named(outcome_steps()).fit(table, targets[name])


def fit_trees(table, amount, targets):
    seed = {"random_state": 0}
    small = {"max_depth": 4, **seed}
    for name, y in targets.items():
        yield f"tree-{name}", wl.TreeClassifier(max_depth=3, **seed).fit(table, y)
    judged = {"oob_score": True, "permutation_importance": True}
    for name, model, y in [
        ("tree-pruned", wl.TreeClassifier(criterion="gain_ratio", cp=0.02), targets["float"]),
        ("tree-median", wl.TreeRegressor(criterion="absolute_error", **small), amount),
        ("forest-binary", wl.ForestClassifier(5, **judged, **seed), targets["bool"]),
        ("forest-many", wl.ForestClassifier(4, class_weight="balanced", **small), targets["many"]),
        ("forest-regressor", wl.ForestRegressor(4, **judged, **small), amount),
        ("forest-poisson", wl.ForestRegressor(2, criterion="poisson", **small), np.exp(amount)),
        ("forest-extra", wl.ForestRegressor(2, splitter="random", **small), amount),
    ]:
        yield name, model.fit(table, y)


def fit_wrappers(table, amount, targets):
    tree = wl.TreeRegressor(max_depth=2, random_state=0)
    forest = wl.ForestClassifier(4, max_depth=3, random_state=0)
    depths, label = {"max_depth": [1, 2, 3]}, targets["text"]
    brief = {"max_epochs": 3, "random_state": 0}
    network = models.Autoencoder((4, 2, 4), **brief)
    for name, model, y in [
        ("correlated", selection.DropCorrelated(0.05, "pearson"), amount),
        ("importance", selection.SelectByImportance(forest), label),
        ("impurity", selection.SelectByImportance(tree, 5, "impurity"), amount),
        ("forward", selection.SelectStepwise(tree, folds=2, max_steps=2), amount),
        ("backward", selection.SelectStepwise(forest, "backward", folds="oob"), label),
        ("grid", selection.GridSearch(forest, depths, folds="oob"), label),
        ("random", selection.RandomSearch(tree, depths, 2, folds=2), amount),
        ("complete", selection.CompleteRows(forest, ["size"]), targets["many"]),
        ("autoencoder-tanh", network, None),
        ("autoencoder-relu", models.Autoencoder((2,), activation="relu", **brief), None),
        ("autoencoder-logistic", models.Autoencoder((2,), activation="logistic", **brief), None),
        (
            "network-many",
            models.PretrainedClassifier(network, pretrain=False, **brief),
            targets["many"],
        ),
        ("network-regressor", models.PretrainedRegressor(network, **brief), amount),
        (
            "network-binary",
            models.PretrainedClassifier(
                network, prepare=f.Impute("size"), balance=True, thresholds=[0.4, 0.6], **brief
            ),
            label,
        ),
    ]:
        columns = ["count", "city"] if name.startswith("autoencoder") else PLAIN
        yield name, make_pipeline(f.SelectColumns(columns), model).fit(table, y)
    inner = make_pipeline(f.Impute("size"), f.GroupOutcome("shop"))
    steps = [("inner", inner), ("nothing", "passthrough"), ("forest", forest)]
    yield "nested", Pipeline(steps).fit(table, label)


@contextmanager
def small_blends():
    """Keep every learner in the blend, each with a few trees, so that the files stay small."""
    from woodlot.auto.lineup import try_boosting, try_forest

    with (
        patch("woodlot.auto.lineup.try_forest", lambda p, _, **how: try_forest(p, 4, **how)),
        patch(
            "woodlot.auto.lineup.try_boosting",
            lambda p, settings, _, *link: try_boosting(p, settings, 6, *link),
        ),
        patch(
            "woodlot.auto.blend._choose_weights",
            lambda _, stacked: (shares := np.arange(2.0, len(stacked) + 2)) / shares.sum(),
        ),
    ):
        yield


def fit_auto(table, amount, targets):
    skewed, plain, times = np.exp(amount / 2), table[PLAIN], np.arange(table.height)
    own = f.Recipe([*named(outcome_steps()).steps, f.GroupSize("shop"), f.Expression("size * 2")])
    raw, dated = {"mine": False}, plain.with_columns(table["start"].forward_fill().sort())
    for name, model, X, y, more in [
        ("binary", wl.AutoClassifier(), table, targets["text"], {}),
        ("many", wl.AutoClassifier(metric="f1", **raw), plain, targets["many"], {}),
        (
            "f1",
            wl.AutoClassifier("forest", metric="f1", positive=False),
            plain,
            targets["bool"],
            {},
        ),
        ("tree", wl.AutoClassifier("tree", metric="mcc"), table, targets["float"], {}),
        ("groups", wl.AutoClassifier(metric="auc"), plain, targets["int"], {"groups": times // 4}),
        ("skewed", wl.AutoRegressor(), table, skewed, {}),
        ("rmsle", wl.AutoRegressor(metric="rmsle", **raw), plain, skewed, {}),
        ("mae", wl.AutoRegressor(metric="mae", **raw), plain, amount - 3, {}),
        ("trend", wl.AutoRegressor(**raw), dated, amount + times / 20, {"times": times}),
        ("recipe", wl.AutoRegressor("forest", recipe=own, **raw), table, amount, {}),
    ]:
        yield f"auto-{name}", model.fit(X, y, **more)
    for encode in (None, "ordinal", "one-hot"):
        X = plain if encode else table.with_columns(constant=1, leak=amount)
        yield f"miner-{encode or 'frame'}", wl.FeatureMiner(encode=encode).fit(X, amount)


def fit_files(table, amount, targets, scratch):
    """Yield models that were trained from a file, and so remember how it spelled its values."""
    for name, y in [("classes", targets["text"]), ("kg", [f"{n + 70:.1f} kg" for n in amount])]:
        as_text(table).with_row_index("id", 1).with_columns(y=pl.Series(y)).write_csv(scratch)
        result = wl.run(scratch, "y", model="forest", folds=0, report=False)
        yield f"file-{name}", result.model
    scratch.unlink()


def without_rows(table, amount):
    """Yield unfitted estimators, and the results that can be saved."""
    forest = wl.ForestClassifier(7, class_weight={"a": 2.0, "b": 1.0}, max_features=0.5)
    yield "unfitted-forest", forest
    yield "unfitted-auto", wl.AutoClassifier("tree", keep=("a",), metric="f1", positive="yes")
    yield "unfitted-recipe", f.Recipe([f.TextShape("a")], drop=["a"])
    yield "unfitted-step", f.MergeLevels("a", {"b": ["c", 1]}, "missing")
    yield "unfitted-search", selection.GridSearch(forest, {"max_depth": [1, None]})
    yield "unfitted-pipeline", make_pipeline(f.Impute(), wl.AutoRegressor())
    network = models.Autoencoder(max_epochs=2)
    yield "result-layouts", selection.search_layouts(network, [(2,), (3,)], table[PLAIN])
    scores = wl.evaluation.cross_validate(
        wl.TreeRegressor(max_depth=2), table[PLAIN], amount
    ).scores
    yield "result-score", scores["rmse"]


def main():
    from woodlot.storage.archive import FORMAT_VERSION

    assert FORMAT_VERSION == 1
    table, amount = make_table(240, seed=0)
    rank = amount.argsort().argsort() / len(amount)
    targets = {
        "text": np.where(rank > 0.6, "да", "no, thanks"),
        "bool": rank > 0.3,
        "int": np.where(rank > 0.5, 10, -1),
        "float": np.floor(rank * 3) + 1,
        "many": np.array(["α", "b", "C", "d d", "é", "中", "g"])[(rank**2 * 7).astype(int)],
        "date": pl.Series([date(2024, 1 + int(n * 3), 1) for n in rank]),
    }
    (FOLDER / "models").mkdir(parents=True, exist_ok=True)
    later = later_table(table)
    later.write_parquet(FOLDER / "rows.parquet")
    as_text(later.head(-1)).with_row_index("id", 1_000).write_csv(FOLDER / "rows.csv")
    fits = [fit_steps, fit_trees, fit_wrappers, fit_auto]
    expected = {}
    for source, rows, found in [
        *(("rows.parquet", later, fit(table, amount, targets)) for fit in fits),
        ("rows.csv", FOLDER / "rows.csv", fit_files(table, amount, targets, FOLDER / "train.csv")),
        (None, None, without_rows(table, amount)),
    ]:
        for name, model in found:
            wl.save(model, FOLDER / "models" / f"{name}.woodlot")
            expected[name] = {"rows": source, "outputs": outputs(model, rows)}
    # Twelve digits are enough for a comparison to 1e-9, and take a quarter less room.
    rounded = json.loads(
        json.dumps(expected), parse_float=lambda text: float(f"{float(text):.12g}")
    )
    (FOLDER / "expected.json.xz").write_bytes(lzma.compress(json.dumps(rounded).encode()))


if __name__ == "__main__":
    with no_notices(), small_blends():
        main()
