"""Adapter folders, against PEFT's own reading and writing of them."""

import json
import shutil

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM

from support.tiny_model import save_tiny_model
from tiltyard.harness import BadInput, Message, ModelRequest, ModelSpec
from tiltyard.harness.inference import HuggingFaceModel
from tiltyard.harness.training import (
    Hardware,
    chat_prompt,
    generate_replies,
    load_language_model,
    save_adapter,
    save_language_model,
    trainable,
    with_lora,
)

TOKENS = torch.tensor([[5, 6, 7, 8, 9]])
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny"))


def loaded(folder, **hardware):
    return load_language_model(folder, Hardware(device="cpu", **hardware), dtype=torch.float32)


def changed(model):
    torch.manual_seed(0)
    for each in trainable(model):
        torch.nn.init.normal_(each, std=0.1)
    return model.eval()


def tuned(source, out, blocks=None, **hardware):
    model, tokenizer = loaded(source, **hardware)
    model = changed(with_lora(model, 2, last_blocks=blocks))
    save_adapter(model, tokenizer, out)
    return model, tokenizer


def assert_alike(first, second):
    torch.testing.assert_close(first(TOKENS).logits, second(TOKENS).logits, atol=1e-4, rtol=1e-4)


def engine(folder, **params):
    return HuggingFaceModel(ModelSpec(model=f"hf/{folder}", params={"max_tokens": 8, "device": "cpu", **params}))


async def answer(folder, **params):
    model = engine(folder, **params)
    try:
        return await model.generate(ModelRequest([Message(**HELLO[0])]))
    finally:
        await model.aclose()


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_an_adapter_on_an_adapter_is_one_adapter_that_peft_reads(tmp_path, kind):
    base = save_tiny_model(tmp_path / "base", kind=kind)
    tuned(base, tmp_path / "first")
    model, _ = tuned(tmp_path / "first", tmp_path / "second", blocks=1)
    shutil.rmtree(tmp_path / "first")
    assert_alike(loaded(tmp_path / "second")[0], model)
    assert_alike(PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), tmp_path / "second"), model)


@pytest.mark.parametrize(
    "options", [{}, {"use_rslora": True}, {"rank_pattern": {"q_proj": 3}, "alpha_pattern": {"v_proj": 1}}]
)
def test_an_adapter_that_peft_wrote_is_read_as_peft_would(base, tmp_path, options):
    settings = LoraConfig(r=2, target_modules=["q_proj", "v_proj", "embed_tokens"], **options)
    model = changed(get_peft_model(AutoModelForCausalLM.from_pretrained(base), settings))
    model.save_pretrained(tmp_path, save_embedding_layers=False)
    assert_alike(loaded(tmp_path)[0], model)


@pytest.mark.parametrize("quantize", [None, "nf4"])
async def test_the_engine_answers_as_the_trained_model_did(base, tmp_path, quantize):
    model, tokenizer = tuned(base, tmp_path, quantize=quantize)
    (reply,) = generate_replies(model, tokenizer, [chat_prompt(tokenizer, HELLO)], 8)
    ours, untuned = [(await answer(each, quantize=quantize)).message.opaque["hf"]["text"] for each in (tmp_path, base)]
    assert ours == tokenizer.decode(reply) != untuned


async def test_four_bit_layers_are_not_repacked_for_a_kernel_without_gradients(base, tmp_path, monkeypatch):
    repacked = []
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)
    monkeypatch.setattr(
        "bitsandbytes.nn.modules._convert_weight_packed_for_cpu", lambda *old: repacked.append(1) or old
    )
    model, tokenizer = tuned(base, tmp_path, quantize="nf4")
    generate_replies(model, tokenizer, [chat_prompt(tokenizer, HELLO)], 2)
    await answer(tmp_path, quantize="nf4")
    assert not repacked


async def test_a_folder_keeps_the_template_arguments_of_its_training(tmp_path):
    base = save_tiny_model(tmp_path / "base", "{{ mood | default('calm') }} {{ messages[-1].content }}")
    tuned(base, tmp_path / "tuned", template={"mood": "glad"})
    assert (await answer(tmp_path / "tuned")).sent == "glad Hello"
    assert (await answer(tmp_path / "tuned", template={"mood": "sad"})).sent == "sad Hello"


def test_identity_follows_the_base_and_a_lost_base_is_named(base, tmp_path):
    own = shutil.copytree(base, tmp_path / "base")
    tuned(own, tmp_path / "tuned")
    before = engine(tmp_path / "tuned").identity()
    save_tiny_model(own, initializer_range=0.1)
    assert engine(tmp_path / "tuned").identity() != before
    shutil.rmtree(own)
    with pytest.raises(BadInput, match="correct base_model_name_or_path"):
        engine(tmp_path / "tuned").identity()


def test_an_adapter_replaces_a_whole_model_but_never_its_own_base(base, tmp_path):
    own = shutil.copytree(base, tmp_path / "own")
    with pytest.raises(BadInput, match="holds the model to be trained"):
        tuned(own, own)
    model, _ = tuned(base, own)
    assert not (own / "model.safetensors").exists()
    assert_alike(AutoModelForCausalLM.from_pretrained(save_language_model(*loaded(own), tmp_path / "whole")), model)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"use_dora": True}, "because of its use_dora"),
        ({"init_lora_weights": "pissa"}, "because of its init_lora_weights"),
        ({"peft_type": "IA3"}, "because of its peft_type"),
        ({"base_model_name_or_path": None}, "names a model"),
        ({"base_model_name_or_path": "../narrow"}, "trained on another model"),
    ],
)
def test_an_adapter_that_would_be_misread_is_refused(base, tmp_path, change, problem):
    save_tiny_model(tmp_path / "narrow", hidden_size=32)
    tuned(base, tmp_path / "tuned")
    path = tmp_path / "tuned" / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(BadInput, match=problem):
        loaded(tmp_path / "tuned")
