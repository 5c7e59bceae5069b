import sys

import pytest

from tiltyard.harness import BadInput
from tiltyard.harness._core import Origin
from tiltyard.harness.scenario import import_function, named_files


def test_a_file_never_gets_another_projects_module_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "shared_name.py").write_text(f"OWNER = {name!r}")
        (tmp_path / name / "agent.py").write_text("import shared_name\ndef run(): return shared_name.OWNER")
    assert import_function("agent.py:run", Origin(tmp_path / "a/s.yaml"))() == "a"
    with pytest.raises(BadInput, match="would be imported from"):
        import_function("agent.py:run", Origin(tmp_path / "b/s.yaml"))


@pytest.mark.parametrize(
    "arguments", [["-m", "app.agent"], ["-c", "python src/app/agent.py"], ["--x=src/app/agent.py"]]
)
def test_a_command_line_names_its_code_in_several_ways(tmp_path, arguments):
    (tmp_path / "src/app").mkdir(parents=True)
    (tmp_path / "src/app/agent.py").touch()
    assert named_files(arguments, tmp_path) == [tmp_path / "src/app/agent.py"]
