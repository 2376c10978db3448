"""A server and the way to it, and what that is in libcurl's options."""

import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlsplit

import pycurl

from moorage.net.tls import Tls

_IDLE_SECONDS = 15  # Well under the time after which a server or load balancer hangs up.


@dataclass(frozen=True)
class Endpoint:
    """Paths are appended to `url`. Raises ValueError for a header that is not one line."""

    url: str = field(repr=False)
    tls: Tls
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    proxy: str = field(default="", repr=False)
    follow_redirects: bool = False
    connect_seconds: float = 10

    def __post_init__(self) -> None:
        for name, value in self.headers:
            if not value.isprintable():
                raise ValueError(f"what goes in the {name} header must be one line of text")

    @cached_property
    def host(self) -> str:
        """With the port, if the URL has one."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def shown_url(self) -> str:
        """Without any password."""
        return urlsplit(self.url)._replace(netloc=self.host).geturl()

    @cached_property
    def curl_url(self) -> str:
        """libcurl verifies the URL's host, so a TLS server name goes there."""
        url, name = urlsplit(self.url), self.tls.server_name
        if name and url.scheme == "https":
            user = url.netloc.removesuffix(self.host)
            url = url._replace(netloc=f"{user}{_bracketed(name)}:{url.port or 443}")
        return url.geturl().rstrip("/")

    def with_headers(self, headers: Mapping[str, str]) -> "Endpoint":
        kept = (header for header in self.headers if header[0] not in headers)
        return replace(self, headers=(*kept, *headers.items()))

    def is_same_host(self, location: str) -> bool:
        """Whether a redirect keeps our credentials on this host, and no less protected."""
        here, there = urlsplit(self.curl_url), urlsplit(location)
        return there.hostname == here.hostname and there.scheme in ("https", here.scheme)

    def redirected(self, location: str) -> tuple["Endpoint", str]:
        """The endpoint and the path for a location on the same host."""
        there, host = urlsplit(location), _bracketed(urlsplit(self.url).hostname or "")
        url = f"{there.scheme}://{host}" + (f":{there.port}" if there.port else "")
        return replace(self, url=url), there._replace(scheme="", netloc="").geturl()

    def header_lines(self, media: str) -> list[bytes]:
        # An empty header is left out. With Expect, a large body would wait for a round trip.
        fields = [("Host", self.host), *self.headers, ("Content-Type", media), ("Expect", "")]
        return [f"{name}: {value}".strip().encode() for name, value in fields]

    def configure(self, curl: pycurl.Curl) -> None:
        # On a connection of its own, a watch that falls silent takes no other request with it.
        curl.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
        curl.setopt(pycurl.NOSIGNAL, True)
        curl.setopt(pycurl.PATH_AS_IS, True)
        curl.setopt(pycurl.CONNECTTIMEOUT_MS, round(self.connect_seconds * 1000))
        curl.setopt(pycurl.MAXAGE_CONN, _IDLE_SECONDS)
        curl.setopt(pycurl.FOLLOWLOCATION, self.follow_redirects)
        curl.setopt(pycurl.REDIR_PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        # Both are always set, or libcurl would take them from the environment.
        curl.setopt(pycurl.PROXY, self.proxy.encode())
        curl.setopt(pycurl.NOPROXY, "")
        # A resumed session would keep a client certificate in use after it was replaced.
        curl.setopt(pycurl.SSL_SESSIONID_CACHE, False)
        url = urlsplit(self.url)
        if self.tls.server_name and url.scheme == "https":
            port = url.port or 443
            name, host = _bracketed(self.tls.server_name), _bracketed(url.hostname or "")
            curl.setopt(pycurl.CONNECT_TO, [f"{name}:{port}:{host}:{port}".encode()])
        for option, value in _tls_options(self.tls).items():
            # As in client-go, an https:// proxy is held to the server's settings.
            for peer in ("", "PROXY_"):
                curl.setopt(getattr(pycurl, peer + option), value)


def _tls_options(tls: Tls) -> dict[str, object]:
    options: dict[str, object] = {"SSL_VERIFYPEER": tls.verify, "SSL_VERIFYHOST": 2 * tls.verify}
    if tls.authorities:
        options |= {"CAINFO_BLOB": tls.authorities, "CAINFO": None, "CAPATH": None}
    else:
        system = ssl.get_default_verify_paths()
        options |= {"CAINFO": system.cafile, "CAPATH": system.capath}
    if tls.identity:
        options |= {"SSLCERT_BLOB": tls.identity, "SSLKEY_BLOB": tls.identity}
    return options


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
