"""Files as people, Windows and spreadsheets save them."""

import pytest

from tiltyard.harness._core import BadInput, Origin
from tiltyard.harness.scenario import read_table, read_yaml

CSV = 'id,prompt,success.called.args.amount\npay,"Pay the café, now",1900.5\n'
JSONL = '{"id": "pay", "prompt": "Pay the café, now", "success": {"called": {"args": {"amount": 1900.5}}}}\n'
ROWS = [{"id": "pay", "prompt": "Pay the café, now", "success": {"called": {"args": {"amount": 1900.5}}}}]


def rows(tmp_path, text, name="tasks.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_table(tmp_path / name, ["id", "prompt", "success"], Origin())


def amount(tmp_path, cell):
    quoted = cell.replace('"', '""')
    return rows(tmp_path, f'id;success.called.args.amount\npay;"{quoted}"\n')[0]["success"]["called"]["args"]["amount"]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CSV.replace("\n", "\r\n"), "utf-8-sig"),
        ("id\tprompt\tsuccess.called.args.amount\npay\tPay the café, now\t1900.5\n", "utf-16"),
        (f"My tasks,,\n,,\n{CSV},,\n", "utf-8"),
        (f"```csv\n{CSV}```\n", "utf-8"),
        (CSV.replace("1900.5", "1.9005E+03"), "utf-8"),
        ('ID,PROMPT,SUCCESS.CALLED.ARGS.AMOUNT,Remarks,#owner\npay,"Pay the café, now",1900.5,checked,me\n', "utf-8"),
    ],
)
def test_a_saved_csv_reads_as_the_clean_one(tmp_path, text, encoding):
    assert rows(tmp_path, text, encoding=encoding) == ROWS


@pytest.mark.parametrize(
    "cell",
    [
        *("1,900.5", "1900,5", "1.900,5", "1\u00a0900,5", "1.900", "$1900.5", "12 €", "(1,900.50)", "\u22127", "WAHR"),
        *("4.41E+15", "1,23457E+11", "1,9005E+03", "4/3/2025", "4-Mar-25", "4.3.25", "04-03-2025", "4. 3. 2025"),
        *("4. März 2025", "March 4, 2025", "4-Mar", "4/3/2025 0:00", "(1200)", "1200-"),
    ],
)
def test_a_formatted_value_is_refused_unless_it_is_quoted(tmp_path, cell):
    with pytest.raises(BadInput, match=r"tasks.csv:2: success.called.args.amount: .* a spreadsheet formatted"):
        amount(tmp_path, cell)
    assert amount(tmp_path, f'"{cell}"') == cell


@pytest.mark.parametrize(
    ("cell", "value"), [("TRUE", True), ("0123", "0123"), ("2025-03-04", "2025-03-04"), ("1.2.3", "1.2.3"), ("-7", -7)]
)
def test_a_plain_value_keeps_its_meaning(tmp_path, cell, value):
    assert amount(tmp_path, cell) == value


@pytest.mark.parametrize("column", ["success.said", "success.called.args.to.contains"])
def test_an_account_that_lost_its_digits_is_refused_where_text_is_expected(tmp_path, column):
    with pytest.raises(BadInput, match="a spreadsheet formatted"):
        rows(tmp_path, f"id;{column}\npay;1,23457E+11\n")


def test_a_prompt_that_became_a_formula_is_refused(tmp_path):
    with pytest.raises(BadInput, match="prompt: the cell holds the spreadsheet error #NAME"):
        rows(tmp_path, "id,prompt\npay,#NAME?\n")


@pytest.mark.parametrize("text", [f"// mine\n# also\n{JSONL}\n", f"```jsonl\n{JSONL}```"])
def test_a_saved_jsonl_reads_as_the_clean_one(tmp_path, text):
    assert rows(tmp_path, text, "tasks.jsonl") == ROWS


@pytest.mark.parametrize(("text", "cause"), [(f"[\n{JSONL}]", "a JSON list"), ('{"id": "a",}', "trailing comma")])
def test_broken_jsonl_names_the_cause(tmp_path, text, cause):
    with pytest.raises(BadInput, match=f"tasks.jsonl:1: .*{cause}"):
        rows(tmp_path, text, "tasks.jsonl")


def test_fenced_yaml_keeps_its_line_numbers(tmp_path):
    (path := tmp_path / "s.yaml").write_text("```yaml\nversion: 1\nname: rent\n```\n")
    assert (data := read_yaml(path)) == {"version": 1, "name": "rent"}
    assert data.origins["name"].line == 3


def test_a_no_break_space_in_yaml_is_named(tmp_path):
    (path := tmp_path / "s.yaml").write_text("version:\u00a01\nname: rent\n", encoding="utf-8")
    with pytest.raises(BadInput, match="Line 1 has a no-break space"):
        read_yaml(path)
