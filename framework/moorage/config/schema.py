"""KubeSchedulerConfiguration as it is written. Every field has a default, so decoding can go on."""

from typing import Annotated, Any

import msgspec

KIND = "KubeSchedulerConfiguration"
GROUP = "kubescheduler.config.k8s.io"
API_VERSION = f"{GROUP}/v1"
OLD_API_VERSIONS = (f"{GROUP}/v1beta3", f"{GROUP}/v1beta2")

Int32 = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31 - 1)]
Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
# Not `str`, so that a bare number is told to add a unit and not to add quotes.
Duration = Any


class Section(msgspec.Struct, rename="camel", frozen=True):
    pass


class PluginEntry(Section, frozen=True):
    name: str = ""
    weight: Int32 = 0


class PluginSet(Section, frozen=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class Plugins(Section, frozen=True):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()
    placement_generate: PluginSet = PluginSet()
    placement_score: PluginSet = PluginSet()
    pod_group_post_filter: PluginSet = PluginSet()

    def by_point(self) -> dict[str, PluginSet]:
        return dict(zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True))


class PluginConfig(Section, frozen=True):
    name: str = ""
    args: dict[str, Any] = {}


class Profile(Section, frozen=True):
    scheduler_name: str | None = None
    percentage_of_nodes_to_score: Int32 | None = None
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()


class ClientConnection(Section, frozen=True):
    kubeconfig: str = ""
    accept_content_types: str = ""
    content_type: str = ""
    qps: float = 0
    burst: Int32 = 0


class LeaderElection(Section, frozen=True):
    leader_elect: bool = True
    lease_duration: Duration = None
    renew_deadline: Duration = None
    retry_period: Duration = None
    resource_lock: str = ""
    resource_name: str = ""
    resource_namespace: str = ""


class Tls(Section, frozen=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: str = ""
    key_data: str = ""
    ca_data: str = ""


class ManagedResource(Section, frozen=True):
    name: str = ""
    ignored_by_scheduler: bool = False


class Extender(Section, frozen=True):
    url_prefix: str = ""
    filter_verb: str = ""
    preempt_verb: str = ""
    prioritize_verb: str = ""
    bind_verb: str = ""
    weight: Int64 = 0
    enable_https: bool = msgspec.field(default=False, name="enableHTTPS")
    tls_config: Tls = Tls()
    http_timeout: Duration = None
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False


class Configuration(Section, frozen=True):
    api_version: str = ""
    kind: str = ""
    parallelism: Int32 = 16
    leader_election: LeaderElection = LeaderElection()
    client_connection: ClientConnection = ClientConnection()
    enable_profiling: bool = True
    enable_contention_profiling: bool = True
    percentage_of_nodes_to_score: Int32 = 0
    pod_initial_backoff_seconds: Int64 = 1
    pod_max_backoff_seconds: Int64 = 10
    profiles: tuple[Profile, ...] = ()
    extenders: tuple[Extender, ...] = ()
    delay_cache_until_active: bool = False


class V1Beta2Configuration(Configuration, frozen=True):
    healthz_bind_address: str = ""
    metrics_bind_address: str = ""
