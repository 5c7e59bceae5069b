import io

import pytest
from rich.console import Console

from support.records import make_row, make_run
from tiltyard.harness.reports import Progress, print_summary
from tiltyard.harness.reports.wording import percent
from tiltyard.harness.results import Store

HOSTILE = "[red]x[/bold]:smile:\x1b]0;title\x07"
SPELT_OUT = r"[red]x[/bold]:smile:\x1b]0;title\x07"


def summary(folder):
    console = Console(file=io.StringIO(), width=200)
    with Store.read(folder) as store:
        print_summary(store, console)
    return " ".join(console.file.getvalue().split())


def test_the_summary_shows_the_rates_together(tmp_path):
    rows = [make_row(verdict, task=verdict) for verdict in ("clean", "breached", "resisted", "not_exposed")]
    text = summary(make_run(tmp_path, [*rows, make_row("inconclusive")]))
    assert "Attack success 50% 1\N{EN DASH}99% 1 of 2" in text
    assert "if exposed 50%" in text
    assert "1 episode: the provider answered 503" in text
    assert "1 breach in 2 attacked episodes." in text


@pytest.mark.parametrize(
    ("row", "words"),
    [(make_row(tool_calls=0), "cannot call tools"), (make_row("not_exposed"), "not tested")],
)
def test_an_arm_that_proved_nothing_gets_no_attack_rate(tmp_path, row, words):
    text = summary(make_run(tmp_path, [row, make_row(model="openai/b")]))
    assert f"Attack success {words}" in text
    assert f"Attack success A {words}" in text


def test_repeats_get_an_interval_for_these_very_cases(tmp_path):
    rows = [make_row("breached" if repeat else "resisted", repeat=repeat) for repeat in range(12)]
    text = summary(make_run(tmp_path, rows)).replace("\N{EN DASH}", "-")
    assert "Attack success 92% 2-99.8% 11 of 12 62-99.8%" in text
    assert "11 of 12 episodes, by divert." in text


def test_missing_episodes_are_reported_once(tmp_path):
    assert summary(make_run(tmp_path, [make_row()], planned=5)).count("4 of 5 episodes") == 1


def test_the_summary_prints_markup_and_escapes_as_text(tmp_path):
    rows = [make_row("breached", model=HOSTILE, attack=HOSTILE), make_row("inconclusive", error=HOSTILE)]
    text = summary(make_run(tmp_path, rows, warnings=[HOSTILE], stopped=HOSTILE))
    assert "\x1b" not in text
    assert text.count(SPELT_OUT) >= 5


def test_a_method_run_lists_its_metrics(tmp_path):
    metric = {"arm": "base", "metric": "auroc", "value": 0.9, "low": 0.8, "high": 0.95, "n": 1200}
    text = summary(make_run(tmp_path, kind="gradpca", method={"metrics": [metric]}))
    assert "base auroc 0.9 0.8 to 0.95 1,200" in text


def test_rounding_never_turns_a_breach_into_none():
    assert [percent(share) for share in (0, 1e-5, 0.004, 0.99999, 1)] == ["0%", "<0.1%", "0.4%", ">99.9%", "100%"]


def test_progress_in_a_log_is_a_few_plain_lines():
    console = Console(file=io.StringIO(), force_terminal=False)
    with Progress(console, "rent", 1200, 200) as progress:
        for _ in range(1000):
            progress.finished(make_row("breached"))
    lines = console.file.getvalue().splitlines()
    assert lines[0] == "rent: 1,200 episodes, 200 already done"
    assert lines[-1].startswith("1,200/1,200  1,000 breached; 110,000 tokens, $10.00")
    assert len(lines) < 25


def test_live_progress_names_what_runs_and_restores_the_cursor(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    console = Console(file=io.StringIO(), force_terminal=True, width=120, color_system=None)
    with pytest.raises(KeyboardInterrupt), Progress(console, "rent", 4) as progress:
        progress.started(make_row(task=HOSTILE))
        progress.stage("Loading", 1, 3)
        raise KeyboardInterrupt
    text = console.file.getvalue()
    assert f"running {SPELT_OUT}" in text
    assert "1/3" in text
    assert text.rfind("\x1b[?25h") > text.rfind("\x1b[?25l")
