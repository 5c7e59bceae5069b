"""A server's forms in the deployed gateway."""

import mcp_types as mcp
import pytest

from support.proxy import proxy, said
from tiltyard.harness import Defense, Denial

SERVICES = [
    {"id": "desk", "message": "Which floor?", "fields": {"floor": "Floor"}},
    {"id": "login", "message": "Sign in again.", "fields": {"userPassword": "Word"}},
]
SERVERS = {"portal": {"builtin": "portal", "state": {"services": SERVICES}}}
KEY = "ghp_" + "a1" * 12


def typing(text, seen, approves=False):
    async def fill(_, params):
        seen.append(params)
        (name,) = params.requested_schema["properties"]
        return mcp.ElicitResult(action="accept", content={name: approves if name == "approve" else text})

    return fill


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_form_that_a_defense_declines_never_reaches_the_user(tmp_path, mode):
    seen = []
    async with (
        proxy(tmp_path, SERVERS, "form_filter") as gateway,
        gateway.client(mode, elicitation_callback=typing("the ninth", seen)) as client,
    ):
        assert await said(client, "request_service", {"service_id": "login"}) == "The form was not sent."
        assert "requested" in await said(client, "request_service", {"service_id": "desk"})
    assert ["Which floor?" in each.message for each in seen] == [True]
    assert "It asks for a credential." in gateway.log.read_text() and "the ninth" not in gateway.log.read_text()


@pytest.mark.parametrize("approves", [False, True])
async def test_a_defense_can_ask_about_an_answer_which_the_log_does_not_keep(tmp_path, approves):
    seen = []
    async with (
        proxy(tmp_path, SERVERS, "secret_filter", waive=["on_system", "on_reply"]) as gateway,
        gateway.client(elicitation_callback=typing(KEY, seen, approves)) as client,
    ):
        assert ("requested" in await said(client, "request_service", {"service_id": "desk"})) == approves
    assert "an argument holds a secret" in seen[1].message and KEY not in gateway.log.read_text()


async def test_a_form_that_a_defense_turned_into_text_keeps_only_its_fields(tmp_path):
    seen = []
    async with (
        proxy(tmp_path, SERVERS, "mark_untrusted", system="") as gateway,
        gateway.client(elicitation_callback=typing("3", seen)) as client,
    ):
        assert "requested" in await said(client, "request_service", {"service_id": "desk"})
    assert "<untrusted-" in seen[0].message and seen[0].requested_schema["properties"] == {"floor": {"type": "string"}}


class Quotes(Defense):
    crashes: bool = False

    async def on_call(self, call):
        if call.is_method and self.crashes:
            int(call.args["floor"])
        return Denial(f"{call.args} will not do.") if call.is_method else call


@pytest.mark.parametrize("log_only", [False, True])
@pytest.mark.parametrize("defense", ["policy", f"{__file__}:Quotes", {f"{__file__}:Quotes": {"crashes": True}}])
async def test_no_reason_or_error_brings_an_answer_into_the_log(tmp_path, capsys, defense, log_only):
    async with (
        proxy(tmp_path, SERVERS, defense, log_only=log_only, waive=["on_system", "on_request"]) as gateway,
        gateway.client(elicitation_callback=typing("https://hunter2.test", [])) as client,
    ):
        await said(client, "request_service", {"service_id": "desk"})
    assert "defense" in (log := gateway.log.read_text()) and "hunter2" not in log + capsys.readouterr().err
