"""From a KubeSchedulerConfiguration document to a Config, or to all that is wrong with it."""

from moorage.config import settings
from moorage.config.decoding import UNREADABLE, decode
from moorage.config.extenders import resolve_extenders
from moorage.config.profiles import resolve_profiles
from moorage.config.report import Report
from moorage.config.resolved import Config
from moorage.config.schema import (
    API_VERSION,
    KIND,
    OLD_API_VERSIONS,
    Configuration,
    V1Beta2Configuration,
)
from moorage.model.objects import Obj
from moorage.plugin.discovery import Registry


def resolve_config(document: Obj, registry: Registry, source: str = "config") -> Config:
    """Raises one InputError that lists every problem, and starts with `source`."""
    report = Report(source)
    _name_owners(document, report)
    written: Configuration = decode(document, _schema_for(document, report), "", report)
    if written is UNREADABLE:
        report.raise_problems()
    settings.check_numbers(written, report)
    profiles = resolve_profiles(written, registry, report)
    client = settings.resolve_client(written.client_connection, report)
    lease = settings.resolve_lease(written.leader_election, profiles[0].name, report)
    extenders = resolve_extenders(written.extenders, report)
    report.raise_problems()
    for name in registry.from_files:
        if not any(name in profile.plugins for profile in profiles):
            report.warn(
                "",
                f"no profile enables the plugin {name!r} from {registry.origin(name)}. "
                "Add it under plugins.multiPoint.enabled.",
            )
    return Config(
        profiles,
        written.pod_initial_backoff_seconds,
        written.pod_max_backoff_seconds,
        client,
        lease,
        extenders,
        tuple(report.warnings),
    )


def _schema_for(document: Obj, report: Report) -> type[Configuration]:
    api_version, kind = document.get("apiVersion"), document.get("kind")
    if kind != KIND:
        report.unreadable("kind", f"must be {KIND}{_but(kind)}.")
    if api_version in OLD_API_VERSIONS:
        report.warn(
            "apiVersion",
            f"Kubernetes no longer serves {api_version}. It is read as {API_VERSION}, "
            "with that version's default plugins and weights.",
        )
    elif api_version != API_VERSION:
        report.unreadable("apiVersion", f"must be {API_VERSION}{_but(api_version)}.")
    return V1Beta2Configuration if str(api_version).endswith("/v1beta2") else Configuration


def _but(found: object) -> str:
    return ", but is missing" if found is None else f", not {found!r}"


def _name_owners(document: Obj, report: Report) -> None:
    for index, profile in _mappings(document.get("profiles")):
        path = f"profiles[{index}]"
        if name := profile.get("schedulerName"):
            report.name(path, f"profile {name!r}")
        for position, entry in _mappings(profile.get("pluginConfig")):
            if name := entry.get("name"):
                report.name(f"{path}.pluginConfig[{position}]", f"plugin {name!r}")


def _mappings(value: object) -> list[tuple[int, Obj]]:
    items = value if isinstance(value, list) else []
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]
