"""Finds a plugin author's mistakes at start-up, without making an instance."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from types import MethodType, SimpleNamespace
from typing import Any, NamedTuple, TypeVar, cast, get_type_hints

import msgspec.inspect
import pluggy

from moorage.plugin import specs
from moorage.plugin.base import Plugin
from moorage.wording import did_you_mean

T = TypeVar("T")

_ALTERNATIVES = (specs.POINTS["filter"], specs.POINTS["score"])
_PARTNERS = (
    ("membership", "quorum"),
    ("sub_queue", "choose_sub_queue"),
    ("prefetch_key", "prefetch"),
)
_ARGS_SHAPES = (
    msgspec.inspect.StructType,
    msgspec.inspect.DataclassType,
    msgspec.inspect.TypedDictType,
    msgspec.inspect.DictType,
)


class _Method(NamedTuple):
    name: str
    hook: str
    function: Callable[..., Any]
    takes_self: bool
    is_wrapper: bool


class Only:
    """Some of an object's attributes. pluggy takes milliseconds to inspect all of them."""

    def __init__(self, source: object, names: Iterable[str]) -> None:
        vars(self).update({name: getattr(source, name) for name in names})

    def __dir__(self) -> Iterable[str]:
        return vars(self)


def manager_for(hooks: Iterable[str]) -> pluggy.PluginManager:
    manager = pluggy.PluginManager(specs.PROJECT)
    manager.add_hookspecs(cast(type, Only(specs, hooks)))
    return manager


_MANAGER = manager_for(dir(specs))
_ARGUMENTS: dict[str, tuple[str, ...]] = {
    name: caller.spec.argnames for name, caller in vars(_MANAGER.hook).items()
}
# A plugin may well have a method of its own with one of these names.
_EVERYDAY_WORDS = ("start", "stop", "prefetch", "prefetch_key")
_BY_LETTERS = {name.replace("_", ""): name for name in _ARGUMENTS if name not in _EVERYDAY_WORDS}


def _once_per_class(read: Callable[[type[Plugin]], T]) -> Callable[[Any], T]:
    """A test suite resolves the same twenty classes for every harness."""
    return lru_cache(maxsize=256)(read)


@_once_per_class
def hooks_of(cls: type[Plugin]) -> frozenset[str]:
    return frozenset(method.hook for method in _marked_methods(cls))


@_once_per_class
def hook_methods_of(cls: type[Plugin]) -> tuple[str, ...]:
    return tuple(method.name for method in _marked_methods(cls))


@_once_per_class
def idle_namesakes(cls: type[Plugin]) -> tuple[str, ...]:
    """Unmarked methods with a hook's everyday name, which no method of the class uses either."""
    methods = dict(inspect.getmembers(cls, inspect.isfunction))
    taken = hooks_of(cls).union(*(method.__code__.co_names for method in methods.values()))
    return tuple(word for word in _EVERYDAY_WORDS if word in methods and word not in taken)


def points_of(cls: type[Plugin]) -> tuple[str, ...]:
    """The extension points at which a config may list the plugin."""
    hooks = hooks_of(cls)
    return tuple(
        point
        for point, names in specs.POINTS.items()
        if point in cls.also_listed_at or hooks.intersection(names)
    )


@_once_per_class
def args_type_of(cls: type[Plugin]) -> Any:
    """The annotation of `args`, or None if the plugin takes any dict."""
    owner = next(base for base in cls.__mro__ if "args" in inspect.get_annotations(base))
    # Alone, because the class's other annotations may name types that only a checker imports.
    holder = SimpleNamespace(__annotations__={"args": inspect.get_annotations(owner)["args"]})
    module = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    declared = get_type_hints(holder, module, dict(vars(owner)))["args"]
    return None if declared is Any else declared


def mistakes_in(cls: object) -> tuple[str, ...]:
    """A sentence or two for each thing that is wrong with a plugin class."""
    if not (isinstance(cls, type) and issubclass(cls, Plugin)):
        return (f"{cls!r} is not a subclass of moorage.Plugin.",)
    return _plugin_mistakes(cls)


@_once_per_class
def _plugin_mistakes(cls: type[Plugin]) -> tuple[str, ...]:
    methods = _marked_methods(cls)
    mistakes = [*_unmarked_hooks(cls, methods)]
    if not methods and not mistakes:
        mistakes.append("it has no hooks. Add a method such as filter, marked with @hookimpl.")
    for method in methods:
        mistakes += _method_mistakes(method)
    hooks = {method.hook for method in methods}
    for plain, columnar in _ALTERNATIVES:
        if plain in hooks and columnar in hooks:
            mistakes.append(f"it has both {plain} and {columnar}. Keep one.")
    for pair in _PARTNERS:
        if len(hooks.intersection(pair)) == 1:
            mistakes.append(f"it has only one of {' and '.join(pair)}. Write the other too.")
    if not mistakes:
        mistakes += _pluggy_objections(methods)
    return (*mistakes, *_class_mistakes(cls), *_args_mistakes(cls))


