"""A server's certificate under an authority that is not a root."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def intermediate_authority(folder):
    """The authority's file, and the context of a server on 127.0.0.1 that it has signed."""
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in ("root", "middle", "server")}
    start = datetime.now(UTC) - timedelta(hours=1)

    def issue(issuer, subject, extension):
        names = (x509.Name.from_rfc4514_string(f"CN={name}") for name in (issuer, subject))
        draft = x509.CertificateBuilder(
            *names, keys[subject].public_key(), 1, start, start + timedelta(days=1)
        )
        signed = draft.add_extension(extension, critical=False).sign(keys[issuer], hashes.SHA256())
        return signed.public_bytes(Encoding.PEM)

    authority, server = folder / "middle.crt", folder / "server.pem"
    authority.write_bytes(issue("root", "middle", x509.BasicConstraints(True, None)))
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    key = keys["server"].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    server.write_bytes(issue("middle", "server", address) + key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server)
    return authority, context
