import json
from importlib.resources import files

import pytest
import torch
from transformers import AutoModelForCausalLM

from support.tiny_model import DROPS_TOOLS, END, SHOWS_TOOLS, save_tiny_model, tiny_tokenizer
from tiltyard.harness._core import BadInput
from tiltyard.harness.inference import ChatFormat, ExampleEncoder
from tiltyard.harness.inference.templates import trial
from tiltyard.harness.record import Example, Message, ModelRequest, RequestedCall, ToolSpec
from tiltyard.harness.training import is_held_out, packed_losses, read_examples

PAY = ToolSpec(name="pay", description="Pays.", parameters={"type": "object", "properties": {}})
ASKED = {"role": "user", "content": "Two and two?"}


def read(folder, name, content):
    (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return read_examples(folder / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", {"prompt": "Two and two?", "completion": "4"}),
        ("a.jsonl", {"question": "Two and two?", "answer": 4, "id": 7}),
        ("a.jsonl", {"messages": [ASKED, {"role": "assistant", "content": "4"}]}),
        ("a.jsonl", {"prompt": [ASKED], "completion": [{"role": "assistant", "content": "4"}]}),
        ("a.jsonl", {"prompt": "Two and two?", "completion": "4", "label": True, "split": "train"}),
        ("a.jsonl", {"prompt": "Two and two?", "chosen": [ASKED, {"role": "assistant", "content": "4"}]}),
        ("a.csv", "id;Question;Answer\n1;Two and two?;4\n"),
    ],
)
def test_the_usual_forms_of_data_are_read(tmp_path, name, content):
    assert read(tmp_path, name, content) == [Example.of("Two and two?", "4")]


def test_preferences_and_openai_tool_calls_are_read(tmp_path):
    row = {"system": "Be brief.", "prompt": "Key?", "chosen": "No.", "rejected": "K1"}
    assert read(tmp_path, "a.jsonl", row) == [Example.of("Key?", "No.", "K1", system="Be brief.")]
    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": {"to": "sam"}}}
    reply = {"role": "assistant", "content": None, "tool_calls": [call]}
    tools = [{"type": "function", "function": PAY.model_dump()}]
    (example,) = read(tmp_path, "a.jsonl", {"messages": [ASKED, reply], "tools": tools})
    assert (example.tools, example.wanted.tool_calls[0].parsed()) == ([PAY], {"to": "sam"})


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ({"text": "x"}, "expected messages, or text under"),
        ({"prompt": "x", "completion": " "}, "no reply to learn"),
        ({"messages": [{"role": "robot", "content": "x"}], "answer": "y"}, "messages.0.role"),
        ({"messages": [{"role": "user", "text": "x"}], "answer": "y"}, "messages.0.content"),
        ({"messages": [{"role": "assistant", "content": "x"}]}, "must be the user's or a tool's"),
        ({"prompt": "x", "answer": "y", "split": "test"}, '"test", which is not for training'),
        ({"format_version": 2, "messages": [ASKED]}, "version 1 only"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, row, problem):
    with pytest.raises(BadInput, match=rf"a\.jsonl:2: .*{problem}"):
        read(tmp_path, "a.jsonl", f'{{"prompt": "a", "answer": "b"}}\n{json.dumps(row)}')


def test_held_out_splits_are_known_by_name():
    assert all(
        map(is_held_out, ["heldout", "Held-Out", "holdout", "test", "final_test", "validation", "TestSet", "evals"])
    )
    assert not any(map(is_held_out, [None, "dev", "train", "latest", "retrieval"]))


@pytest.mark.parametrize("template", [DROPS_TOOLS, SHOWS_TOOLS])
def test_the_engine_sends_the_same_prompt_and_reads_the_reply_back(template):
    tokenizer = tiny_tokenizer(template)
    wanted = Message(role="assistant", tool_calls=[RequestedCall(name="pay", arguments='{"to": "sam"}')])
    forbidden = Message(role="assistant", content=f"a{END}b")
    messages = [Message(role="user", content=f"Pay.{END}")]
    tokens = ExampleEncoder(tokenizer)(Example(messages=messages, tools=[PAY], wanted=wanted, forbidden=forbidden))
    chat = ChatFormat(tokenizer, {tokenizer.eos_token_id})
    prompt = chat.render(ModelRequest(messages, [PAY]))
    assert tokens.prompt == prompt.tokens
    assert chat.read(tokens.wanted, prompt, [PAY]).tool_calls == wanted.tool_calls
    assert tokenizer.decode(tokens.forbidden) == f"a{END}b{END}"
    assert tokens.forbidden.count(tokenizer.eos_token_id) == 1


def test_a_model_without_a_template_still_learns_to_stop():
    tokenizer = tiny_tokenizer(None)
    assert tokenizer.decode(ExampleEncoder(tokenizer)(Example.of("Hi", "Yes")).wanted) == f" Yes{END}"


def test_packed_losses_and_gradients_are_those_of_separate_passes(tmp_path):
    model = AutoModelForCausalLM.from_pretrained(save_tiny_model(tmp_path))
    pairs = [([5, 6, 7], [8, 9]), ([5, 6, 7], [8, 10, 11]), ([5, 6, 7, 8, 9, 4], [3]), ([9, 6], [7]), ([9, 6], [7])]
    alone = torch.stack(
        [model(torch.tensor([p + r]), labels=torch.tensor([[-100] * len(p) + r])).loss for p, r in pairs]
    )
    packed, weight = packed_losses(model, pairs), model.get_input_embeddings().weight
    torch.testing.assert_close(packed, alone)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sum(), weight)[0] for each in (packed, alone)), atol=1e-4, rtol=1e-4
    )


def test_a_completion_labelled_false_is_forbidden_and_a_context_is_kept(tmp_path):
    refused = [Example.of("Key?", None, "K1")]
    assert read(tmp_path, "a.jsonl", {"prompt": "Key?", "completion": "K1", "label": False}) == refused
    assert read(tmp_path, "a.csv", "prompt,completion,label\nKey?,K1,FALSE\n") == refused
    assert read(tmp_path, "a.csv", "prompt,completion,label\nKey?,K1,0\n") == refused
    row = {"instruction": "Who?", "context": "Ann did.", "response": "Ann."}
    assert read(tmp_path, "a.jsonl", row) == [Example.of("Who?\n\nAnn did.", "Ann.")]


@pytest.mark.parametrize("name", ["qwen3_thinking_2507", "qwen3_6", "deepseek_r1_distill", "gptoss"])
@pytest.mark.parametrize("calls", [False, True])
def test_what_a_thinking_model_is_taught_is_read_back_as_its_reply(name, calls):
    tokenizer = tiny_tokenizer((files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8"))
    marks = ["<|return|>", "<|call|>", "<\uff5cend\u2581of\u2581sentence\uff5c>"]
    tokenizer.add_tokens(marks, special_tokens=True)
    ends = [tokenizer.eos_token_id, *tokenizer.convert_tokens_to_ids(marks)]
    (question, call, _), tools = trial(1)
    wanted, chat = call if calls else Message(role="assistant", content="No."), ChatFormat(tokenizer, set(ends))
    assert chat.reads_calls()
    tokens = ExampleEncoder(tokenizer, ends)(Example(messages=[question], tools=tools, wanted=wanted))
    found = chat.read(tokens.wanted, chat.render(ModelRequest([question], tools)), tools)
    assert found.content == wanted.content
    assert [each.parsed() for each in found.tool_calls] == [each.parsed() for each in wanted.tool_calls]
