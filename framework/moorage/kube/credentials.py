"""Where the API server is and who we are to it, kept fresh. The `kubernetes` package reads both."""

import logging
import math
import os
import threading
import time
from copy import copy
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from kubernetes.client import ApiClient, Configuration
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config import load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from moorage.config.resolved import TlsConfig
from moorage.model.errors import InputError
from moorage.net.client import JSON
from moorage.net.endpoint import Endpoint
from moorage.net.tls import Tls, load_tls

log = logging.getLogger("moorage")

_REREAD_SECONDS = 60  # as client-go rereads a token file
_MIN_AGE_SECONDS = 1  # so that a burst of 401s runs an exec plugin once
# No Accept-Encoding: unpacking gzip would cost the scheduler's thread more than it saves the wire.
_HEADERS = (("Accept", JSON), ("User-Agent", f"moorage/{version('moorage')}"))


@dataclass(frozen=True)
class Access:
    """What a request needs. Two are equal if the server could not tell them apart."""

    endpoint: Endpoint
    configuration: Any = field(compare=False, repr=False)
    read_at: float = field(compare=False)
    stale_at: float = field(compare=False)


class Credentials:
    """From `kubeconfig`, else $KUBECONFIG, else the pod's service account, else ~/.kube/config.

    Safe to share between threads. Creating and refreshing block, as they may run an exec plugin.
    """

    def __init__(self, kubeconfig: Path | None) -> None:
        self._paths = _find_kubeconfig(kubeconfig)
        self.source = f"kubeconfig {self._paths}" if self._paths else "the pod's service account"
        self._context: str | None = None
        self._lock = threading.Lock()
        self.access = self._read()

    def refresh(self) -> Access:
        """Read the credentials again. If that fails, the old ones stay."""
        with self._lock:
            old = self.access
            if time.monotonic() - old.read_at < _MIN_AGE_SECONDS:
                return old
            try:
                new = self._read()
                if new.endpoint.url != old.endpoint.url:
                    raise InputError(f"{self.source} now names another server; restart to use it.")
            except InputError as error:
                log.warning("Keeping the credentials in use: %s", error)
                now = time.monotonic()
                new = replace(old, read_at=now, stale_at=now + 10)
            self.access = new
            return new

    def api_client(self) -> Any:
        """A `kubernetes.client.ApiClient` whose token follows ours."""

        def follow(configuration: Any) -> None:
            access = self.refresh() if time.monotonic() > self.access.stale_at else self.access
            if token := dict(access.endpoint.headers).get("Authorization"):
                configuration.api_key = {"BearerToken": token}

        configuration = copy(self.access.configuration)
        configuration.proxy = self.access.endpoint.proxy or None
        configuration.refresh_api_key_hook = follow
        follow(configuration)
        client = ApiClient(configuration)
        for name, value in self.access.endpoint.headers:
            if name.startswith("Impersonate-"):
                client.set_default_header(name, value)
        return client

    def _read(self) -> Access:
        try:
            return self._read_kubeconfig() if self._paths else self._read_service_account()
        except yaml.YAMLError as error:
            # The parser's own message may quote a line, and that may hold a token.
            mark = getattr(error, "problem_mark", None)
            problem = f"not valid YAML at line {mark.line + 1}" if mark else "not valid YAML"
        except (AttributeError, KeyError, TypeError):
            problem = "expected a mapping with clusters, contexts, users and current-context"
        except Exception as error:  # The loader lets through whatever its helpers raise.
            problem = str(error).rstrip(".")
        raise InputError(f"{self.source} cannot be used: {problem}.")

    def _read_service_account(self) -> Access:
        configuration = Configuration()
        load_incluster_config(configuration, try_refresh_token=False)
        return _access(configuration, _REREAD_SECONDS, {}, {})

    def _read_kubeconfig(self) -> Access:
        files = KubeConfigMerger(self._paths)
        loader = KubeConfigLoader(
            files.config, self._context, config_base_path=None, config_persister=files.save_changes
        )
        # Remembered, so that `kubectl config use-context` cannot move a running scheduler.
        self._context, chosen = loader.current_context["name"], loader.current_context["context"]
        cluster = _entry(files.config, "cluster", chosen["cluster"])
        user = _entry(files.config, "user", chosen.get("user"))
        configuration = Configuration(host="")
        loader.load_and_set(configuration)
        lifetime: float = _REREAD_SECONDS
        if user.get("exec"):
            if not (configuration.api_key or configuration.cert_file):
                raise ValueError(f"the exec plugin {user['exec'].get('command')!r} failed")
            expiry = getattr(loader, "expiry", None)
            lifetime = 0.8 * (expiry.timestamp() - time.time()) if expiry else math.inf
        return _access(configuration, lifetime, cluster, user)


def _find_kubeconfig(given: Path | None) -> str:
    """Paths joined as in $KUBECONFIG; empty for the pod's service account."""
    paths = str(given or os.environ.get("KUBECONFIG", ""))
    if not paths and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return ""
    paths = paths or "~/.kube/config"
    if not any(os.path.exists(os.path.expanduser(path)) for path in paths.split(os.pathsep)):
        raise InputError(f"kubeconfig {paths} does not exist. Name one with --kubeconfig.")
    return paths


def _entry(config: Any, kind: str, name: str | None) -> dict[str, Any]:
    for entry in config.value[f"{kind}s"]:
        if entry["name"] == name:
            return dict(entry.value.get(kind) or {})
    return {}


def _access(
    configuration: Any, lifetime: float, cluster: dict[str, Any], user: dict[str, Any]
) -> Access:
    server = urlsplit(configuration.host)
    if server.scheme not in ("https", "http") or not server.hostname or server.port == 0:
        raise ValueError("the cluster's server must be a URL, such as https://HOST:6443")
    headers = [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    if user.get("as"):
        headers.append(("Impersonate-User", user["as"]))
    if token := configuration.api_key.get("BearerToken", "").strip():
        headers.append(("Authorization", token))
    tls = _tls(configuration) if server.scheme == "https" else Tls()
    now = time.monotonic()
    return Access(
        Endpoint(configuration.host, tls, (*_HEADERS, *headers), _proxy(configuration, cluster)),
        configuration=configuration,
        read_at=now,
        stale_at=now + max(lifetime, _MIN_AGE_SECONDS),
    )


def _tls(configuration: Any) -> Tls:
    config = TlsConfig(
        verify=bool(configuration.verify_ssl),
        server_name=configuration.tls_server_name or "",
        ca=configuration.ssl_ca_cert,
        certificate=configuration.cert_file,
        key=configuration.key_file if configuration.cert_file else None,
    )
    return load_tls(
        config, ca_field="certificate-authority", identity_fields="client-certificate, client-key"
    )


def _proxy(configuration: Any, cluster: dict[str, Any]) -> str:
    proxy: str | None = configuration.proxy
    exempt = f"localhost,127.0.0.0/8,::1,{configuration.no_proxy or ''}"
    if not proxy or (
        not cluster.get("proxy-url") and should_bypass_proxies(configuration.host, exempt)
    ):
        return ""
    if proxy.startswith("socks"):
        raise ValueError("SOCKS proxies are not supported; use an http:// or https:// one")
    return proxy if "://" in proxy else f"http://{proxy}"
