"""Finds the configuration in a file: alone, among other documents, or inside a ConfigMap."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from moorage.config.defaults import OWN_PROFILE
from moorage.config.document import resolve_config
from moorage.config.resolved import Config
from moorage.config.schema import API_VERSION, GROUP, KIND
from moorage.files import Document, parse_documents, read_documents
from moorage.model.errors import InputError
from moorage.plugin.discovery import Registry


def load_config(path: Path | None, registry: Registry) -> Config:
    """Without a path: the default profile, named `moorage`, with the registry's files' plugins."""
    if path is None:
        enabled = [{"name": name} for name in registry.from_files]
        for name in registry.from_files:
            registry.load(name)  # Here a mistake is told with no path into a config nobody wrote.
        profile = {"schedulerName": OWN_PROFILE, "plugins": {"multiPoint": {"enabled": enabled}}}
        document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile]}
        return resolve_config(document, registry, "the default config")
    documents = list(read_documents([path]))
    found = list(_configurations(documents))
    if len(found) > 1:
        places = "; ".join(document.where for document in found)
        raise InputError(f"{path}: has {len(found)} of kind {KIND} ({places}). Keep one.")
    if not found:
        kinds = ", ".join(dict.fromkeys(repr(d.obj.get("kind")) for d in documents))
        has = f"Its kinds are: {kinds}" if documents else "It is empty"
        raise InputError(f"{path}: has no {KIND}, as a document or in a ConfigMap. {has}.")
    return resolve_config(found[0].obj, registry, found[0].where)


def _configurations(documents: Iterable[Document]) -> Iterator[Document]:
    for document in documents:
        obj = document.obj
        if obj.get("kind") == "ConfigMap":
            yield from _configurations(_embedded(document))
        # Any one sign will do, so that a slip in the others is reported as such.
        elif (
            str(obj.get("kind")).strip().lower() == KIND.lower()
            or str(obj.get("apiVersion")).startswith(GROUP)
            or ("kind" not in obj and "profiles" in obj)
        ):
            yield document


def _embedded(config_map: Document) -> Iterator[Document]:
    data = config_map.obj.get("data")
    for key, text in data.items() if isinstance(data, dict) else ():
        if isinstance(text, str) and any(map(_is_header_line, text.splitlines())):
            where = f"{config_map.where}, ConfigMap key {key!r}"
            yield from parse_documents(text.removeprefix("\ufeff").encode(), where)


def _is_header_line(line: str) -> bool:
    """Other keys hold scripts and notes, which may mention the kind but must not be parsed."""
    squeezed = "".join(c for c in line.lower() if c not in " \t\"'\ufeff")
    headers = (f"kind:{KIND.lower()}", f"apiversion:{GROUP}")
    return any(
        squeezed.startswith(h) or f"{{{h}" in squeezed or f",{h}" in squeezed for h in headers
    )
