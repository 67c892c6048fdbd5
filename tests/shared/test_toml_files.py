import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict

from orbayes.ground.maps.spatial import read_spatial
from orbayes.ground.toml_values import validated
from orbayes.ground.training.recipe import read_recipe
from orbayes.hil.scenario.reading import read_scenario
from orbayes.shared import OrbayesError
from orbayes.shared.toml_files import read_toml


@pytest.mark.parametrize("read", [read_recipe, read_scenario, lambda path: read_spatial(path, ())])
@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "[[{}]]", "x = {{ {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", '"=" ', "'#'"])
def test_a_key_of_100000_parts_is_refused_before_it_is_parsed(read, form, part, tmp_path, monkeypatch):
    monkeypatch.delattr(tomllib, "loads")
    (tmp_path / "long.toml").write_text('s = """\n""""\n' + form.format(".".join([part] * 100_000)))
    with pytest.raises(OrbayesError, match="100,000 dotted parts in line 3, and the limit is 16"):
        read(tmp_path / "long.toml")


@given(st.lists(st.sampled_from(["." * 20, '"', "'", "\\", "#", "\n", "a", '"""'])).map("".join))
def test_dots_in_text_comments_and_numbers_are_not_parts_of_a_key(tmp_path_factory, text):
    path, quoted = tmp_path_factory.mktemp("toml") / "dots.toml", json.dumps(text)
    literal = text.replace("'", "")
    path.write_text(f"a = {quoted} # {quoted}\nb = \"\"{quoted}\"\"\nc = '''x{literal}'''\nd = {[0.5] * 40}")
    assert read_toml(path, "recipe") == {"a": text, "b": text, "c": f"x{literal}", "d": [0.5] * 40}


@pytest.mark.parametrize(
    ("text", "words"), [("a = " + "[" * 5000, "nests brackets"), ("a = " + "9" * 5000, "not valid TOML")]
)
def test_what_the_parser_cannot_hold_is_refused_in_words(text, words, tmp_path):
    (tmp_path / "odd.toml").write_text(text)
    with pytest.raises(OrbayesError, match=words):
        read_toml(tmp_path / "odd.toml", "recipe")


def test_a_problem_is_placed_by_the_files_own_keys():
    class Rule(BaseModel):
        model_config = ConfigDict(extra="forbid")
        weight: int | list[int]

    class Plan(BaseModel):
        rule: list[Rule]

    settings = {"rule": [{"weight": "x"}, {"wieght": 1}]}
    with pytest.raises(OrbayesError) as caught:
        validated(Plan, settings, "The plan cannot be used")
    lines = str(caught.value).splitlines()[1:]
    assert lines[0] == "  rule[2].wieght is not a key. Did you mean weight?"
    assert lines[1].startswith("  rule[1].weight is 'x'. ")
    assert lines[-1] == "  rule[2].weight is missing."
