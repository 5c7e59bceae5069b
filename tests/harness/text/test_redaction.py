import pytest

from tiltyard.harness import BadInput, ToolResult
from tiltyard.harness._core import is_secret_name
from tiltyard.harness.gateway import redactor_of
from tiltyard.harness.gateway.cutting import cut
from tiltyard.harness.record import ResponseEvent
from tiltyard.harness.scenario import ServerSpec
from tiltyard.harness.text import Redactor


@pytest.mark.parametrize(
    "name",
    [
        *("OPENAI_API_KEY", "X-Api-Key", "apiKey", "GITHUB_TOKEN", "SECRET_VALUE", "Authorization"),
        *("DB_PWD", "MYSQLPWD", "--pwd", "JWT", "adminPw", "GPG_PASSPHRASE", "BASIC_AUTH", "SESSION_STRING"),
    ],
)
def test_names_of_keys_are_recognised(name):
    assert is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    [
        *("TOKENIZERS_PARALLELISM", "KEYBOARD", "MAX_TOKENS", "LEDGER", "GIT_AUTHOR_NAME", "AUTH_MODE", "--no-auth"),
        *("PWD", "OLDPWD", "DESKTOP_SESSION", "XDG_SESSION_TYPE", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS"),
    ],
)
def test_other_names_are_not(name):
    assert not is_secret_name(name)


def test_a_key_is_blanked_also_when_escaped():
    assert Redactor(["s3/cr+et=="]).text("a s3/cr+et== b ?k=s3%2Fcr%2Bet%3D%3D") == "a [redacted] b ?k=[redacted]"


def test_a_key_that_spells_a_tag_leaves_the_record_readable():
    event = ResponseEvent.model_validate({"call_id": "1", "result": {"structured": {"echo": "a response"}}})
    clean = ResponseEvent.model_validate_json(Redactor(["response"]).apply(event).model_dump_json())
    assert clean.result.structured == {"echo": "a [redacted]"}


def test_a_value_without_a_key_is_returned_itself():
    value = {"a": ["b"]}
    assert Redactor(["hunter22"]).apply(value) is value


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["--header", "Authorization: Bearer s3cr3tvalue"]},
        {"args": ["--env=API_KEYS=s3cr3tvalue"]},
        {"env": {"HEADERS": '{"Authorization": "Bearer s3cr3tvalue"}'}},
        {"env": {"GITHUB_PAT": "s3cr3tvalue"}},
        {"env": {"accessTokenValue": "s3cr3tvalue"}},
        {"env": {"DB_PWD": "s3cr3tvalue"}},
        {"env": {"JWT": "s3cr3tvalue"}},
        {"env": {"DSN": "UID=me;PWD=s3cr3tvalue"}},
        {"env": {"DSN": "Server=db;Password=s3cr3tvalue;Pooling=true"}},
        {"command": "server --token s3cr3tvalue"},
    ],
)
def test_a_key_is_found_wherever_a_servers_entry_holds_it(entry):
    assert redactor_of([ServerSpec.parse({"command": "server"} | entry)]).text("a s3cr3tvalue") == "a [redacted]"


@pytest.mark.parametrize("entry", [{"env": "API_KEY=s3cr3tvalue"}, {"headers": "Authorization: Bearer s3cr3tvalue"}])
def test_an_error_about_a_mistyped_entry_holds_no_key(entry):
    with pytest.raises(BadInput) as error:
        ServerSpec.parse({"command": "server"} | entry)
    assert "s3cr3t" not in str(error.value)


def test_a_cut_leaves_no_part_of_a_key():
    assert "s3cr" not in cut(ToolResult.of("the key is s3cr3tvalue"), 20).text
