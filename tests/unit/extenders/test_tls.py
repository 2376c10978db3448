import ssl
from base64 import b64encode
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from moorage import Pod
from moorage.extenders.client import ExtenderError
from moorage.model.errors import InputError
from moorage.testing import make_pod
from tests.unit.net.chain import intermediate_authority

POD = Pod(make_pod())


def write_identity(folder, host):
    """A self-signed certificate and its key, as two files."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={host}")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, files = serialization.Encoding.PEM, (folder / f"{host}.crt", folder / f"{host}.key")
    files[0].write_bytes(certificate.public_bytes(pem))
    files[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return files


@pytest.fixture
def context(tmp_path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*write_identity(tmp_path, "extender"))
    return context


@pytest.fixture
def trusting(tmp_path):
    return {"caFile": str(tmp_path / "extender.crt"), "serverName": "extender"}


async def test_the_server_is_verified_unless_the_config_says_not(serve, connect, context, trusting):
    server = serve(tls=context, bind=lambda _: {})
    for fields in (
        {"tlsConfig": trusting},
        {"tlsConfig": {"insecure": True}},
        {"enableHTTPS": True},
    ):
        assert await connect(server.entry(**fields)).bind(POD, "a")
    for tls in ({}, {**trusting, "serverName": "other"}):
        with pytest.raises(ExtenderError, match="certificate verify failed"):
            await connect(server.entry(tlsConfig=tls)).bind(POD, "a")


async def test_the_authority_may_be_an_intermediate(serve, connect, tmp_path):
    authority, context = intermediate_authority(tmp_path)
    server = serve(tls=context, bind=lambda _: {})
    assert await connect(server.entry(tlsConfig={"caFile": str(authority)})).bind(POD, "a")


async def test_a_client_certificate_from_data_or_rotating_files(
    serve, connect, context, trusting, tmp_path
):
    certificate, key = write_identity(tmp_path, "client")
    files = {**trusting, "certFile": str(certificate), "keyFile": str(key)}
    server = serve(tls=context, bind=lambda _: {})
    extenders = connect(server.entry(tlsConfig=files))
    context.verify_mode = ssl.CERT_REQUIRED
    with pytest.raises(ExtenderError):
        await extenders.bind(POD, "a")

    write_identity(tmp_path, "client")
    context.load_verify_locations(certificate)
    assert await extenders.bind(POD, "a")

    data = {"certData": certificate, "keyData": key}
    data = {field: b64encode(file.read_bytes()).decode() for field, file in data.items()}
    assert await connect(server.entry(tlsConfig=trusting | data)).bind(POD, "a")


async def test_half_replaced_files_leave_the_old_certificate_in_use(
    serve, connect, context, trusting, tmp_path
):
    certificate, key = write_identity(tmp_path, "client")
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(certificate)
    files = {**trusting, "certFile": str(certificate), "keyFile": str(key)}
    extenders = connect(serve(tls=context, bind=lambda _: {}).entry(tlsConfig=files))

    write_identity(tmp_path, "next")[1].replace(key)
    assert await extenders.bind(POD, "a")


async def test_a_named_authority_replaces_the_systems(
    serve, connect, context, trusting, tmp_path, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", trusting["caFile"])
    server = serve(tls=context, bind=lambda _: {})
    assert await connect(server.entry(tlsConfig={"serverName": "extender"})).bind(POD, "a")

    other = {**trusting, "caFile": str(write_identity(tmp_path, "other")[0])}
    with pytest.raises(ExtenderError, match="certificate verify failed"):
        await connect(server.entry(tlsConfig=other)).bind(POD, "a")


@pytest.mark.parametrize(
    ("tls", "told"),
    [
        ({"caFile": "no-such.crt"}, r"No such file.*no-such\.crt"),
        ({"caData": "UEVN"}, "holds no PEM certificate"),
        ({"certData": "UEVN"}, "needs a PEM certificate"),
    ],
)
async def test_unusable_files_stop_start_up(serve, connect, tls, told):
    with pytest.raises(InputError, match=f"tlsConfig: .*{told}"):
        connect(serve(bind=dict).entry(tlsConfig=tls))
