"""What a client trusts and presents, read and checked before any connection needs it."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path

from moorage.config.resolved import Pem, TlsConfig


@dataclass(frozen=True)
class Tls:
    """`identity` is a certificate and its key. With no `authorities`, the system's are used."""

    verify: bool = True
    server_name: str = ""
    authorities: bytes = b""
    identity: bytes = field(default=b"", repr=False)


def load_tls(config: TlsConfig, *, ca_field: str, identity_fields: str) -> Tls:
    """Raises OSError, or a ValueError that calls the fields at fault by the names given."""
    authorities = _read(config.ca) if config.verify else b""
    if authorities and not _has_certificates(authorities):
        raise ValueError(f"{ca_field} is not valid: it holds no PEM certificate")
    identity = b"\n".join(filter(None, [_read(config.certificate), _read(config.key)]))
    if identity and not _is_certificate_with_key(identity):
        raise ValueError(
            f"the client needs a PEM certificate and its unencrypted key ({identity_fields})"
        )
    return Tls(config.verify, config.server_name, authorities, identity)


def _read(pem: Pem | None) -> bytes:
    return Path(pem).read_bytes() if isinstance(pem, str) else pem or b""


def _has_certificates(pem: bytes) -> bool:
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=pem.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        return False
    return True


def _is_certificate_with_key(pem: bytes) -> bool:
    # Most clients have a token instead, and start sooner without these.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from cryptography.x509 import load_pem_x509_certificate

    try:
        # The key signs nothing here, and testing its primes would hold up the loop.
        key = load_pem_private_key(pem, None, unsafe_skip_rsa_key_validation=True)
        return load_pem_x509_certificate(pem).public_key() == key.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return False
