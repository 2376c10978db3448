import os
import ssl
from contextlib import suppress

import pytest

from moorage.model.errors import InputError
from moorage.service.https.certificates import self_signed
from moorage.service.https.options import TlsLimits
from moorage.service.https.tls import server_context


def issue(folder, serial):
    files = folder / "tls.crt", folder / "tls.key"
    for path, pem in zip(files, self_signed("moorage"), strict=True):
        path.write_bytes(pem)
        os.utime(path, (serial, serial))
    return files


def presented_by(context):
    return ssl.DER_cert_to_PEM_cert(client_of(context).getpeercert(binary_form=True))


def client_of(context, newest=ssl.TLSVersion.TLSv1_3):
    anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anyone.maximum_version = newest
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = anyone.wrap_bio(back, there), context.wrap_bio(there, back, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client


def test_a_renewed_certificate_is_served_and_a_broken_one_is_not(tmp_path):
    certificate, key = issue(tmp_path, 1)
    context = server_context(certificate, key)
    assert presented_by(context) == certificate.read_text()
    issue(tmp_path, 2)
    renewed = certificate.read_text()
    assert presented_by(context) == renewed
    certificate.write_text("half written")
    assert presented_by(context) == renewed


@pytest.mark.parametrize(
    ("suite", "agreed"),
    [
        ("AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"),
        ("CHACHA20_POLY1305_SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305"),
        ("CHACHA20_POLY1305", "ECDHE-ECDSA-CHACHA20-POLY1305"),
    ],
)
def test_only_the_named_cipher_suites_are_served(tmp_path, suite, agreed):
    limits = TlsLimits("VersionTLS12", f"TLS_RSA_WITH_RC4_128_SHA,TLS_ECDHE_ECDSA_WITH_{suite}")
    context = server_context(*issue(tmp_path, 1), limits)
    issue(tmp_path, 2)
    assert client_of(context, ssl.TLSVersion.TLSv1_2).cipher()[0] == agreed


@pytest.mark.parametrize(
    "limits", [TlsLimits("VersionTLS13"), TlsLimits("", "TLS_AES_128_GCM_SHA256")]
)
def test_limits_can_leave_only_the_newest_version(limits):
    context = server_context(None, None, limits)
    assert client_of(context).version() == "TLSv1.3"
    with pytest.raises(ssl.SSLError, match="PROTOCOL"):
        client_of(context, ssl.TLSVersion.TLSv1_2)


def test_a_file_that_is_missing_is_named(tmp_path):
    with pytest.raises(InputError, match=r"tls\.crt.*No such file"):
        server_context(tmp_path / "tls.crt", tmp_path / "tls.key")
