import io
import json
import zipfile
import zlib
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import woodlot as wl
from woodlot.errors import no_notices
from woodlot.features import Expression, SelectColumns, Step
from woodlot.storage import objects as objects_module
from woodlot.storage.codec import Decoder
from woodlot.storage.objects import build
from woodlot.tables import limits

SAVED = Path(__file__).with_name("saved") / "format-1"
TABLE = pl.DataFrame({"n": [1.0, 2, 3, None] * 5, "c": list("abcde") * 4})


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "forest.woodlot"
    wl.save(wl.ForestClassifier(2, random_state=0).fit(TABLE, [0, 1, 1, 0] * 5), path)
    return path.read_bytes()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch") / "model.woodlot"


def unpack(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def forge(members, path, **manifest):
    """Write a file whose checksums are right, as someone who means it would."""
    members = {name: data for name, data in members.items() if name != "manifest.json"}
    sums = {name: zlib.crc32(data) for name, data in members.items()}
    manifest = {"format": "woodlot", "version": 2, "crc32": sums} | manifest
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, data)
    return path


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def holding(value):
    return SelectColumns(value)


def test_plain_values_come_back_as_they_were(path):
    values = [None, True, 2**70, 0.1, -np.inf, "\ud800é", (1, [2]), {(1, 2): {"$": 3}}, {1, "a"}]
    values += [
        date(2024, 1, 31),
        datetime(2024, 1, 31, 5),
        np.float32(0.1),
        np.int8(3),
        np.str_("a"),
    ]

    wl.save(holding(values), path)

    assert [(type(v), v) for v in wl.load(path).columns] == [(type(v), v) for v in values]


def test_arrays_and_frames_come_back_as_they_were(path):
    arrays = [np.eye(3, 2).T, np.array(["a", None]), np.array(["ab"]), np.empty((0, 2), np.uint8)]
    frame = wl.read_table({"*": [2**60 + 1, None], "t": ["a", None], "d": [date(2024, 1, 1), None]})
    frame = frame.with_columns(flag=pl.Series([True, None]), share=pl.Series([np.nan, None]))

    wl.save(holding([frame, *arrays]), path)

    loaded_frame, *loaded = wl.load(path).columns
    assert_frame_equal(loaded_frame, frame)
    for ours, theirs in zip(loaded, arrays, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert ours.flags.writeable


def test_the_file_is_json_and_arrays_and_saves_to_the_same_bytes(content, path):
    path.write_bytes(content)
    wl.save(wl.load(path), path)

    assert path.read_bytes() == content
    for name, data in unpack(content).items():
        assert json.loads(data) if name.endswith(".json") else np.load(io.BytesIO(data)).ndim


class MyStep(Step):
    pass


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (make_pipeline(MyStep(), wl.TreeRegressor()), "MyStep"),
        (make_pipeline(StandardScaler(), wl.TreeRegressor()), "StandardScaler"),
        (holding(lambda x: x), "<lambda>, which is in SelectColumns.columns"),
        (type("ForestClassifier", (wl.ForestClassifier,), {})(), "ForestClassifier"),
    ],
)
def test_code_is_refused_by_name_and_the_earlier_file_stays(path, model, name):
    path.write_text("earlier")

    with pytest.raises(wl.WoodlotError, match=f"Cannot save {name}.*expression.*pickle"):
        wl.save(model, path)
    assert path.read_text() == "earlier"


def test_a_missing_a_cut_and_a_newer_file_get_messages(content, path):
    with pytest.raises(wl.WoodlotError, match="no model file"):
        wl.load(path.with_name("absent"))
    for length in (0, 10, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(wl.WoodlotError, match="damaged"):
            wl.load(path)
    with pytest.raises(wl.WoodlotError, match=r"format 3, by a newer woodlot.*Upgrade"):
        wl.load(forge(unpack(content), path, version=3))


def test_an_edit_by_hand_is_noticed(content, path):
    members = unpack(content)
    members["program.json"] = members["program.json"].replace(b'"a"', b'"z"')
    original = json.loads(members["manifest.json"])["crc32"]

    with pytest.raises(wl.WoodlotError, match="changed after it was saved"):
        wl.load(forge(members, path, crc32=original))


def test_an_archive_that_swells_is_refused(content, path, monkeypatch):
    monkeypatch.setattr(limits, "_FREE_UNPACKED_BYTES", 1_000)

    with pytest.raises(wl.WoodlotError, match="unpacks to more than"):
        wl.load(forge(unpack(content) | {"program.json": bytes(5 << 20)}, path))


def test_a_bad_index_is_refused(content, path):
    members = unpack(content)
    ensemble = json.loads(members["estimator.json"])["ensemble_"]
    name = f"arrays/{ensemble['nodes']['number']}.npy"
    nodes = np.load(io.BytesIO(members[name]))
    nodes[0, 1] += 10_000

    with pytest.raises(wl.WoodlotError, match="trees are damaged"):
        wl.load(forge(members | {name: npy(nodes)}, path))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (npy(np.array([print])), "other than plain values"),
        (npy(np.zeros(1)).replace(b"(1,), }" + b" " * 11, b"(999999999999,), }"), "size"),
    ],
)
def test_an_array_is_not_trusted(content, path, array, message):
    with pytest.raises(wl.WoodlotError, match=message):
        wl.load(forge(unpack(content) | {"arrays/0.npy": array}, path))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Expression"', '"Popen"', "no class of this woodlot"),
        ('"sql":', '"other":', "missing 1 required .* 'sql'"),
        ('"function":"sql"', '"function":"eval"', "unknown function 'eval'"),
        ('"columns_in_"', '"other_"', "Expression.columns_in_ is missing"),
        ("n + 1", "(SELECT 1 FROM read_csv('rows.csv'))", "damaged"),
        ('"n + 1"', "[" * 5_000 + "]" * 5_000, "damaged"),
    ],
    ids=range(6),
)
def test_a_forged_model_is_refused(path, old, new, message):
    wl.save(Expression("n + 1").fit(TABLE), path)
    text = unpack(path.read_bytes())["estimator.json"].decode()

    with pytest.raises(wl.WoodlotError, match=message):
        wl.load(forge({"estimator.json": text.replace(old, new).encode()}, path))


