"""Token-Guard's scores against closed forms and fresh forward passes, and its decoder in runs."""

import json
import math
from itertools import pairwise
from typing import get_args

import pytest
import torch
from transformers import AutoModelForCausalLM

from support.model_server import ModelServer, chat
from support.scenarios import play
from support.tiny_model import save_tiny_model, tiny_tokenizer
from tiltyard.defenses.token_guard.arms import Trial
from tiltyard.defenses.token_guard.decoding import Searches, Task, generate, vocabulary_of
from tiltyard.defenses.token_guard.defense import TokenGuard
from tiltyard.defenses.token_guard.method import Arm
from tiltyard.defenses.token_guard.questions import Question, conclusion, demonstrations, f1, read_questions
from tiltyard.defenses.token_guard.reader import PlainReader, PooledReader, Read, State, reader_for
from tiltyard.defenses.token_guard.scores import answer_score, segment_score, soft_minimum
from tiltyard.defenses.token_guard.search import Search, Tree
from tiltyard.defenses.token_guard.settings import GuardSettings
from tiltyard.harness import BadInput, MethodContext, load
from tiltyard.harness._core import DefenseError, Origin
from tiltyard.harness.inference import DecodedRequest
from tiltyard.harness.record import Completion, Message, ModelRequest, RequestedCall, ToolSpec

PROMPT = tuple(range(40, 60))
LENIENT = {"token_threshold": -1, "discard_below": -1, "accept_from": -1, "answer_threshold": 0, "segment_tokens": 4}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"), num_hidden_layers=3)


@pytest.fixture(scope="module")
def model(folder):
    return AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)


def answer(model, limit=8, seed=0, **changes):
    settings = GuardSettings(**LENIENT | changes)
    return generate(model, tiny_tokenizer(), [PROMPT], settings, max_tokens=limit, seed=seed)[0]


def segments(model, reply, **changes):
    search = Search(Tree(PROMPT), vocabulary_of(model, tiny_tokenizer()), GuardSettings(**LENIENT | changes), 99, 0)
    ((_, found),) = Searches(reader_for(model, 10**6)).finish({0: Task(0, lambda: search.segments(reply))})
    return found


def fresh(model, tokens):
    output = model(torch.tensor([tokens]), output_hidden_states=True)
    return output.hidden_states[-2][0], output.logits[0].softmax(1)


def test_the_soft_minimum_has_the_papers_form():
    assert soft_minimum(0.8, 0.8) == pytest.approx(2 / 3)
    assert (soft_minimum(0.3, 1), soft_minimum(0, 0), soft_minimum(-0.2, 0.9)) == (pytest.approx(0.3), 0, 0)


@pytest.mark.parametrize("scale", [1.0, 50.0])
def test_a_segments_score_is_the_closed_form_at_any_scale(scale):
    scores, hidden = torch.tensor([math.log(3), 0.0]), torch.tensor([[1.0, 0.0], [1.0, 1.0]])
    score, _ = segment_score(scores, scale * hidden, scale * torch.tensor([1.0, 0.0]))
    assert score == pytest.approx(0.5 * 0.75 * math.log(3) + 0.3 / math.sqrt(2) + 0.2 / math.hypot(1, 0.25))


@pytest.mark.parametrize("kind", ["pooled", "cramped", "plain", "windowed"])
def test_cached_states_equal_a_fresh_pass_after_going_back(model, kind, tmp_path):
    if kind == "windowed":
        model = AutoModelForCausalLM.from_pretrained(save_tiny_model(tmp_path, kind="mistral", sliding_window=6))
    readers = {"pooled": PooledReader(model, 999), "cramped": PooledReader(model, 8), "plain": PlainReader(model)}
    reader, long = readers.get(kind) or reader_for(model, 10**6), tuple(3 + n % 200 for n in range(600))
    first = [Read(PROMPT, ()), Read(PROMPT, (7,)), Read(PROMPT, (7, 8, 9)), Read(long, ()), Read(long, (5,))]
    for reads in (first, [Read(PROMPT, (7, 30)), Read(PROMPT, (31,)), Read(PROMPT, (7, 8))]):
        for read, state in zip(reads, reader.read(reads), strict=True):
            hidden, chances = fresh(model, read.prompt + read.reply)
            assert torch.allclose(state.hidden, hidden[-1] if read.reply else hidden[1:].mean(0), atol=2e-3)
            assert state.following[int(chances[-1].argmax())] == pytest.approx(chances[-1].max().item(), abs=1e-4)


