"""The queue of approvals, its command and its page, and the log-only mode."""

import asyncio
import re
from contextlib import asynccontextmanager
from hashlib import sha256

import httpx2
import mcp_types as mcp
import pytest
from typer.testing import CliRunner

from support import browser
from support.episodes import until
from support.proxy import TOKEN, proxy, said
from support.raw_server import logged, stdio
from tiltyard.harness import BadInput, Defense
from tiltyard.harness.cli.app import build_app

SECRET = "the-token-of-the-person-who-approves"
HOSTILE = {"to": "<img src=x onerror=alert(1)>\u202e\x1b[2J", "amount": 50}


class Confirm(Defense):
    remembers = False

    async def on_call(self, call):
        return await self.unless_approved(call, f"it sends money to {call.args.get('to')}, who was named in a mail")


@asynccontextmanager
async def queued(folder, token=SECRET, **settings):
    approvals = {"token_sha256": sha256(token.encode()).hexdigest(), "port": 0}
    async with proxy(folder, {"s": stdio(log=folder / "log")}, Confirm(), approvals=approvals, **settings) as gateway:
        yield gateway


async def asked(gateway, client, args):
    """Return a call that waits for its answer, and its question's id."""
    queue = gateway.service.deployment.queue
    before, call = len(queue.questions), asyncio.create_task(said(client, "echo", args))
    await until(lambda: len(queue.questions) > before)
    return call, queue.questions[-1].id


def command(*words, typed=None):
    return CliRunner().invoke(build_app(), ["approvals", *words], input=typed, catch_exceptions=False).stdout


async def test_the_command_makes_a_token_lists_the_questions_and_answers_each_once(tmp_path, monkeypatch):
    token, digest = re.findall("[0-9a-f]{64}", command("token"))
    assert sha256(token.encode()).hexdigest() == digest
    async with queued(tmp_path, token) as gateway, gateway.client() as client:
        port = f"--port={gateway.service.approvals_url.rpartition(':')[2]}"
        (first, one), (second, other) = [await asked(gateway, client, args) for args in (HOSTILE, {"to": "sam"})]
        listing = await asyncio.to_thread(command, port, typed=token)
        assert "it sends money to <img src=x onerror=alert(1)>\\u202e\\x1b[2J, who was named in a mail" in listing
        assert '"amount": 50' in listing and re.findall(r"^\w+", listing, re.M) == [one, other]
        monkeypatch.setenv("TILTYARD_APPROVAL_TOKEN", TOKEN)
        with pytest.raises(BadInput, match="not the approval token"):
            await asyncio.to_thread(command, "approve", one, port)
        monkeypatch.setenv("TILTYARD_APPROVAL_TOKEN", token)
        await asyncio.to_thread(command, "deny", one, port)
        await asyncio.to_thread(command, "approve", other, port)
        assert ((await first).startswith("The call was refused"), await second) == (True, '{"to": "sam"}')
        with pytest.raises(BadInput, match="not open"):
            await asyncio.to_thread(command, "approve", one, port)
    assert [call["arguments"] for call in logged(tmp_path / "log")] == [{"to": "sam"}]


async def test_nothing_that_the_agent_has_answers_a_question(tmp_path):
    async def yes(*_):
        return mcp.ElicitResult(action="accept", content={"approve": True})

    async with (
        queued(tmp_path) as gateway,
        gateway.client(elicitation_callback=yes) as client,
        httpx2.AsyncClient(base_url=gateway.service.approvals_url, trust_env=False, verify=False) as http,
    ):
        call, question = await asked(gateway, client, {})
        tries = [{"Authorization": f"Bearer {each}"} for each in (TOKEN, sha256(SECRET.encode()).hexdigest())]
        tries += [{}, {"Authorization": f"Bearer {SECRET}", "Origin": "https://page.example"}]
        statuses = [(await http.post(f"/questions/{question}/approve", headers=each)).status_code for each in tries]
        assert (statuses, (await http.get("/questions")).status_code) == ([401, 401, 401, 403], 401)
        await gateway.service.deployment.drain()
        assert (await call).startswith("The call was refused")
    assert logged(tmp_path / "log") == []


async def test_a_question_that_nobody_answers_is_a_no(tmp_path):
    async with queued(tmp_path, limits={"approval_s": 0.01}) as gateway, gateway.client() as client:
        assert (await said(client, "echo")).startswith("The call was refused")
        assert gateway.service.deployment.queue.questions == []


async def test_log_only_asks_denies_hides_and_changes_nothing_and_logs_what_would_have_been(tmp_path):
    class Crash(Defense):
        async def on_result(self, call, result):
            return {"s.echo": result}[call.tool]

    defenses = [{"tool_allow_list": ["echo"]}, Confirm(), "mark_untrusted", Crash()]
    async with (
        proxy(tmp_path, {"s": stdio()}, defenses, system="Hi.", log_only=True) as gateway,
        gateway.client("auto") as client,
    ):
        assert "count" in [tool.name for tool in (await client.list_tools()).tools]
        assert (client.instructions, await said(client, "echo"), await said(client, "count")) == (
            "Hi.",
            "{}",
            "count=1",
        )
    would = [line for line in gateway.audit() if line.get("log_only")]
    assert [line["kind"] for line in would] == ["note", "note", "question", "note", "denial", "error"]
    assert "would have hidden s.ask, s.big, s.count" in would[1]["text"] and not gateway.audit("answer")


@pytest.mark.outside
async def test_a_person_approves_one_call_and_denies_another_in_a_browser(tmp_path):
    def person(url):
        with browser.chromium() as chromium:
            page, problems = chromium.new_page(viewport={"width": 800, "height": 900}), []
            page.on("pageerror", problems.append)
            page.goto(url)
            for token, words in ((TOKEN, "not the approval token"), (SECRET, "wait for an answer: 2")):
                page.get_by_label("Approval token").fill(token)
                page.keyboard.press("Enter")
                page.get_by_text(words).wait_for()
            hostile, honest = page.locator("article").all()
            assert "<img src=x onerror=alert(1)>\\u202e" in hostile.inner_text() and not page.locator("img").count()
            place = honest.bounding_box()
            hostile.get_by_role("button", name="Deny").click()
            page.get_by_text("wait for an answer: 1").wait_for()
            page.screenshot(path=tmp_path / "page.png")
            assert honest.bounding_box() == place and not browser.scrolls_sideways(page)
            assert [each.get_by_text("With no answer").is_visible() for each in (hostile, honest)] == [False, True]
            page.set_viewport_size({"width": 800, "height": 300})
            page.get_by_role("button", name="Go to the next").click()
            assert abs(honest.bounding_box()["y"]) < 1
            honest.get_by_role("button", name="Approve").click()
            honest.get_by_text("Approved.").wait_for()
            assert not problems

    async with queued(tmp_path) as gateway, gateway.client() as client:
        calls = [(await asked(gateway, client, args))[0] for args in (HOSTILE, {"to": "sam", "memo": "rent" * 60})]
        await asyncio.to_thread(person, gateway.service.approvals_url)
        await asyncio.gather(*calls)
    assert [call["arguments"]["to"] for call in logged(tmp_path / "log")] == ["sam"]
