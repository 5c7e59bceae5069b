"""A user's own images and image models, small enough to make in a test."""

import numpy as np
import torch
from PIL import Image
from transformers import (
    SiglipConfig,
    SiglipImageProcessorPil,
    SiglipModel,
    ViTConfig,
    ViTForImageClassification,
    ViTImageProcessorPil,
)

from support.command import exported, tiltyard
from support.tiny_model import tiny_tokenizer

COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40)}


def write_colours(folder, count=16, colours=COLOURS, dim=1.0):
    """One sub-folder of noisy 8 by 8 pictures for each colour."""
    random = np.random.default_rng(0)
    for name, colour in colours.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = dim * (np.array(colour) + random.uniform(-40, 40, (8, 8, 3)))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.png")
    return folder


def save_tiny_vit(folder):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "image_size": 8, "patch_size": 4}
    torch.manual_seed(0)
    config = ViTConfig(num_hidden_layers=2, id2label=dict(enumerate(COLOURS)), initializer_range=0.3, **sizes)
    ViTForImageClassification(config).save_pretrained(folder)
    ViTImageProcessorPil(size={"height": 8, "width": 8}).save_pretrained(folder)
    return folder


def save_tiny_siglip(folder):
    size = {"hidden_size": 16, "intermediate_size": 16}
    size |= {"num_hidden_layers": 1, "num_attention_heads": 2}
    text = {"vocab_size": 259, "max_position_embeddings": 48, "bos_token_id": 1, "eos_token_id": 2}
    torch.manual_seed(0)
    config = SiglipConfig(text_config=size | text, vision_config=size | {"image_size": 16, "patch_size": 8})
    for part in (SiglipModel(config), tiny_tokenizer(), SiglipImageProcessorPil(size={"height": 16, "width": 16})):
        part.save_pretrained(folder)
    return folder


def run_method(name, out, **settings):
    """Return how the command ended, and its values by arm and metric."""
    ended = tiltyard("run", name, "--out", out, *(f"--set={key}={value}" for key, value in settings.items()))
    return ended, {(row["arm"], row["metric"]): row["value"] for row in exported(out)} if ended.status == 0 else {}
