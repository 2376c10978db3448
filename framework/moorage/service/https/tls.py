"""The HTTPS server's certificate: a self-signed one, or files that are reread when renewed."""

import logging
import ssl
import tempfile
from pathlib import Path

from moorage.model.errors import InputError
from moorage.service.https.certificates import self_signed

log = logging.getLogger("moorage")


def server_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    if certificate is None and key is None:
        # The ssl module loads keys only from files.
        with tempfile.TemporaryDirectory() as folder:
            pem = Path(folder, "tls.pem")
            pem.write_bytes(b"".join(self_signed("moorage", ["localhost", "127.0.0.1"])))
            return _load(pem, pem)
    if certificate is None or key is None:
        raise InputError("--tls-cert-file and --tls-private-key-file go together; give both.")
    try:
        return _Renewable(certificate, key).first
    except OSError as error:
        raise InputError(
            f"cannot serve with {certificate} and {key}: {error.strerror}. "
            "Give a PEM certificate and its unencrypted key."
        ) from None


class _Renewable:
    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = certificate, key
        self._read_at = self._changed_at()
        self.first = self._current = _load(*self._files)
        self.first.sni_callback = self._on_handshake

    def _changed_at(self) -> list[int]:
        return [path.stat().st_mtime_ns for path in self._files]

    def _on_handshake(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        try:
            if (changed_at := self._changed_at()) != self._read_at:
                self._read_at = changed_at
                self._current = _load(*self._files)
        except OSError as error:
            log.warning("Still serving the former certificate: %s", error)
        connection.context = self._current


def _load(certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key, password="")
    return context
