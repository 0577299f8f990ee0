"""A pretrained sentence model: named in the model file, and never fetched unasked."""

import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import woodlot as wl
from woodlot.errors import Notice
from woodlot.features import EmbeddingOutcome
from woodlot.mining import propose_text
from woodlot.runtime import embedding
from woodlot.runtime.embedding import TextModel

hub = pytest.importorskip("huggingface_hub")
NAME = "Xenova/all-MiniLM-L6-v2"
ANIMALS = """
dog cat horse cow sheep goat lion tiger bear wolf fox deer rabbit mouse zebra monkey otter camel
donkey squirrel leopard giraffe badger moose pig hen duck goose owl eagle frog toad whale dolphin
shark gorilla kangaroo koala beaver bison cheetah hyena parrot penguin turtle lizard
"""
TOOLS = """
hammer saw drill wrench pliers chisel screwdriver shovel rake axe crowbar spanner lathe clamp
trowel scissors knife mallet grinder sander ruler ladder hacksaw vise hoe pickaxe awl caliper
jigsaw chainsaw stapler tweezers tongs shears scraper blowtorch anvil ratchet screw bolt rivet
spade sickle auger
"""
TABLE = pl.DataFrame(
    [(word, kind) for kind, words in enumerate((TOOLS, ANIMALS)) for word in words.split()],
    schema=["thing", "alive"],
    orient="row",
)
NEW = pl.DataFrame({"thing": ["elephant", "panda", "nail gun", "power drill", None]})


@pytest.fixture(scope="module")
def model():
    return wl.AutoClassifier("forest", text_model=NAME, n_jobs=1).fit(TABLE, "alive")


@pytest.fixture
def folder(model, tmp_path):
    found = TextModel.find(NAME)
    cached = Path(hub.try_to_load_from_cache(NAME, "tokenizer.json")).parent
    (tmp_path / "encoder" / "onnx").mkdir(parents=True)
    for file in ("tokenizer.json", found.network):
        shutil.copy(cached / file, tmp_path / "encoder" / file)
    return tmp_path / "encoder"


@pytest.fixture
def no_downloads(model, monkeypatch):
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_, **__: pytest.fail("It downloaded."))


def test_it_knows_words_that_training_never_saw(model, no_downloads, tmp_path):
    wl.save(model, tmp_path / "model.woodlot")
    batch = model.predict_proba(NEW)

    assert model.predict(NEW[:4]).tolist() == [1, 1, 0, 0]
    assert (tmp_path / "model.woodlot").stat().st_size < 200_000
    for copy in (wl.load(tmp_path / "model.woodlot"), pickle.loads(pickle.dumps(model))):
        alone = np.vstack([copy.predict_proba(row) for row in NEW.to_dicts()])
        np.testing.assert_array_equal(alone, batch)


def test_the_score_is_a_ridge_regression_on_the_embeddings(model):
    known, new = (
        TextModel.find(NAME).embed(one["thing"].to_list()).astype(float) for one in (TABLE, NEW)
    )
    ridge = Ridge(2 * known.var(axis=0).sum()).fit(known, TABLE["alive"])

    step = EmbeddingOutcome("thing", NAME, 2.0).fit(TABLE, TABLE["alive"])

    np.testing.assert_allclose(step.transform(NEW)[:, -1], ridge.predict(new), atol=1e-4)


def test_a_run_embeds_each_text_once(folder, monkeypatch):
    embedded, run = [], embedding._Encoder._run
    monkeypatch.setattr(
        embedding._Encoder, "_run", lambda self, text: embedded.append(text) or run(self, text)
    )

    result = wl.run(pl.concat([TABLE] * 2), "alive", text_model=folder, model="tree", folds=2)

    assert sorted(embedded) == ["", *sorted(TABLE["thing"])]
    assert "--text-model" in result.command


def test_a_column_that_there_is_no_time_to_embed_is_skipped(model, monkeypatch):
    monkeypatch.setattr(propose_text, "_seconds_to_embed", lambda *_: 1e6)

    with pytest.warns(Notice, match="too short to use the text model on 'thing'"):
        miner = wl.FeatureMiner(text_model=NAME, time_limit=600).fit(TABLE, "alive")

    assert not any("meaning" in name for name in miner.proposed_)


def test_a_missing_model_is_told_and_not_fetched(model, no_downloads, tmp_path, monkeypatch):
    wl.save(model, tmp_path / "model.woodlot")
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    loaded = wl.load(tmp_path / "model.woodlot")

    with pytest.raises(wl.WoodlotError, match=f"It is not here.*hf download {NAME} .*--revision"):
        loaded.predict(NEW)
    with pytest.raises(wl.WoodlotError, match="not on this machine"):
        EmbeddingOutcome("thing", NAME).fit(TABLE, TABLE["alive"])


def test_a_moved_folder_is_found_by_its_digest_and_a_changed_one_refused(folder, monkeypatch):
    step = EmbeddingOutcome("thing", str(folder)).fit(TABLE, TABLE["alive"])
    expected, saved = step.transform(NEW), pickle.dumps(step)
    moved = folder.rename(folder.with_name("moved"))
    monkeypatch.setenv("WOODLOT_TEXT_MODEL", str(moved))

    assert pickle.loads(saved).transform(NEW).equals(expected)
    with (moved / "tokenizer.json").open("a") as file:
        file.write(" ")
    with pytest.raises(wl.WoodlotError, match="has other contents"):
        pickle.loads(saved).transform(NEW)


def test_what_is_no_text_model_is_refused(folder, no_downloads, monkeypatch):
    def fit(name):
        wl.FeatureMiner(text_model=name).fit(TABLE, "alive")

    with pytest.raises(wl.WoodlotError, match="neither a folder nor a name"):
        fit(folder / "absent")
    with pytest.raises(wl.WoodlotError, match=r"It needs tokenizer\.json"):
        fit(folder.parent)
    (folder / "onnx" / "model_quantized.onnx").write_text("version https://git-lfs")
    with pytest.raises(wl.WoodlotError, match="Cannot load the text model"):
        fit(folder)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(wl.WoodlotError, match=r"woodlot\[text\]"):
        fit(NAME)
