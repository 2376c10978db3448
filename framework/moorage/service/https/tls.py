"""The HTTPS server's certificate: a self-signed one, or files that are reread when renewed."""

import logging
import re
import ssl
import tempfile
from pathlib import Path

from moorage.model.errors import InputError
from moorage.service.https.certificates import self_signed
from moorage.service.https.options import NO_LIMITS, TlsLimits

log = logging.getLogger("moorage")


def server_context(
    certificate: Path | None, key: Path | None, limits: TlsLimits = NO_LIMITS
) -> ssl.SSLContext:
    if certificate is None and key is None:
        # The ssl module loads keys only from files.
        with tempfile.TemporaryDirectory() as folder:
            pem = Path(folder, "tls.pem")
            pem.write_bytes(b"".join(self_signed("moorage", ["localhost", "127.0.0.1"])))
            return _load(pem, pem, limits)
    if certificate is None or key is None:
        raise InputError("--tls-cert-file and --tls-private-key-file go together; give both.")
    try:
        return _Renewable(certificate, key, limits).first
    except OSError as error:
        raise InputError(
            f"cannot serve with {certificate} and {key}: {error.strerror}. "
            "Give a PEM certificate and its unencrypted key."
        ) from None


class _Renewable:
    def __init__(self, certificate: Path, key: Path, limits: TlsLimits) -> None:
        self._limits = limits
        self._files = certificate, key
        self._read_at = self._changed_at()
        self.first = self._current = _load(*self._files, self._limits)
        self.first.sni_callback = self._on_handshake

    def _changed_at(self) -> list[int]:
        return [path.stat().st_mtime_ns for path in self._files]

    def _on_handshake(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        try:
            if (changed_at := self._changed_at()) != self._read_at:
                self._read_at = changed_at
                self._current = _load(*self._files, self._limits)
        except OSError as error:
            log.warning("Still serving the former certificate: %s", error)
        connection.context = self._current


def _load(certificate: Path, key: Path, limits: TlsLimits) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key, password="")
    _restrict(context, limits)
    return context


def _restrict(context: ssl.SSLContext, limits: TlsLimits) -> None:
    """Only ever narrows Python's defaults. As in Go, the suites of TLS 1.3 are not for choosing."""
    named = {_openssl_name(suite.strip()) for suite in limits.cipher_suites.split(",")}
    suites = [suite["name"] for suite in context.get_ciphers() if suite["name"] in named]
    if suites:
        context.set_ciphers(":".join(suites))
    if limits.min_version == "VersionTLS13" or (limits.cipher_suites and not suites):
        context.minimum_version = ssl.TLSVersion.TLSv1_3


def _openssl_name(suite: str) -> str:
    return re.sub("^TLS_|WITH_|CBC_|(?<=AES)_|(?<=POLY1305)_SHA256", "", suite).replace("_", "-")
