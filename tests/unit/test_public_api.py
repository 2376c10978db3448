"""The public API is kept for good: a change may add lines or optional parameters, and nothing else.

After adding to the API, rewrite the snapshot with `python tests/unit/test_public_api.py`.
"""

import ast
import dataclasses
import enum
import inspect
import textwrap
from importlib import import_module
from pathlib import Path

import click

from moorage.model.objects import ApiObject
from moorage.plugin import specs
from moorage_cli.main import main

SNAPSHOT = Path(__file__).with_name("public_api.txt")
MODULES = [
    "moorage",
    "moorage.testing",
    "moorage_builtin",
    "moorage_gang",
    "moorage_numa",
    "moorage_quota",
    "moorage_reservation",
    "moorage_sandbox",
]
# Users are handed these, so their constructors are no part of the promise.
MADE_BY_THE_FRAMEWORK = {
    "Api",
    "DomainCounts",
    "Group",
    "Handle",
    "Index",
    "Live",
    "Nodes",
    "Process",
    "Store",
    "Timer",
    "WhatIf",
}


def call(name, function):
    """Its parameters' names and kinds, and whether each is optional."""
    signature = inspect.signature(function)
    parameters = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else ...)
        for p in signature.parameters.values()
        if p.name not in ("self", "cls")
    ]
    shown = str(inspect.Signature(parameters)).replace("Ellipsis", "...")
    return f"{name}{shown}" + (" async" if inspect.iscoroutinefunction(function) else "")


def assigned_attributes(cls):
    tree = ast.parse(textwrap.dedent(inspect.getsource(cls)))
    return {
        node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }


def members(name, cls):
    if issubclass(cls, enum.Enum):
        yield from (f"{name}.{member}" for member in cls.__members__)
        return
    if dataclasses.is_dataclass(cls) or hasattr(cls, "_fields"):
        yield call(name, cls)
    elif "__init__" in vars(cls) and cls.__name__ not in MADE_BY_THE_FRAMEWORK:
        yield call(name, cls.__init__)
    inherited = [n for base in cls.__bases__ if base is ApiObject for n in vars(base)]
    own = {*vars(cls), *inherited, *inspect.get_annotations(cls), *assigned_attributes(cls)}
    for member in own:
        if not member.startswith("_"):
            value = getattr(cls, member, None)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            yield call(f"{name}.{member}", value) if is_method else f"{name}.{member}"


def flags(name, command):
    yield name
    for parameter in command.params:
        yield from (f"{name} {flag}" for flag in parameter.opts)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for each in command.list_commands(context):
            yield from flags(f"{name} {each}", command.get_command(context, each))


def surface():
    lines = set(flags("$ moorage", main))
    for module in map(import_module, MODULES):
        for export in getattr(module, "__all__", ()):
            name, value = f"{module.__name__}.{export}", getattr(module, export)
            lines.add(call(name, value) if inspect.isfunction(value) else name)
            if inspect.isclass(value) and value.__module__.startswith("moorage."):
                lines.update(members(name, value))
    for name, function in vars(specs).items():
        if hasattr(function, "moorage_spec"):
            lines.add(call(f"hook {name}", function))
    return sorted(lines)


def test_the_public_api_is_as_promised():
    assert surface() == SNAPSHOT.read_text().splitlines()


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in surface()))
