"""Every way of reaching the API server, and what a user is told when one is wrong."""

import asyncio
import base64
import json
import sys

import pytest
from kubernetes.client import VersionApi
from kubernetes.config import incluster_config

from moorage.kube import connect, credentials
from moorage.model.errors import InputError
from moorage.model.objects import Kind
from moorage.service.https.certificates import self_signed
from moorage.testing import make_node, make_pod
from moorage.testing.process import free_port

ROLE = {
    "apiVersion": "rbac.authorization.k8s.io/v1",
    "kind": "ClusterRole",
    "metadata": {"name": "moorage"},
}
MOORAGE = "system:serviceaccount:moorage-system:moorage"


async def whoami(cluster):
    kind = Kind("authentication.k8s.io/v1", "SelfSubjectReview", namespaced=False)
    return (await cluster.create(kind, {}))["status"]["userInfo"]["username"]


async def user_of(kubeconfig):
    async with connect(kubeconfig) as cluster:
        return await whoami(cluster)


def exec_user(status_file):
    script = "import sys; print(open(sys.argv[1]).read())"
    api_version = "client.authentication.k8s.io/v1"
    args = ["-c", script, str(status_file)]
    return {"exec": {"apiVersion": api_version, "command": sys.executable, "args": args}}


def write_exec_status(path, **status):
    head = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    path.write_text(json.dumps({**head, "status": status}))


async def test_client_certificate_from_files_data_or_exec(control_plane, tmp_path):
    certificate, key = control_plane.certificate, control_plane.key
    write_exec_status(
        tmp_path / "status",
        clientCertificateData=certificate.read_text(),
        clientKeyData=key.read_text(),
    )
    users = [
        {"client-certificate": certificate.name, "client-key": key.name},
        {
            "client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(),
            "client-key-data": base64.b64encode(key.read_bytes()).decode(),
        },
        exec_user(tmp_path / "status"),
    ]
    for user in users:
        assert await user_of(control_plane.write_kubeconfig(user)) == "control-plane"


async def test_impersonation(control_plane):
    kubeconfig = control_plane.write_kubeconfig({"token": control_plane.token, "as": "guest"})
    assert await user_of(kubeconfig) == "guest"


async def test_the_environment_names_the_kubeconfig(control_plane, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'absent'}:{control_plane.kubeconfig}")
    assert await user_of(None) == "admin"


async def test_in_cluster_token_is_reread(live, monkeypatch, tmp_path):
    plane, token = live.control_plane, tmp_path / "token"
    token.write_text(live.service_account_token())
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.certificate))
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)
    monkeypatch.setattr(credentials, "_MIN_AGE_SECONDS", 0)

    async with connect(None) as cluster, asyncio.timeout(60):
        assert await whoami(cluster) == MOORAGE
        token.write_text(plane.token)
        while await whoami(cluster) != "admin":
            pass


async def test_exec_plugin_runs_again_after_a_401(live, proxy, monkeypatch, tmp_path):
    monkeypatch.setattr(credentials, "_MIN_AGE_SECONDS", 0)
    status = tmp_path / "status"
    write_exec_status(status, token=live.service_account_token())

    async with connect(proxy.kubeconfig(exec_user(status))) as cluster:
        write_exec_status(status, token=live.control_plane.token)
        assert await whoami(cluster) == MOORAGE
        proxy.refuse("POST", 401, times=1)
        assert await whoami(cluster) == "admin"
        assert VersionApi(cluster.kubernetes_client()).get_code().major == "1"
        assert proxy.exchanges[-1].authorization == f"Bearer {live.control_plane.token}"


async def test_proxy_url_and_tls_server_name(control_plane):
    tunnels = []

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[1])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", control_plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as server:
        cluster = {
            "server": "https://cluster.invalid:6443",
            "tls-server-name": "localhost",
            "proxy-url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}",
        }
        kubeconfig = control_plane.write_kubeconfig({"token": control_plane.token}, cluster)
        assert await user_of(kubeconfig) == "admin"
    assert set(tunnels) == {b"cluster.invalid:6443"}


async def test_a_bad_kubeconfig_is_named(control_plane, tmp_path):
    write, admin = control_plane.write_kubeconfig, {"token": control_plane.token}

    def file(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    stranger = file("other.crt", self_signed("other")[0].decode())
    cases = {
        tmp_path / "absent": "does not exist",
        tmp_path: "Is a directory",
        file("empty", ""): "empty",
        file("list", "- a"): "expected a mapping",
        file("broken", "users:\n- token: hunter2: x"): "not valid YAML at line 2",
        file("no-context", "clusters: []"): "current-context",
        write(admin, {"server": "127.0.0.1"}): "must be a URL",
        write(admin, {"server": f"https://127.0.0.1:{free_port()}"}): "no reply from",
        write(admin, {"server": control_plane.etcd.url}): "404",
        write(admin, {"certificate-authority": stranger}): "certificate verify failed",
        write(admin, {"certificate-authority": file("junk.crt", "junk")}): "is not valid",
        write({"token": "hunter2"}): "Unauthorized",
        write({"tokenFile": tmp_path / "no-token"}): "no-token",
        write(exec_user(tmp_path / "no-status")): "exec plugin",
    }
    for kubeconfig, problem in cases.items():
        with pytest.raises(InputError, match=problem) as raised:
            await user_of(kubeconfig)
        assert str(kubeconfig) in str(raised.value)
        assert "hunter2" not in str(raised.value)


def test_token_rotation(rig, live, proxy, tmp_path):
    token = tmp_path / "token"
    token.write_text(live.service_account_token() + "\n")
    live.create(make_node())
    moorage = rig.start_leading(user={"tokenFile": token}, leaderElection={})

    token.write_text(new := live.service_account_token())
    proxy.revoke(proxy.exchanges[0].authorization)
    proxy.cut()
    live.create(make_pod())

    rig.assert_recovered(moorage)
    assert moorage.terminate() == 0
    assert "Released the Lease" in moorage.log()
    assert proxy.exchanges[-1].authorization == f"Bearer {new}"


def test_missing_permissions_are_named(live):
    live.service_account_token()
    rules = live.get(ROLE)["rules"]

    def forbid(resource, verb):
        def allowed(rule):
            return [v for v in rule["verbs"] if v != verb or resource not in rule["resources"]]

        live.patch(ROLE, {"rules": [{**r, "verbs": allowed(r)} for r in rules if allowed(r)]})

    forbid("pods", "watch")
    moorage = live.start_moorage()
    assert moorage.wait() == 2
    assert "cannot watch pods" in moorage.log()
    assert "Traceback" not in moorage.log()

    forbid("pods/binding", "create")
    live.create(make_node(), make_pod())
    moorage = live.start_moorage()
    live.until(lambda: 'cannot create resource "pods/binding"' in moorage.log())

    lease = {"resourceName": "other", "retryPeriod": "100ms"}
    moorage = live.start_moorage({"leaderElection": lease})
    assert moorage.wait() == 2
    assert 'cannot get resource "leases"' in moorage.log()