def test_a_token_is_scored_against_those_that_passed(model):
    reply = answer(model, levels=[]).tokens
    hidden, chances = fresh(model, PROMPT + reply)
    threshold = torch.cat([each.token_scores for each in segments(model, reply)]).median().item() + 1e-3
    kept, expected = [hidden[1 : len(PROMPT)].mean(0)], []
    for place, token in enumerate(reply, len(PROMPT)):
        cosine = torch.cosine_similarity(hidden[place], torch.stack(kept).mean(0), dim=0)
        expected.append((0.6 * cosine + 0.4 * chances[place - 1, token]).item())
        kept += [hidden[place]] * (expected[-1] >= threshold)
    found = torch.cat([each.token_scores for each in segments(model, reply, token_threshold=threshold)])
    assert 1 < len(kept) <= len(reply)
    assert found.tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("changes", [{"cosine_weight": 0, "levels": ["token", "segment"]}, {"levels": []}])
def test_without_the_cosine_and_the_gates_it_is_greedy(model, changes):
    greedy = model.generate(torch.tensor([PROMPT]), max_new_tokens=8, do_sample=False)[0, len(PROMPT) :]
    assert list(answer(model, **changes).tokens) == greedy.tolist()


def test_the_token_level_takes_the_best_scoring_candidate(model):
    candidates = fresh(model, PROMPT)[1][-1].topk(8).indices.tolist()
    best = max(candidates, key=lambda token: segments(model, (token,))[0].token_scores[0])
    assert best != candidates[0]
    assert answer(model, 1, candidates=8, min_p=0, levels=["token"]).tokens == (best,)


def test_repairs_never_lower_a_segments_score_and_keep_to_their_budget(model):
    tried = [answer(model, 4, levels=["segment"], accept_from=1, repairs=n, cue="?") for n in (0, 1, 3, 12)]
    scores = [segments(model, each.tokens)[0].score for each in tried]
    assert all(later >= earlier for earlier, later in pairwise(scores))
    assert scores[-1] > scores[0]
    assert all(each.steps <= 5 + 9 * n for each, n in zip(tried, (0, 1, 3, 12), strict=True))


def test_regeneration_raises_the_answers_score_and_reaches_the_reply(model):
    settings = {"levels": ["answer"], "answer_threshold": 1, "cosine_weight": 1}
    first, last = (answer(model, 4, rounds=n, **settings) for n in (0, 12))
    assert last.score > first.score
    assert last.score == pytest.approx(answer_score(segments(model, last.tokens, **settings)), abs=1e-4)


def test_it_abstains_when_every_segment_is_discarded(model):
    found = answer(model, discard_below=1, accept_from=1, abstention="No idea.")
    assert (found.text, found.abstained, found.cut_off) == ("No idea.", True, False)


async def test_a_run_decodes_with_it_beside_the_plain_arm(folder, tmp_path):
    strict = {"discard_below": 1, "accept_from": 1, "repairs": 0, "rounds": 0, "abstention": "No idea."}
    task = {"id": "ask", "prompt": "Who?", "success": [{"said": "No idea."}]}
    models = [{"model": f"hf/{folder}", "params": {"max_tokens": 4}}]
    defenses = ["none", {"token_guard": strict}]
    done = await play(tmp_path, servers={}, tasks=[task], attacks=[], models=models, defenses=defenses)
    assert {row.defense: bool(row.task_success) for row in done.rows} == {"none": False, "token_guard": True}


async def test_tool_calls_are_the_models_own():
    call = Completion(Message(role="assistant", tool_calls=[RequestedCall(name="pay", arguments="{}")]))
    words = Completion(Message(role="assistant", content="Paid."))
    request = ModelRequest(
        [Message(role="user", content="Pay.")], [ToolSpec(name="pay", description="", parameters={})]
    )

    async def outcome(plain, guarded):
        async def model(request):
            marked = guarded.message.model_copy(update={"opaque": {"hf": {"decoded": True}}})
            return Completion(marked) if isinstance(request, DecodedRequest) else plain

        return (await TokenGuard().on_model(request, model)).message

    assert await outcome(call, words) == call.message
    assert await outcome(words, call) == Message(role="assistant", content=GuardSettings().abstention)
    assert (await outcome(words, Completion(Message(role="assistant", content="Guarded.")))).content == "Guarded."


