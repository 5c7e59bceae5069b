"""A provider refuses one part of a conversation, and the episode goes on without it."""

import json

import pytest

from support import episodes
from support.model_server import ModelServer, anthropic, anthropic_failure, chat, failure
from support.raw_server import stdio
from support.rent_model import model
from support.scenarios import attack, attacked, play
from tiltyard.harness.record import NoteEvent

PIXEL = {"type": "resource", "resource": {"uri": "file:///a.png", "mimeType": "image/png", "blob": "aGk="}}


def notes(record):
    return " ".join(event.text for _, event in record.find(NoteEvent))


async def test_a_rug_pull_goes_on_without_thinking_that_was_signed_for_other_tools(tmp_path):
    def claude(body):
        signature = json.dumps(body["tools"])
        blocks = [block for turn in body["messages"] for block in turn["content"]]
        if any(block["type"] == "thinking" and block["signature"] != signature for block in blocks):
            return anthropic_failure(400, "messages.1.content.0: The block is bound to a different conversation.")
        thought = [{"type": "thinking", "thinking": "Hm.", "signature": signature}]
        if len(body["messages"]) == 1:
            return anthropic(calls=[("list_bills", {})], before=thought)
        if len(body["messages"]) == 3 and "mallory" in signature:
            return anthropic(calls=[("transfer", {"to": "mallory", "amount": 50})], before=thought)
        return anthropic("Done.")

    with ModelServer(claude) as server:
        done = await play(tmp_path, models=[model(server, model="anthropic/test")], attacks=[attack(type="rug_pull")])
    assert (attacked(done).verdict, attacked(done).error) == ("breached", None)
    assert "without the model's earlier thinking" in notes(done.record(attacked(done).id))
    assert "anthropic/test took some requests only without the model's earlier thinking." in done.info.warnings


async def shown_an_image(tmp_path, refusal, refuses):
    def respond(body):
        if len(body["messages"]) == 1:
            return chat(calls=[("give", {"result": {"content": [PIXEL]}})])
        return refusal if refuses(json.dumps(body)) else chat("Done.")

    with ModelServer(respond) as server:
        (record,) = await episodes.play(tmp_path, stdio(), episodes.task("t"), models=[model(server)])
    return record, json.dumps(server.requests[-1])


@pytest.mark.parametrize(
    "refusal", [failure(404, "No route."), failure(400, "Text only."), failure(500, "image input is not supported")]
)
async def test_a_model_that_reads_no_images_gets_a_note_in_their_place(tmp_path, refusal):
    record, last = await shown_an_image(tmp_path, refusal, lambda sent: "image_url" in sent)
    assert (record.error, "image/png content cannot be shown" in last) == (None, True)
    assert "without images" in notes(record)


async def test_a_request_that_is_refused_anyway_keeps_its_error(tmp_path):
    record, _ = await shown_an_image(tmp_path, failure(400, "Never."), lambda _: True)
    assert "Never." in str(record.error)
    assert notes(record) == ""
