"""Which files of a folder are read, and the folders that another tool must render first."""

import os
from pathlib import Path
from typing import Any

from moorage.files.from_yaml import parse_yaml
from moorage.model.errors import InputError

_SUFFIXES = (".yaml", ".yml", ".json")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
# A kustomization with only these fields changes nothing that scheduling reads.
_INERT = {"apiVersion", "kind", "metadata", "resources", "configMapGenerator", "secretGenerator"}


def files_in(path: Path) -> list[Path]:
    """In name order. A kustomization that merely lists the files beside it is left out."""
    files = _walk(path) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path}: this folder has no .yaml, .yml or .json files.")
    for file in files:
        if file.name == "Chart.yaml":
            raise _must_be_rendered(file, "a Helm chart", "helm template")
    return [file for file in files if not _merely_lists(file)]


def _walk(path: Path) -> list[Path]:
    files = []
    for folder, subfolders, names in os.walk(path, onerror=_raise):
        # Hidden entries are editors' leftovers, or a mounted ConfigMap's second copy.
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        files += [
            Path(folder, name)
            for name in names
            if (name.lower().endswith(_SUFFIXES) or name in _KUSTOMIZATIONS) and name[0] != "."
        ]
    return sorted(files)


def _raise(error: OSError) -> None:
    raise error


def _merely_lists(file: Path) -> bool:
    """False if it is no kustomization. Raises InputError for one that does more than list."""
    if file.name not in _KUSTOMIZATIONS:
        return False
    said: Any = next(filter(None, parse_yaml(file.read_bytes(), str(file))), {})
    if not isinstance(said, dict) or "spec" in said:  # Flux has an object of that name.
        return False
    names = said.get("resources")
    listed = [file.parent / str(name) for name in names] if isinstance(names, list) else []
    reached = [found for one in listed for found in (_walk(one) if one.is_dir() else [one])]
    if said.keys() <= _INERT and {file, *reached} == set(_walk(file.parent)):
        return True
    raise _must_be_rendered(file, "a kustomization", "kubectl kustomize")


def _must_be_rendered(file: Path, what: str, command: str) -> InputError:
    return InputError(
        f"{file}: this is {what}, so its files are not yet what the cluster would get. "
        f"Render it first: pipe `{command} {file.parent}` into moorage, with `-f -`."
    )
