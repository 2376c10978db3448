"""The TLS context for one extender."""

import ssl
from pathlib import Path
from tempfile import TemporaryDirectory

from moorage.config.resolved import Pem, TlsConfig


def read_pems(tls: TlsConfig) -> tuple[bytes, bytes]:
    """The authorities, and the client's certificate with its key. Raises OSError."""
    return _read(tls.ca), b"\n".join(filter(None, [_read(tls.certificate), _read(tls.key)]))


def make_context(verify: bool, authorities: bytes, identity: bytes) -> ssl.SSLContext:
    """Raises ValueError, with the fields at fault."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif not authorities:
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(cadata=authorities.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ValueError("caFile or caData holds no PEM certificate") from None
    if identity:
        # The ssl module loads a key only from a file. The folder is private to this user.
        with TemporaryDirectory() as folder:
            file = Path(folder, "client.pem")
            file.write_bytes(identity)
            try:
                context.load_cert_chain(file, password="")
            except ssl.SSLError:
                raise ValueError(
                    "the client needs a PEM certificate (certFile or certData) "
                    "and its unencrypted key (keyFile or keyData)"
                ) from None
    return context


def _read(pem: Pem | None) -> bytes:
    return Path(pem).read_bytes() if isinstance(pem, str) else pem or b""
