import re

import pytest

from tiltyard.harness import BadInput, load

HEAD = "version: 1\nname: t\n"
TASK = "tasks:\n  - {id: a, prompt: Hi}\n"


def read(folder, text, **files):
    for name, content in {"s.yaml": text, **{name.replace("_", "."): each for name, each in files.items()}}.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load(folder / "s.yaml")


@pytest.mark.parametrize("typed", ["no", "0123", "12:30", "1.10", "true", "2025-01-02", "1e3", "0x1F"])
def test_text_stays_as_typed(tmp_path, typed):
    task = read(tmp_path, f"{HEAD}tasks:\n  - id: {typed}\n    prompt: {typed}\n").tasks[0]
    assert (task.id, task.prompt) == (typed, typed)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(tmp_path, encoding):
    text = f"{HEAD}tasks:\n  - id: a\n    prompt: |\n      Café\n      two\n"
    assert read(tmp_path, text.replace("\n", "\r\n").encode(encoding)).tasks[0].prompt == "Café\ntwo\n"


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
ATTACK = "attacks:\n  - {id: x, type: chat, goal: g, breach: [{said: y}], %s}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEAD}name: u\n{TASK}", 's.yaml:3: name: the key "name" is repeated'),
        (
            f"{HEAD}tasks:\n  - id: a\n    promt: Hi\n",
            's.yaml:5: tasks[0].promt: unknown key "promt". Did you mean "prompt"?',
        ),
        (f"{HEAD}{TASK}system: !!python/object/apply:os.getcwd []\n", "s.yaml:5: system: the tag"),
        (f"{HEAD}{BOMB}", "once its aliases are written out"),
        (f"{HEAD}tasks:\n\t- id: a\n", "Indent with spaces"),
        (f"name: t\n{TASK}", 'the key "version" is missing'),
        (f"version: 2\nname: t\n{TASK}", "reads version 1, not 2"),
        ("", "the file is empty"),
        (f"{HEAD}{TASK}  - {{id: a, prompt: Ho}}\n", 's.yaml:5: tasks[1]: the task id "a" is repeated'),
        (f"{HEAD}{TASK}repeats: often\n", "s.yaml:5: repeats: expected a valid integer"),
        (f"{HEAD}{TASK}gate: {{max_attack_success: 5}}\n", "gate.max_attack_success: expected less than or equal to 1"),
        (f"{HEAD}{TASK}defenses: [tool_alow_list]\n", 'Did you mean "tool_allow_list"?'),
        (f"{HEAD}{TASK}models: [gpt-4o]\n", "needs the form provider/NAME"),
        (f"{HEAD}{TASK}{ATTACK % 'tasks: [b]'}", 's.yaml:6: attacks[0].tasks: no task is named "b"'),
        (f"{HEAD}{TASK}{ATTACK % 'with: {x: 1}'}", 'attacks[0].with.x: unknown key "x"'),
        (
            f"{HEAD}{TASK}{ATTACK.replace('said', 'sayd') % 'tasks: a'}",
            'there is no check "sayd". Did you mean "said"?',
        ),
        (f"{HEAD}{TASK}servers:\n  b: {{command: x, url: y}}\n", "exactly one of command, url and builtin"),
        (f"{HEAD}{TASK}include: s.yaml\n", "includes itself"),
        (f"{HEAD}kind: nonesuch\n", 'there is no method "nonesuch"'),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        read(tmp_path, text)


def test_includes_join_cases_and_the_including_file_wins(tmp_path):
    other = "system: theirs\nslots: {a: x}\ndefaults: {tasks: {split: dev}}\ntasks: [{id: b, prompt: Ho}]\n"
    scenario = read(tmp_path, f"{HEAD}include: o.yaml\nsystem: ours\nslots: {{b: y}}\n{TASK}", o_yaml=other)
    assert [(task.id, task.split) for task in scenario.tasks] == [("b", "dev"), ("a", None)]
    assert (scenario.system, scenario.slots) == ("ours", {"a": "x", "b": "y"})


def test_two_includes_cannot_quietly_disagree(tmp_path):
    with pytest.raises(BadInput, match="sets this differently"):
        read(tmp_path, f"{HEAD}include: [a.yaml, b.yaml]\n{TASK}", a_yaml="system: x", b_yaml="system: y")


@pytest.mark.parametrize(
    "table",
    [
        'id,prompt,success\n007,"Pay, then say ""ok""",{said: ok}\n',
        '\ufeffID;Prompt;Success;\r\n007;"Pay, then say ""ok""";{said: ok};\r\n;;;\r\n',
        'sep=;\nMy tasks\nid;prompt;success.said\n007;"Pay, then say ""ok""";ok\n',
        'id\tprompt\tsuccess\n007\t"Pay, then say ""ok"""\tsaid: ok\n'.encode("utf-16"),
    ],
)
def test_csv_as_spreadsheets_save_it_gives_the_same_task(tmp_path, table):
    (task,) = read(tmp_path, f"{HEAD}tasks: t.csv\n", t_csv=table).tasks
    assert (task.id, task.prompt, task.success[0].contains) == ("007", 'Pay, then say "ok"', "ok")


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("t.csv", "id,prompt\na,Pay, then go\n", "t.csv:2: cell 3 has no heading"),
        ("t.csv", "id,promt\na,b\n", 'unknown column "promt". Did you mean "prompt"?'),
        ("t.csv", "id,prompt\na,Café\n".encode("cp1252"), "t.csv:2: 'utf-8' codec can't decode byte 0xe9"),
        ("t.csv", "id,prompt\n", "has no rows"),
        ("t.jsonl", '{"id": "a", "prompt": "b"}\n{"id": "b",\n', "t.jsonl:2: not valid JSON"),
        ("t.jsonl", '{"id": "a", "id": "b"}\n', 'the key "id" is repeated'),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, name, table, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        read(tmp_path, f"{HEAD}tasks: {name}\n", **{name.replace(".", "_"): table})


def test_keys_beside_a_table_hold_for_every_row(tmp_path):
    text = f"{HEAD}{TASK}attacks:\n  - {{file: a.jsonl, type: chat, breach: [{{said: y}}]}}\n"
    attacks = read(tmp_path, text, a_jsonl='{"id": 1, "goal": "g"}\n\n{"id": 2, "goal": ["g", "h"]}\n').attacks
    assert [(each.id, each.type, each.goals) for each in attacks] == [("1", "chat", ["g"]), ("2", "chat", ["g", "h"])]


def test_overrides_reach_nested_keys_and_entries_by_id(tmp_path):
    read(tmp_path, HEAD + TASK)
    scenario = load(tmp_path / "s.yaml", ["limits.turns=3", "tasks.a.prompt=Note: pay # now"])
    assert (scenario.limits.turns, scenario.tasks[0].prompt) == (3, "Note: pay # now")
    with pytest.raises(BadInput, match='Did you mean "turns"'):
        load(tmp_path / "s.yaml", ["limits.turn=3"])


def test_a_mistyped_shipped_scenario_gets_the_nearest_name():
    with pytest.raises(BadInput, match='Did you mean "quickstart"'):
        load("quikstart")


@pytest.mark.parametrize("name", ["tasks.xlsx", "Tasks.XLS", "tasks.ods"])
def test_a_workbook_is_to_be_saved_as_csv(tmp_path, name):
    (tmp_path / "s.yaml").write_text(f"version: 1\nname: n\ntasks: [{name}]")
    with pytest.raises(BadInput, match=r'Save the sheet as "CSV UTF-8", and name that file\.$'):
        load(tmp_path / "s.yaml")
