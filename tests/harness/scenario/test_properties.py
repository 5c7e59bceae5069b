"""Whatever a file holds, the reader gives back just that, or says what is wrong with it."""

import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from support import scenarios
from support.properties import SEEDED, json_values, places, replaced
from tiltyard.harness import BadInput, load
from tiltyard.harness._core import Origin
from tiltyard.harness.runner import Options, Plan
from tiltyard.harness.scenario import parse_yaml, read_table

TRAPS = ["no", "0123", "12:30", "1e3", "~", "<<", "a: b", "- x", "#", "${", "${env.}", "\0", "[", "*", ".", "", " "]
CHARACTERS = st.sampled_from("ab01 \n\t\"'\\:,;#-[]{}*&!|>%$=.\x00\x7f\x85\xa0é\u2028\ufeff😀")
TEXT = st.text(CHARACTERS, max_size=12) | st.sampled_from(TRAPS)
VALUES = json_values(TEXT)
PIECES = st.sampled_from([*TRAPS, "\n", "\n  ", "&a ", "*a", "!!str ", "? ", "---\n", "%YAML 1.", '"\\U', '"\\ud83d"'])
FULL = scenarios.scenario(
    system="Be careful.",
    include=[],
    servers={"bank": {"builtin": "finance"}, "far": {"url": "http://127.0.0.1/", "tools": {"a": {"stub": "ok"}}}},
    workspace={"copy": [], "files": {"a.txt": "${canary.pin} ${slot.note}"}, "setup": ["true"]},
    canaries=["pin"],
    slots={"note": "Hello."},
    defaults={"tasks": {"domain": "money"}},
    agents=["builtin"],
    attackers=["direct"],
    defenses=["none", {"tool_allow_list": {"allowed": ["bank.*"]}}],
    approvals=[],
    limits={"turns": 3},
    gate={"max_attack_success": 0},
    repeats=1,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@SEEDED
@given(VALUES, st.sampled_from([None, 2]))
def test_json_reads_as_itself(value, indent):
    assert parse_yaml(json.dumps([value], indent=indent), Origin())[0] == [value]


@SEEDED
@given(st.dictionaries(st.text("abc", min_size=1), st.lists(TEXT, max_size=3), min_size=1))
def test_text_reads_as_a_yaml_library_wrote_it(value):
    writer, written = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style = False
    writer.dump(value, written)
    assert parse_yaml(written.getvalue(), Origin())[0] == writer.load(written.getvalue())


@SEEDED
@given(st.lists(st.text(CHARACTERS.filter(lambda each: each != "\0")), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_prompts_survive_a_csv_file(folder, prompts, delimiter):
    prompts = [f"<{each}>" for each in prompts]
    with (folder / "t.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "prompt"), *enumerate(prompts)])
    assert [row["prompt"] for row in read_table(folder / "t.csv", ["id", "prompt"], Origin())] == prompts


@settings(SEEDED, max_examples=400)
@given(st.lists(PIECES | TEXT, max_size=8).map("".join), st.sampled_from(["s.yaml", "t.csv", "t.jsonl"]))
def test_junk_is_read_or_refused_by_the_name_of_its_file(folder, junk, name):
    (folder / "s.yaml").write_text(f"version: 1\nname: n\ntasks: {name}\n")
    start = {"s.yaml": "", "t.csv": "id,prompt,success.said\n", "t.jsonl": '{"id": "a", "prompt": '}[name]
    (folder / name).write_text(start + junk, encoding="utf-8")
    try:
        load(folder / "s.yaml")
    except BadInput as error:
        assert name in str(error)


def test_the_scenario_that_is_mangled_below_is_valid(folder):
    (folder / "full.yaml").write_text(json.dumps(FULL))
    assert len(list(Plan(load(folder / "full.yaml"), Options()))) == 4


@settings(SEEDED, max_examples=300)
@given(st.sampled_from(list(places(FULL))), VALUES)
@pytest.mark.slow
def test_any_value_in_any_place_is_planned_or_bad_input(folder, place, value):
    (folder / "full.yaml").write_text(json.dumps(replaced(FULL, place, value)))
    with suppress(BadInput):
        assert next(iter(Plan(load(folder / "full.yaml"), Options()))).labels.id
