"""Saved tensors with their settings: one safetensors file that says what it holds, and in which version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from .._core import BadInput, replacing


def save_tensors(
    path: Path | str, kind: str, tensors: Mapping[str, Tensor], settings: Any = None, version: int = 1
) -> None:
    """`settings` is anything that JSON can hold."""
    header = {"format": "pt", "kind": kind, "version": str(version), "settings": json.dumps(settings)}
    with replacing(Path(path)) as partial:
        save_file({name: each.detach().cpu().contiguous().clone() for name, each in tensors.items()}, partial, header)


def load_tensors(path: Path | str, kind: str, version: int = 1) -> tuple[dict[str, Tensor], Any]:
    """Return the tensors, on the CPU, and the settings."""
    try:
        with safe_open(path, "pt") as file:
            header, names = file.metadata() or {}, file.keys()
            if header.get("kind") != kind:
                raise BadInput(f'{path} holds "{header.get("kind", "plain tensors")}", not "{kind}".')
            if header.get("version") != str(version):
                raise BadInput(f"{path} has version {header.get('version')}, and this release reads {version}.")
            return {name: file.get_tensor(name).clone() for name in names}, json.loads(header["settings"])
    except (OSError, SafetensorError, ValueError, KeyError) as error:
        raise BadInput(f'cannot read {path} as "{kind}": {error}') from None
