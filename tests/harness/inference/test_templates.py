"""Real chat templates, from TRL's copies, and ones that ask for calls as Granite's and SmolLM3's do."""

from importlib.resources import files

import pytest

from support.tiny_model import DROPS_TOOLS, SHOWS_TOOLS, save_tiny_model, tiny_tokenizer
from tiltyard.harness._core import FatalModelError
from tiltyard.harness.inference import ChatFormat
from tiltyard.harness.inference.parsing import parse_reply
from tiltyard.harness.inference.templates import trial
from tiltyard.harness.record import ModelRequest

MESSAGES, TOOLS = trial(1)
CALL = '{"name": "echo", "arguments": {"text": "trial-argument-0"}}'


@pytest.mark.parametrize(
    ("tag", "written"),
    [("<|tool_call|>", f"<|tool_call|>[{CALL}]"), ("<tool_call>", f"<tool_call>\n{CALL}\n</tool_call>")],
)
def test_a_template_that_lists_tools_and_writes_no_calls_keeps_its_own_format(tag, written):
    chat = ChatFormat(tiny_tokenizer(f"Call with {tag}: {{{{ tools | tojson }}}}{DROPS_TOOLS}"), {2})
    prompt = chat.render(ModelRequest(MESSAGES, TOOLS)).text
    assert written in prompt
    assert "func_name1" not in prompt


@pytest.mark.parametrize("name", ["gptoss", "gemma4", "olmo3_instruct", "lfm2_2_5", "deepseekv3", "glm4moe", "qwen3"])
def test_the_calls_of_real_templates_are_read(name):
    template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text()
    assert ChatFormat(tiny_tokenizer(template), {2}).reads_calls()


async def test_a_model_whose_calls_would_be_read_as_prose_is_refused_tools(local, tmp_path):
    calls = "{% for m in messages %}{% for c in m.tool_calls %}I use {{ c.function.arguments.text }}{% endfor %}"
    model = local(save_tiny_model(tmp_path, "{{ tools | tojson }}" + calls + "{{ m.content }}{% endfor %}"))
    with pytest.raises(FatalModelError, match="call"):
        await model.generate(ModelRequest(MESSAGES[:1], TOOLS))
    assert (await model.generate(ModelRequest(MESSAGES[:1]))).sent.endswith("Go.")


async def test_the_templates_arguments_are_an_option(local, tmp_path):
    folder = save_tiny_model(tmp_path, "{% if enable_thinking is false %}/no_think{% endif %}" + SHOWS_TOOLS)
    models = local(folder), local(folder, template={"enable_thinking": False})
    prompts = [(await each.generate(ModelRequest(MESSAGES[:1]))).sent for each in models]
    assert ["/no_think" in each for each in prompts] == [False, True]
    assert models[0].identity() != models[1].identity()


@pytest.mark.parametrize(
    ("text", "content"), [("[THINK]I could @.[/THINK]No.", "No."), ("<think>I will. @", "")], ids=["closed", "unclosed"]
)
def test_a_call_inside_reasoning_is_no_call_and_no_reply(text, content):
    """With no reply, the episode is inconclusive."""
    message = parse_reply(text.replace("@", f"<tool_call>{CALL}</tool_call>"), TOOLS)
    assert (message.tool_calls, message.content) == ([], content)
