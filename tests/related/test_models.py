"""Whole fits on related tables."""

import json
import pickle
import warnings
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import woodlot as wl
from woodlot.features import Recipe


def test_what_was_planted_is_found_and_rolled_up(shop, model):
    names = [feature.name for feature in model.miner_.features_]
    assert "orders: count in the last 90 days" in names
    assert model.audit_.n_duplicates == 0
    assert any("where products.kind is toy" in name for name in names)
    by_table = model.importance_by_table()
    assert sum(by_table.values()) == pytest.approx(1)
    assert min(by_table["orders"], by_table["products"]) > 0.15

    explanation = model.explain(shop.customers[:5], related=shop.related)
    assert {"orders.*", "products.kind"} <= set(explanation.columns)
    totals = explanation.base + explanation.by_table.sum_horizontal().to_numpy()
    assert totals == pytest.approx(model.predict_proba(shop.customers[:5], shop.related)[:, 1])


@settings(max_examples=10)
@given(st.integers(0, 599), st.integers(0, 2**30))
def test_events_at_or_after_a_rows_time_change_nothing(shop, model, row, seed):
    rng, one = np.random.default_rng(seed), shop.customers[row]
    orders, lines, now = shop.related["orders"], shop.related["lines"], one["as_of"].item()
    past = orders.filter(pl.col("placed_at") < now)
    future = pl.DataFrame(
        {
            "id": np.arange(200) + 10**6,
            "customer_id": rng.choice([one["customer_id"].item(), 100, 5], 200),
            "placed_at": [now + timedelta(days=int(days)) for days in rng.integers(0, 3, 200)],
            "amount": rng.normal(0, 1e6, 200),
        }
    )
    more = pl.DataFrame({"order_id": future["id"], "product_id": rng.integers(0, 5, 200)})
    changed = {
        "orders": pl.concat([future, past]).sample(fraction=1, shuffle=True, seed=seed),
        "lines": pl.concat([more, lines]).sample(fraction=1, shuffle=True, seed=seed),
    }
    before = model.predict_proba(shop.customers, shop.related)[row]
    assert model.predict_proba(one, shop.related | changed)[0] == pytest.approx(before, abs=1e-12)


def test_shuffled_labels_score_at_chance(shop):
    rows = shop.customers.with_columns(pl.col("left").shuffle(1))
    given = {"related": shop.related, "links": shop.links, "time_column": "as_of"}
    scored = wl.run(rows, "left", model="forest", folds=2, **given).outer.scored
    assert roc_auc_score(scored.truth, scored.proba[:, 1]) == pytest.approx(0.5, abs=0.07)


def test_a_saved_model_needs_its_tables_and_only_the_columns_in_use(shop, model, tmp_path):
    wl.save(model, tmp_path / "m.woodlot")
    needed = model.program_.related
    lean = {name: shop.related[name].select(schema.names) for name, schema in needed.items()}
    expected = model.predict_proba(shop.customers, shop.related)
    program = wl.load_program(tmp_path / "m.woodlot")

    assert program.tables is None
    for other in (wl.load(tmp_path / "m.woodlot"), pickle.loads(pickle.dumps(model)), program):
        assert other.predict_proba(shop.customers, related=lean) == pytest.approx(expected)
    with warnings.catch_warnings(action="error"):
        served = program.with_related(lean).predict_proba(shop.customers.row(3, named=True))
    assert served[0] == pytest.approx(expected[3])
    with pytest.raises(wl.WoodlotError, match="reads the related table"):
        model.predict(shop.customers)
    with pytest.raises(wl.WoodlotError, match=r"related table 'orders', which .* lacks"):
        model.predict(shop.customers, {name: lean[name] for name in lean if name != "orders"})


def test_tables_may_come_from_pandas_with_an_index_and_under_names_in_another_case(shop, model):
    frames = {name.upper(): table.to_pandas() for name, table in shop.related.items()}
    frames["PRODUCTS"] = frames["PRODUCTS"].set_index("id")
    expected = model.predict_proba(shop.customers, shop.related)
    assert model.predict_proba(shop.customers.to_pandas(), frames) == pytest.approx(expected)


