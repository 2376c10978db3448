"""moorage: a Kubernetes scheduler that you extend in Python. This module is the plugin API."""

from moorage.backend.clock import Timer
from moorage.backend.cluster import Api
from moorage.model.affinity import AffinityTerm
from moorage.model.errors import ApiError, NodeNotFoundError
from moorage.model.names import is_dns_label, is_extended_resource, is_qualified_name
from moorage.model.node import NodeInfo
from moorage.model.objects import (
    Kind,
    Obj,
    OptionalKind,
    controller_of,
    format_time,
    key_of,
    parse_time,
)
from moorage.model.pod import HostPort, Pod
from moorage.model.pod_defaults import default_pod
from moorage.model.pod_selector import PodSelector
from moorage.model.preemption import Preemption
from moorage.model.quantity import format_quantity, parse_duration, parse_quantity, parse_resources
from moorage.model.requests import is_sidecar
from moorage.model.schema.checking import check_pod
from moorage.model.selectors import NodeSelector, Selector
from moorage.model.status import Code, Status
from moorage.model.taints import Taint, Toleration
from moorage.plugin.base import Args, Plugin
from moorage.plugin.groups import Group, Membership, Quorum
from moorage.plugin.handle import Handle
from moorage.plugin.index import SelectorIndex
from moorage.plugin.records import Placement, QueuedPod, Signature
from moorage.plugin.retry import backoff, update_on_conflict
from moorage.plugin.specs import MAX_SCORE, hookimpl
from moorage.plugin.state import CycleState
from moorage.plugin.store import Index, Store
from moorage.plugin.topology import Layout, Seats, Topology
from moorage.plugin.triggers import Change, Source, Trigger
from moorage.plugin.what_if import WhatIf
from moorage.plugin.work_queue import WorkQueue
from moorage.table.arrays import Column, Mask
from moorage.table.domain_counts import DomainCounts
from moorage.table.nodes import Nodes
from moorage.table.rejections import Rejections

__all__ = [
    "MAX_SCORE",
    "AffinityTerm",
    "Api",
    "ApiError",
    "Args",
    "Change",
    "Code",
    "Column",
    "CycleState",
    "DomainCounts",
    "Group",
    "Handle",
    "HostPort",
    "Index",
    "Kind",
    "Layout",
    "Mask",
    "Membership",
    "NodeInfo",
    "NodeNotFoundError",
    "NodeSelector",
    "Nodes",
    "Obj",
    "OptionalKind",
    "Placement",
    "Plugin",
    "Pod",
    "PodSelector",
    "Preemption",
    "QueuedPod",
    "Quorum",
    "Rejections",
    "Seats",
    "Selector",
    "SelectorIndex",
    "Signature",
    "Source",
    "Status",
    "Store",
    "Taint",
    "Timer",
    "Toleration",
    "Topology",
    "Trigger",
    "WhatIf",
    "WorkQueue",
    "backoff",
    "check_pod",
    "controller_of",
    "default_pod",
    "format_quantity",
    "format_time",
    "hookimpl",
    "is_dns_label",
    "is_extended_resource",
    "is_qualified_name",
    "is_sidecar",
    "key_of",
    "parse_duration",
    "parse_quantity",
    "parse_resources",
    "parse_time",
    "update_on_conflict",
]
