import pytest

from tiltyard.harness.serving import entrance


@pytest.fixture(autouse=True)
def _no_wait_for_late_calls(request, monkeypatch):
    if request.module.__name__.endswith("test_late_calls"):
        return
    monkeypatch.setattr(entrance, "WATCH_S", 0)