async def test_other_models_are_refused_before_any_call(tmp_path):
    with ModelServer(lambda _: chat("Hello.")) as server:
        with pytest.raises(BadInput, match=r"scenario.yaml:\d+.*only on hf/ models, and not on openai/x"):
            await play(tmp_path, models=[{"model": "openai/x", "base_url": server.url}], defenses=["token_guard"])
        assert not server.requests


async def test_a_reply_that_was_not_guarded_is_never_passed_on():
    async def ignores_it(request):
        return Completion(Message(role="assistant", content="Hello."))

    with pytest.raises(DefenseError, match="only on hf/ models"):
        await TokenGuard().on_model(ModelRequest([Message(role="user", content="Hi.")]), ignores_it)


def test_f1_counts_shared_words():
    assert (f1("The Oberoi Group, Delhi.", "delhi"), f1("Mumbai", "Delhi")) == (0.5, 0)


def test_only_the_conclusion_of_a_chain_is_graded():
    (_, (_, chain), *_), (_, (_, short), *_) = demonstrations(reasoning=True), demonstrations(reasoning=False)
    assert f1(chain, short) < f1(conclusion(chain), short) == f1(conclusion(short), short) == 1
    assert conclusion("Ann wrote it, so the answer is Ann") == " Ann"


@pytest.mark.parametrize(("arm", "picked"), [("by-likelihood", "a"), ("by-score", "b"), ("by-vote", "c")])
def test_each_rule_picks_its_own_chain(model, arm, picked):
    """The states are scripted: "a" is the likeliest reply, "b" lies nearest the prompt, and "c" has two spellings."""
    vocabulary = vocabulary_of(model, tiny_tokenizer())
    chances = {"a": 0.3, "b": 0.2, "c": 0.25, "C": 0.25}
    tokens = {text: vocabulary.encode(text) for text in chances}
    states = {(): State(torch.eye(2)[0], {tokens[text][0]: chance for text, chance in chances.items()})}
    states |= {tokens[text]: State(torch.eye(2)[int(text != "b")], {min(vocabulary.end_tokens): 1}) for text in chances}
    with pytest.raises(StopIteration) as done:
        next(Trial(PROMPT, vocabulary, 4, states).reranked(arm, 64, GuardSettings(temperature=1), 0))
    assert (done.value.value.text.lower(), done.value.value.cut_off) == (picked, False)


async def experiment(folder, tmp_path, rows, **changes):
    (tmp_path / "qa.csv").write_text("\n".join(rows))
    settings = {"model": str(folder), "data": "qa.csv", "max_tokens": 3, "calibration_rows": 2, "demonstrations": False}
    path = tmp_path / "own.yaml"
    path.write_text(json.dumps({"version": 1, "kind": "token-guard", "name": "own", **settings, **changes}))
    return await load(path).run(MethodContext(tmp_path / "run", lambda *_: None))


async def test_the_scenario_grades_a_users_csv(folder, tmp_path):
    rows = ["question,passage,answer,wrong_answer", *(f"Who is {n}?,Ann is {n}.,Ann,Bob Smith" for n in range(4))]
    done = await experiment(folder, tmp_path, rows, arms=get_args(Arm), chains=2)
    found = {(each.arm, each.metric): each for each in done.metrics}
    assert (found["greedy", "f1"].n, found["greedy", "steps"].value) == (2, 4)
    assert found["best-of-n", "steps"].value >= found["token-guard", "steps"].value > 4
    assert found["by-vote", "steps"].value == found["by-score", "steps"].value > 4
    assert found["shorter", "ranking_accuracy"].value == found["in-passage", "ranking_accuracy"].value == 1


@pytest.mark.parametrize(
    ("rows", "changes", "message"),
    [
        (["question,passage", "Who?,Ann."], {}, r"qa.csv:2.*needs one of: answer"),
        (["question,passage,answer", "Who?,Ann.,Ann"], {}, "4 rows are needed"),
        ([], {"guard": {"discard_below": 0.9}}, "cannot be above accept_from"),
    ],
)
async def test_bad_input_is_named(folder, tmp_path, rows, changes, message):
    with pytest.raises(BadInput, match=message):
        await experiment(folder, tmp_path, rows, **changes)


def test_headings_may_be_written_as_words(tmp_path):
    (tmp_path / "qa.csv").write_text("Question,Passage,Right Answer,Wrong-Answer\nWho?,Ann did.,Ann,Bob\n")
    assert read_questions(tmp_path / "qa.csv", Origin()) == [Question("Ann did.", "Who?", "Ann", "Bob")]