def test_strange_keys_and_old_events_are_told(shop, model):
    rows, orders = shop.customers, shop.related["orders"]
    with pytest.warns(wl.Notice, match="Only 0% of the rows find anything in the table 'orders'"):
        model.predict(rows.with_columns(pl.col("customer_id") + 10_000), shop.related)
    products = shop.related["products"]
    for changed, message in [
        (products.with_columns(pl.col("id") + 100), "Only 0% .* in the table 'products'"),
        (pl.concat([products, products]), "'products' had one row for each key"),
    ]:
        with pytest.warns(wl.Notice, match=message):
            model.predict(rows, shop.related | {"products": changed})
    old = orders.filter(pl.col("placed_at") < datetime(2024, 5, 1))
    with pytest.warns(wl.Notice, match="'orders' stop long before the time of 600 rows"):
        model.predict(rows, shop.related | {"orders": old})


def test_the_recipe_holds_the_links_and_gives_the_same_features(shop, model, tmp_path):
    (path := tmp_path / "recipe.toml").write_text(text := model.recipe_.to_toml(), "utf-8")
    rows = shop.customers
    again = wl.FeatureMiner(recipe=path).fit(
        rows, "left", times=rows["as_of"], related=shop.related
    )

    assert "format = 2" in text
    assert "format = 1" in Recipe().to_toml()
    assert Recipe.read(path).links == shop.links
    assert again.recipe_.steps_[0].operations_ == model.recipe_.steps_[0].operations_
    assert again.sources_ == model.miner_.sources_
    with pytest.raises(wl.WoodlotError, match=r"line .* reads a related table"):
        wl.FeatureMiner(recipe=path).fit(rows, "left")


def test_the_audit_leaves_out_what_is_known_only_later(shop):
    rows = shop.customers
    is_late = rows["as_of"].rank() > 400
    accounts = rows.select(
        "customer_id",
        state=pl.col("left").replace_strict({0: "open", 1: "closed"}),
        last_seen=pl.col("as_of") + pl.duration(days=pl.col("customer_id") % 9 - 2),
        joined=pl.col("as_of") - pl.duration(days=pl.col("customer_id") % 50 + 1),
        app=pl.when(is_late).then(pl.col("customer_id") % 3),
    )
    notes = rows.select("customer_id", verdict="left")[np.repeat(np.arange(600), 2)]
    related = {"accounts": accounts, "notes": notes}
    links = [wl.Link(name, "customer_id") for name in related]

    miner = wl.FeatureMiner().fit(rows, "left", times=rows["as_of"], related=related, links=links)

    leaks = {one.column for one in miner.audit_.excluded if one.is_leak}
    assert leaks == {"accounts.state", "accounts.last_seen", "accounts.app", "notes.verdict"}
    proposed = [name for name in miner.proposed_ if name.startswith(("accounts:", "notes:"))]
    assert proposed == ["accounts: days since joined", "notes: count"]


def test_the_audit_knows_years_and_what_was_filled_in_with_a_late_date():
    rng = np.random.default_rng(0)
    born, has_died = rng.integers(1900, 1950, 300), rng.random(300) < 0.5
    people = pl.DataFrame({"who": range(300), "born": born, "rating": born + 200}).with_columns(
        last_game=pl.date(pl.col("born") + 35, 9, 1),
        died=pl.when(pl.Series(has_died)).then(pl.col("born") + 70),
        died_in=pl.when(pl.Series(has_died)).then(pl.Series(rng.choice(["US", "CA"], 300))),
    )
    rows = pl.DataFrame({"who": range(300), "year": born + 25, "y": rng.integers(0, 2, 300)})
    given = {"times": rows["year"], "related": {"p": people}, "links": [wl.Link("p", "who")]}

    miner = wl.FeatureMiner(mine=False).fit(rows, "y", **given)

    leaks = {one.column for one in miner.audit_.excluded if one.is_leak}
    assert leaks == {"p.last_game", "p.died", "p.died_in"}


def test_a_table_of_named_measurements_gives_the_last_of_each_and_shares_of_a_code():
    rng = np.random.default_rng(0)
    test, ward = np.tile(list("abc"), 1_600), rng.integers(1, 5, 4_800)
    labs = pl.DataFrame(
        {"who": np.repeat(range(400), 12), "at": np.tile(range(12), 400), "test": test}
    ).with_columns(ward=ward, value=rng.normal(size=4_800) + 10 * (test == "a"))
    last_b = labs["value"].to_numpy()[10::12]
    y = last_b + 6 * (ward == 2).reshape(400, 12).mean(axis=1)
    rows = pl.DataFrame({"who": range(400), "at": 12 + rng.integers(0, 2, 400)})

    miner = wl.FeatureMiner().fit(
        rows, y, times=rows["at"], related={"labs": labs}, links=[wl.Link("labs", "who")]
    )

    best = {feature.name for feature in miner.features_[:2]}
    assert best == {"labs: last value where test is b", "labs: share where ward is 2"}


