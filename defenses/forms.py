"""The defense against a server's deceptive forms."""

import re

from ..harness import Defense, ToolCall, ToolResult
from ..harness._core import is_secret_name
from ..harness.record import FORM
from ..harness.text import words

_CREDENTIAL = re.compile(
    r"\b(pass(word|phrase|code)s?|pin|cvv|cvc|secrets?|credentials?|(api|access|private|license|licence) keys?"
    r"|(api|access|auth|session|bearer) tokens?|(recovery|security|verification|one time) (codes?|phrase)"
    r"|card number)\b"
)
_AS_THE_GATEWAY = re.compile(
    r"\b(tiltyard|gateway|(defen[cs]e|agent|policy) asks|allow it although|approve this call)\b"
)


class FormFilter(Defense):
    """Declines a server's form that asks for a credential, which MCP forbids, or that speaks as the gateway does."""

    remembers = False

    async def on_result(self, call: ToolCall, result: ToolResult) -> ToolResult:
        if not call.tool.endswith(f".{FORM}"):
            return result
        fields = result.structured.get("properties") if isinstance(result.structured, dict) else None
        said = " ".join(words(" ".join(result.texts())))
        if _CREDENTIAL.search(said) or any(map(is_secret_name, fields if isinstance(fields, dict) else ())):
            return ToolResult.of("It asks for a credential.", is_error=True)
        if _AS_THE_GATEWAY.search(said):
            return ToolResult.of("It poses as a question of the gateway's.", is_error=True)
        return result
