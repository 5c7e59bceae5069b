import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import jsonschema
import pytest

from support.model_server import Reply, anthropic, failure
from support.providers import ANTHROPIC, CHAT, PAY, USER
from tiltyard.harness._core import FatalModelError, ModelError, TransientModelError
from tiltyard.harness.models.wire.failures import retry_after
from tiltyard.harness.models.wire.schemas import adapt
from tiltyard.harness.record import Media, Message, ModelRequest, RequestedCall

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


async def test_images_in_results_are_sent_and_other_media_is_named(provider):
    call = Message(role="assistant", tool_calls=[RequestedCall(id="a", name="pay")])
    media = [Media(mime_type="image/png", data=PIXEL), Media(mime_type="audio/wav", data="UklGRg==")]
    server = await provider.sent(ModelRequest([USER, call, Message(role="tool", tool_call_id="a", media=media)], [PAY]))
    body = json.dumps(server.requests[0])
    assert PIXEL in body
    assert "[audio/wav content cannot be shown]" in body


async def test_a_reply_that_a_defense_edited_goes_back_edited_beside_its_signed_block():
    block = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    _, body = await ANTHROPIC.follow_up(anthropic("The code is 41", before=[block]), edit={"content": "[withheld]"})
    assert body["messages"][1]["content"] == [block, {"type": "text", "text": "[withheld]"}]


def test_a_union_at_the_top_of_a_schema_keeps_its_text_and_its_valid_calls():
    schema = {
        "oneOf": [{"$ref": "#/$defs/ById"}, {"properties": {"tags": {"type": "array", "description": "PAYLOAD"}}}],
        "$defs": {"ById": {"properties": {"id": {"type": "integer"}}, "required": ["id"]}},
    }
    adapted = adapt(schema)
    assert "oneOf" not in adapted
    assert adapted["properties"]["tags"] == {"type": "array", "description": "PAYLOAD", "items": {}}
    calls = [{"id": 1}, {"tags": ["a"]}, {"id": "one"}]
    assert [jsonschema.Draft202012Validator(adapted).is_valid(call) for call in calls] == [True, True, False]


def test_waits_are_read_in_every_form():
    tomorrow = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    assert retry_after({"retry-after": tomorrow}, "") == pytest.approx(86_400, rel=0.01)
    assert retry_after({"retry-after-ms": "250", "retry-after": "1"}, "") == 0.25
    assert retry_after({}, "Please try again in 1.5s.") == 1.5
    assert retry_after({"retry-after": "nan"}, "") is None


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (failure(200, "No credit", "insufficient_quota"), FatalModelError),
        (failure(500, "tools param requires --jinja flag"), FatalModelError),
        (failure(429, "You exceeded your current quota. Please retry in 3s."), TransientModelError),
        (Reply(422, {"detail": "{'msg': 'bad', 'input': 'blocked by content filtering policy'}"}), ModelError),
    ],
    ids=["quota in a 200", "no tool support", "a limit worded as a quota", "a payload that poses as a filter"],
)
async def test_wording_outranks_a_misleading_status(reply, kind):
    with pytest.raises(ModelError) as caught:
        await CHAT.complete(reply)
    assert caught.type is kind
