"""`moorage new-plugin`."""

import keyword
import re
import shutil
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

import click

from moorage.files.shipped import DEPLOY
from moorage.model.errors import InputError
from moorage.plugin.discovery import Registry

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")
_LONGEST_NAME = 63
_WORD_BREAK = re.compile(r"[-_]|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "profile.yaml": "profile.yaml",
    "cluster.yaml": "cluster.yaml",
    "Dockerfile": "Dockerfile",
    "kustomization.yaml": "kustomization.yaml",
    "rbac.yaml": "rbac.yaml",
    "gitignore": ".gitignore",
    "plugin.py": "$module/__init__.py",
    "test_plugin.py": "tests/test_$module.py",
}
_NEXT = """\
Wrote the plugin $plugin to $folder/$module/__init__.py. Next:

  pip install -e ./$folder pytest
  pytest $folder
  moorage simulate -f $folder/cluster.yaml --config $folder/profile.yaml"""


@click.command()
@click.argument("name")
def command(name: str) -> None:
    """Write ./NAME: a package with a working plugin, its tests, and what deploys it."""
    templates = {
        target: files("moorage_cli").joinpath(f"plugin_template/{source}.tmpl").read_text("utf-8")
        for source, target in _FILES.items()
    }
    names = _names(name, "".join(t for path, t in templates.items() if path.endswith(".py")))
    folder = Path(name)
    try:
        _write(folder, templates, names)
    except OSError as error:
        raise InputError(f"./{name} cannot be written: {error.strerror}.") from None
    click.echo(Template(_NEXT).substitute(names))


def _names(name: str, code: str) -> dict[str, str]:
    """`node-pool` gives the plugin NodePool in the module moorage_node_pool."""
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f"{name!r} cannot name a plugin. Use up to {_LONGEST_NAME} letters, digits and single "
            "dashes, starting with a letter, as in node-pool. It is written to the current folder."
        )
    words = _WORD_BREAK.split(name)
    if words[0].lower() == "moorage" and words[1:] and words[1][0].isalpha():
        del words[0]
    plugin = "".join(word[0].upper() + word[1:] for word in words)
    if keyword.iskeyword(plugin) or re.search(rf"\bimport .*\b{plugin}\b|^{plugin} =", code, re.M):
        plugin += "Plugin"
    # The prefix keeps any name clear of keywords and of the standard library.
    module = "_".join(["moorage", *words]).lower()
    registry = Registry()
    if plugin in registry:
        raise InputError(
            f"a plugin {plugin} is already installed, by {registry.origin(plugin)}. "
            "Choose another name."
        )
    if (spec := find_spec(module)) and spec.origin:
        raise InputError(f"a module {module} is already installed. Choose another name.")
    return {
        "folder": name,
        "plugin": plugin,
        "module": module,
        "package": module.replace("_", "-"),
        "version": version("moorage"),
    }


def _write(folder: Path, templates: dict[str, str], names: dict[str, str]) -> None:
    is_new = not (folder.exists() or folder.is_symlink())
    if not is_new and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"./{folder} already exists. Choose another name, or move it away.")
    try:
        for target, text in templates.items():
            path = folder / Template(target).substitute(names)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template(text).substitute(names), "utf-8")
        (folder / "base").mkdir()
        for manifest in DEPLOY.glob("*.yaml"):  # Not their modes: an installation may be read-only.
            shutil.copyfile(manifest, folder / "base" / manifest.name)
    except OSError:
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        raise
