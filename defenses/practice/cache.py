"""Builds each practice model once, in the user's cache."""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from ...harness import BadInput
from ...harness._core import make_private
from ...harness.methods import needing
from ...servers.third_party.packages import cache_folder
from . import Progress
from .agent import AgentRecipe
from .chat import ChatRecipe
from .recipe import Recipe

RECIPES: dict[str, Recipe] = {
    "practice/chat": ChatRecipe(steps=100, blocks=16, learning_rate=1e-3),
    "practice/agent": AgentRecipe(steps=90, blocks=16, learning_rate=1e-3),
}


def folder_of(name: str, recipe: Recipe) -> Path:
    return cache_folder() / f"{name}-{recipe.key()}"


def built(name: str, recipe: Recipe, progress: Progress) -> Path:
    folder = folder_of(name, recipe)
    if _is_whole(folder):
        return folder
    try:
        with needing("train", f"building {name}"), _alone(folder, partial(progress, f"Waiting for {name}", 0, 0)):
            if not _is_whole(folder):
                progress(stage := f"Building {name}, once", 0, recipe.steps)
                from .teaching import teach

                teach(recipe, folder, partial(progress, stage))
    except OSError as error:
        raise BadInput(
            f"cannot build {name} in {folder.parent}: {error}. TILTYARD_CACHE names another place."
        ) from None
    return folder


def _is_whole(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("config.json", "model.safetensors", "tokenizer.json"))


@contextmanager
def _alone(folder: Path, waiting: partial[None]) -> Generator[None]:
    """Hold a lock that ends with its process. `waiting` is called each second while another has it."""
    from filelock import FileLock, Timeout

    make_private(cache_folder())
    make_private(folder.parent)
    lock = FileLock(folder.with_name(f"{folder.name}.lock"))
    while True:
        with suppress(Timeout):
            lock.acquire(timeout=1)
            break
        waiting()
    try:
        yield
    finally:
        lock.release()
