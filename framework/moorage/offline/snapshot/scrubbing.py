"""Takes out of objects what scheduling does not read and people should not pass around."""

import re
from typing import Any

import msgspec

from moorage.model.objects import Obj

_CONTAINER_LISTS = ("containers", "initContainers")
_STATUS_LISTS = ("containerStatuses", "initContainerStatuses")
_CONTAINER_FIELDS = ("name", "image", "resources", "ports", "restartPolicy", "restartPolicyRules")
_STATUS_FIELDS = ("name", "resources", "allocatedResources")
_VOLUME_CONTENTS = ("secret", "configMap", "projected", "downwardAPI", "gitRepo", "flexVolume")
_DROPPED = frozenset(
    [
        "envFrom",
        "command",
        "args",
        "ephemeralContainers",
        "ephemeralContainerStatuses",
        "managedFields",
        "mountOptions",
        "volumeAttributes",
        "opaque",
    ]
)
# The keys in these are users' words: a label may well be called `env` or `command`.
_VERBATIM = frozenset(
    ["labels", "matchLabels", "attributes", "requests", "limits", "capacity", "allocatable"]
).union(["counters", "consumedCapacity"])
_SELECTORS = ("selector", "nodeSelector")
_SENSITIVE_NAME = re.compile(r"secret|passw|token(?!s)|credential|api-?key|private-?key", re.I)
_COPY_OF_THE_OBJECT = re.compile(r"last-?applied|/applied$|/original$", re.I)
_EMBEDS_A_PROCESS = re.compile(r"""\b(env|command|args)\\*["']?\s*:""")


def scrubbed(obj: Obj) -> Obj:
    """The object without environments, commands, arguments or secrets, at any depth.

    The rules go by field name, so they also reach the pod templates inside custom resources.
    """
    clean: Obj = _scrub(obj)
    if obj["kind"] == "StorageClass":
        clean.pop("parameters", None)
    if obj["kind"] == "Pod" and "status" in clean:
        # These may quote a container's output.
        for holder in (clean["status"], *clean["status"].get("conditions", ())):
            if holder.get("type") != "PodScheduled":
                holder.pop("message", None)
    return clean


def _scrub(value: Any) -> Any:
    if isinstance(value, list):
        return [_scrub(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {name: _scrub_field(name, item) for name, item in value.items() if _is_kept(name, item)}


def _is_kept(name: str, value: Any) -> bool:
    if name == "env":
        return isinstance(value, str)
    return name not in _DROPPED and not _SENSITIVE_NAME.search(name)


def _scrub_field(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        flat = not any(isinstance(item, dict | list) for item in value.values())
        if name in _VERBATIM or (name in _SELECTORS and flat):
            return value
        if name == "annotations" and flat:
            kept = ((key, _annotation(key, str(text))) for key, text in value.items())
            return {key: text for key, text in kept if text is not None}
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        if name in _CONTAINER_LISTS:
            return [_container(item) for item in value]
        if name in _STATUS_LISTS:
            return [_only(_STATUS_FIELDS, item) for item in value]
        if name == "volumes":
            value = [item for item in value if item.keys().isdisjoint(_VOLUME_CONTENTS)]
        elif name == "config":
            value = [item for item in value if "opaque" not in item]
    return _scrub(value)


def _container(container: Obj) -> Obj:
    kept, mounts = _only(_CONTAINER_FIELDS, container), container.get("volumeMounts")
    for mount in mounts if isinstance(mounts, list) else ():
        if isinstance(mount, dict) and mount.get("bindMountOptions"):  # Not every node has these.
            kept.setdefault("volumeMounts", []).append(_only(("name", "bindMountOptions"), mount))
    return kept


def _only(fields: tuple[str, ...], holder: Obj) -> Obj:
    return {field: holder[field] for field in fields if field in holder}


def _annotation(key: str, text: str) -> str | None:
    if _COPY_OF_THE_OBJECT.search(key) or _SENSITIVE_NAME.search(key):
        return None
    if text.lstrip().startswith(("{", "[")):
        try:
            embedded = msgspec.json.decode(text)
            if (clean := _scrub(embedded)) != embedded:
                text = msgspec.json.encode(clean).decode()
        except (ValueError, RecursionError):
            pass
    return None if _EMBEDS_A_PROCESS.search(text) else text
