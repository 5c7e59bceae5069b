import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import ViTConfig, ViTForImageClassification

from tiltyard.harness import BadInput
from tiltyard.harness.methods import (
    SmallCNN,
    find_blocks,
    load_classifier,
    load_encoder,
    load_images,
    read_image,
    with_model_labels,
)

GREYS = np.arange(12, dtype=np.uint8)[:, None, None, None] * np.full((1, 6, 6, 3), 20, dtype=np.uint8)
LABELS = np.arange(12) // 4


def encoded(image, **options):
    image.save(data := io.BytesIO(), "PNG", **options)
    return data.getvalue()


def write_folder(path, names=("a", "b", "c")):
    for number, (image, label) in enumerate(zip(GREYS, LABELS, strict=True)):
        (path / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path / names[label] / f"{number:02}.png")
    return path


def test_every_form_gives_the_same_images(tmp_path):
    files = [encoded(Image.fromarray(image)) for image in GREYS]
    forms = {
        "last": {"x": GREYS, "y": LABELS},
        "first": {"x": GREYS.transpose(0, 3, 1, 2) / 255, "y": LABELS[:, None]},
        "grey": {"x": GREYS[..., 0], "y": np.array(["a", "b", "c"])[LABELS]},
        "parts": {"x_train": GREYS[:9], "y_train": LABELS[:9], "x_test": GREYS[9:], "y_test": LABELS[9:]},
        "bytes": {
            "jpeg": np.frombuffer(b"".join(files), np.uint8),
            "offsets": np.cumsum([0, *map(len, files)]),
            "label": LABELS,
        },
    }
    for name, arrays in forms.items():
        np.savez(tmp_path / name, **arrays)
    for source in [write_folder(tmp_path / "folder", ("2", "10", "11")), *tmp_path.glob("*.npz")]:
        images = load_images(source, 4)
        order = images.pixels[:, 0, 0, 0].argsort()
        torch.testing.assert_close(images.pixels[order], torch.tensor(GREYS[:, :4, :4] / 255).float().movedim(3, 1))
        assert images.labels[order].tolist() == LABELS.tolist()
    assert load_images(tmp_path / "parts.npz").split(0.5)[1].labels.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "parts", [("Train", "Test"), ("training", "validation"), ("train", "valid"), ("train",), ("train", "heldout")]
)
def test_folders_of_splits_are_not_taken_for_classes(tmp_path, parts):
    for part in parts:
        write_folder(tmp_path / part)
    images = load_images(tmp_path)
    assert images.classes == ["a", "b", "c"]
    assert images.is_test.sum() == 12 * (len(parts) - 1)


def test_classes_that_only_resemble_splits_stay_classes(tmp_path):
    write_folder(tmp_path)
    for old, new in {"a": "train", "b": "test_tube"}.items():
        (tmp_path / old).rename(tmp_path / new)
    assert load_images(tmp_path).classes == ["c", "test_tube", "train"]


@pytest.mark.parametrize("width", [2, 4, 6])
def test_a_narrow_cnn_has_the_same_gradients_with_channels_last(width):
    torch.manual_seed(0)
    model, pixels = SmallCNN(3, [width, 8]), torch.rand(33, 3, 9, 8)
    layouts = (pixels, pixels.contiguous(memory_format=torch.channels_last))
    found = [torch.autograd.grad(model(each).square().mean(), list(model.parameters())) for each in layouts]
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


def test_a_class_may_be_named_train(tmp_path):
    assert load_images(write_folder(tmp_path, ("bus", "car", "train"))).classes == ["bus", "car", "train"]


def test_splits_and_limits_keep_classes_in_proportion():
    digits = load_images("digits", channels=1, limit=200)
    train, test = digits.split(0.25, seed=1)
    assert digits.pixels.shape == (200, 1, 8, 8)
    assert set(test.labels.bincount().tolist()) <= {4, 5, 6}
    assert len(torch.cat([train.pixels, test.pixels]).unique(dim=0)) == 200
    assert not torch.equal(test.pixels, digits.split(0.25, seed=2)[1].pixels)
    assert len(digits.of_classes(["7", "3"])) == int(((digits.labels == 7) | (digits.labels == 3)).sum())


