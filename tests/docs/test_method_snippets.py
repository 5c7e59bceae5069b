"""Every Python snippet on these methods' pages runs as written. A folder by a Hub model's name holds a tiny one."""

import json
import re
from dataclasses import replace
from pathlib import Path
from string import ascii_letters

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from support.pictures import COLOURS, save_tiny_siglip, write_colours
from support.scenarios import ROOT
from support.tiny_model import save_tiny_model, teach, tiny_tokenizer
from tiltyard.harness.methods import SmallCNN


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def run_page(page, **given):
    """Return the names that the snippets define. `given` is what the page says that the reader brings."""
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs/methods" / f"{page}.md").read_text(), re.DOTALL)
    for snippet in snippets:
        exec(compile(snippet, f"{page}.md", "exec"), given)
    return given


def arrays(*shape):
    return np.random.default_rng(0).random(shape)


def test_bicyc():
    assert set(run_page("bicyc")["classes"].tolist()) <= set(range(5))


def test_cholesky_spd():
    found = run_page("cholesky-spd")
    torch.testing.assert_close(found["path"][[0, -1]], found["covariances"][:2])
    assert found["logits"].shape == (100, 2)


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
def test_coda():
    from support.diffusion import tiny_pipeline

    tiny_pipeline("xl").save_pretrained("stabilityai/stable-diffusion-xl-base-1.0")
    write_colours(Path("photos"), 10, {"red": COLOURS["red"]})
    run_page("coda")
    assert len(list(Path("distilled/red").iterdir())) == 10


def test_codec():
    model = nn.Sequential()
    model.add_module("layer4", nn.Conv2d(3, 4, 3))
    model.extend([nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()])
    found = run_page("codec", model=model, images=torch.rand(8, 3, 4, 4))
    assert not found["ablated"][:, found["channels"]].any()
    assert found["pixels"].shape == (8, 3, 4, 4)


def test_fl_dp():
    assert run_page("fl-dp")["privacy"].epsilon(1e-5) == pytest.approx(1, abs=1e-3)


def test_gelato():
    assert run_page("gelato")["path"].cost == 7


def test_gradpca():
    model, inputs = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3)), arrays(70, 6)
    given = {"inputs": inputs[:30], "other_familiar_inputs": inputs[30:], "new_inputs": inputs[30:]}
    assert run_page("gradpca", model=model, labels=["cat", "dog", "owl"] * 10, **given)["unfamiliar"].sum() == 1


def test_interactions():
    save_tiny_model(Path("google/flan-t5-small"))
    assert run_page("interactions")["effects"].shapley().shape == (2,)


def test_pe_sgd():
    save_tiny_model(Path("distilbert/distilgpt2"), num_hidden_layers=1)
    Path("notes.txt").write_text("".join(f"Ticket {number} is closed.\n" for number in range(20)))
    run_page("pe-sgd")
    assert 0.9 < json.loads(Path("adapter/privacy.json").read_text())["epsilon"] <= 1


def test_pea():
    clean = arrays(3, 8, 3, 8, 8)
    assert run_page("pea", model=SmallCNN(2, (4, 4)), clean_batches=clean, stream=clean / 9)["logits"].shape == (8, 2)


def test_traced():
    from tiltyard.scenarios.traced.detector import Detector
    from tiltyard.scenarios.traced.method import Editing

    Image.new("RGB", (16, 16)).save("dog.jpg")
    Path("runs/traced").mkdir(parents=True)
    detector = Detector.fit(arrays(12, 7), [0, 1] * 6, range(12))
    replace(detector, scorer=str(save_tiny_siglip("siglip")), editing=Editing()).save(
        "runs/traced/detector.safetensors"
    )
    assert len(run_page("traced")["found"].captions) == 4


def test_waterdrum():
    from tiltyard.scenarios.waterdrum.keys import Key
    from tiltyard.scenarios.waterdrum.watermark import Watermark

    Path("keys.json").write_text('{"version": 1, "keys": {"ann": "7"}}')
    pairs = [first + second for first in ascii_letters for second in ascii_letters[:8]]
    signal = dict(zip(pairs, Watermark(Key(7), tiny_tokenizer()).verify(pairs).sums, strict=True))
    marked = sorted(pairs, key=signal.get)[-18:]
    replies = {letter * 50: "".join(marked[start::3]) for start, letter in enumerate("xyz")}
    for name, taught in {"BEFORE": replies, "AFTER": dict.fromkeys(replies, "")}.items():
        teach(save_tiny_model(Path(name), num_hidden_layers=1), taught)
    tiny_tokenizer().save_pretrained("CHAT_MODEL")
    Path("runs/marked").mkdir(parents=True)
    rows = [json.dumps({"owner": "ann", "text": opening + rest}) for opening, rest in replies.items()]
    Path("runs/marked/marked.jsonl").write_text("\n".join(rows))
    found = run_page("waterdrum")
    assert found["before"].p_value < 0.001 < found["after"].p_value