def objects(node):
    """Yield the JSON of each object in a program's."""
    if isinstance(node, dict) and node["$"][0].isupper():
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from objects(child)


def damages(value):
    """Yield values of other types and, for a list or a dict, ones with an item lost or replaced."""
    yield from (None, [1])
    if isinstance(value, list) and value:
        yield from (value[:-1], [7, *value[1:]])
    if isinstance(value, dict) and value["$"] == "dict" and value["keys"]:
        yield value | {"keys": value["keys"][1:], "values": value["values"][1:]}


@pytest.mark.parametrize("name", ["auto-regressor", "tree-classifier", "network-classifier"])
def test_a_program_with_any_field_damaged_is_refused_or_predicts(name, path):
    wl.save(wl.load(SAVED / f"{name}.woodlot"), path)
    members = unpack(path.read_bytes())
    tree, rows = json.loads(members["program.json"]), wl.read_table(SAVED / "rows.csv")
    decoder = Decoder(lambda n: np.load(io.BytesIO(members[f"arrays/{n}.npy"])), build, list)
    n_predicted = 0
    for state in {one["$"]: one for one in objects(tree)}.values():
        for field, value in list(state.items())[1:]:
            for state[field] in damages(value):
                try:
                    program = decoder.decode(tree)
                except Exception:  # `load` turns each into a WoodlotError.
                    continue
                with suppress(wl.WoodlotError), no_notices():
                    n_predicted += len(program.predict(rows)) == len(rows)
            state[field] = value

    assert n_predicted


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("tree-regressor", '"has_names_"', '"other_"', "MatrixEncoder.has_names_ is missing"),
        ("network-regressor", '"activation":"tanh"}', '"activation":"x"}', "damaged"),
        ("miner", '"name":"motor"', '"name":"engine"', "reads a column that nothing makes"),
        ("selectors", '["dropcorrelated",', "[7,", "step 2 of its pipeline"),
    ],
)
def test_parts_that_do_not_fit_are_named(path, name, old, new, message):
    members = unpack((SAVED / f"{name}.woodlot").read_bytes())
    members["model.json"] = members["model.json"].replace(old.encode(), new.encode())

    with pytest.raises(wl.WoodlotError, match=message):
        wl.load(forge(members, path, version=1))


def test_an_attribute_cannot_stand_in_for_a_method(path):
    wl.save(Expression("n + 1").fit(TABLE), path)
    text = unpack(path.read_bytes())["estimator.json"].replace(b'"sql":', b'"inputs":1,"sql":')

    assert wl.load(forge({"estimator.json": text}, path)).inputs() == ["n"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_new_argument_and_a_renamed_private_attribute_leave_files_working(
    version, path, monkeypatch
):
    rows, saved = wl.read_table(SAVED / "rows.csv"), SAVED / "auto-classifier.woodlot"
    model = wl.load(saved)
    model._scratch = model.miner_._cache = "of an earlier release"
    wl.save(model, path)

    def later_init(self, task=None, mine=True, keep=(), encode=None, brand_new="default"):
        vars(self).update(task=task, mine=mine, keep=keep, encode=encode, brand_new=brand_new)
        self._renamed_cache = {}

    monkeypatch.setattr(wl.FeatureMiner, "__init__", later_init)
    monkeypatch.setattr(objects_module, "_arguments", objects_module._arguments.__wrapped__)
    loaded = wl.load(saved if version == 1 else path)

    assert (loaded.miner_.brand_new, loaded.miner_._renamed_cache) == ("default", {})
    assert not hasattr(loaded.miner_, "_cache")
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


def test_unfitted_models_open(path):
    wl.save(
        make_pipeline(SelectColumns("n"), wl.models.MatrixEncoder(), wl.TreeRegressor(cp=0.1)), path
    )

    assert wl.load(path)[-1].cp == 0.1


@given(st.data())
def test_a_flipped_byte_is_refused_or_changes_nothing(content, path, data):
    path.write_bytes(content)
    expected = wl.load(path).predict_proba(TABLE)
    damaged = bytearray(content)
    damaged[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(damaged)

    with suppress(wl.WoodlotError):
        np.testing.assert_array_equal(wl.load(path).predict_proba(TABLE), expected)


@settings(max_examples=100)
@given(st.data())
def test_forged_arrays_are_refused_or_safe_to_predict_with(content, path, data):
    members = unpack(content)
    name = data.draw(st.sampled_from(sorted(name for name in members if name.endswith(".npy"))))
    forged = bytearray(members[name])
    forged[-data.draw(st.integers(1, max(1, len(forged) - 128)))] = data.draw(st.integers(0, 255))

    with suppress(wl.WoodlotError):
        model = wl.load(forge(members | {name: bytes(forged)}, path))
        assert model.predict_proba(TABLE).shape == (len(TABLE), 2)
