"""Names the extra that a missing library comes with."""

from collections.abc import Generator
from contextlib import contextmanager

from .._core import BadInput


@contextmanager
def needing(extra: str, user: str) -> Generator[None]:
    """Turn a failed import into advice. `user` is what the message says needs the library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BadInput(f'{user} needs {error.name or error}. Run: pip install ".[{extra}]"') from error
