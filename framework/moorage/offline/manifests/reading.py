"""Objects from files, checked and sorted by kind."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from moorage.files import Document, read_documents
from moorage.memory.admission import came_from_a_cluster
from moorage.memory.tables import GroupKind, group_kind, is_built_in
from moorage.model.errors import InputError
from moorage.model.objects import EMPTY, Kind, Obj, parse_time
from moorage.model.pod_defaults import SYSTEM_PRIORITIES, copy_of
from moorage.model.schema.checking import check
from moorage.model.schema.types import has_template, is_served
from moorage.model.schema.values import Reading
from moorage.offline.manifests.annotations import check_times
from moorage.offline.manifests.applying import applied, fixed_field_changed
from moorage.offline.manifests.schema import KNOWN, OLDER
from moorage.wording import did_you_mean, nearest, some_of

_PRIORITY_CLASS = ("scheduling.k8s.io", "PriorityClass")
# What the user asks about comes first, though a live cluster is read before it.
_AFTER_THE_FILES = 2**40


@dataclass(frozen=True, slots=True)
class Manifest:
    """An object and where it came from. A `live` one has its controllers running elsewhere."""

    obj: Obj
    where: str
    position: int
    live: bool = False

    def __str__(self) -> str:
        metadata = self.obj.get("metadata")
        parts = [metadata.get("namespace"), metadata.get("name")] if type(metadata) is dict else []
        name = "/".join(str(part) for part in parts if part)
        return f"{self.where}: {self.obj.get('kind') or 'object'} {name}".rstrip()

    def error(self, problem: str) -> InputError:
        return InputError(f"{self}: {problem}")


class Manifests:
    """The input of an offline command. `notes` are what its user should know about it.

    A built-in kind that scheduling reads is checked at once, any other when it is asked for.
    """

    def __init__(self) -> None:
        self._unchecked: dict[GroupKind, list[Manifest]] = {}
        self._checked: dict[GroupKind, dict[str, Manifest]] = {}
        self._unknown: Counter[str] = Counter()
        self._first_with: dict[str, Manifest] = {}
        self._count = 0
        self._remarks: list[str] = []

    def read(self, paths: Sequence[Path | str]) -> None:
        before = self._count
        for path in paths:
            for document in self._documents_in(path):
                self._add(document.obj, document.where, live=False)
        if paths and self._count == before:
            raise InputError(f"{', '.join(map(str, paths))}: there are no Kubernetes objects here")

    def add_live(self, objects: Iterable[Obj]) -> None:
        """Add a live cluster's objects, before the files that are laid over them."""
        for obj in objects:
            self._add(obj, "the cluster", live=True)

    def of(self, kind: Kind) -> list[Manifest]:
        if (kind.group, kind.name) == _PRIORITY_CLASS:
            self._add_priority_classes()
        for manifest in self._unchecked.pop((kind.group, kind.name), ()):
            self._check(manifest, kind, "Object")
        for (group, name), others in self._unchecked.items():
            if (group.lower(), name.lower()) == (kind.group, kind.name.lower()):
                raise others[0].error(f"write kind: {kind.name} and apiVersion: {kind.api_version}")
        return list(self._checked.get((kind.group, kind.name), {}).values())

    def latest_creation(self) -> float:
        """When the newest object was created, in seconds since the epoch; 0 if none says."""
        objects = [m.obj for manifests in self._checked.values() for m in manifests.values()]
        stamps = {obj["metadata"].get("creationTimestamp") for obj in objects}
        return max(map(parse_time, filter(None, stamps)), default=0)

    def all(self) -> list[Manifest]:
        """Those of a kind that nobody has asked for are unchecked."""
        checked = [m for manifests in self._checked.values() for m in manifests.values()]
        return checked + [m for manifests in self._unchecked.values() for m in manifests]

    @property
    def notes(self) -> list[str]:
        return self._remarks + [
            f"{self._first_with[what]}{f' (and {count - 1} more)' if count > 1 else ''} "
            f"has the {what}, which Kubernetes 1.34 does not know there; it has no effect"
            for what, count in self._unknown.items()
        ]

    def _documents_in(self, path: Path | str) -> Iterable[Document]:
        if not str(path).lower().endswith((".csv", ".tsv")):
            return read_documents([path])
        from moorage.offline.job_table import read_job_table  # Its libraries are slow to import.

        return read_job_table(path, self._remarks)

    def _add(self, obj: Obj, where: str, *, live: bool) -> None:
        self._count += 1
        manifest = Manifest(obj, where, self._count + live * _AFTER_THE_FILES, live)
        if known_name := _known_name(manifest):
            self._check(manifest, KNOWN[known_name].kind, known_name)
        else:
            self._unchecked.setdefault(group_kind(obj), []).append(manifest)

    def _check(self, manifest: Manifest, kind: Kind, type_name: str) -> None:
        found = self._checked.setdefault((kind.group, kind.name), {})
        key = _key(manifest, kind)
        if present := found.get(key):
            found[key] = self._lay_over(manifest, present, type_name)
            return
        if not manifest.live:
            self._validate(manifest, type_name, Reading(dumped=_is_dumped(manifest.obj)))
        metadata = manifest.obj.get("metadata") or {}
        if not (metadata.get("name") or metadata.get("generateName")):
            raise manifest.error("metadata.name: is required")
        if kind.namespaced:
            metadata["namespace"] = metadata.get("namespace") or "default"
        found[key] = manifest

    def _lay_over(self, given: Manifest, present: Manifest, type_name: str) -> Manifest:
        """A later dump replaces an earlier. A manifest is applied, to a later dump too."""
        if namespace := present.obj["metadata"].get("namespace"):
            given.obj["metadata"]["namespace"] = namespace
        if _is_dumped(given.obj):
            self._validate(given, type_name, Reading(dumped=True))
            if _is_dumped(present.obj):
                return given
            given, present = present, given
        checked = replace(given, obj=copy_of(given.obj))
        self._validate(checked, type_name, Reading(patch=True))
        is_dumped = _is_dumped(present.obj)
        if field := fixed_field_changed(checked.obj, present.obj, type_name):
            if not (is_dumped and type_name == "Pod"):
                raise given.error(
                    f"metadata.name: is a duplicate; the first is in {present.where}, and its "
                    f"{field} cannot be changed. Give this one another name"
                )
            self._validate(checked, type_name, Reading())
            self._remarks.append(
                f"{given} changes {field}, which kubectl apply refuses; "
                f"it is tried as a new pod, in place of the one in {present.where}"
            )
            return checked
        if not is_dumped and checked.obj != present.obj:
            self._remarks.append(f"{given} is applied over the one in {present.where}")
        merged = replace(given, obj=applied(given.obj, present.obj, type_name))
        self._validate(merged, type_name, Reading(dumped=True), noting=False)
        return merged

    def _validate(
        self, manifest: Manifest, type_name: str, reading: Reading, *, noting: bool = True
    ) -> None:
        obj = manifest.obj
        try:
            check(obj, type_name, reading)
            check_times(obj)
            if has_template(type_name):
                check_times(obj.get("spec", EMPTY).get("template", EMPTY), "spec.template.")
        except ValueError as error:
            raise manifest.error(str(error)) from None
        for what in dict.fromkeys(reading.unknown if noting else ()):
            self._unknown[what] += 1
            self._first_with.setdefault(what, manifest)

    def _add_priority_classes(self) -> None:
        """`kubectl get all` and `cluster-info dump` leave them out, but pods show their values."""
        classes = self._checked.setdefault(_PRIORITY_CLASS, {})
        pods = self._checked.get(("", "Pod"), EMPTY).values()
        shown = {c["metadata"]["name"]: replace(p, obj=c) for p in pods if (c := _class_of(p.obj))}
        if not (lacking := shown.keys() - classes.keys()):
            return
        classes.update((name, shown[name]) for name in sorted(lacking))
        if not all(_is_dumped(manifest.obj) for manifest in self.all() if _makes_pods(manifest)):
            self._remarks.append(
                f"PriorityClasses that the input lacks are taken from its pods: {some_of(lacking)}"
                ". If one is the cluster's default, add them: kubectl get priorityclasses -o yaml"
            )


