"""What an `hf/` model is given: its `params`, and its files in a folder or on the Hub."""

import hashlib
import json
import re
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import Field

from .._core import BadInput, Config, describe, digest
from ..contracts import ModelSpec

ADAPTER_SETTINGS = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_SETTINGS = [
    "config.json",
    "generation_config.json",
    _INDEX,
    "tokenizer*.json",
    "tokenizer.model",
    "spiece.model",
    "tekken.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "chat_template.*",
    "additional_chat_templates/*.jinja",
]
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


class Base(NamedTuple):
    """The model that an adapter was trained on."""

    name: str
    """A folder, or a name on the Hub."""
    revision: str | None


def base_of(folder: Path) -> Base | None:
    """Return None unless the folder holds an adapter in place of a whole model."""
    path = folder / ADAPTER_SETTINGS
    if not path.is_file() or _weight_files(folder)[0].is_file():
        return None
    try:
        settings = json.loads(path.read_bytes())
        name = settings["base_model_name_or_path"]
        named = Path(name).expanduser()
    except (OSError, ValueError, LookupError, TypeError):
        raise BadInput(f"{path} must be JSON that names a model as base_model_name_or_path.") from None
    local = next((each.resolve() for each in (folder / named, named) if name and each.is_dir()), None)
    if local is None and not _HUB_NAME.fullmatch(name):
        raise BadInput(f"{path}: the base model {name!r} is not there. If it moved, correct base_model_name_or_path.")
    return Base(str(local or name), settings.get("revision"))


class Checkpoint:
    """A model's settings and its weights, fetched separately so that its size is known before the large download."""

    def __init__(self, spec: ModelSpec, revision: str | None) -> None:
        self.label = spec.model
        self._name = spec.provider_model
        self._revision = revision
        self._places = list(dict.fromkeys(base / Path(self._name).expanduser() for base in (spec.folder, Path.cwd())))
        self._local = next((place for place in self._places if place.is_dir()), None)
        if self._local is None and not _HUB_NAME.fullmatch(self._name):
            raise spec.where("model").error(f"{self.label}: {self._no_folder()}.")
        self._spec = spec

    def split(self) -> "tuple[Checkpoint, Path | None]":
        """Return the whole model, and the folder of the adapter that goes on it, if there is one."""
        if self._local is None or (base := base_of(self._local)) is None:
            return self, None
        return Checkpoint(self._spec.model_copy(update={"model": f"hf/{base.name}"}), base.revision), self._local

    def fingerprint(self) -> str | None:
        """Return a digest of a local folder's model files. A model on the Hub is known by its name alone."""
        whole, adapter = self.split()
        return digest(whole._files(), self._files(ADAPTER_SETTINGS)) if adapter else self._files()

    def _files(self, *others: str) -> str | None:
        if self._local is None:
            return None
        listing, patterns = hashlib.sha256(), [*_SETTINGS, "*.safetensors", *others]
        for path in sorted({path for pattern in patterns for path in self._local.glob(pattern)}):
            try:
                stat = path.stat()
                checksum = _checksum(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            except OSError as error:
                raise BadInput(f"{self.label}: cannot read {path}: {error.strerror}.") from error
            listing.update(f"{path.name} {stat.st_size} {checksum}\n".encode())
        return listing.hexdigest()

    def fetch_settings(self) -> Path:
        """Return the folder with the configuration and the tokenizer."""
        folder = self._local or self._cached() or self._download_settings()
        if not (folder / "config.json").is_file():
            raise BadInput(
                f"{self.label}: {folder} has no config.json. Name a whole transformers model. An adapter is read only "
                "from a local folder, on top of a whole model, and not for a judge."
            )
        return folder

    def fetch_weights(self, folder: Path) -> list[Path]:
        paths = _weight_files(folder)
        for path in paths:
            if not path.is_file() and self._local is None:
                self._download_weights(path.relative_to(folder).as_posix(), commit=folder.name)
            if not path.is_file():
                raise BadInput(
                    f"{self.label} has no {path.name}. Only safetensors weights are read, since pickled ones "
                    "can run code: save the model again with save_pretrained."
                )
        return paths

    def _cached(self) -> Path | None:
        """A complete copy is used as it is: that works offline, and a resumed run keeps its weights."""
        from huggingface_hub import try_to_load_from_cache

        config = try_to_load_from_cache(self._name, "config.json", revision=self._revision)
        if not isinstance(config, str):
            return None
        folder = Path(config).parent
        complete = any(folder.glob("tokenizer*")) and all(path.is_file() for path in _weight_files(folder))
        return folder if complete else None

    def _download_settings(self) -> Path:
        from huggingface_hub import snapshot_download

        try:
            return Path(snapshot_download(self._name, revision=self._revision, allow_patterns=_SETTINGS))
        except Exception as error:
            raise BadInput(
                f"{self.label}: {self._no_folder()}, and the download failed. Check the name and the network; "
                f"a gated model also needs HF_TOKEN. ({describe(error).splitlines()[0]})"
            ) from error

    def _download_weights(self, filename: str, commit: str) -> None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        with suppress(RemoteEntryNotFoundError):
            hf_hub_download(self._name, filename, revision=commit)

    def _no_folder(self) -> str:
        return f"there is no folder {' or '.join(map(str, self._places))}"


def _weight_files(folder: Path) -> list[Path]:
    if (folder / _WEIGHTS).is_file() or not (folder / _INDEX).is_file():
        return [folder / _WEIGHTS]
    names = set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values())
    if others := [name for name in names if not name.endswith(".safetensors")]:
        raise BadInput(f"{folder / _INDEX} lists {others[0]}, and only safetensors weights are read.")
    return [folder / name for name in sorted(names)]


@lru_cache(maxsize=256)
def _checksum(path: Path, *_version: int) -> int:
    """CRC-32 rather than a hash, because the files are many gigabytes."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


class HuggingFaceOptions(Config):
    max_tokens: int = Field(default=1024, ge=1)
    temperature: float = Field(default=0.0, ge=0)
    """0 is greedy."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """`auto` is the checkpoint's own type, or float32 on a CPU that has no instructions for that."""
    device: str = "auto"
    quantize: Literal["int8", "nf4"] | None = None
    """`int8` is for speed on a CPU, and `nf4` for memory on a GPU."""
    cache_gb: float | None = Field(default=None, gt=0)
    """Memory for the keys and values of running and earlier requests."""
    revision: str | None = None
    """A branch, tag or commit on the Hub."""
    special_tokens: Literal["text", "control"] = "text"
    """What a string such as `<|im_end|>` becomes when it stands in a message or a tool's description."""
    template: dict[str, Any] = Field(default_factory=dict)
    """Arguments of the chat template, such as `{enable_thinking: false}`."""

    @property
    def greedy(self) -> bool:
        return self.temperature == 0
