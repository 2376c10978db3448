"""With `plugins = ["moorage.mypy"]`, mypy compares each `@hookimpl` method with its spec.

A base class could not do that, since a hook takes any of its spec's arguments, in any order.
"""

from collections.abc import Callable, Iterator

from mypy.errorcodes import OVERRIDE
from mypy.messages import format_type
from mypy.nodes import Decorator, FuncDef, TempNode
from mypy.options import Options
from mypy.plugin import MethodSigContext, Plugin
from mypy.subtypes import is_subtype
from mypy.types import CallableType, Instance, get_proper_type

from moorage.plugin import specs
from moorage.plugin.base import Plugin as MooragePlugin
from moorage.wording import did_you_mean

_BASE = f"{MooragePlugin.__module__}.{MooragePlugin.__name__}"
_HOOKS = [name for name, value in vars(specs).items() if hasattr(value, "moorage_spec")]


class _HookChecker(Plugin):
    def get_method_signature_hook(
        self, fullname: str
    ) -> Callable[[MethodSigContext], CallableType] | None:
        return self._check if fullname.endswith(".HookimplMarker.__call__") else None

    def _check(self, context: MethodSigContext) -> CallableType:
        """A decorator's argument is a stand-in, whose type knows the function."""
        for decorated in context.args[0]:
            written = get_proper_type(decorated.type) if isinstance(decorated, TempNode) else None
            method = written.definition if isinstance(written, CallableType) else None
            method = method.func if isinstance(method, Decorator) else method
            if isinstance(method, FuncDef) and method.info and method.info.has_base(_BASE):
                for problem in self._problems(method):
                    context.api.fail(problem, method, code=OVERRIDE)
        return context.default_signature

    def _problems(self, method: FuncDef) -> Iterator[str]:
        hook = method.name
        if hook not in _HOOKS:
            yield f'No hook is called "{hook}".{did_you_mean(hook, _HOOKS)}'
        elif isinstance(method.type, CallableType):
            found = self.lookup_fully_qualified(f"{specs.__name__}.{hook}")
            assert found
            assert isinstance(found.node, Decorator)
            spec = found.node.func.type
            assert isinstance(spec, CallableType)
            yield from _differences(method, method.type, spec, self.options)


def _differences(
    method: FuncDef, written: CallableType, spec: CallableType, options: Options
) -> Iterator[str]:
    hook, offered = method.name, dict(zip(spec.arg_names, spec.arg_types, strict=True))
    arguments = list(zip(written.arg_names, written.arg_kinds, written.arg_types, strict=True))
    for name, kind, taken in arguments[0 if method.is_static else 1 :]:
        if name in offered and not is_subtype(offered[name], taken):
            given = format_type(offered[name], options)
            yield f'Hook "{hook}" is given {given} as "{name}", not {format_type(taken, options)}'
        elif name not in offered and kind.is_required():
            yield f'Hook "{hook}" has no argument "{name}"'
    result = get_proper_type(written.ret_type)
    if method.is_coroutine and isinstance(result, Instance):
        if hook not in specs.ASYNC_HOOKS:
            yield f'Hook "{hook}" may not be async'
        result = get_proper_type(result.args[-1])
    if not is_subtype(result, spec.ret_type):
        allowed = format_type(spec.ret_type, options)
        yield f'Hook "{hook}" may return {allowed}, not {format_type(result, options)}'


def plugin(version: str) -> type[Plugin]:
    return _HookChecker
