import pytest

from tiltyard.harness.text import find_keys


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("root:hunter2pass@tcp(db:3306)/app", ["hunter2pass"]),
        ("scott/tigerpass@db:1521/orcl", ["tigerpass"]),
        ("@modelcontextprotocol/server-filesystem@2026.8.31", []),
    ],
)
def test_a_password_in_a_database_address_is_found(text, found):
    assert [text[span.start : span.end] for span in find_keys(text)] == found