def _class_of(pod: Obj) -> Obj | None:
    spec = pod["spec"]
    name = spec.get("priorityClassName")
    if not name or name in SYSTEM_PRIORITIES or not came_from_a_cluster(pod):
        return None
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": spec["priority"],
        "preemptionPolicy": spec.get("preemptionPolicy"),
    }


def _makes_pods(manifest: Manifest) -> bool:
    kind = manifest.obj["kind"]
    return kind == "Pod" or has_template(kind)


def _key(manifest: Manifest, kind: Kind) -> str:
    """Of an object that is not yet checked."""
    metadata = manifest.obj.get("metadata")
    if type(metadata) is not dict or not metadata.get("name") or type(metadata["name"]) is not str:
        return f"generated {manifest.position}"
    namespace = f"{metadata.get('namespace') or 'default'}/" if kind.namespaced else ""
    return f"{namespace}{metadata['name']}"


def _is_dumped(obj: Obj) -> bool:
    mappings = type(obj.get("metadata")) is dict and type(obj.get("spec", {})) is dict
    return mappings and came_from_a_cluster(obj)


def _known_name(manifest: Manifest) -> str | None:
    """The object's kind if it is one in `KNOWN`. A near miss is an error, not another kind."""
    obj = manifest.obj
    for field in ("kind", "apiVersion"):
        if not obj.get(field) or type(obj[field]) is not str:
            slip = nearest(field, tuple(name for name in obj if name != field), 0.7)
            found = f" Is it misspelt as {slip!r}?" if slip else ""
            raise manifest.error(f"{field}: is required, as a string.{found}")
    name: str = obj["kind"]
    if name in KNOWN and obj["apiVersion"] in (KNOWN[name].kind.api_version, *OLDER.get(name, ())):
        return name
    if not (name.isascii() and name.isalnum()):
        advice = did_you_mean(unicodedata.normalize("NFKC", name), KNOWN)
        raise manifest.error(f"kind: {name!a} must be plain letters and digits.{advice}")
    if not obj["apiVersion"].isascii():
        raise manifest.error(f"apiVersion: {obj['apiVersion']!a} must be plain ASCII.")
    if not is_built_in(group_kind(obj)[0].strip().lower()):
        return None
    if name in KNOWN:
        wanted = KNOWN[name].kind.api_version
        raise manifest.error(f"apiVersion: {obj['apiVersion']!r} is not read; write {wanted!r}")
    if not is_served(name) and (meant := nearest(name, tuple(KNOWN), 0.75)):
        raise manifest.error(f"kind: {name!r} is not a known kind. Did you mean {meant!r}?")
    return None
