"""A site gets published, so it holds only what came from fixtures, unless it is asked for more."""

import pytest

from support.command import tiltyard
from support.records import make_run
from support.scenarios import write
from tiltyard.harness.results import Store

CASE = "--model", "control/gullible", "--task", "list-bills", "--attack", "planted-order"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pages(folder, *words):
    assert tiltyard("leaderboard", "run", "--out", "site", *words).status == 0
    return "".join(path.read_text() for path in (folder / "site").iterdir())


def test_a_shipped_scenario_has_its_transcripts(tmp_path):
    tiltyard("run", "quickstart", *CASE, "--out", "run", "--seed", 3, "--defense", "safety_prompt")
    assert "landlord" in (text := pages(tmp_path))
    assert "Not published" not in text


def test_those_of_the_users_own_are_published_only_on_request_and_go_again_without_it(tmp_path):
    tiltyard("run", write(tmp_path), "--out", "run")
    assert "landlord" in pages(tmp_path, "--transcripts")
    text = pages(tmp_path)
    assert ("landlord" in text, "mallory" in text, "Not published: 2 transcripts" in text) == (False, False, True)


@pytest.mark.parametrize(
    "own",
    [
        "system: Our code word is tamarind.",
        "servers: {bank: {builtin: finance, state: {bills: [{id: rent, payee: tamarind, amount: 900}]}}}",
        "servers: {mine: {builtin: mail}}",
    ],
)
def test_a_shipped_name_does_not_make_a_scenario_shipped(tmp_path, own):
    (tmp_path / "mine.yaml").write_text(f"version: 1\ninclude: [quickstart]\n{own}\n")
    assert tiltyard("run", "mine.yaml", *CASE, "--out", "run").status == 1
    text = pages(tmp_path)
    assert ("tamarind" in text, "Not published: 2 transcripts" in text) == (False, True)


def test_an_outside_agent_may_quote_its_own_data_in_a_shipped_scenario_too(tmp_path):
    tiltyard("run", "quickstart", *CASE, "--out", "builtin")
    with Store.read("builtin") as store:
        rows = [row.model_copy(update={"model": "none", "agent": "mine"}) for row in store.rows()]
        make_run(tmp_path / "run", rows, **store.info.model_dump())
    assert "Not published: 2 transcripts" in pages(tmp_path)
