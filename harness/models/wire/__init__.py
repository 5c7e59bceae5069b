"""What the API providers share: wire formats, endpoints and the meaning of failures. Not a public interface."""

from . import anthropic, chat, responses

__all__ = ["anthropic", "chat", "responses"]
