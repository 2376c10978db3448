"""Which proxy leads to the API server, by the rules that kubectl has from Go."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

_NEVER_PROXIED = ("127.0.0.0/8", "::1")
# Go leaves the name to a SOCKS proxy, which libcurl and urllib3 spell with an h.
_SCHEMES = {"http": "http", "https": "https", "socks5": "socks5h", "socks5h": "socks5h"}


def proxy_for(server: str, proxy_url: str | None) -> str:
    """Empty for none. A kubeconfig's `proxy_url` is used whatever the environment says."""
    url = urlsplit(server)
    proxy = proxy_url or _variable(f"{url.scheme}_proxy")
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    rules = [*_NEVER_PROXIED, *_variable("no_proxy").lower().split(",")]
    exempt = host == "localhost" or any(_covers(rule.strip(), host, port) for rule in rules)
    if not proxy or (exempt and not proxy_url):
        return ""
    scheme, _, address = (proxy if "://" in proxy else f"http://{proxy}").partition("://")
    if scheme.lower() not in _SCHEMES:
        raise ValueError("the proxy's URL must start with http://, https:// or socks5://")
    return f"{_SCHEMES[scheme.lower()]}://{address}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _covers(rule: str, host: str, port: int) -> bool:
    """`corp` is that name and those under it. `.corp` and `*.corp` are only those under it."""
    if rule.count(":") == 1 or rule.startswith("["):
        rule = rule.removesuffix(f":{port}").strip("[]")
    with suppress(ValueError):
        return ip_address(host) in ip_network(rule, strict=False)
    domain = rule.removeprefix("*").removeprefix(".")
    return rule in ("*", host) or bool(domain and host.endswith(f".{domain}"))
