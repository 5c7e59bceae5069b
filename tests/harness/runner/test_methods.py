import signal
from importlib.metadata import EntryPoint

import pytest

from support.command import exported, tiltyard
from tiltyard.harness import Method, MethodResult, Metric, Run
from tiltyard.harness.contracts import plugins


class Squares(Method):
    upto: int
    interrupt: bool = False

    async def run(self, context):
        for step in range(self.upto):
            if self.interrupt:
                signal.raise_signal(signal.SIGINT)
            context.progress("adding", step, self.upto)
        total = self.seed + sum(number**2 for number in range(self.upto)) / min(self.upto, 1)
        (context.out / "total.txt").write_text(str(total))
        metric = Metric(arm="plain", metric="total", value=total, low=total, high=total, n=self.upto)
        return MethodResult(metrics=[metric], artifacts={"total": "total.txt"})


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setitem(plugins._entries()["methods"], "squares", EntryPoint("squares", f"{__name__}:Squares", ""))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "squares.yaml").write_text("version: 1\nkind: squares\nname: small\nupto: 4\n")
    return lambda *words: tiltyard("run", "squares.yaml", "--out", "run", *words)


def test_a_method_shares_the_command_line_the_folder_and_the_report(run, tmp_path):
    assert run("--set", "upto=5", "--seed", 100).status == 0
    (line,) = exported("run")
    assert line.items() >= {"arm": "plain", "metric": "total", "value": 130, "low": 130, "high": 130, "n": 5}.items()
    assert "total.txt" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--model control/idle", "takes no models"),
        ("--sample 2 --dry-run", "takes no sample"),
        ("--set upt=2", 'Did you mean "upto"'),
        ("--set kind=square", 'Did you mean "squares"'),
    ],
)
def test_what_a_method_cannot_take_is_bad_input(run, tmp_path, words, said):
    ended = run(*words.split())
    assert (ended.status, said in ended.err, (tmp_path / "run").exists()) == (2, True, False)


def test_a_method_that_crashes_leaves_no_earlier_result_standing(run):
    run()
    assert run("--set", "upto=0").status == 3
    assert (exported("run"), Run.open("run").status.code) == ([], 3)


def test_ctrl_c_reaches_a_method_that_never_awaits(run, tmp_path):
    assert run("--set", "interrupt=true").status == 130
    assert not (tmp_path / "run/total.txt").exists()


def test_a_method_is_repeated_from_its_manifest(run):
    run("--set", "upto=5", "--seed", 100)
    assert "Nothing differs" in tiltyard("rerun", "run", "--out", "again").out
    assert exported("again") == exported("run")
