"""A BatchSandbox, and the tasks that its template and shard patches describe."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
import yaml

from moorage import Kind, Obj, key_of

KIND = Kind("sandbox.opensandbox.io/v1alpha1", "BatchSandbox")
TEMPLATE = "scheduling.moorage.dev/task-template"


class _Variable(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    value: str = ""


class _Process(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    command: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    args: list[str] | None = None
    env: list[_Variable] | None = None
    working_dir: str | None = None


class _TaskSpec(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    process: _Process | None = None
    timeout_seconds: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _Template(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    spec: _TaskSpec
    metadata: dict[str, Any] | None = None


class _Spec(msgspec.Struct, rename="camel"):
    replicas: Annotated[int, msgspec.Meta(ge=0)] = 1
    shard_task_patches: list[Any] | None = None
    pause: bool | None = None


class _Object(msgspec.Struct):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class Sandbox(NamedTuple):
    """Without a `template` it is none of our business; `declined` says why we ignore one."""

    key: str
    name: str
    namespace: str
    uid: str
    template: Obj | None = None
    declined: str = ""
    replicas: int = 0
    patches: tuple[Any, ...] = ()
    status: Mapping[str, Any] | None = None
    paused: bool = False

    @property
    def reference(self) -> Obj:
        metadata = {"name": self.name, "namespace": self.namespace, "uid": self.uid}
        return {"apiVersion": KIND.api_version, "kind": KIND.name, "metadata": metadata}

    def task(self, index: int) -> Obj:
        """One task as the executor takes it. Raises ValueError, naming the field."""
        template, where = self.template, f"annotation {TEMPLATE}"
        if index < len(self.patches) and self.patches[index]:
            template = _patched(template, self.patches[index])
            where = f"spec.shardTaskPatches[{index}]"
        spec = _checked(template, where)["spec"]
        process = spec.get("process", {})
        if "command" not in process:
            raise ValueError(f"{where} leaves task {index} without spec.process.command")
        timeout = {"timeoutSeconds": spec["timeoutSeconds"]} if "timeoutSeconds" in spec else {}
        return {"name": f"{self.name}-{index}", "process": process | timeout}


def parse_sandbox(obj: Obj) -> Sandbox:
    metadata, raw_spec = obj["metadata"], obj.get("spec") or {}
    namespace = metadata.get("namespace") or "default"
    sandbox = Sandbox(key_of(obj), metadata["name"], namespace, metadata.get("uid", ""))
    text = (metadata.get("annotations") or {}).get(TEMPLATE)
    if text is None:
        return sandbox
    if raw_spec.get("taskTemplate") is not None:
        why = "spec.taskTemplate is set too, and OpenSandbox would overwrite the tasks; remove one"
        return sandbox._replace(declined=why)
    if raw_spec.get("poolRef"):
        why = "spec.poolRef is set, and a pool's pods are bound already; use spec.taskTemplate"
        return sandbox._replace(declined=why)
    spec = msgspec.convert(obj, _Object).spec
    return sandbox._replace(
        template=_read_template(text),
        replicas=spec.replicas,
        patches=tuple(spec.shard_task_patches or ()),
        status=obj.get("status"),
        paused=_is_paused(obj, spec),
    )


def _is_paused(obj: Obj, spec: _Spec) -> bool:
    """OpenSandbox pauses only a lone replica, and leaves `spec.pause` set when it fails."""
    conditions = (obj.get("status") or {}).get("conditions") or ()
    failed = any((c.get("type"), c.get("status")) == ("PauseFailed", "True") for c in conditions)
    return bool(spec.pause) and spec.replicas == 1 and not failed


def _read_template(text: str) -> Obj:
    where = f"annotation {TEMPLATE}"
    try:
        try:
            template = msgspec.json.decode(text)
        except msgspec.DecodeError:
            template = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError) as error:
        problem = getattr(error, "problem", None) or "it cannot be read"
        raise ValueError(f"{where} is neither JSON nor YAML: {problem}") from None
    if isinstance(template, dict):
        template.pop("metadata", None)
        if "spec" not in template:
            template = {"spec": template}
    return _checked(template, where)


def _checked(template: object, where: str) -> Obj:
    try:
        checked: Obj = msgspec.to_builtins(msgspec.convert(template, _Template))
    except msgspec.ValidationError as error:
        raise ValueError(f"{where}: {error}") from None
    return checked


def _patched(base: Any, patch: Any, field: str = "") -> Any:
    """A strategic merge: maps merge, null deletes, `env` merges by name, other lists replace."""
    if isinstance(patch, dict):
        base = base if isinstance(base, dict) and patch.get("$patch") != "replace" else {}
        merged = base | {key: _patched(base.get(key), value, key) for key, value in patch.items()}
        return {k: value for k, value in merged.items() if value is not None and k != "$patch"}
    if field == "env" and isinstance(patch, list) and all(isinstance(v, dict) for v in patch):
        by_name = {str(variable.get("name")): variable for variable in (*(base or ()), *patch)}
        return [variable for variable in by_name.values() if variable.get("$patch") != "delete"]
    return patch
