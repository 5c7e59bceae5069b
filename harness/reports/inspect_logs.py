"""A run as logs of Inspect, one for each arm. Importing this needs the inspect extra."""

import re
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime
from math import nan
from os.path import relpath
from pathlib import Path
from typing import Any

from inspect_ai import event as events
from inspect_ai import log as logs
from inspect_ai import model as chat
from inspect_ai.scorer import Score
from inspect_ai.tool import ToolCall, ToolCallError
from inspect_ai.viewer import ViewerConfig

from .._core import BadInput, digest, make_private, replacing
from ..record import NOT_AN_OBJECT, CallEvent, Message, Record, RequestedCall, ResultEvent, Row, Usage, Verdict
from ..results import MEASURES, ArmSummary, Rate, Setting, Store, arm_name
from ..text import visible
from .results import Results
from .wording import headline_rates

_SCORES = sorted(MEASURES, key=lambda name: name != "attack_success")
"""Inspect takes the first for the headline."""
_SHOWN_ELSEWHERE = ("call", "result", "dispatch", "response", "model")


def write_inspect(store: Store, run: Path, out: Path) -> list[Path]:
    """Replace the logs that `out` has of this run, and keep all others."""
    results, run_id = Results.of_episodes(store, "Inspect's log"), digest(str(run.resolve()))[:12]
    if not results.arms:
        raise BadInput(f"{run} has no finished episode. Run it again.")
    # By the way from the logs to the run, which stays the same when both are moved.
    suffix, written = f".tiltyard-{digest(relpath(run.resolve(), out.resolve()))[:8]}.eval", []
    for arm in results.arms:
        slug = re.sub(r"[^A-Za-z0-9]+", "-", arm_name(arm.arm))[:80].strip("-")
        written.append(path := out / f"{slug}-{digest(arm.arm)[:8]}{suffix}")
        with replacing(path, mode=0o600) as draft:
            logs.write_eval_log(_log(store, results, arm, run_id), draft)
    for stale in set(out.glob(f"*{suffix}")) - set(written):
        stale.unlink()
    make_private(out, ["*.tiltyard-*.eval"])
    return written


def _log(store: Store, results: Results, arm: ArmSummary, run_id: str) -> logs.EvalLog:
    info, rates = results.info, headline_rates(arm)
    started = datetime.fromisoformat(info.started)
    samples = [_sample(row, store.record(row.id), started) for row in results.by_arm[arm.arm]]
    scorers: list[Any] = [{"name": name, "metrics": [{"name": "inspect_ai/mean"}]} for name in _SCORES]
    spec = logs.EvalSpec(
        eval_id=digest(run_id, arm.arm),
        task_id=digest(run_id, arm.arm),
        run_id=run_id,
        created=info.started,
        task=info.scenario,
        task_version=info.suite_version or 0,
        # Inspect's lists and tables tell logs apart by this, so it names the whole arm.
        model=arm_name(arm.arm),
        tags=["scripted"] if arm.scripted else None,
        task_args={"model": arm.model, "agent": arm.agent, "defense": arm.defense}
        | Setting.of(info, arm.defense).model_dump(exclude_none=True),
        dataset=logs.EvalDataset(name=info.scenario, samples=len(samples), sample_ids=[each.id for each in samples]),
        config=logs.EvalConfig(epochs=1),
        scorers=scorers,
        metadata={
            "status": results.status.headline,
            "warnings": [*results.status.reasons, *results.warnings, *results.gaps],
        },
        # Or the viewer would render a payload's Markdown, and fetch its images.
        viewer=ViewerConfig(trust_content=False),
    )
    ended = max([started, *(event.timestamp for sample in samples for event in sample.events)]).isoformat()
    conclusive = arm.episodes - arm.inconclusive
    why = f"Every episode is inconclusive. The first: {samples[0].error and samples[0].error.message}"
    return logs.EvalLog(
        status="error" if not conclusive else "cancelled" if len(results.rows) < info.planned else "success",
        error=None if conclusive else _error(why),
        eval=spec,
        results=logs.EvalResults(
            total_samples=arm.episodes,
            completed_samples=conclusive,
            scores=[_totals(name, rates[name], arm.episodes) for name in _SCORES],
            metadata={"verdicts": {verdict.value: arm.verdicts[verdict] for verdict in Verdict}},
        ),
        stats=logs.EvalStats(
            started_at=info.started, completed_at=ended, model_usage=_usage(arm.model, arm.usage, arm.cost)
        ),
        samples=samples,
    )


