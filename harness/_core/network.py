"""How an HTTP client reaches an address: through which proxy, and trusting which authorities."""

import ipaddress
import os
import ssl
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from .errors import BadInput


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def route(url: str) -> dict[str, Any]:
    """Return the arguments of an httpx client for `url`. By itself, it fails on a proxy that `url` does not use."""
    proxy = None if is_loopback(url) else _proxy(url)
    is_secure = any(urlsplit(each).scheme == "https" for each in (url, proxy or ""))
    return {"trust_env": False, "proxy": proxy, "verify": is_secure and _authorities(os.environ.get("SSL_CERT_FILE"))}


def _proxy(url: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    name = parts.scheme if parts.scheme in proxies else "all"
    if name not in proxies or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxy = proxies[name] if "://" in proxies[name] else f"http://{proxies[name]}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise BadInput(
            f"{name.upper()}_PROXY names a {proxy.partition(':')[0]} proxy, and only HTTP proxies work. "
            f"Set {parts.scheme.upper()}_PROXY to one, or add {parts.hostname} to NO_PROXY."
        )
    return proxy


@cache
def _authorities(file: str | None) -> ssl.SSLContext:
    """Loading them takes longer than a whole episode."""
    import httpx2

    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise BadInput(f'SSL_CERT_FILE names "{file}", which cannot be read: {error.strerror}.') from None
