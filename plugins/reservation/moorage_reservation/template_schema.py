"""The types of a pod template's scheduling fields, which no API server checks inside a CRD.

A landed placeholder is read in every other pod's cycle, so it must be as sound as a real pod.
Fields that are not listed here pass unchecked.
"""

from typing import Annotated, Literal, Required, TypedDict

from msgspec import Meta

_Labels = dict[str, str] | None
_Amounts = dict[str, str | int | float] | None
_Port = Annotated[int, Meta(ge=0, le=65535)]
_Weight = Annotated[int, Meta(ge=1, le=100)]


class _Expression(TypedDict, total=False):
    key: Required[str]
    operator: Required[Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]]
    values: list[str] | None


class LabelSelector(TypedDict, total=False):
    matchLabels: _Labels
    matchExpressions: list[_Expression] | None


class _NodeTerm(TypedDict, total=False):
    matchExpressions: list[_Expression] | None
    matchFields: list[_Expression] | None


class _NodeTerms(TypedDict):
    nodeSelectorTerms: list[_NodeTerm]


class _PreferredNodeTerm(TypedDict):
    weight: _Weight
    preference: _NodeTerm


class _NodeAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: _NodeTerms | None
    preferredDuringSchedulingIgnoredDuringExecution: list[_PreferredNodeTerm] | None


class _TopologyTerm(TypedDict, total=False):
    topologyKey: Required[Annotated[str, Meta(min_length=1)]]
    labelSelector: LabelSelector | None
    matchLabelKeys: list[str] | None


class _PodTerm(_TopologyTerm, total=False):
    namespaces: list[str] | None
    namespaceSelector: LabelSelector | None
    mismatchLabelKeys: list[str] | None


class _PreferredPodTerm(TypedDict):
    weight: _Weight
    podAffinityTerm: _PodTerm


class _PodAffinity(TypedDict, total=False):
    requiredDuringSchedulingIgnoredDuringExecution: list[_PodTerm] | None
    preferredDuringSchedulingIgnoredDuringExecution: list[_PreferredPodTerm] | None


class _Affinity(TypedDict, total=False):
    nodeAffinity: _NodeAffinity | None
    podAffinity: _PodAffinity | None
    podAntiAffinity: _PodAffinity | None


class _Spread(_TopologyTerm):
    maxSkew: Annotated[int, Meta(ge=1)]
    whenUnsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]


class _Toleration(TypedDict, total=False):
    key: str | None
    operator: Literal["", "Equal", "Exists"] | None
    value: str | None
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] | None


class _Resources(TypedDict, total=False):
    requests: _Amounts
    limits: _Amounts


class _ContainerPort(TypedDict, total=False):
    containerPort: _Port
    hostPort: _Port
    hostIP: str
    protocol: Literal["", "TCP", "UDP", "SCTP"]


class _Container(TypedDict, total=False):
    name: str
    image: str
    resources: _Resources | None
    ports: list[_ContainerPort] | None


class _ClaimName(TypedDict):
    claimName: str


class _Volume(TypedDict, total=False):
    name: Required[str]
    persistentVolumeClaim: _ClaimName | None


class _Spec(TypedDict, total=False):
    containers: Required[Annotated[list[_Container], Meta(min_length=1)]]
    initContainers: list[_Container] | None
    resources: _Resources | None
    overhead: _Amounts
    nodeName: str | None
    nodeSelector: _Labels
    affinity: _Affinity | None
    tolerations: list[_Toleration] | None
    topologySpreadConstraints: list[_Spread] | None
    volumes: list[_Volume] | None
    schedulerName: str | None
    priorityClassName: str | None
    runtimeClassName: str | None


class _Metadata(TypedDict, total=False):
    labels: _Labels
    annotations: _Labels


class PodTemplate(TypedDict, total=False):
    metadata: _Metadata | None
    spec: Required[_Spec]
