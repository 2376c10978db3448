"""The `extenders` section. Nothing here opens a file or a connection."""

from base64 import b64decode
from collections.abc import Sequence
from urllib.parse import urlsplit

from moorage.config.report import Report
from moorage.config.resolved import ExtenderConfig, Pem, TlsConfig
from moorage.config.schema import Extender
from moorage.config.settings import read_duration
from moorage.model.names import is_extended_resource

_DEFAULT_TIMEOUT_SECONDS = 5


def resolve_extenders(written: Sequence[Extender], report: Report) -> tuple[ExtenderConfig, ...]:
    if (binders := sum(bool(extender.bind_verb) for extender in written)) > 1:
        report.problem(
            "extenders", f"only one extender can implement bind, but {binders} have a bindVerb."
        )
    _check_resources(written, report)
    return tuple(
        _resolve(extender, f"extenders[{index}]", report) for index, extender in enumerate(written)
    )


def _resolve(written: Extender, path: str, report: Report) -> ExtenderConfig:
    verbs = written.filter_verb, written.prioritize_verb, written.preempt_verb, written.bind_verb
    if any(verbs) and not _is_http_url(written.url_prefix):
        report.problem(
            f"{path}.urlPrefix", f"{written.url_prefix!r} must be an http:// or https:// URL."
        )
    if written.prioritize_verb and written.weight <= 0:
        report.problem(f"{path}.weight", "must be positive, because there is a prioritizeVerb.")
    timeout_path = f"{path}.httpTimeout"
    timeout = read_duration(written.http_timeout, _DEFAULT_TIMEOUT_SECONDS, timeout_path, report)
    if timeout < 0:
        report.problem(timeout_path, "must not be negative.")
    return ExtenderConfig(
        written.url_prefix,
        *verbs,
        weight=written.weight,
        timeout_seconds=timeout,
        node_cache_capable=written.node_cache_capable,
        ignorable=written.ignorable,
        managed_resources=frozenset(resource.name for resource in written.managed_resources),
        tls=_resolve_tls(written, f"{path}.tlsConfig", report),
    )


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _resolve_tls(extender: Extender, path: str, report: Report) -> TlsConfig:
    def pem(file: str, data: str, field: str) -> Pem | None:
        try:
            decoded = b64decode("".join(data.split()), validate=True)
        except ValueError:
            report.problem(f"{path}.{field}", "must be PEM text encoded as base64.")
            return None
        return decoded or file or None

    tls = extender.tls_config
    ca = pem(tls.ca_file, tls.ca_data, "caData")
    if ca and tls.insecure:
        report.problem(f"{path}.insecure", "cannot be true when a CA is given. Remove one.")
    unverified = extender.enable_https and not ca
    if unverified and not tls.insecure and extender.url_prefix.startswith("https"):
        report.warn(
            path,
            "with enableHTTPS and no CA, the extender's certificate is not verified. Set caFile.",
        )
    return TlsConfig(
        verify=not (tls.insecure or unverified),
        server_name=tls.server_name,
        ca=ca,
        certificate=pem(tls.cert_file, tls.cert_data, "certData"),
        key=pem(tls.key_file, tls.key_data, "keyData"),
    )


def _check_resources(extenders: Sequence[Extender], report: Report) -> None:
    seen = set()
    for index, extender in enumerate(extenders):
        for position, resource in enumerate(extender.managed_resources):
            name, path = resource.name, f"extenders[{index}].managedResources[{position}].name"
            if not is_extended_resource(name):
                report.problem(
                    path, f"{name!r} is not an extended resource name, such as example.com/gpu."
                )
            elif name in seen:
                report.problem(path, f"duplicate managed resource {name!r}. List it once.")
            seen.add(name)
