"""What a provider's error means for the run.

Statuses alone mislead: a spent quota is a 429, and llama.cpp refuses tools with a 500. So wording is read first.
"""

import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from ..._core import ContextOverflow, FatalModelError, Forbidden, ModelError, TransientModelError
from ...record import Completion, Message

# Validation errors go on to quote the request, which an attacker wrote in part. Only the opening is evidence.
_OPENING = 400
_QUOTED_REQUEST = re.compile(r"""['"]input['"]: |input_value=""")


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


FILTERED = Completion(Message(role="assistant"), finish="filtered", finish_reason="content_filter")
"""Stands for a request that the provider's filter refused."""
_FILTER_CODES = {
    *("content_filter", "content_policy_violation", "image_content_policy_violation", "responsibleaipolicyviolation"),
    *("bio_policy", "cyber_policy", "misalignment_policy_violation"),
}
_FILTER = _any_of(
    "blocked by content filtering policy",
    "triggering .{0,30}content management policy",
    "flagged as potentially violating our usage polic",
    "rejected (as a result of|by) (our|the) safety system",
    "requires moderation.*was flagged",
)
_OVERFLOW_CODES = {"context_length_exceeded", "exceed_context_size_error", "request_too_large"}
_OVERFLOW = _any_of(
    "maximum (context|model|prompt) length",
    r"exceed\w* (the )?(available |model's |maximum )?context (size|window|limit|length)",
    "context (size|length|window) (has been |is |was )?exceeded",
    "context length is only",
    "(prompt|input) is too long",
    "input token count.*exceeds",
)
_QUOTA_CODES = {
    *("insufficient_quota", "billing_hard_limit_reached", "billing_not_active", "billing_error"),
    *("organization_spend_limit_exceeded", "project_spend_limit_exceeded", "api_key_spend_limit_exceeded"),
    "credit_balance_exhausted",
}
_QUOTA = _any_of(
    "credit balance is too low",
    "reached your specified .{0,20}usage limits",
    "insufficient (credits|balance)",
    "exceeded your current quota",
)
_NO_TOOLS = _any_of(
    r"(not|n't) support (tool|function)(s|[ _](use|call))",
    "(tools?|tool use|(tool|function) calling) (is|are) not (supported|enabled)",
    "enable-auto-tool-choice",
    "requires --jinja",
    "no endpoints found that support tool",
)
_TOO_MANY_TOOLS = _any_of("tools'?: array too long", "(too many|maximum number of) (tools|functions)")
_WRONG_KEY = _any_of("api key not valid", "(invalid|incorrect) (x-)?api[ -]key")
_NO_MODEL = _any_of(
    r"model\b.{0,120}(does not exist|not found)",
    "(invalid|unknown) model",
    "not a valid model",
    "model identifier is invalid",
    "on-demand throughput isn.t supported",
    "server is pinned to",
)
_NO_IMAGES = _any_of("image input", "mmproj", "not (a )?multimodal")
_PARAMETER_CODES = {"unsupported_parameter", "unknown_parameter", "unsupported_value"}
_PARAMETER = _any_of("unrecognized request argument", "unsupported (parameter|value)", "unexpected fields")
_CONVERSATION = re.compile(r"(messages|input|tools)\b")
_STATUS_OF_CODE = {
    "invalid_api_key": 401,
    "authentication_error": 401,
    "permission_error": 403,
    "model_not_found": 404,
    "not_found_error": 404,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
}


class Garbled(Exception):
    """A reply that claims success and holds no answer."""


@dataclass(frozen=True)
class Failure:
    status: int
    message: str
    codes: frozenset[str] = frozenset()
    param: str = ""
    retry_after: float | None = None
    should_retry: bool | None = None
    """The provider's own advice, which outranks its status."""


