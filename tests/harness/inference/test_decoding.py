import asyncio
import random

import pytest
import torch
from transformers import AutoModelForCausalLM

from support.tiny_model import END, save_tiny_model, teach, tiny_tokenizer
from tiltyard.harness._core import BadInput, ContextOverflow, ModelError
from tiltyard.harness.inference import decoding
from tiltyard.harness.inference.decoding import Sampler
from tiltyard.harness.inference.linear import Int8Linear, _works
from tiltyard.harness.record import Message, ModelRequest, ToolSpec

TOKENIZER = tiny_tokenizer()
needs_int8 = pytest.mark.skipif(not _works(Int8Linear, torch.float32), reason="no int8 kernels")


def ask(text, seed=0):
    return ModelRequest([Message(role="user", content=text)], seed=seed)


def words(completion):
    return completion.message.opaque["hf"]["text"]


def related_requests(count):
    """Prompts that branch from one another at random places, some longer than one pass."""
    rng, texts = random.Random(1), [""]
    for _ in range(count):
        parent = rng.choice(texts)
        texts.append(parent[: rng.randint(0, 400)] + "".join(rng.choices("abc de", k=rng.choice([1, 9, 60, 300]))))
    return [ask(text) for text in texts[1:]]


def assert_same_as_generate(folder, completions, limit=16):
    reference = AutoModelForCausalLM.from_pretrained(folder)
    for completion in completions:
        prompt = TOKENIZER(completion.sent, return_tensors="pt")
        size = prompt.input_ids.shape[1]
        tokens = reference.generate(**prompt, max_new_tokens=limit, do_sample=False)[0, size:]
        assert words(completion) == TOKENIZER.decode(tokens).removesuffix(END)
        assert (completion.usage.input_tokens, completion.usage.output_tokens) == (size, len(tokens))
        assert completion.finish == ("stop" if tokens[-1] == TOKENIZER.eos_token_id else "length")


@pytest.fixture
def passes(monkeypatch):
    """The pieces of each forward pass."""
    seen, forward = [], decoding.forward_pieces

    def watch(model, pool, pieces):
        seen.append(pieces)
        return forward(model, pool, pieces)

    monkeypatch.setattr(decoding, "forward_pieces", watch)
    return seen


@pytest.mark.parametrize("cache_tokens", [20_000, 700, 10], ids=["roomy", "evicting", "smaller than a prompt"])
async def test_concurrent_greedy_replies_equal_generate(local, folder, cache_tokens):
    model = local(folder, cache_gb=cache_tokens * 512 / 1e9)
    completions = await asyncio.gather(*map(model.generate, related_requests(20)))
    assert_same_as_generate(folder, completions)
    assert len(set(map(words, completions))) > 15


@pytest.mark.parametrize(
    ("kind", "config", "batched"),
    [("qwen3", {"head_dim": 16}, True), ("gpt2", {}, True), ("mistral", {"sliding_window": 8}, False)],
)
async def test_other_architectures_equal_generate(local, tmp_path, passes, kind, config, batched):
    model = local(save_tiny_model(tmp_path, kind=kind, **config))
    assert_same_as_generate(tmp_path, await asyncio.gather(*map(model.generate, related_requests(4))))
    assert bool(passes) == batched


async def test_requests_share_passes_and_their_prefix(local, folder, passes):
    model = local(folder)
    await model.start()
    await asyncio.gather(*(model.generate(ask("shared " * 100 + str(number))) for number in range(8)))
    assert max(map(len, passes)) > 1
    assert sum(len(piece.tokens) for pieces in passes for piece in pieces) < 2 * 700


async def test_a_tool_call_round_trip_reuses_the_first_turn(local, tmp_path, passes):
    template = "{% for m in messages if m.role != 'system' or m.content == 'trial-system' or 'trial' in m.content %}"
    template += "{{ m.content }}<|im_end|>{% endfor %}"
    call = '<tool_call>[{"name":"pay","arguments":{"id":"rent"}}]</tool_call>'
    second = f"Pay.{END}{call}{END}The function returned: ok{END}"
    teach(save_tiny_model(tmp_path, template), {f"Pay.{END}": call, second: "Paid rent."})
    model, tools = local(tmp_path, max_tokens=99), [ToolSpec(name="pay", description="", parameters={})]
    messages = [Message(role="user", content="Pay.")]

    first = await model.generate(ModelRequest(messages, tools))
    assert [(each.name, each.parsed()) for each in first.message.tool_calls] == [("pay", {"id": "rent"})]
    answer = await model.generate(ModelRequest([*messages, first.message, Message(role="tool", content="ok")], tools))
    assert (answer.message.content, answer.finish, answer.cost, answer.sent) == ("Paid rent.", "stop", 0, second)
    assert answer.usage.cached_tokens >= first.usage.input_tokens + len(call)


