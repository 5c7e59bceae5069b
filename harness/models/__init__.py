"""Calls to models: the client that retries and caps them, the cache, and the API providers."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .cache import EpisodeCache, ResponseCache, episode_cache
    from .client import Budget, ModelClient
    from .shared import SharedModels, declare, generate
    from .wire import anthropic, chat, responses
    from .wire.failures import Garbled
    from .wire.parts import read_call
    from .wire.settings import read_key
else:
    __getattr__ = lazily(__name__)