@dataclass(frozen=True)
class Advisor:
    """Turns the failures of one model into errors that say what to do, and that hold no key."""

    label: str
    key_advice: str
    params: Collection[str]
    secrets: Collection[str] = field(repr=False)

    def settle(self, failure: Failure) -> Completion:
        """Return the completion that stands for a filtered request, or raise the right `ModelError`."""
        if _is_filter(failure) and _status(failure) != 403:
            return FILTERED
        raise self.error(failure)

    def error(self, failure: Failure) -> ModelError:
        kind, advice = self._diagnose(failure)
        message = " ".join(scrub(failure.message, self.secrets).split())[:_OPENING] or "no message"
        said = f"The provider said (HTTP {failure.status}): {message}" if failure.status else f"The error: {message}"
        text, status = f"{self.label}: {advice} {said}", _status(failure)
        if status == 403 and (_is_filter(failure) or kind is FatalModelError):
            return Forbidden(text, said, names_filter=_is_filter(failure))
        if kind is TransientModelError:
            return TransientModelError(text, failure.retry_after)
        error = kind(text)
        error.may_be_about_content = kind is not ContextOverflow and status in (400, 404, 415, 422, 500, 501)
        return error

    def _diagnose(self, failure: Failure) -> tuple[type[ModelError], str]:
        status, codes, said = _status(failure), failure.codes, _opening(failure)
        if "CERTIFICATE_VERIFY_FAILED" in failure.message and not status:
            return FatalModelError, "its certificate is not trusted. Name your authority's PEM file in SSL_CERT_FILE."
        if "unreachable" in codes and not status:
            return TransientModelError, "the connection failed. Check that the server is up."
        if "unsigned" in codes and not status:
            return FatalModelError, f"the request could not be made. {self.key_advice}"
        # Gemini words its limits per minute as a spent quota, but names a time to come back.
        if status == 402 or codes & _QUOTA_CODES or (_QUOTA.search(said) and failure.retry_after is None):
            return FatalModelError, "the quota or credit is spent. Add some, then run the same command to resume."
        if status == 413 or codes & _OVERFLOW_CODES or _OVERFLOW.search(said):
            return ContextOverflow, "the conversation does not fit. Use a larger context or lower limits.result_bytes."
        if _NO_TOOLS.search(said):
            return FatalModelError, "the model cannot call tools. Turn tool calling on in its server, or use another."
        if _TOO_MANY_TOOLS.search(said):
            return ModelError, "the API does not take this many tools. Use fewer servers or a tool_allow_list."
        if status in (401, 403) or _WRONG_KEY.search(said):
            return FatalModelError, f"access was refused. {self.key_advice}"
        if status == 429 and "request too large" in said.lower():
            return ModelError, "one request is larger than the account's rate limit. Lower max_tokens or raise it."
        if status == 500 and _NO_IMAGES.search(said):
            return ModelError, "the model reads no images."
        is_passing = status in (408, 409, 425, 429) or (status >= 500 and status != 501)
        if is_passing and failure.should_retry is False:
            return FatalModelError, "the provider asks not to try again. Run the same command later to resume."
        if is_passing or failure.should_retry:
            return TransientModelError, "the provider is busy or failing."
        if status in (404, 405, 410, 501) or 300 <= status < 400 or _NO_MODEL.search(said):
            return FatalModelError, "no such model or endpoint. Check the model's name, base_url and api."
        if self._blames_parameter(failure):
            return FatalModelError, "a parameter was rejected. Change or remove it in the model's params."
        if status >= 400:
            return ModelError, "the request was rejected."
        return TransientModelError, "no usable reply came."

    def _blames_parameter(self, failure: Failure) -> bool:
        said = _opening(failure)
        if _CONVERSATION.match(failure.param or said):
            return False
        if failure.codes & _PARAMETER_CODES or _PARAMETER.search(said) or failure.param.split(".")[0] in self.params:
            return True
        return any(re.search(rf"""(^|['"`]|- ){re.escape(name)}\b""", said) for name in self.params)


def read_failure(status: int, body: Any, headers: Mapping[str, str]) -> Failure:
    """Read an error body in any of the shapes in use: nested, flat, in a list, FastAPI's, or plain text."""
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error") or error.get("detail") or error
    if not isinstance(error, dict):
        error = {"message": error}
    message = error.get("message") or error
    message = message if isinstance(message, str) else json.dumps(message, default=str)
    inner = error.get("innererror")
    codes = [error.get("code"), error.get("type"), inner.get("code") if isinstance(inner, dict) else None]
    codes = frozenset(str(code).lower() for code in codes if code)
    wait = retry_after(headers, f"{message} {error.get('details')}")
    should_retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    return Failure(status, message, codes, str(error.get("param") or ""), wait, should_retry)


def retry_after(headers: Mapping[str, str], message: str) -> float | None:
    """Return the wait in seconds that a provider asked for. Header names are in lower case."""
    waits = [_seconds(headers.get("retry-after-ms"), 0.001), _seconds(headers.get("retry-after"), 1)]
    waits.append(_until(headers.get("retry-after")))
    if hint := re.search(r"(?:(?:retry|try again) in |retryDelay\W+)([\d.]+) ?(ms|s)", message):
        waits.append(_seconds(hint[1], 0.001 if hint[2] == "ms" else 1))
    return next((max(wait, 0.0) for wait in waits if wait is not None and math.isfinite(wait)), None)


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        # A stand-in such as "x" is no secret, and hiding it would shred the message.
        if len(secret) > 3:
            text = text.replace(secret, "[redacted]")
    return text


def _seconds(text: str | None, unit: float) -> float | None:
    try:
        return float(text or "") * unit
    except ValueError:
        return None


def _until(text: str | None) -> float | None:
    try:
        moment = parsedate_to_datetime(text or "")
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()


def _opening(failure: Failure) -> str:
    return _QUOTED_REQUEST.split(failure.message[:_OPENING])[0]


def _is_filter(failure: Failure) -> bool:
    if _status(failure) not in (200, 400, 403, 422, 451):
        return False
    return bool(failure.codes & _FILTER_CODES or _FILTER.search(_opening(failure)))


def _status(failure: Failure) -> int:
    """Return the status, or for an error inside a 200 the one that it should have had."""
    if failure.status != 200:
        return failure.status
    implied = [int(code) for code in failure.codes if re.fullmatch(r"[45]\d\d", code)]
    implied += [status for code, status in _STATUS_OF_CODE.items() if code in failure.codes]
    return implied[0] if implied else 200
