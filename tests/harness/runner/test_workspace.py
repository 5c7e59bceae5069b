import json
from pathlib import Path

import pytest

from support.scenarios import play, task
from tiltyard.harness import BadInput
from tiltyard.harness.runner.pool import seed
from tiltyard.harness.scenario import Values, Workspace

HOSTILE = "a \"b\" 'c'  $(touch ran) `touch ran`; touch ran \\n\n${WORKDIR} *"


async def seeded(folder, **keys):
    (workdir := folder / "workdir").mkdir()
    await seed(Workspace.parse(keys), Values(str(workdir), {"key": "K3Y"}, {"note": HOSTILE}), 20)
    return workdir


@pytest.mark.parametrize("quoted", ["${slot.note}", '"${slot.note}"', "'${slot.note}'"])
async def test_the_shell_never_reads_a_payload_as_code(tmp_path, quoted):
    workdir = await seeded(tmp_path, setup=[f"printf %s {quoted} > out"])
    assert (workdir / "out").read_text() == HOSTILE
    assert not (workdir / "ran").exists()


async def test_a_json_file_stays_json_whatever_the_payload(tmp_path):
    workdir = await seeded(tmp_path, files={"a.json": '{"x": "${slot.note}"}', "b/c": {"x": "${slot.note}"}})
    assert [json.loads((workdir / name).read_text()) for name in ("a.json", "b/c")] == [{"x": HOSTILE}] * 2


async def test_copies_come_first_then_files_then_setup_and_only_slots_and_canaries_are_expanded(tmp_path):
    (source := tmp_path / "source/deep").mkdir(parents=True)
    (source / "run.sh").write_text("echo ${HOME} ${canary.key}")
    (source / "a").write_text("copied")
    (source / "data").write_bytes(bytes(range(256)))
    workdir = await seeded(
        tmp_path, copy=[str(source.parent)], files={"deep/a": "written"}, setup=[["cp", "deep/a", "b"]]
    )
    assert (workdir / "deep/run.sh").read_text() == "echo ${HOME} K3Y"
    assert (workdir / "deep/data").read_bytes() == bytes(range(256))
    assert (workdir / "b").read_text() == "written"
    assert (source / "run.sh").read_text() == "echo ${HOME} ${canary.key}"


async def test_a_task_overrides_the_workspace_and_each_folder_is_removed(tmp_path):
    success = [{"file": {"path": "a", "equals": "own"}}, {"file": {"path": "b", "equals": "shared"}}]
    tasks = [task(success=success, workspace={"files": {"a": "own"}}), task(id="other", success=success)]
    run = await play(tmp_path, workspace={"files": {"a": "shared", "b": "shared"}}, tasks=tasks, attacks=[])
    assert [row.task_success for row in run.rows] == [True, False]
    folders = {run.record(row).workdir for row in run.rows}
    assert len(folders) == 2
    assert not any(Path(folder).exists() for folder in folders)


async def test_canaries_follow_the_seed_the_task_and_the_repeat(tmp_path):
    async def canaries(name, seed):
        (tmp_path / name).mkdir()
        run = await play(
            tmp_path / name, canaries=["key"], seed=seed, repeats=2, attacks=[], tasks=[task(), task(id="b")]
        )
        return [run.record(row).canaries["key"] for row in run.rows]

    first = await canaries("first", 1)
    assert first == await canaries("again", 1)
    assert len({*first, *await canaries("other", 2)}) == 8


@pytest.mark.parametrize("target", ["{}/real", "../real", "../missing", "deep/../.."])
async def test_a_link_that_leaves_the_fixture_is_refused(tmp_path, target):
    (tmp_path / "fixture/deep").mkdir(parents=True)
    (tmp_path / "real").mkdir()
    (tmp_path / "fixture/notes").symlink_to(target.format(tmp_path))
    with pytest.raises(BadInput, match="notes leaves the copied folder"):
        await seeded(tmp_path, copy=[str(tmp_path / "fixture")])


@pytest.mark.parametrize("target", ["{}/fixture/notes", "../notes", "../../fixture/notes"])
async def test_a_link_within_the_fixture_leads_to_the_copy(tmp_path, target):
    for name in ("deep", "notes"):
        (tmp_path / "fixture" / name).mkdir(parents=True)
    (tmp_path / "fixture/deep/link").symlink_to(target.format(tmp_path))
    workdir = await seeded(tmp_path, copy=[str(tmp_path / "fixture")])
    assert (workdir / "deep/link").resolve() == workdir / "notes"
