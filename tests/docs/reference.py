"""Writes docs/reference.md from the signatures and docstrings of `moorage`: `make reference`."""

import ast
import inspect
import re
import sys
import textwrap
from functools import cache
from itertools import groupby, takewhile, zip_longest
from pathlib import Path

import moorage
from moorage.plugin import specs
from tests.unit.test_public_api import MADE_BY_THE_FRAMEWORK

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
HEAD = """\
<!-- Written by `make reference`. Change the docstrings, not this page. -->
# API reference

Every hook, and everything that `moorage` exports. [The plugin API](plugin-api.md) has the ideas,
and says what a [hold, a placeholder and an assumed pod](plugin-api.md#words) are."""
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@cache
def tree_of(module):
    return ast.parse(inspect.getsource(sys.modules[module]))


def documented(body):
    """Each name that the statements define, with its statement and docstring. The last one wins."""
    found = {}
    for node, after in zip_longest(body, body[1:]):
        if isinstance(node, (ast.ClassDef, *FUNCTIONS)):
            if not any(ast.unparse(mark).endswith(".setter") for mark in node.decorator_list):
                found[node.name] = node, ast.get_docstring(node) or ""
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            has_text = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            for each in target.elts if isinstance(target, ast.Tuple) else [target]:
                found[ast.unparse(each)] = (
                    node,
                    inspect.cleandoc(after.value.value) if has_text else "",
                )
    return found


def definition(name):
    (module,) = (
        node.module
        for node in tree_of("moorage").body
        if isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]
    )
    return documented(tree_of(module).body)[name]


def signature(name, node, *, with_value=True):
    if isinstance(node, FUNCTIONS):
        marks = [ast.unparse(mark) for mark in node.decorator_list]
        returns = ast.unparse(node.returns)
        if any(mark.endswith("property") for mark in marks):
            return f"{name}: {returns}"
        arguments = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(node.args))
        arguments = re.sub(r"(?<=\S)=", " = ", arguments)
        prefix = "async " * isinstance(node, ast.AsyncFunctionDef)
        return f"{prefix}{name}({arguments})" + f" -> {returns}" * (returns != "None")
    text = f"{name}: {ast.unparse(node.annotation)}" if isinstance(node, ast.AnnAssign) else name
    value = ast.unparse(node.value) if with_value and node.value else "auto()"
    if isinstance(node.value, ast.Call) and value.startswith("field("):
        given = {keyword.arg: ast.unparse(keyword.value) for keyword in node.value.keywords}
        value = given.get("default") or f"{given['default_factory']}()"
    return text if value == "auto()" else f"{text} = {value}"


def members(cls):
    """Each public member's signature and docstring, with those of bases that are not exported."""
    bases = [base for base in cls.__mro__[1:] if base.__module__.startswith("moorage.")]
    for owner in (cls, *takewhile(lambda base: base.__name__ not in moorage.__all__, bases)):
        node, _ = documented(tree_of(owner.__module__).body)[owner.__name__]
        for name, (member, doc) in documented(node.body).items():
            if name == "__init__":
                if cls.__name__ not in MADE_BY_THE_FRAMEWORK and len(member.args.args) > 1:
                    yield signature(cls.__name__, member), doc or "Makes one."
                for target, (field, about) in documented(member.body).items():
                    if match := re.fullmatch(r"self\.([a-z]\w*)", target):
                        yield signature(match[1], field, with_value=False), about
            elif name == "_":
                yield "*", "The fields that follow are given by keyword."
            elif not name.startswith("_") or (name == "__getitem__" and doc):
                marks = [ast.unparse(mark) for mark in getattr(member, "decorator_list", ())]
                on_class = "classmethod" in marks or "staticmethod" in marks
                yield signature(f"{cls.__name__}.{name}" if on_class else name, member), doc


def bullets(entries):
    """Neighbours that need no words share a line."""
    lines = []
    for are_told, some in groupby(entries, lambda entry: bool(entry[1])):
        if are_told:
            lines += [f"- `{shown}`\\\n{textwrap.indent(doc, '  ')}" for shown, doc in some]
        else:
            lines.append("- " + ", ".join(f"`{shown}`" for shown, _ in some))
    return "\n".join(lines)


def links(names, earlier=()):
    """GitHub numbers an anchor that is taken, as `Quorum`'s is by the hook `quorum`."""
    return ", ".join(f"[{n}](#{n.lower()}{'-1' * (n.lower() in earlier)})" for n in names)


def paragraphs():
    hooks = {
        name: found
        for name, found in documented(tree_of(specs.__name__).body).items()
        if hasattr(getattr(specs, name), "moorage_spec")
    }
    exports = {name: definition(name) for name in sorted(moorage.__all__)}
    classes = [name for name, (node, _) in exports.items() if isinstance(node, ast.ClassDef)]
    yield HEAD
    yield f"**[Hooks](#hooks):** {links(hooks)}"
    yield f"**[Classes](#classes):** {links(classes, hooks)}"
    yield "**[Functions and constants](#functions-and-constants)**"
    yield "## Hooks"
    yield inspect.getdoc(specs)
    for name, (node, doc) in hooks.items():
        yield from (f"### {name}", f"`{signature(name, node)}`", doc)
    yield "## Classes"
    for name in classes:
        node, doc = exports[name]
        bases = [ast.unparse(base) for base in node.bases]
        told = [f"`{base}`" for base in bases if base not in ("Protocol", "ApiObject")]
        yield f"### {name}"
        yield f"Extends {', '.join(told)}." if told else ""
        yield from (doc, bullets(members(getattr(moorage, name))))
    yield "## Functions and constants"
    others = (name for name in exports if name not in classes)
    yield bullets((signature(name, exports[name][0]), exports[name][1]) for name in others)


def page():
    return "\n\n".join(filter(None, paragraphs())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