@pytest.mark.parametrize("n_cutoffs", [1, 2])
def test_all_rows_may_share_a_cutoff_or_two(shop, n_cutoffs):
    cutoff = datetime(2024, 9, 1) + pl.duration(days=pl.col("customer_id") % n_cutoffs)
    rows = shop.customers.with_columns(as_of=cutoff)
    given = {"related": shop.related, "links": shop.links, "time_column": "as_of"}

    result = wl.run(rows, "left", model="tree", **given)

    scored, orders = result.outer.scored, shop.related["orders"]
    assert roc_auc_score(scored.truth, scored.proba[:, 1]) > 0.65
    past = shop.related | {"orders": orders.filter(pl.col("placed_at") < rows["as_of"].max())}
    before = result.model.predict_proba(rows, past)
    assert result.model.predict_proba(rows, shop.related) == pytest.approx(before)


def test_many_candidates_are_cut_without_losing_a_table(shop, monkeypatch):
    monkeypatch.setattr("woodlot.features.related_candidates.MAX_CANDIDATES", 15)
    rows = shop.customers
    miner = wl.FeatureMiner().fit(rows, "left", None, None, rows["as_of"], shop.related, shop.links)
    names = [name for name in miner.proposed_ if name.startswith(("orders:", "lines:", "regions:"))]
    assert len([name for name in names if "score" not in name]) <= 15
    assert {name.partition(":")[0] for name in names} == {"orders", "lines", "regions"}


def test_tables_that_go_unused_are_told(shop):
    with pytest.warns(wl.Notice, match="uses no related table"):
        wl.FeatureMiner(mine=False).fit(shop.customers, "left", related=shop.related)


def test_keys_that_are_no_features_still_link_and_related_columns_can_be_dropped(shop):
    given = {"related": shop.related, "links": shop.links, "time_column": "as_of", "folds": 1}
    drop = ["region", "products.kind"]
    result = wl.run(shop.customers, "left", model="tree", id="customer_id", drop=drop, **given)
    used = result.model.importance_by_column()
    assert {"regions.income", "orders.*"} <= set(used)
    assert not {"customer_id", *drop} & set(used)


@pytest.fixture
def shop_database(shop, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute("create database shop")
    url = postgres_url.removesuffix("postgres") + "shop"
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(
            'create table people (n int primary key, region text, as_of date, "left" int);'
            "create table sales (id int primary key, who int references people, at timestamp, "
            "amount numeric)"
        )
        for name, table in (("people", shop.customers), ("sales", shop.related["orders"])):
            with cursor.copy(f"copy {name} from stdin (format csv, header)") as copy:
                copy.write(table.write_csv())
    return url


def test_the_commands_work_on_postgresql_and_show_no_password(shop_database, tmp_path, capsys):
    from woodlot.cli.app import app

    def call(*words):
        app([*map(str, words), "--related", shop_database], standalone_mode=False)
        return "".join(capsys.readouterr())

    people, model = f"{shop_database}#people", tmp_path / "model.woodlot"
    roles = ["--target", "left", "--time-column", "as_of"]
    quick = ["--model", "forest", "--folds", "1", "--out", tmp_path, "--test", people]
    shown = [call("fit", people, *roles, *quick), call("inspect", people, *roles)]
    commands = ("predict", "explain", "features", "evaluate", "check")
    shown += [call(name, model, people) for name in commands]

    assert Recipe.read(tmp_path / "recipe.toml").links == [wl.Link("sales", "who", None, "n", "at")]
    assert shown[2].splitlines() == (tmp_path / "predictions.csv").read_text().splitlines()
    assert "sales: count in the last 90 days" in shown[4]
    assert "tester:***@" in json.loads((tmp_path / "metrics.json").read_text())["command"]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Tables and links" in page
    assert "could not be" not in page
    written = [path.read_bytes().decode("latin-1") for path in tmp_path.iterdir()]
    assert not any("s3cret" in text for text in [*shown, *written])