@_once_per_class
def _marked_methods(cls: type[Plugin]) -> list[_Method]:
    methods = []
    for name, function in inspect.getmembers(cls, inspect.isroutine):
        if (options := _MANAGER.parse_hookimpl_opts(cls, name)) is not None:
            bound = isinstance(inspect.getattr_static(cls, name), staticmethod | classmethod)
            is_wrapper = bool(options.get("wrapper") or options.get("hookwrapper"))
            hook = options.get("specname") or name
            methods.append(_Method(name, hook, function, not bound, is_wrapper))
    return methods


def _unmarked_hooks(cls: type[Plugin], marked: list[_Method]) -> Iterator[str]:
    taken = {name for method in marked for name in (method.name, method.hook)}
    for name, _ in inspect.getmembers(cls, inspect.isfunction):
        hook = _BY_LETTERS.get(name.lower().replace("_", ""))
        if hook is None or name.startswith("_") or any(m.name == name for m in marked):
            continue
        if name == hook:
            yield (
                f"{name} lacks @hookimpl, so it would never run. "
                "Add the decorator, or rename the method if it is not a hook."
            )
        elif hook not in taken:
            yield f"{name} would never run. Name it {hook} and mark it with @hookimpl."


def _method_mistakes(method: _Method) -> Iterator[str]:
    name, hook, function = method.name, method.hook, method.function
    if hook not in _ARGUMENTS:
        hint = did_you_mean(hook, _ARGUMENTS) or f" The hooks are: {', '.join(_ARGUMENTS)}."
        yield f"{hook} is marked with @hookimpl, but no hook has that name.{hint}"
        return
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    if is_async and hook not in specs.ASYNC_HOOKS:
        yield (
            f"{name} is async, which only {', '.join(specs.ASYNC_HOOKS)} may be. "
            "Make it a plain def, and fetch what it needs in start or prefetch."
        )
    elif inspect.isgeneratorfunction(function):
        if not method.is_wrapper and hook != "triggers":
            yield f"{name} yields. Return its result, or mark it with @hookimpl(wrapper=True)."
    elif method.is_wrapper:
        yield f"{name} is a wrapper, so it must be a plain def that yields once."
    yield from _parameter_mistakes(method)


def _parameter_mistakes(method: _Method) -> Iterator[str]:
    offered = _ARGUMENTS[method.hook]
    parameters = list(inspect.signature(method.function).parameters.values())
    if method.takes_self:
        if not parameters or parameters[0].name in offered:
            yield f"{method.name} needs self as its first argument."
            return
        del parameters[0]
    choices = f"It may take any of: {', '.join(offered)}." if offered else "It takes none."
    for parameter in parameters:
        name, required = parameter.name, parameter.default is parameter.empty
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{method.name} would get nothing in {parameter}; name each argument. {choices}"
        elif name not in offered:
            if required:
                hint = did_you_mean(name, offered)
                yield f"{method.name} has the unknown argument {name!r}.{hint} {choices}"
        elif not required or parameter.kind is parameter.KEYWORD_ONLY:
            yield (
                f"{method.name} would never be given {name!r}. "
                "Make it a positional argument with no default."
            )


def _pluggy_objections(methods: list[_Method]) -> Iterator[str]:
    # A stand-in, because registering reads every attribute, and properties need a real instance.
    stand_in = SimpleNamespace()
    for method in methods:
        bound = MethodType(method.function, stand_in) if method.takes_self else method.function
        setattr(stand_in, method.name, bound)
    try:
        manager = manager_for(method.hook for method in methods)
        manager.register(Only(stand_in, vars(stand_in)), "plugin")
    except pluggy.PluginValidationError as error:
        yield " ".join(str(error).split())


def _class_mistakes(cls: type[Plugin]) -> Iterator[str]:
    try:
        inspect.signature(cls.__init__).bind(None)
    except TypeError as error:
        yield (
            f"__init__ must need no argument but self ({error}). "
            "Read settings from self.args, and the cluster through self.handle."
        )
    if inspect.iscoroutinefunction(cls.__init__):
        yield "__init__ is async. Make it a plain def."
    if inspect.isabstract(cls):
        yield f"it is abstract. Implement {', '.join(sorted(vars(cls)['__abstractmethods__']))}."
    listed = cls.also_listed_at
    for point in [listed] if isinstance(listed, str) else listed:
        if point not in specs.POINTS:
            hint = did_you_mean(point, specs.POINTS)
            yield f"also_listed_at names {point!r}, which is not an extension point.{hint}"


def _args_mistakes(cls: type[Plugin]) -> Iterator[str]:
    if isinstance(assigned := getattr(cls, "args", None), type):
        yield f"args is assigned a class. Annotate it instead: `args: {assigned.__name__}`."
    try:
        declared = args_type_of(cls)
        shape = None if declared is None else msgspec.inspect.type_info(declared)
    except Exception as error:  # An annotation is an expression: it can raise anything.
        yield f"the type of args cannot be used: {error}."
        return
    if shape is not None and not isinstance(shape, _ARGS_SHAPES):
        yield (
            f"args is annotated with {declared!r}. "
            "Use a subclass of moorage.Args, a dataclass or a TypedDict."
        )
