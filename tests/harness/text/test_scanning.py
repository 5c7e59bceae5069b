import random
import re

import pytest

from tiltyard.harness.text import find_all, scanning


@pytest.mark.parametrize("pattern", [r"\w+", r"(?<!a)b{3,}\b", r"a(b*)(?=\n)", r"(?i:A)|\Ab|b\Z", r"a.*b|(c)"])
def test_matches_are_those_of_findall_wherever_a_step_ends(monkeypatch, pattern):
    monkeypatch.setattr(scanning, "STEP", 3)
    choose, compiled = random.Random(0).choices, re.compile(pattern)
    texts = ["".join(choose("abbbc \n", k=length % 30)) for length in range(600)]
    assert [find_all(compiled, text) for text in texts] == list(map(compiled.findall, texts))
