import os
import socket

import pytest

from support.providers import PROVIDERS

_VENDORS = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AZURE_", "AWS_", "CLOUDSDK_", "CLOUD_ML_")


@pytest.fixture(params=PROVIDERS.values(), ids=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture(autouse=True)
def no_accounts(monkeypatch):
    """Hide the developer's own keys and endpoints, and fail a test whose model looks up any host."""
    for name in list(os.environ):
        if name.startswith(_VENDORS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    resolve, outside = socket.getaddrinfo, []

    def only_loopback(host, *args, **kwargs):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            outside.append(host)
            raise socket.gaierror("tests stay on loopback")
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield
    assert outside == []