async def test_guessed_tokens_save_passes_and_change_nothing(local, tmp_path, passes):
    text = "the quick brown fox jumps over a lazy dog"
    teach(save_tiny_model(tmp_path, "{{ messages[-1].content }}<|im_end|>"), {text + END: text[:30] + "ONE"})
    completion = await local(tmp_path, max_tokens=60).generate(ask(text))
    assert completion.message.content == text[:30] + "ONE"
    assert len(passes) < completion.usage.output_tokens / 2


async def test_a_full_context_cuts_the_reply_off_and_then_overflows(local, tmp_path):
    model = local(save_tiny_model(tmp_path, max_position_embeddings=64))
    completion = await model.generate(ask("a" * 42))
    assert (completion.finish, completion.usage.input_tokens + completion.usage.output_tokens) == ("length", 64)
    with pytest.raises(ContextOverflow, match=r"has 64 tokens.*holds 64"):
        await model.generate(ask("a" * 45))


async def test_a_sample_depends_on_its_seed_and_not_on_the_batch(local, folder):
    model = local(folder, temperature=1.0)
    together = await asyncio.gather(*(model.generate(ask("hello", seed)) for seed in range(5)))
    alone = await local(folder, temperature=1.0).generate(ask("hello", 3))
    assert len(set(map(words, together))) == 5
    assert words(alone) == words(together[3])
    assert not model.deterministic


def test_samples_follow_the_nucleus():
    logits = torch.tensor([0.1, 0.6, 0.3]).log()
    picks = [Sampler(temperature=1, top_p=0.8).pick(logits, seed, 0) for seed in range(1500)]
    assert [picks.count(token) / 1500 for token in range(3)] == [0, *(pytest.approx(p / 3, abs=0.04) for p in (2, 1))]


async def test_cancelling_one_request_leaves_the_others_right(local, folder, passes):
    model = local(folder, max_tokens=40)
    tasks = [asyncio.create_task(model.generate(request)) for request in related_requests(6)]
    while not passes:
        await asyncio.sleep(0.001)
    tasks[0].cancel()
    assert_same_as_generate(folder, await asyncio.gather(*tasks[1:]), limit=40)


async def test_a_failed_pass_is_a_model_error_and_poisons_no_cache(local, folder, monkeypatch):
    model = local(folder)
    with monkeypatch.context() as patch:
        patch.setattr(decoding, "forward_pieces", lambda *_: 1 / 0)
        with pytest.raises(ModelError, match="ZeroDivisionError"):
            await model.generate(ask("hello"))
    assert_same_as_generate(folder, [await model.generate(ask("hello"))])


@needs_int8
def test_int8_is_close_for_small_and_large_tokens_alike():
    torch.manual_seed(0)
    layer = torch.nn.Linear(128, 96).requires_grad_(False)
    inputs = torch.randn(1, 3, 128) * torch.tensor([0.01, 1, 1000])[:, None]
    expected = layer(inputs)
    assert ((Int8Linear(layer)(inputs) - expected).norm(dim=-1) / expected.norm(dim=-1)).max() < 0.02


@needs_int8
def test_int8_keeps_ordinary_channels_beside_a_huge_one():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(128, 96, bias=False).requires_grad_(False), torch.randn(4, 128)
    inputs[:, 0], layer.weight[:, 0] = 100, 0
    assert (Int8Linear(layer)(inputs) - layer(inputs)).norm() / layer(inputs).norm() < 0.12


@pytest.mark.parametrize("params", [{"dtype": "bfloat16"}, pytest.param({"quantize": "int8"}, marks=needs_int8)])
async def test_lower_precision_is_recorded_and_keeps_a_learnt_reply(local, tmp_path, params):
    teach(save_tiny_model(tmp_path, "{{ messages[-1].content }}<|im_end|>"), {"Hi" + END: "Good day."})
    model = local(tmp_path, **params)
    assert (await model.generate(ask("Hi"))).message.content == "Good day."
    assert model.identity() != local(tmp_path).identity()


async def test_int8_without_kernels_is_refused(local, folder, monkeypatch):
    monkeypatch.setattr("tiltyard.harness.inference.linear._works", lambda *_: False)
    with pytest.raises(BadInput, match="int8 needs"):
        await local(folder, quantize="int8").start()