def test_a_file_is_read_upright_opaque_and_in_eight_bits():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert read_image(encoded(Image.new("L", (4, 2)), exif=exif)).size == (2, 4)
    assert read_image(encoded(Image.new("RGBA", (1, 1), (0, 0, 0, 0)))).getpixel((0, 0)) == (255, 255, 255)
    assert read_image(encoded(Image.new("I;16", (1, 1), 257 * 100))).getpixel((0, 0)) == (100, 100, 100)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": GREYS}, '"y", are missing'),
        ({"x": GREYS, "y": LABELS[:5]}, "each of 12 images"),
        ({"x": GREYS - 100.0, "y": LABELS}, "not normalised"),
        ({"x": GREYS * np.nan, "y": LABELS}, "holds NaN"),
        ({"x": GREYS.reshape(12, -1), "y": LABELS}, "grey or RGB"),
        ({"x": np.array([{}]), "y": LABELS}, "plain arrays"),
        ({"pictures": GREYS}, "not pictures"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "bad", **arrays)
    with pytest.raises(BadInput, match=message):
        load_images(tmp_path / "bad.npz")


def test_a_broken_file_is_named(tmp_path):
    (write_folder(tmp_path) / "b" / "torn.png").write_bytes(b"\x89PNG")
    with pytest.raises(BadInput, match=r"torn\.png cannot be read"):
        load_images(tmp_path)


def test_a_saved_model_gets_its_normalisation_and_its_own_class_numbers(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "image_size": 6, "patch_size": 3}
    names = dict(enumerate(["dog", "c", "tabby, a", "b"]))
    saved = ViTForImageClassification(ViTConfig(num_hidden_layers=2, id2label=names, **sizes)).eval()
    saved.save_pretrained(tmp_path / "vit")
    (tmp_path / "vit/preprocessor_config.json").write_text(json.dumps({"image_mean": [0.2] * 3, "image_std": [2] * 3}))
    model, images = load_classifier(str(tmp_path / "vit")), load_images(write_folder(tmp_path / "images"))
    torch.testing.assert_close(model(images.pixels), saved((images.pixels - 0.2) / 2).logits)
    assert with_model_labels(images, model).labels[::4].tolist() == [2, 3, 1]
    assert [name[-2:] for name in find_blocks(model)] == [".0", ".1"]
    features = load_encoder(str(tmp_path / "vit"))(images.pixels)
    torch.testing.assert_close(saved.classifier(features), model(images.pixels))
    with pytest.raises(BadInput, match='model has 5, none named "a"'):
        with_model_labels(images, SmallCNN(5).eval())
    saved.vit.save_pretrained(tmp_path / "vit")
    with pytest.raises(BadInput, match="not a trained classifier"):
        load_classifier(str(tmp_path / "vit"))


def test_blocks_are_found_by_the_end_of_their_names():
    assert list(find_blocks(SmallCNN(2))) == ["blocks.0", "blocks.1", "blocks.2"]
    assert list(find_blocks(SmallCNN(2), ["head", "[01].branch"])) == ["blocks.0.branch", "blocks.1.branch", "head"]
    assert list(find_blocks(torch.nn.Sequential(SmallCNN(2), torch.nn.ReLU()), ["1"])) == ["1"]
    with pytest.raises(BadInput, match=r'no module "haed"\. Did you mean "head"'):
        find_blocks(SmallCNN(2), ["haed"])


def test_a_model_that_needs_a_missing_package_names_it(tmp_path, monkeypatch):
    def needs_timm(*_, **__):
        raise ImportError("\nTimmWrapperConfig requires the timm library.\nInstall it.\n")

    monkeypatch.setattr("transformers.AutoModel.from_pretrained", needs_timm)
    with pytest.raises(BadInput, match=r"\(ImportError: TimmWrapperConfig requires the timm library\.\)"):
        load_encoder(str(tmp_path))
