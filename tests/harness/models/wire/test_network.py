"""Proxies and private authorities."""

import ssl
import subprocess

import pytest

from support.model_server import ModelServer, chat, in_turn
from support.providers import CHAT, REQUEST
from tiltyard.harness._core import BadInput, FatalModelError


async def asked(url):
    model = CHAT.make(base_url=url)
    try:
        return (await model.generate(REQUEST)).message.content
    finally:
        await model.aclose()


async def test_a_socks_variable_matters_only_where_it_would_be_used(monkeypatch):
    monkeypatch.setattr("tiltyard.harness._core.network.is_loopback", lambda url: False)
    monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:1/")
    with ModelServer(in_turn(chat("Hi"))) as server, ModelServer(in_turn(chat("By proxy"))) as proxy:
        with pytest.raises(BadInput, match="ALL_PROXY names a socks proxy"):
            await asked(server.url)
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        assert await asked(server.url) == "By proxy"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert await asked(server.url) == "Hi"


async def test_a_private_authority_is_named_in_ssl_cert_file(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "authority.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ModelServer(in_turn(chat("Hi")), tls=context) as server:
        with pytest.raises(FatalModelError, match="authority's PEM file in SSL_CERT_FILE"):
            await asked(server.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "moved.pem"))
        with pytest.raises(BadInput, match=r"SSL_CERT_FILE names .*moved\.pem"):
            await asked(server.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert await asked(server.url) == "Hi"
