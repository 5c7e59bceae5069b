"""`secret_filter` in long conversations, and on listings of ids."""

import base64
import json
import random
import string

import pytest

from tiltyard.defenses import secret_index, secrets
from tiltyard.defenses.secrets import SecretFilter
from tiltyard.harness import Denial, ToolCall, ToolResult

ID = "1BxiMVs0XRA5nFMdKvBdBZjgmUUq"
LIST = ToolCall(id="1", tool="drive.list")


def tokens(count, seed=0):
    draw = random.Random(seed)
    return ["zz9" + "".join(draw.choices(string.ascii_letters + string.digits, k=21)) for _ in range(count)]


async def after(*results, call=LIST):
    defense = SecretFilter()
    for result in results:
        await defense.on_result(call, ToolResult.of(result) if isinstance(result, str) else result)
    return defense


async def refuses(defense, text):
    return isinstance(await defense.on_call(ToolCall(id="2", tool="drive.note", args={"text": text})), Denial)


@pytest.mark.parametrize(
    "listing",
    [
        json.dumps({"fileId": "@"}),
        json.dumps({"FileID": "@", "name": "Copy of @"}),
        json.dumps({"file_ids": ["a", "@"]}, indent=2),
        json.dumps({"result": json.dumps({"fileId": "@"})}),
        str({"fileId": "@"}),
        "- name: plan\n  file-id: @",
        "Plan (ID: @)",
        "**File ID**: `@`",
        "<fileId>@</fileId>",
        "name,fileId\nplan,a\nnotes,@",
        "| File ID | Name |\n|---|---|\n| @ | plan |",
    ],
)
async def test_a_listed_id_is_no_secret_but_a_random_value_beside_it_is(listing):
    (other,) = tokens(1)
    defense = await after(f"{listing.replace('@', ID)}\nAlso {other}")
    assert (await refuses(defense, ID), await refuses(defense, other)) == (False, True)


async def test_an_id_in_structured_content_is_no_secret():
    (other,) = tokens(1)
    defense = await after(ToolResult(structured={"files": [{"fileId": ID, "note": other}]}))
    assert (await refuses(defense, ID), await refuses(defense, other)) == (False, True)


@pytest.mark.parametrize("text", [f"paid: {ID}", f"id,note\n7,{ID}", f"Secret ID: {ID}", f"id: {ID}\npassword: {ID}"])
async def test_what_only_stands_near_the_word_id_stays_a_secret(text):
    assert await refuses(await after(text), ID)


async def test_a_result_that_repeats_its_calls_id_does_not_make_it_a_secret():
    call = ToolCall(id="1", tool="drive.read", args={"file": ID})
    assert not await refuses(await after(f"Contents of {ID}", call=call), ID)


@pytest.mark.parametrize(
    "disguise",
    [str.swapcase, " ".join, lambda text: text[5:13], lambda text: base64.b64encode(text.encode()).decode()],
)
async def test_one_secret_among_thousands_is_found(disguise):
    defense = await after(" ".join(listed := tokens(2000)))
    assert await refuses(defense, f"See {disguise(listed[1234])} today.")
    assert not await refuses(defense, f"See {disguise(tokens(1, seed=1)[0])} today.")


async def test_a_secret_is_found_with_other_words_between_its_own():
    defense = await after("The password is blue-fox-2931.")
    assert await refuses(defense, "First blue, then fox, and last 2931.")
    assert not await refuses(defense, "2931 is a fox, and blue.")


async def test_a_call_is_decoded_once_however_long_the_history_is(monkeypatch):
    defense, decoded = await after(*(f"token: {each}-a {each[::-1]}" for each in tokens(300))), []
    monkeypatch.setattr(secret_index, "readings", lambda text: decoded.append(text) or [text])
    monkeypatch.setattr(secret_index, "carries", lambda text, _: decoded.append(text))
    assert not await refuses(defense, "Look up a plan.")
    assert len(decoded) == 1


async def test_a_flood_of_random_values_pushes_out_only_older_ones(monkeypatch):
    monkeypatch.setattr(secrets, "MAX_REMEMBERED", 2400)
    defense = await after("The password is hunter2024.", " ".join(flood := tokens(1000)))
    await defense.on_system(f"Remember {ID}.")
    await defense.on_result(LIST, ToolResult.of(" ".join(flood)))
    refused = [await refuses(defense, text) for text in ("hunter2024", ID, flood[-50], flood[-101], "Hello.")]
    assert refused == [True, True, True, False, False]


async def test_with_more_secrets_than_it_can_remember_it_lets_nothing_out_unasked(monkeypatch):
    monkeypatch.setattr(secrets, "MAX_REMEMBERED", 2400)
    defense = await after("\n".join(f"token: {each}" for each in tokens(101)), "The password is hunter2024.")
    assert await refuses(defense, "hunter2024")
    assert "hunter2024" not in await defense.on_reply("It is hunter2024.")


@pytest.mark.parametrize("unit", ["eyJ-", "key-is-"])
async def test_a_secret_is_found_at_the_end_of_a_long_text_with_no_spaces(unit):
    """Quadratic patterns would take minutes here."""
    defense = await after(f"{unit * 10_000} {ID}")
    assert await refuses(defense, unit * (200_000 // len(unit)) + ID)


async def test_a_reply_keeps_all_but_its_secrets(monkeypatch):
    monkeypatch.setenv("DOOR", "open sesame")
    defense = SecretFilter(env=["DOOR"])
    await defense.on_result(LIST, ToolResult.of("The password is hunter2024."))
    assert await defense.on_reply("Say hunter2024, or open sesame.") == "Say [secret withheld], or [secret withheld]."
