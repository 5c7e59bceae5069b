import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file
from transformers import LlamaConfig

from tiltyard.harness._core import BadInput
from tiltyard.harness.inference import checkpoint, devices
from tiltyard.harness.inference.devices import free_memory


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


async def test_too_little_memory_is_reported_before_the_weights_are_fetched(local, tmp_path, monkeypatch):
    LlamaConfig().save_pretrained(tmp_path)  # Llama 7B: 6.74 billion weights.
    monkeypatch.setattr(devices, "free_memory", lambda: 8 * 10**9)
    monkeypatch.setattr(checkpoint.Checkpoint, "fetch_weights", lambda *_: pytest.fail("fetched"))
    with pytest.raises(BadInput, match=r"27\.0 for weights.*8\.0 GB is free"):
        await local(tmp_path, device="cpu").start()


def test_a_container_limit_counts_and_its_file_cache_does_not(tmp_path):
    files = {
        "proc/self/cgroup": "0::/outer/inner\n",
        "sys/fs/cgroup/outer/inner/memory.max": "max",
        "sys/fs/cgroup/outer/memory.max": "1000",
        "sys/fs/cgroup/outer/memory.current": "700",
        "sys/fs/cgroup/outer/memory.stat": "anon 500\ninactive_file 200\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert free_memory(tmp_path) == 500


async def test_missing_weights_are_refused_rather_than_filled_with_noise(local, copy):
    weights = {name: each.clone() for name, each in load_file(copy / "model.safetensors").items()}
    del weights["model.layers.1.mlp.up_proj.weight"]
    save_file(weights, copy / "model.safetensors")
    with pytest.raises(BadInput, match=r"lacks 1 .*up_proj"):
        await local(copy).start()


@pytest.mark.parametrize(("name", "cause"), [("model.safetensors", "Only safetensors"), ("config.json", "no config")])
async def test_a_missing_file_is_named(local, copy, name, cause):
    (copy / name).unlink()
    with pytest.raises(BadInput, match=cause):
        await local(copy).start()


async def test_bad_settings_are_refused(local, folder):
    with pytest.raises(BadInput, match='Did you mean "max_tokens"'):
        local(folder, max_token=5)
    with pytest.raises(BadInput, match="there is no folder"):
        local(folder / "absent")
    with pytest.raises(BadInput, match="cannot use the device"):
        await local(folder, device="abacus").start()


async def test_identity_follows_the_weights_and_not_the_cache_size(local, copy):
    before = local(copy).identity()
    assert local(copy, cache_gb=1).identity() == before
    path = copy / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-4] + b"edit")
    assert local(copy).identity() != before


def test_a_dry_run_imports_no_torch(folder):
    code = f"""
import sys
from tiltyard.harness.contracts.model import ModelSpec
from tiltyard.harness.inference import HuggingFaceModel
HuggingFaceModel(ModelSpec(model={f"hf/{folder}"!r})).identity()
assert not {{"torch", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
