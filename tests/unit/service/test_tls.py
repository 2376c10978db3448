import os
import ssl
from contextlib import suppress

import pytest

from moorage.model.errors import InputError
from moorage.service.https.certificates import self_signed
from moorage.service.https.tls import server_context


def issue(folder, serial):
    files = folder / "tls.crt", folder / "tls.key"
    for path, pem in zip(files, self_signed("moorage"), strict=True):
        path.write_bytes(pem)
        os.utime(path, (serial, serial))
    return files


def presented_by(context):
    anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = anyone.wrap_bio(back, there), context.wrap_bio(there, back, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True))


def test_a_renewed_certificate_is_served_and_a_broken_one_is_not(tmp_path):
    certificate, key = issue(tmp_path, 1)
    context = server_context(certificate, key)
    assert presented_by(context) == certificate.read_text()
    issue(tmp_path, 2)
    renewed = certificate.read_text()
    assert presented_by(context) == renewed
    certificate.write_text("half written")
    assert presented_by(context) == renewed


def test_a_file_that_is_missing_is_named(tmp_path):
    with pytest.raises(InputError, match=r"tls\.crt.*No such file"):
        server_context(tmp_path / "tls.crt", tmp_path / "tls.key")
