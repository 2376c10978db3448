"""Finds the configuration in a file: alone, among other documents, or inside a ConfigMap."""

from collections.abc import Iterator
from pathlib import Path

from moorage.config.defaults import DEFAULT_NAMES, OWN_PROFILE
from moorage.config.document import resolve_config
from moorage.config.resolved import Config
from moorage.config.schema import API_VERSION, GROUP, KIND, Configuration
from moorage.files import Document, parse_documents, read_documents
from moorage.model.errors import InputError
from moorage.plugin.discovery import Registry

_SETTINGS = frozenset(Configuration.__struct_encode_fields__) - {"apiVersion", "kind"}


def load_config(path: Path | None, registry: Registry) -> Config:
    """Without a path: the default profile, named `moorage`, with the registry's files' plugins."""
    if path is None:
        enabled = [{"name": name} for name in registry.from_files if name not in DEFAULT_NAMES]
        for name in registry.from_files:
            registry.load(name)  # Here a mistake is told with no path into a config nobody wrote.
        profile = {"schedulerName": OWN_PROFILE, "plugins": {"multiPoint": {"enabled": enabled}}}
        document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile]}
        return resolve_config(document, registry, "the default config")
    found = find_config(path)
    return resolve_config(found.obj, registry, found.where)


def find_config(path: Path) -> Document:
    """The file's one configuration, as it is written."""
    documents = list(read_documents([path]))
    found: list[Document] = []
    unreadable: list[InputError] = []
    for document in documents:
        if document.obj.get("kind") == "ConfigMap":
            for text, where in _texts(document):
                try:
                    found += filter(_says_it_is_one, list(parse_documents(text.encode(), where)))
                except InputError as error:
                    # It may be a script or a note, so it matters only if nothing is found.
                    unreadable.append(error)
        elif _says_it_is_one(document) or _lacks_only_its_header(document):
            found.append(document)
    if len(found) > 1:
        places = "; ".join(document.where for document in found)
        raise InputError(f"{path}: has {len(found)} of kind {KIND} ({places}). Keep one.")
    if not found:
        kinds = ", ".join(dict.fromkeys(repr(d.obj.get("kind")) for d in documents))
        has = f"Its kinds are: {kinds}" if documents else "It is empty"
        raise InputError(
            f"{path}: has no {KIND} that can be read, as a document or in a ConfigMap. {has}."
            + "".join(f"\n{error}" for error in unreadable)
        )
    return found[0]


def _says_it_is_one(document: Document) -> bool:
    """Either sign will do, so that a slip in the other is reported as such."""
    kind, api_version = str(document.obj.get("kind")), str(document.obj.get("apiVersion"))
    return kind.strip().lower() == KIND.lower() or api_version.startswith(GROUP)


def _lacks_only_its_header(document: Document) -> bool:
    return "kind" not in document.obj and not _SETTINGS.isdisjoint(document.obj)


def _texts(config_map: Document) -> Iterator[tuple[str, str]]:
    """Each key's text, and its place for messages."""
    data = config_map.obj.get("data")
    for key, text in data.items() if isinstance(data, dict) else ():
        if isinstance(text, str):
            yield text, f"{config_map.where}, ConfigMap key {key!r}"
