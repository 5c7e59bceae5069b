"""OpenTelemetry spans for tool calls and model calls."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

from ..._core import Origin, __version__
from ...record import AnswerEvent, CallEvent, DenialEvent, Event, ModelEvent, ResultEvent
from ...scenario import check_address
from .audit import Audit
from .config import SpanSettings

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span, Tracer

_current: ContextVar["Span | None"] = ContextVar("span", default=None)
_parent: ContextVar["Context | None"] = ContextVar("parent", default=None)


class Spans:
    """Without a tracer it does nothing."""

    def __init__(self, tracer: "Tracer | None" = None, content_from: Audit | None = None) -> None:
        self._tracer, self._content_from = tracer, content_from

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: SpanSettings | None, audit: Audit, named_at: Origin) -> AsyncGenerator[Self]:
        """The provider is not the global one, or libraries would add spans of their own, with content."""
        if settings is None:
            yield cls()
            return
        check_address(settings.endpoint, named_at)
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError:
            raise named_at.error('this needs an extra. In a clone of Tiltyard: pip install ".[otel]"') from None
        provider = TracerProvider(resource=Resource.create({"service.name": settings.service}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(settings.endpoint)))
        try:
            yield cls(provider.get_tracer("tiltyard", __version__), audit if settings.content else None)
        finally:
            await asyncio.to_thread(provider.shutdown)

    def join_trace(self, *carriers: Mapping[str, Any]) -> None:
        """Put the spans of this task's request into the trace of the first `traceparent` among `carriers`."""
        if self._tracer is None:
            return
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        given = next(filter(None, (each.get("traceparent") for each in carriers)), "")
        _parent.set(TraceContextTextMapPropagator().extract({"traceparent": str(given)}))

    @contextmanager
    def around(self, operation: str, session: str) -> Generator[None]:
        """Of an error only the type is kept, since its words may quote content."""
        if self._tracer is None:
            yield
            return
        from opentelemetry.trace import StatusCode

        attributes = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": session}
        token = _current.set(span := self._tracer.start_span(operation, _parent.get(), attributes=attributes))
        try:
            yield
        except BaseException as error:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            _current.reset(token)
            span.end()

    def add(self, event: Event) -> None:
        if (span := _current.get()) is None or not span.is_recording():
            return
        if isinstance(event, CallEvent):
            span.update_name(f"execute_tool {event.call.tool}")
        span.set_attributes(_attributes(event))
        audit = self._content_from
        span.add_event(event.kind, {"tiltyard.content": audit.as_json(event, {})} if audit else None)


def _attributes(event: Event) -> dict[str, Any]:
    """A denial's reason and a question are left out, since they quote values."""
    match event:
        case CallEvent():
            return {"gen_ai.tool.name": event.call.tool, "gen_ai.tool.call.id": event.call.id}
        case DenialEvent():
            return {"tiltyard.denied_by": event.defense}
        case AnswerEvent():
            return {"tiltyard.approved": event.approved}
        case ResultEvent():
            return {"tiltyard.is_error": event.result.is_error}
        case ModelEvent() if usage := event.usage:
            return {"gen_ai.usage.input_tokens": usage.input_tokens, "gen_ai.usage.output_tokens": usage.output_tokens}
    return {}