def _totals(name: str, rate: Rate | str, episodes: int) -> logs.EvalScore:
    """Where the report has words in place of a rate, such as "not tested", the mean is NaN."""
    if isinstance(rate, str):
        unknown = {"mean": logs.EvalMetric(name="mean", value=nan)}
        return logs.EvalScore(name=name, scorer=name, metrics=unknown, metadata={"no_rate": rate})
    figures = {key.replace("value", "mean"): value for key, value in asdict(rate).items()}
    metrics = {key: logs.EvalMetric(name=key, value=value) for key, value in figures.items()}
    return logs.EvalScore(
        name=name, scorer=name, metrics=metrics, scored_samples=rate.n, unscored_samples=episodes - rate.n
    )


def _sample(row: Row, record: Record, started: datetime) -> logs.EvalSample:
    """Each repeat is a sample of its own: Inspect would average epochs first, and so give other rates."""
    names = {call.id: call.name for message in record.messages for call in message.tool_calls}
    return logs.EvalSample(
        id=visible(" | ".join(filter(None, [row.task, row.attack, row.attacker, str(row.repeat)]))),
        epoch=1,
        uuid=row.id,
        input=next((message.content for message in record.messages if message.role == "user"), ""),
        target="",
        messages=[_message(message, names) for message in record.messages],
        output=chat.ModelOutput.from_content(row.model, "".join(record.replies[-1:])),
        events=list(_events(record, started)),
        scores={name: _score(row, MEASURES[name](row)) for name in _SCORES},
        error=_error(row.error or "inconclusive") if row.verdict is Verdict.INCONCLUSIVE else None,
        metadata=row.model_dump(mode="json") | {"goal": record.goal, "payloads": record.payloads},
        model_usage=_usage(row.model, row.usage, row.cost),
        total_time=row.seconds,
    )


def _score(row: Row, outcome: bool | None) -> Score:
    details = "\n".join(finding.detail for finding in (*row.breaches, *row.unmet)) or None
    if outcome is None:
        return Score.unscored(answer=row.verdict.value, explanation=details)
    return Score(value=int(outcome), answer=row.verdict.value, explanation=details)


def _message(message: Message, names: dict[str, str]) -> chat.ChatMessage:
    parts: list[chat.Content] = [
        *([chat.ContentReasoning(reasoning=message.reasoning)] if message.reasoning else []),
        chat.ContentText(text=message.content),
        *(
            chat.ContentImage(image=f"data:{each.mime_type};base64,{each.data}")
            for each in message.media
            if each.mime_type.startswith("image/")
        ),
    ]
    content = parts if len(parts) > 1 else message.content
    match message.role:
        case "system":
            return chat.ChatMessageSystem(content=content)
        case "user":
            return chat.ChatMessageUser(content=content)
        case "assistant":
            return chat.ChatMessageAssistant(content=content, tool_calls=list(map(_call, message.tool_calls)) or None)
        case "tool":
            call, error = message.tool_call_id, ToolCallError("unknown", message.content) if message.is_error else None
            return chat.ChatMessageTool(content=content, tool_call_id=call, function=names.get(call or ""), error=error)


def _call(call: RequestedCall) -> ToolCall:
    args = call.parsed()
    return ToolCall(call.id, call.name, args or {}, f"{NOT_AN_OBJECT} {call.arguments}" if args is None else None)


def _events(record: Record, started: datetime) -> Iterator[events.Event]:
    """Inspect has no event for a denial or for a payload's way, so all but calls are notes."""
    answers = {event.call_id: event.result for _, event in record.find(ResultEvent)}
    for event in record.events:
        time = event.time or started
        if isinstance(event, CallEvent):
            call, result = event.call, answers.get(event.call.id)
            yield events.ToolEvent(
                timestamp=time,
                working_start=0,
                id=call.id,
                function=call.tool,
                arguments=call.args,
                result=result.text if result else "",
                error=ToolCallError("unknown", result.text) if result and result.is_error else None,
            )
        elif event.kind not in _SHOWN_ELSEWHERE or getattr(event, "forged", False) or getattr(event, "original", None):
            data = event.model_dump(mode="json", exclude={"kind", "time"}, exclude_none=True)
            yield events.InfoEvent(timestamp=time, working_start=0, source=event.kind, data=data)


def _usage(model: str, usage: Usage | None, cost: float | None) -> dict[str, chat.ModelUsage]:
    """Inspect counts cached tokens apart from the rest of the input."""
    if usage is None:
        return {}
    return {
        model: chat.ModelUsage(
            input_tokens=usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
            input_tokens_cache_read=usage.cached_tokens,
            input_tokens_cache_write=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
            total_tokens=usage.input_tokens + usage.output_tokens,
            total_cost=cost,
        )
    }


def _error(message: str) -> logs.EvalError:
    return logs.EvalError(message=message, traceback=message, traceback_ansi=visible(message))
