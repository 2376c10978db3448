"""Runs a kubeconfig's exec plugin. The `kubernetes` package's runner would hide its prompts."""

import json
import math
import os
import shutil
import subprocess
import sys
from base64 import b64encode
from datetime import datetime
from pathlib import Path

from moorage.model.objects import Obj

_CLUSTER_FIELDS = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)
_CERTIFICATE_FIELDS = {
    "clientCertificateData": "client-certificate-data",
    "clientKeyData": "client-key-data",
}


def run_exec_plugin(plugin: Obj, folder: Path, cluster: Obj) -> tuple[Obj, float]:
    """The credentials as a kubeconfig's `user`, and when they expire. Raises ValueError.

    `folder` holds the kubeconfig that names the plugin.
    """
    try:
        reply = json.loads(_run(plugin, folder, cluster))
        if reply["apiVersion"] != plugin["apiVersion"]:
            raise ValueError(f"it must answer in {plugin['apiVersion']}")
        return _credentials(reply["status"])
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError):
        problem = "it did not print an ExecCredential"  # What it did print may be secret.
    except (OSError, ValueError) as error:
        problem = str(error)
    raise ValueError(f"the exec plugin {plugin.get('command')!r} failed: {problem}")


def _run(plugin: Obj, folder: Path, cluster: Obj) -> bytes:
    if not (plugin.get("command") and plugin.get("apiVersion")):
        raise ValueError("it needs a command and an apiVersion")
    mode = plugin.get("interactiveMode")
    interactive = mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    if mode == "Always" and not interactive:
        raise ValueError("its interactiveMode is Always, but standard input is not a terminal")
    spec: Obj = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(cluster)
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    env = {entry["name"]: str(entry["value"]) for entry in plugin.get("env") or ()}

    command = plugin["command"]
    found = shutil.which(str(folder / command) if os.path.dirname(command) else command)
    if found is None:
        raise ValueError(f"it is not installed. {plugin.get('installHint') or ''}".strip())
    done = subprocess.run(
        [found, *map(str, plugin.get("args") or ())],
        stdin=sys.stdin if interactive else subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env={**os.environ, **env, "KUBERNETES_EXEC_INFO": json.dumps(request)},
        check=False,
    )
    if done.returncode:
        raise ValueError(f"it exited with {done.returncode}")
    return done.stdout


def _cluster_info(cluster: Obj) -> Obj:
    info = {name: cluster[name] for name in _CLUSTER_FIELDS if cluster.get(name)}
    if authority := cluster.get("certificate-authority"):
        data = b64encode(Path(authority).read_bytes()).decode()
        info.setdefault("certificate-authority-data", data)
    extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
    return info | {"config": extensions.get("client.authentication.k8s.io/exec")}


def _credentials(status: Obj) -> tuple[Obj, float]:
    user = {
        field: b64encode(status[name].encode()).decode()
        for name, field in _CERTIFICATE_FIELDS.items()
        if status.get(name)
    }
    if status.get("token"):
        user["token"] = status["token"]
    if not user:
        raise ValueError("it gave neither a token nor a certificate")
    expiry = status.get("expirationTimestamp")
    return user, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
