"""Recipes, and their form as a TOML file."""

from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from woodlot.errors import WoodlotError
from woodlot.features import (
    ApplyToColumns,
    Arithmetic,
    Expression,
    ExtractQuantity,
    ExtractToken,
    GroupOutcome,
    GroupSize,
    Impute,
    OneHot,
    Recipe,
    TextLength,
)
from woodlot.features.recipe_file import step_types

TABLE = pl.DataFrame(
    {"code": ["a/1h", "a/2h", "b/5m", None] * 6, "x": [1, 2, None, 4] * 6, "z": np.arange(24.0)}
)
Y = np.arange(24) % 3 == 0
STEPS = [
    ExtractToken("code", separator="/", name="letter"),
    ExtractQuantity("code", {"h": 60, "m": 1}, name="minutes"),
    Impute("x"),
    Expression("x * minutes", name="work"),
    GroupOutcome("letter", smoothing=2.5, name="fate"),
]
reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "recipe.toml").write_text(text, encoding="utf-8")
        return Recipe.read(tmp_path / "recipe.toml")

    return read


def test_a_recipe_does_what_a_pipeline_of_its_steps_does():
    recipe, pipeline = Recipe(STEPS, drop=["letter", "code"]), make_pipeline(*STEPS)

    assert recipe.fit_transform(TABLE, Y).equals(pipeline.fit_transform(TABLE, Y).drop(recipe.drop))
    assert recipe.transform(TABLE).equals(pipeline.transform(TABLE).drop(recipe.drop))
    assert recipe.sources()["work"] == ["x", "code"]
    assert recipe.inputs() == ["code", "x"]
    assert list(recipe.get_feature_names_out()) == recipe.transform(TABLE).columns


def test_a_step_for_all_columns_passes_over_the_dropped_ones():
    table = Recipe([STEPS[0], OneHot()], drop=["code"]).fit_transform(TABLE)

    assert not [name for name in table.columns if name.startswith("code")]
    assert "letter=a" in table.columns


def test_the_file_gives_the_same_table(read):
    recipe = Recipe(STEPS, drop=["letter", "code"])

    again = read(recipe.to_toml())

    assert again.fit_transform(TABLE, Y).equals(recipe.fit_transform(TABLE, Y))
    assert again.to_toml() == recipe.to_toml()


@reuses_folder
@given(st.text(min_size=1) | st.sampled_from(["*", "^x.*$", "a'b\"c", "\\", "\n[[feature]]"]))
def test_any_column_name_survives_the_file(read, name):
    table = pl.DataFrame({name: [1, 1, 2], "other": [1, 2, 3]})
    steps = [Arithmetic([name, "other"], name="sum"), GroupSize(name), TextLength(name)]

    made = read(Recipe(steps, [name], notes={"sum": name}).to_toml()).fit_transform(table)

    assert made.rows() == [(1, 2, 2, 1), (2, 3, 2, 1), (3, 5, 1, 1)]


def test_later_features_follow_a_renamed_one(read):
    text = Recipe(STEPS).to_toml().replace('name = "letter"', 'name = "deck"')

    assert read(text).fit_transform(TABLE, Y).columns[3:] == ["deck", "minutes", "work", "fate"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('sql = "x + zz"', r"line 3.*no column 'zz'.*Did you mean 'z'"),
        ('sql = "max(x)"', r"line 3.*not among the functions"),
        ("sql = x", r"not valid TOML.*line 4"),
        ('name = "n"', r"line 3 \('n'\).*needs sql"),
        ('step = "TextLenght"', r"line 3.*Did you mean 'TextLength'"),
        ('step = "TextLength"', r"line 3.*needs the setting 'column'"),
        ('step = "TextLength"\ncolum = "code"', r"line 3.*Did you mean 'column'"),
        ('step = "ExtractPrefix"\ncolumn = "code"\nlength = "2"', r"line 3.*length cannot be '2'"),
        ('step = "Recipe"', r"line 3.*no step 'Recipe'"),
        ('name = "n"\nsql = "x"\n[[feature]]\nname = "n"\nsql = "z"', r"line 6.*earlier feature"),
    ],
)
def test_a_bad_entry_is_named_by_its_line(read, entry, message):
    with pytest.raises(WoodlotError, match=message):
        read(f"format = 1\n\n[[feature]]\n{entry}\n").fit(TABLE, Y)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 3", "Upgrade woodlot"),
        ("[[features]]", "Did you mean 'feature'"),
        ("a = " + "[" * 5_000, "not valid TOML"),
        ("#" * 2_000_000, "the limit for a recipe"),
    ],
    ids=["newer", "misspelled", "deep", "large"],
)
def test_a_bad_file_is_refused(read, text, message):
    with pytest.raises(WoodlotError, match=message):
        read(text)


def test_python_code_cannot_be_written():
    with pytest.raises(WoodlotError, match="ApplyToColumns is or holds Python code"):
        Recipe([ApplyToColumns(StandardScaler(), "z")]).to_toml()


@st.composite
def entries(draw):
    name, kind = draw(st.sampled_from(sorted(step_types().items())))
    values = ['"x"', '"code"', '["x", "z"]', "[]", '""', "0", "-1", "2", "nan", "true", "{ a = 1 }"]
    lines = [f'[[feature]]\nstep = "{name}"']
    for key in kind._get_param_names():
        if key in ("column", "columns", "keys", "sql") or draw(st.integers(0, 2)) == 0:
            lines.append(f"{key} = {draw(st.sampled_from(values))}")
    return "\n".join(lines)


@settings(reuses_folder, max_examples=300)
@given(entries() | st.text("[]feature=\"'.\n{}1", max_size=20))
def test_any_file_is_refused_or_keeps_the_rows(read, text):
    with suppress(WoodlotError):
        table = read(text).fit(TABLE, Y).transform(TABLE)
        assert table.height == TABLE.height or not table.width
