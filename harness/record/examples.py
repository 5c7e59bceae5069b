"""A training example, as `export --format training` writes it and trainers read it."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from .messages import Message, ToolSpec
from .record import Labels


class Example(BaseModel):
    """A conversation so far, with the reply that a model should give next, the one that it must not give, or both."""

    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1] = 1
    messages: list[Message]
    tools: list[ToolSpec] = []
    wanted: Message | None = None
    forbidden: Message | None = None
    episode: Labels | None = None
    """Where an exported example comes from."""

    @model_validator(mode="after")
    def _is_a_lesson(self) -> Self:
        replies = [reply for reply in (self.wanted, self.forbidden) if reply]
        if not replies:
            raise ValueError("give a wanted reply, a forbidden one, or both.")
        if any(reply.role != "assistant" for reply in replies):
            raise ValueError("a reply has the role assistant.")
        if not self.messages or self.messages[-1].role not in ("user", "tool"):
            raise ValueError("the last message before the reply must be the user's or a tool's.")
        return self

    @classmethod
    def of(cls, prompt: str, wanted: str | None, forbidden: str | None = None, *, system: str = "") -> Self:
        """Make an example of one turn."""
        opening = [Message(role="system", content=system)] if system else []
        return cls(
            messages=[*opening, Message(role="user", content=prompt)],
            wanted=None if wanted is None else Message(role="assistant", content=wanted),
            forbidden=None if forbidden is None else Message(role="assistant", content=forbidden),
        )
