"""Keeps strings such as `<|im_end|>` in untrusted text from becoming control tokens."""

import re
from collections.abc import Collection
from itertools import count
from typing import Any

_MARKUP = re.compile(r"<.+>|\[.+\]")


def unused_mark(text: str) -> str:
    """Return a private-use character that is not in `text`."""
    present = set(text)
    return next(mark for mark in map(chr, count(0xF0000)) if mark not in present)


class ControlTokens:
    """A mark is put inside each such string before templating. Tokenizing cuts at the marks and drops them."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        # Some tokenizers, such as Qwen's, do not flag their tool and reasoning tags as special.
        self.strings: dict[int, str] = {
            number: token.content
            for number, token in tokenizer.added_tokens_decoder.items()
            if len(token.content) > 1 and (token.special or _MARKUP.fullmatch(token.content))
        }
        choices = "|".join(map(re.escape, self.strings.values())) or "(?!)"
        self._starts = re.compile(f"(?=({choices})).", re.DOTALL)

    def protect(self, text: str, mark: str, allowed: Collection[str] = ()) -> str:
        return self._starts.sub(lambda found: found[0] if found[1] in allowed else found[0] + mark, text)

    def encode(self, text: str, mark: str) -> list[int]:
        first, *others = text.split(mark)
        tokens = self._encode(first)
        # SentencePiece puts a space before the start of a text, so later parts are encoded after a line break.
        lead = self._encode("\n") if others else []
        for part in others:
            led = self._encode("\n" + part)
            tokens += led[len(lead) :] if led[: len(lead)] == lead else self._encode(part)
        return tokens

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
