"""Reads kubeconfigs with the `kubernetes` package, set right where it differs from kubectl."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from kubernetes.client import Configuration
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from moorage.kube.exec_plugin import run_exec_plugin
from moorage.model.errors import InputError
from moorage.model.objects import Obj

# With one of these, kubectl does not run the user's exec plugin.
_OWN_CREDENTIALS = (
    "token",
    "tokenFile",
    "username",
    "client-certificate",
    "client-certificate-data",
)


class Context(NamedTuple):
    """`expires_at` is None unless an exec plugin gave the credentials."""

    name: str
    configuration: Any
    cluster: Obj
    user: Obj
    expires_at: float | None


def find_kubeconfig(given: Path | None) -> str:
    """Paths joined as in $KUBECONFIG; empty for the pod's service account."""
    paths = str(given or os.environ.get("KUBECONFIG", ""))
    if not paths and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return ""
    paths = paths or "~/.kube/config"
    if not any(os.path.exists(os.path.expanduser(path)) for path in paths.split(os.pathsep)):
        raise InputError(f"kubeconfig {paths} does not exist. Name one with --kubeconfig.")
    return paths


def read_context(paths: str, name: str) -> Context:
    """With no `name`, that of the first file to have a current context."""
    files = KubeConfigMerger(os.pathsep.join(filter(_has_content, paths.split(os.pathsep))))
    if files.config is None:
        raise ValueError("it is empty")
    named = (file.get("current-context") for file in files.config_files.values())
    if not (name := name or next(filter(None, named), "")):
        raise ValueError("it has no current-context; choose one with `kubectl config use-context`")
    chosen, _ = _entry(files.config, "context", name)
    if not chosen:
        raise ValueError(f"it has no context {name!r}, which is its current-context")
    cluster, cluster_folder = _entry(files.config, "cluster", chosen["cluster"])
    user, user_folder = _entry(files.config, "user", chosen.get("user"))
    if re.fullmatch(r"[^/]+:\d+/?", cluster.get("server") or ""):
        # kubectl takes HOST:PORT for plain HTTP, and sends it no credentials.
        cluster["server"], user = f"http://{cluster['server']}", {}
    expires_at = None
    if (plugin := user.pop("exec", None)) and not any(map(user.get, _OWN_CREDENTIALS)):
        if authority := cluster.get("certificate-authority"):
            cluster["certificate-authority"] = str(cluster_folder / authority)
        credentials, expires_at = run_exec_plugin(plugin, user_folder, cluster)
        user |= credentials
    _put(files.config, "cluster", chosen["cluster"], cluster)
    _put(files.config, "user", chosen.get("user"), user)
    configuration = Configuration(host="")
    KubeConfigLoader(
        files.config, name, config_base_path=None, config_persister=files.save_changes
    ).load_and_set(configuration)
    return Context(name, configuration, cluster, user, expires_at)


def _has_content(path: str) -> bool:
    file = Path(path).expanduser()
    return bool(path) and file.exists() and yaml.safe_load(file.read_bytes()) is not None


def _entry(config: Any, kind: str, name: str | None) -> tuple[Obj, Path]:
    """A copy, and the folder of the file that has it."""
    for entry in config.value[f"{kind}s"]:
        if entry["name"] == name:
            return dict(entry.value.get(kind) or {}), Path(entry.path).absolute().parent
    return {}, Path()


def _put(config: Any, kind: str, name: str | None, fields: Obj) -> None:
    """For the loader alone: the files' own contents, which it may save, stay as they are."""
    for entry in config.value[f"{kind}s"]:
        if entry["name"] == name:
            entry.value = {"name": name, kind: fields}
