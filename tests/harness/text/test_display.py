import sys
import unicodedata

import pytest

from tiltyard.harness.text import visible


@pytest.mark.parametrize("text", ["plain <b>&</b>", "two\nlines\tand a tab", "Zürich, 東京, مرحبا, 🙂", "C:\\new"])
def test_readable_text_is_unchanged(text):
    assert visible(text) == text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b[2J", r"\x1b[2J"),
        ("safe\rbad", r"safe\rbad"),
        ("a\u202eb", r"a\u202eb"),
        ("\U000e0041", r"\U000e0041"),
        ("\u3164\ufe0f", r"\u3164\ufe0f"),
        ("\ud83d", r"\ud83d"),
    ],
)
def test_unseen_characters_are_spelt_out(text, shown):
    assert visible(text) == shown


def test_no_control_or_format_character_survives():
    hidden = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp")]
    assert set(visible("".join(hidden))) & set(hidden) == {"\n", "\t"}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a ##[error]b ###[group]", r"a #\x23[error]b ##\x23[group]"),
        ("##vso[task.complete result=Succeeded]", r"#\x23vso[task.complete result=Succeeded]"),
        ("a\n  ::error file=a::b", "a\n  :\\x3aerror file=a::b"),
        ("::stop-commands::x ::ADD-MASK::y", r":\x3astop-commands::x :\x3aADD-MASK::y"),
        ("## Title [a] ::1 a::before tests.py::errors", "## Title [a] ::1 a::before tests.py::errors"),
    ],
)
def test_what_a_ci_runner_would_obey_is_escaped(text, shown):
    assert visible(text) == shown == visible(shown)
