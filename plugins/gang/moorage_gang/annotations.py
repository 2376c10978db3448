"""Kueue's, KAI's and Volcano's annotations, and the labels that give a pod its set and its rank."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise

import msgspec

from moorage import Pod, is_qualified_name
from moorage_gang.volcano import NetworkTopology, levels_of
from moorage_gang.wishes import ANYWHERE, Levels, Slices, Wish

_KUEUE, _KAI = "kueue.x-k8s.io/", "kai.scheduler/"
REQUIRED = _KUEUE + "podset-required-topology"
PREFERRED = _KUEUE + "podset-preferred-topology"
UNCONSTRAINED = _KUEUE + "podset-unconstrained-topology"
SLICE_LEVEL = _KUEUE + "podset-slice-required-topology"
SLICE_SIZE = _KUEUE + "podset-slice-size"
SLICE_LAYERS = _KUEUE + "podset-slice-required-topology-constraints"
SET_GROUP = _KUEUE + "podset-group-name"
KAI_TOPOLOGY = _KAI + "topology"
KAI_LEVELS = (_KAI + "topology-required-placement", _KAI + "topology-preferred-placement")
SEGMENT_SIZE = _KAI + "segment-size"
SEGMENT_LEVELS = (
    _KAI + "segment-topology-required-placement",
    _KAI + "segment-topology-preferred-placement",
)
TIER_MODE = "volcano.sh/network-topology-mode"
HIGHEST_TIER = "volcano.sh/network-topology-highest-tier"
_ASKING = frozenset({REQUIRED, PREFERRED, UNCONSTRAINED, SLICE_LEVEL, SLICE_SIZE, SLICE_LAYERS}) | {
    *KAI_LEVELS,
    *SEGMENT_LEVELS,
    SEGMENT_SIZE,
    TIER_MODE,
    HIGHEST_TIER,
}
_READ = sorted({*_ASKING, SET_GROUP, KAI_TOPOLOGY})

_JOBSET, _LWS = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
_SET_LABELS = (
    _KUEUE + "podset",
    _JOBSET + "replicatedjob-name",
    "training.kubeflow.org/replica-type",
    "ray.io/group",
)
_INDEX_LABELS = (
    _KUEUE + "pod-group-pod-index",
    _LWS + "worker-index",
    "training.kubeflow.org/replica-index",
    "batch.kubernetes.io/job-completion-index",
    "volcano.sh/task-index",
    "apps.kubernetes.io/pod-index",
)
# Labels that name one workload, which may have several controllers.
_WORKLOAD_LABELS = (
    (_KUEUE + "pod-group-name",),
    (_JOBSET + "jobset-name",),
    (_LWS + "name", _LWS + "group-index"),
)
_MOST_LAYERS = 3
_NUMBER = re.compile(r"[0-9]{1,9}")


class _Layer(msgspec.Struct, forbid_unknown_fields=True):
    topology: str
    size: int | str


def wish_of(pod: Pod) -> Wish | str | None:
    """None if the pod asks for nothing; a string says what is wrong with its annotations."""
    annotations = pod.annotations
    if _ASKING.isdisjoint(annotations):
        return None
    if _KUEUE + "workload" in annotations and pod.spec.get("nodeSelector"):
        return None  # Kueue has chosen its domain, and written that there.
    return _parsed(tuple([(key, str(annotations[key])) for key in _READ if key in annotations]))


def set_of(pod: Pod) -> str:
    """The pod's role in its workload. Ranks start again in each."""
    return next((name for key in _SET_LABELS if (name := pod.labels.get(key))), "")


def index_of(pod: Pod) -> tuple[int, int] | None:
    """The index of the pod's Job in a JobSet, and the pod's own."""
    labels, annotations = pod.labels, pod.annotations
    named = annotations.get(_KUEUE + "pod-group-pod-index-label")
    keys = [named] if named else _INDEX_LABELS
    index = next((value for key in keys if (value := labels.get(key, annotations.get(key)))), "")
    offset = annotations.get(_KUEUE + "pod-index-offset", "0")
    texts = [str(text) for text in (labels.get(_JOBSET + "job-index", "0"), index, offset)]
    if not all(map(_NUMBER.fullmatch, texts)) or int(index) < int(offset):
        return None
    return int(texts[0]), int(index) - int(offset)


