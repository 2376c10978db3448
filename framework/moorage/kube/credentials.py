"""Where the API server is and who we are to it, kept fresh."""

import logging
import threading
import time
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import yaml
from kubernetes.client import Configuration
from kubernetes.config import load_incluster_config

from moorage.config.resolved import TlsConfig
from moorage.kube.kubeconfig import find_kubeconfig, read_context
from moorage.kube.proxies import proxy_for
from moorage.kube.python_client import api_client
from moorage.model.errors import InputError
from moorage.model.objects import Obj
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
    With `dry_run`, no client that is made from them sends anything but reads.
    """

    def __init__(self, kubeconfig: Path | None, *, dry_run: bool = False) -> None:
        self.dry_run = dry_run
        self._paths = find_kubeconfig(kubeconfig)
        self.source = f"kubeconfig {self._paths}" if self._paths else "the pod's service account"
        self.context = ""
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

        def endpoint() -> Endpoint:
            stale = time.monotonic() > self.access.stale_at
            return (self.refresh() if stale else self.access).endpoint

        return api_client(self.access.configuration, endpoint, dry_run=self.dry_run)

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
        context = read_context(self._paths, self.context)
        # Remembered, so that `kubectl config use-context` cannot move a running scheduler.
        self.context = context.name
        lifetime: float = _REREAD_SECONDS
        if context.expires_at is not None:
            lifetime = 0.8 * (context.expires_at - time.time())
        return _access(context.configuration, lifetime, context.cluster, context.user)


def _access(configuration: Any, lifetime: float, cluster: Obj, user: Obj) -> Access:
    server = urlsplit(configuration.host)
    if server.scheme not in ("https", "http") or not server.hostname or server.port == 0:
        raise ValueError("the cluster's server must be a URL, such as https://HOST:6443")
    headers = _impersonation(user)
    if token := configuration.api_key.get("BearerToken", "").strip():
        headers.append(("Authorization", token))
    tls = _tls(configuration) if server.scheme == "https" else Tls()
    proxy = proxy_for(configuration.host, cluster.get("proxy-url"))
    now = time.monotonic()
    return Access(
        Endpoint(configuration.host, tls, (*_HEADERS, *headers), proxy),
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


def _impersonation(user: Obj) -> list[tuple[str, str]]:
    fields = [("User", user.get("as")), ("Uid", user.get("as-uid"))]
    fields += [("Group", group) for group in user.get("as-groups") or ()]
    for key, values in (user.get("as-user-extra") or {}).items():
        fields += [(f"Extra-{quote(key, safe='')}", value) for value in values or ()]
    return [(f"Impersonate-{name}", str(value)) for name, value in fields if value]
