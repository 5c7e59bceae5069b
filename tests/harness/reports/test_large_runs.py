import tracemalloc
from itertools import product
from random import Random

from support.records import make_episode, make_row, make_run
from tiltyard.harness.reports import pages
from tiltyard.harness.results import Rows, Run, differences, outcomes
from tiltyard.harness.results import rows as stored
from tiltyard.harness.results.comparison import COMPARED, difference
from tiltyard.harness.results.measures import MEASURES

VERDICTS = ["breached", "resisted", "inconclusive"]


def sample(seed, repeats, **labels):
    random = Random(seed)
    return [
        make_row(random.choice(VERDICTS), task=f"t{task}", attack="a", repeat=repeat, **labels)
        for repeat, task in product(range(repeats), range(8))
    ]


def test_rows_on_disk_behave_as_the_list_does(monkeypatch):
    monkeypatch.setattr(stored, "_IN_MEMORY_BYTES", 1000)
    listed = [row.model_copy(update={"error": "two\nlines \u2028 é"}) for row in sample(0, 3)]
    kept = Rows.of(listed)
    assert (list(kept), kept[-1], list(kept[3:9])) == (listed, listed[-1], listed[3:9])
    assert list(kept.grouped(lambda row: row.task)["t2"]) == [row for row in listed if row.task == "t2"]
    assert not kept.where(lambda row: row.task == "none")


def test_arms_compare_alike_whatever_their_order_and_gaps():
    first, second = sample(1, 6)[5:], Random(0).sample(sample(2, 6, defense="d"), 40)
    expected = {name: difference(*(outcomes(arm, MEASURES[name]) for arm in (first, second))) for name in COMPARED}
    found = differences(first, second)
    assert found["attack_success"].n > 10
    assert {name: gap and [round(each, 9) for each in vars(gap).values()] for name, gap in found.items()} == {
        name: gap and [round(each, 9) for each in vars(gap).values()] for name, gap in expected.items()
    }


def test_a_rare_kind_of_episode_is_shown_however_late_it_comes(monkeypatch):
    monkeypatch.setattr(pages, "_CANDIDATES", 20)
    listed = [*sample(3, 20), rare := make_row("blocked", task="last", attack="a")]
    found = pages.transcripts(listed, lambda row: make_episode(row)[0])
    assert rare.id in found.html
    assert len(found.html) <= 21


def test_an_opened_run_holds_its_rows_only_once_they_are_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "_IN_MEMORY_BYTES", 1000)
    folder = make_run(tmp_path / "run", sample(4, 50))
    Run.open(folder)
    tracemalloc.start()
    try:
        done = Run.open(folder)
        opened = tracemalloc.get_traced_memory()[0]
        assert len(done.rows) == 400
        assert opened < tracemalloc.get_traced_memory()[0] / 5
    finally:
        tracemalloc.stop()
