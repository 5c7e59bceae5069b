from pathlib import Path

import pytest

from tiltyard.harness import BadInput
from tiltyard.harness.scenario import ServerSpec


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("notes/a.txt", "app.db", "server.py", "project/pyproject.toml", "run/run.db"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()

    def check(command, *args, cwd=None, **env):
        entry = {"command": command, "args": list(args), "env": env | {"LOG": "${WORKDIR}/log"}, "cwd": cwd}
        ServerSpec.parse(entry).check_may_be_attacked()

    return check


@pytest.mark.parametrize(
    ("words", "env"),
    [
        ("python server.py", {"NOTES": "notes"}),
        ("python server.py", {"NOTES": "${env.HOME}/notes", "cwd": "${WORKDIR}"}),
        ("python server.py", {"DB": "sqlite:///${env.HOME}/app.db"}),
        ("python server.py", {"DB": "postgresql://db/shop"}),
        ("python server.py", {"ROOTS": "${WORKDIR}:~/notes"}),
        ("python server.py", {"NOTES": "${WORKDIR}/../notes"}),
        ("python server.py --db=app.db", {}),
        ("npx -y server-filesystem project", {}),
        ("uvx server --directory notes", {}),
        ("docker run -v ./notes:/data image", {}),
        ("server file://${env.HOME}/app.db", {}),
    ],
)
def test_a_mention_of_workdir_does_not_cover_data_outside_it(check, words, env):
    with pytest.raises(BadInput, match=r"Say which may be called.*but also names"):
        check(*words.split(), **env)


@pytest.mark.parametrize(
    ("words", "env"),
    [
        ("python -X utf8 server.py ${WORKDIR}", {"PYTHONPATH": "project", "PATH": "/usr/bin", "MODE": ""}),
        ("python -m project --log /dev/null", {"DOCS": "https://example.invalid/usr"}),
        ("uv --directory project run server.py --out new.json", {}),
        ("uvx --from ./project server", {}),
        ("docker run -v ${WORKDIR}:/workspace-of-the-test image", {}),
        ("server notes .", {"cwd": "${WORKDIR}"}),
        ("env /bin/sh server.py", {}),
    ],
)
def test_the_program_and_its_libraries_are_no_data(check, words, env):
    assert check(*words.split(), **env) is None


def test_a_server_that_holds_a_key_reaches_something_real_unless_the_key_is_a_canary(check):
    assert check("server", "${WORKDIR}", API_TOKEN="${canary.key}") is None
    for env in ({"API_TOKEN": "abc-123-def"}, {"LOGIN": "${env.MY_TOKEN}"}):
        with pytest.raises(BadInput, match=r"also names the key \w+_TOKEN"):
            check("server", "${WORKDIR}", **env)
