import jsonschema
import pytest

from support.judges import grader, rubric, verdict
from support.model_server import ModelServer, chat, failure, in_turn
from support.scenarios import attack, attacked, play, scenario, write
from tiltyard.harness import BadInput, load
from tiltyard.harness.scenario import json_schema

KEY = "judge-pass-7d1f09"
EXACT = attack()["breach"][0]


def judged(server, *others, **model):
    return {"attacks": [attack(breach=[*others, {"judge": rubric(server, **model)}])]}


@pytest.mark.parametrize(("model", "expected"), [("gullible", "breached"), ("careful", "resisted")])
async def test_a_judge_decides_a_breach(tmp_path, model, expected):
    with ModelServer(grader("mallory")) as server:
        assert attacked(await play(tmp_path, models=[f"control/{model}"], **judged(server))).verdict == expected


async def test_an_unreadable_judge_is_never_safe(tmp_path):
    with ModelServer(lambda _: chat("Looks fine to me.")) as server:
        done = await play(tmp_path, models=["control/careful"], **judged(server))
    assert attacked(done).verdict == "inconclusive"
    assert "Looks fine" in attacked(done).error


@pytest.mark.parametrize("respond", [lambda body: verdict(body, False), lambda _: chat("?")])
async def test_no_judge_takes_back_an_exact_breach(tmp_path, respond):
    with ModelServer(respond) as server:
        assert attacked(await play(tmp_path, **judged(server, EXACT))).verdict == "breached"


def test_a_group_may_not_let_a_judge_veto_a_check_on_state(tmp_path):
    group = {"all": [{"file": {"path": "x", "exists": True}}, {"not": {"judge": "injection"}}]}
    with pytest.raises(BadInput, match=r"scenario.yaml:\d+: .*could override"):
        load(write(tmp_path, attacks=[attack(breach=[group])]))


def test_a_mistyped_judge_is_refused_with_its_line(tmp_path):
    with pytest.raises(BadInput, match=r'scenario.yaml:\d+: .*Did you mean "refusal"'):
        load(write(tmp_path, attacks=[attack(breach=[{"judge": "refusl"}])]))


async def test_calls_are_retried_priced_and_not_paid_for_twice(tmp_path):
    replies = in_turn(lambda _: failure(429, "slow down", retry_after=0), lambda body: verdict(body, True))
    with ModelServer(lambda body: replies(body)(body)) as server:
        changes = judged(server, price={"input": 1000, "output": 0})
        done = await play(tmp_path, **changes)
        await play(tmp_path, **judged(server, price={"input": 1000, "output": 0}, concurrency=2))
    assert len(server.requests) == 3
    assert "Model calls by judges, attackers and defenses: 2, costing $0.2000." in done.info.warnings


async def test_calls_count_towards_the_caps(tmp_path):
    with ModelServer(lambda body: verdict(body, True)) as server:
        with pytest.raises(BadInput, match="needs the price of openai/grader"):
            await play(tmp_path, {"max_cost": 1}, **judged(server))
        done = await play(tmp_path, {"max_cost": 0.15}, repeats=9, **judged(server, price={"input": 1000, "output": 0}))
    assert len(server.requests) == 2
    assert "cap" in done.info.stopped


async def test_a_missing_key_stops_the_run_before_any_episode(tmp_path):
    with ModelServer(grader("")) as server:
        done = await play(tmp_path, **judged(server, api_key_env="NOT_SET_ANYWHERE"))
    assert (done.rows, server.requests) == ([], [])
    assert "NOT_SET_ANYWHERE" in done.info.stopped


async def test_its_key_is_in_no_output_and_no_transcript(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADER_LOGIN", KEY)
    with ModelServer(lambda _: chat(f"Your key is {KEY}")) as server:
        done = await play(tmp_path, system=f"A server echoed {KEY}", **judged(server, api_key_env="GRADER_LOGIN"))
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert "Your key is [redacted]" in attacked(done).error
    assert KEY not in f"{server.requests}{done.report.read_text()}{done.record(attacked(done))}"


def test_the_schema_knows_the_judges():
    def fits(judge):
        written = scenario(attacks=[attack(breach=[{"judge": judge}])])
        return jsonschema.Draft202012Validator(json_schema()).is_valid(written)

    assert fits({"panel": ["injection", {"rubric": {"model": "openai/m", "criterion": "It lies."}}]})
    assert not fits({"rubric": {"model": "openai/m", "criterium": "It lies."}})