def workload_of(pod: Pod) -> str | None:
    """For a pod in no gang: a name for those that its annotations speak of, unless it is alone."""
    for keys in _WORKLOAD_LABELS:
        if all(key in pod.labels for key in keys):
            return "-".join(pod.labels[key] for key in keys)
    owner = pod.controller or {}
    # In Kueue, each replica of a Deployment is a workload by itself. Volcano keeps them together.
    is_volcanos = TIER_MODE in pod.annotations or HIGHEST_TIER in pod.annotations
    apart = ("DaemonSet",) if is_volcanos else ("ReplicaSet", "DaemonSet")
    return None if owner.get("kind") in apart else owner.get("name")


@lru_cache(maxsize=1024)
def _parsed(annotations: tuple[tuple[str, str], ...]) -> Wish | str:
    given = dict(annotations)
    try:
        if given.get(UNCONSTRAINED, "true").lower() not in ("true", "false"):
            raise _wrong(UNCONSTRAINED, given[UNCONSTRAINED], 'write "true" or "false"')
        return Wish(
            _levels(given, *KAI_LEVELS),
            _levels(given, REQUIRED, PREFERRED) | _tiers(given),
            _slices(given),
            given.get(SET_GROUP, ""),
            given.get(UNCONSTRAINED, "").lower() == "true",
            given.get(KAI_TOPOLOGY, ""),
        )
    except ValueError as error:
        return str(error)


def _tiers(given: Mapping[str, str]) -> Levels:
    if TIER_MODE not in given and HIGHEST_TIER not in given:
        return ANYWHERE
    mode, tier = given.get(TIER_MODE, "hard").lower(), given.get(HIGHEST_TIER, "1")
    if mode not in ("hard", "soft"):
        raise _wrong(TIER_MODE, given[TIER_MODE], 'write "hard" or "soft"')
    if not _NUMBER.fullmatch(tier):
        raise _wrong(HIGHEST_TIER, tier, 'write the number of a tier, such as "2"')
    return levels_of(NetworkTopology("hard" if mode == "hard" else "soft", int(tier)))


def _slices(given: Mapping[str, str]) -> tuple[Slices, ...]:
    ways = [(SLICE_LAYERS,), (SLICE_SIZE, SLICE_LEVEL), (SEGMENT_SIZE, *SEGMENT_LEVELS)]
    used = {next(key for key in way if key in given): way for way in ways if given.keys() & way}
    if len(used) > 1:
        raise ValueError(f"annotations {' and '.join(used)} both make slices; keep one")
    if not used:
        return ()
    [(key, (size, *levels))] = used.items()
    if key == SLICE_LAYERS:
        return _layers(given[key])
    if key != size or (key == SLICE_SIZE and SLICE_LEVEL not in given):
        raise ValueError(f"annotation {key} needs {SLICE_LEVEL if key == size else size} too")
    return (Slices(_size(size, given[size]), _levels(given, *levels)),)


def _layers(text: str) -> tuple[Slices, ...]:
    try:
        listed = msgspec.json.decode(text, type=list[_Layer])
    except (msgspec.DecodeError, RecursionError) as error:
        example = '[{"topology": "rack", "size": 8}]'
        raise ValueError(f"annotation {SLICE_LAYERS}: {error!s:.100}; write {example}") from None
    if not 0 < len(listed) <= _MOST_LAYERS:
        raise ValueError(f"annotation {SLICE_LAYERS} has {len(listed)} layers; give 1 to 3")
    layers = tuple(
        Slices(_size(SLICE_LAYERS, str(one.size)), Levels.of(_label(SLICE_LAYERS, one.topology)))
        for one in listed
    )
    if any(outer.size % inner.size for outer, inner in pairwise(layers)):
        raise ValueError(f"annotation {SLICE_LAYERS}: each size must divide the one before it")
    return layers


def _levels(given: Mapping[str, str], *keys: str) -> Levels:
    return Levels.of(*(_label(key, given[key]) if key in given else "" for key in keys))


def _label(key: str, text: str) -> str:
    if not is_qualified_name(text):
        raise _wrong(key, text, "write the key of a node label, such as example.com/rack")
    return text


def _size(key: str, text: str) -> int:
    if not (_NUMBER.fullmatch(text.strip()) and int(text)):
        raise _wrong(key, text, 'write a whole number above zero, such as "4"')
    return int(text)


def _wrong(key: str, text: str, fix: str) -> ValueError:
    return ValueError(f"annotation {key} has {text!r:.40}; {fix}")
