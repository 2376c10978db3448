"""The `kubernetes` package's client, for plugins, made to reach the server as we do."""

import ssl
from collections.abc import Callable
from copy import copy
from typing import Any
from urllib.parse import urlsplit

from kubernetes.client import ApiClient
from kubernetes.client.rest import RESTClientObject, RESTResponse
from urllib3 import HTTPHeaderDict, HTTPResponse

from moorage.kube.dry_run import withheld
from moorage.net.client import JSON
from moorage.net.endpoint import Endpoint


def api_client(loaded: Any, current: Callable[[], Endpoint], *, dry_run: bool) -> Any:
    """`loaded` is the package's Configuration. The token follows that of `current`."""

    def follow(configuration: Any) -> None:
        if token := dict(current().headers).get("Authorization"):
            configuration.api_key = {"BearerToken": token}

    configuration, endpoint = copy(loaded), current()
    configuration.proxy, configuration.no_proxy = endpoint.proxy or None, ""
    configuration.refresh_api_key_hook = follow
    follow(configuration)
    client = ApiClient(configuration)
    client.rest_client = (_OnlyReads if dry_run else _Requests)(configuration, endpoint)
    return client


class _Requests(RESTClientObject):
    def __init__(self, configuration: Any, endpoint: Endpoint) -> None:
        super().__init__(configuration)
        self._impersonation = [h for h in endpoint.headers if h[0].startswith("Impersonate-")]
        if endpoint.tls.verify and endpoint.url.startswith("https"):
            context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
            # As in Go, an authority need not be a root. Python 3.13's strictness goes too.
            context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
            self.pool_manager.connection_pool_kw["ssl_context"] = context

    def request(self, method: str, url: str, headers: Any = None, *more: Any, **rest: Any) -> Any:
        # The client's own default headers are a dict, which has room for one group.
        headers = HTTPHeaderDict(headers)
        headers.extend([header for header in self._impersonation if header[0] not in headers])
        send: Any = super().request
        return send(method, url, headers, *more, **rest)


class _OnlyReads(_Requests):
    def request(
        self, method: str, url: str, headers: Any = None, body: Any = None, *more: Any, **rest: Any
    ) -> Any:
        if reply := withheld(method, urlsplit(url).path, body):
            return RESTResponse(HTTPResponse(reply, {"Content-Type": JSON}, 200))
        return super().request(method, url, headers, body, *more, **rest)
