"""moorage: a Kubernetes scheduler that you extend in Python. This module is the plugin API."""

from moorage.hooks.clock import Timer
from moorage.hooks.cluster import Api
from moorage.hooks.handle import Handle
from moorage.hooks.plugin import Args, Plugin
from moorage.hooks.records import Placement, QueuedPod, Signature
from moorage.hooks.specs import MAX_SCORE, hookimpl
from moorage.hooks.state import CycleState
from moorage.hooks.store import Store
from moorage.hooks.triggers import Change, Source, Trigger
from moorage.model.affinity import AffinityTerm, PodSelector
from moorage.model.arrays import Column, Mask
from moorage.model.defaults import default_pod
from moorage.model.domain_counts import DomainCounts
from moorage.model.errors import ApiError, NodeNotFoundError
from moorage.model.node import NodeInfo
from moorage.model.nodes import Nodes
from moorage.model.objects import Kind, Obj, format_time, key_of, parse_time
from moorage.model.pod import HostPort, Pod
from moorage.model.preemption import Preemption
from moorage.model.quantity import parse_duration, parse_quantity, parse_resources
from moorage.model.rejections import Rejections
from moorage.model.selectors import NodeSelector, Selector
from moorage.model.status import Code, Status
from moorage.model.taints import Taint, Toleration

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
    "Handle",
    "HostPort",
    "Kind",
    "Mask",
    "NodeInfo",
    "NodeNotFoundError",
    "NodeSelector",
    "Nodes",
    "Obj",
    "Placement",
    "Plugin",
    "Pod",
    "PodSelector",
    "Preemption",
    "QueuedPod",
    "Rejections",
    "Selector",
    "Signature",
    "Source",
    "Status",
    "Store",
    "Taint",
    "Timer",
    "Toleration",
    "Trigger",
    "default_pod",
    "format_time",
    "hookimpl",
    "key_of",
    "parse_duration",
    "parse_quantity",
    "parse_resources",
    "parse_time",
]
