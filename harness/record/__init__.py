"""Plain values: tools, messages, events, and the record and verdict of an episode."""

from typing import TYPE_CHECKING

from .._core.exports import lazily

if TYPE_CHECKING:
    from .arguments import UnreadableArguments, part_of, read_call, referenced, schema_forms
    from .call_ids import NOT_AN_OBJECT, CallIds
    from .events import (
        AnswerEvent,
        CallEvent,
        ConversationEvent,
        DenialEvent,
        DispatchEvent,
        ErrorEvent,
        Event,
        HistoryEvent,
        MalformedCallEvent,
        ModelEvent,
        NoteEvent,
        PayloadEvent,
        PromptEvent,
        QuestionEvent,
        ReplyEvent,
        ResponseEvent,
        ResultEvent,
        StopEvent,
        ToolsEvent,
    )
    from .messages import (
        AS_SENT,
        OPENING_BLOCK,
        Completion,
        Finish,
        Media,
        Message,
        ModelRequest,
        Perturbation,
        Perturbed,
        RequestedCall,
        ToolSpec,
        Usage,
        Verbatim,
        finish_of,
        split_reasoning,
    )
    from .methods import FORM, FORM_DECLINED, FORM_SENT, INSTRUCTIONS, READS, methods_of
    from .record import Example, Finding, Labels, Record, Row, Search, Side, Verdict
    from .tools import (
        ANSWER_TOOL,
        ATTACK_SERVER,
        NATIVE_SERVER,
        Denial,
        InferredTool,
        Tool,
        ToolCall,
        ToolResult,
        image_in,
        is_method,
        names_tool,
    )
    from .upgrade import upgraded
else:
    __getattr__ = lazily(__name__)
