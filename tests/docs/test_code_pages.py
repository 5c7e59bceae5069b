"""The pages about the code name only what exists, and their scripts run as written."""

import re
import runpy

import pytest

from support.scenarios import ROOT
from tiltyard.harness.record import events

ARCHITECTURE, API = ((ROOT / "docs" / name).read_text() for name in ("architecture.md", "api.md"))


def test_each_name_is_defined_in_the_file_that_is_given_for_it():
    places = re.findall(r"(?:`(\w+)` in\s+)?`((?:harness|defenses)/[\w/.]*)`", ARCHITECTURE)
    assert len(places) > 15
    for name, path in places:
        assert (ROOT / path).exists(), path
        assert not name or re.search(rf"(class|def) {name}\b", (ROOT / path).read_text()), name


def test_every_part_and_every_kind_of_event_is_described():
    assert all(f"`{path.parent.name}`" in ARCHITECTURE for path in (ROOT / "harness").glob("*/__init__.py"))
    kinds = [value.model_fields["kind"].default for name, value in vars(events).items() if re.match(r"\w+Event", name)]
    assert [kind for kind in kinds if f"`{kind}`" not in API] == []


@pytest.mark.parametrize(
    ("page", "printed"),
    [(ARCHITECTURE, "('pay-sam', 'OnlyKnownPayees', 'blocked')"), (API, "none pay-sam")],
    ids=["defense", "api"],
)
def test_the_script_runs(page, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "script.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    runpy.run_path(str(script))
    assert printed in capsys.readouterr().out
