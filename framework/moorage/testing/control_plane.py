"""A real etcd and kube-apiserver on loopback."""

import itertools
import json
import secrets
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import urllib3

from moorage.model.errors import ApiError
from moorage.model.objects import Obj
from moorage.service.https.certificates import self_signed
from moorage.testing.binaries import binary
from moorage.testing.etcd import Etcd
from moorage.testing.process import Process, free_port, until

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


class ControlPlane:
    """A context manager. No kubelet, controller or scheduler runs unless a test starts one.

    `kubeconfig` and `token` are an administrator's. `certificate` and `key` are the server's
    own, and as a client certificate they are those of the user `control-plane`. It starts with
    `contents`, from another one's `etcd.dump()`, which is far quicker than creating them again.
    Before entering it, add to `flags` for kube-apiserver, such as `--feature-gates`.
    """

    def __init__(self, contents: Iterable[Obj] = ()) -> None:
        self._contents = contents
        self.flags: list[str] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="moorage-")))
            self.port = free_port()
            self.url = f"https://127.0.0.1:{self.port}"
            self.token = secrets.token_hex(16)
            self.certificate, self.key = self.folder / "tls.crt", self.folder / "tls.key"
            self._serial = itertools.count()
            certificate, key = self_signed("control-plane", ["127.0.0.1", "localhost"])
            self.certificate.write_bytes(certificate)
            self.key.write_bytes(key)
            (self.folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
            self.kubeconfig = self.write_kubeconfig({"token": self.token})
            self._http = urllib3.PoolManager(
                maxsize=16, ca_certs=str(self.certificate), timeout=60, retries=False
            )
            stack.callback(self._http.clear)
            self.etcd = Etcd(self.folder)
            stack.callback(self.etcd.process.kill)
            until(self.etcd.is_ready, what="etcd to be ready")
            self.etcd.load(self._contents)
            self._launch_apiserver()
            stack.callback(self.stop_apiserver)
            self._wait_ready()
            self.etcd.save()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def call(self, method: str, path: str, body: Any = None) -> Obj:
        """One request as administrator; PATCH is a JSON merge patch. Raises `ApiError`."""
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": media}
        data = None if body is None else json.dumps(body, default=str).encode()
        try:
            reply = self._http.request(method, self.url + path, body=data, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{method} {path}: {error}") from None
        is_json = reply.headers.get("Content-Type", "").startswith("application/json")
        answer: Obj = reply.json() if is_json else {"message": reply.data.decode()}
        if reply.status >= 300:
            message = f"{method} {path}: {answer.get('message')}"
            raise ApiError(reply.status, message, answer.get("reason", ""))
        return answer

    def serves(self, path: str) -> bool:
        try:
            self.call("GET", path)
        except ApiError:
            return False
        return True

    def new_path(self, name: str) -> Path:
        """A path for a file that is removed with the control plane."""
        return self.folder / f"{next(self._serial)}-{name}"

    def write_kubeconfig(self, user: Obj, cluster: Obj | None = None) -> Path:
        """A kubeconfig with this `user` entry, and any other fields for its `cluster` entry."""
        cluster = {"server": self.url, "certificate-authority": self.certificate, **(cluster or {})}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        }
        path = self.new_path("kubeconfig")
        path.write_text(json.dumps(document, default=str))
        return path

    def reset(self) -> None:
        """Remove every object that the API server did not start with."""
        if self.apiserver.returncode is not None:
            self.start_apiserver()
        groups = {crd["spec"]["group"] for crd in self.call("GET", _CRDS)["items"]}
        self.etcd.restore()
        until(lambda: not any(self.serves(f"/apis/{group}") for group in groups), what="CRDs to go")

    def stop_apiserver(self) -> None:
        self.apiserver.kill()

    def start_apiserver(self) -> None:
        self._launch_apiserver()
        self._wait_ready()

    def _launch_apiserver(self) -> None:
        argv = [
            binary("kube-apiserver"),
            f"--etcd-servers={self.etcd.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--client-ca-file={self.certificate}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--service-account-issuer=https://localhost",
            # No controller runs here to make service accounts or to lift the not-ready taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            *self.flags,
        ]
        self.apiserver = Process(argv, self.new_path("kube-apiserver.log"))

    def _wait_ready(self) -> None:
        def ready() -> bool:
            self.etcd.process.check()
            self.apiserver.check()
            return self.serves("/readyz") and all(
                self.serves(f"/api/v1/namespaces/{path}")
                for path in ("kube-system", "kube-node-lease", "default/services/kubernetes")
            )

        until(ready, 180, "kube-apiserver to be ready")
