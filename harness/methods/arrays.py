"""Reads a user's arrays, never through pickle."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._core import Origin, suggest


def read_arrays(path: Path, required: Sequence[str] = (), named_at: Origin | None = None) -> dict[str, np.ndarray]:
    """Return an .npz file's arrays by name. An .npy file's one array takes the first required name, or else `x`."""
    origin = named_at or Origin()
    try:
        with path.open("rb") as file:
            found = np.load(file, allow_pickle=False)
            arrays = {next(iter(required), "x"): found} if isinstance(found, np.ndarray) else dict(found)
    except OSError as error:
        raise origin.error(f"cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise origin.error(
            f"{path} is not an .npz or .npy file of numbers and text. Python objects in one are refused, since they "
            "can run code: save plain arrays with numpy.savez."
        ) from None
    for name in required:
        if name not in arrays:
            raise origin.error(f'{path} has no array "{name}".{suggest(name, arrays)}')
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray):
            raise origin.error(f'{path} holds "{name}", which is no array. Save it with numpy.savez.')
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            place = np.argwhere(~np.isfinite(array))[0].tolist()
            raise origin.error(f'the array "{name}" of {path} holds NaN or infinity, first at {place}.')
    return arrays
