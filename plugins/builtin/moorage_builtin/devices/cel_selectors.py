"""Device selectors in CEL. Importing this loads the CEL runtime, so do so only when needed."""

import re
from collections.abc import Hashable, Mapping
from functools import cache, lru_cache
from typing import Any

from cachetools import LRUCache
from cel_expr_python import cel

from moorage_builtin.devices import cel_library
from moorage_builtin.devices.objects import Device

_EXTENSIONS = ("bindings", "optional", "strings", "sets", "lists", "two-var-comprehensions")
_STRING_OR_LOOKUP = re.compile(
    r""" "(?P<double>(?:[^"\\]|\\.)*)" | '(?P<single>(?:[^'\\]|\\.)*)' | //[^\n]*
       | \.\s*(?P<lookup>attributes|capacity)(?=\s*\[) """,
    re.VERBOSE,
)
_PADDED = "_padded"
_ANY_READ = re.compile("attributes|capacity")
_PLAIN_READ = re.compile(r"""(attributes|capacity)\[["']([\w.-]+)["']\]\.\??(\w+)\b(?!\s*\()""")
_VERDICTS_KEPT = 4096


@cache
def _environment() -> Any:
    config = "extensions:\n" + "".join(f"- name: {name}\n" for name in _EXTENSIONS)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(config),
        variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
        functions=cel_library.functions(),
    )


class _Program:
    """A compiled selector.

    In Kubernetes `device.attributes["unknown.example"]` is an empty map, though the domain is
    not `in` the attributes. This runtime has no maps with defaults. So lookups are redirected
    to a copy that has an empty map under each string in the expression.
    """

    def __init__(self, expression: str) -> None:
        self._domains: set[str] = set()
        _environment().compile(expression)  # So that an error quotes what the user wrote.
        self._compiled = _environment().compile(_STRING_OR_LOOKUP.sub(self._redirect, expression))
        reads = _PLAIN_READ.findall(expression)
        self._reads = [(field, f"{domain}/{name}") for field, domain, name in reads]
        self._reads_nothing_else = len(reads) == len(_ANY_READ.findall(expression))
        self._verdicts: LRUCache[Hashable, bool | str] = LRUCache(_VERDICTS_KEPT)

    def verdict(self, device: Device) -> bool | str:
        """Devices differ in serial numbers, but mostly agree on all that a selector reads."""
        if not self._reads_nothing_else:
            return self._judge(device)
        key = (device.id.driver, *[getattr(device, field).get(name) for field, name in self._reads])
        verdict = self._verdicts.get(key)
        if verdict is None:
            verdict = self._verdicts[key] = self._judge(device)
        return verdict

    def _judge(self, device: Device) -> bool | str:
        try:
            result = self._run(device)
        except (RuntimeError, ValueError, TypeError) as error:
            return f"CEL runtime error: {_first_line(error)}"
        # The runtime returns most errors as values.
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        if result.type() == cel.Type.ERROR:
            return f"CEL runtime error: {_first_line(result.value())}"
        return f"CEL runtime error: the result is of type {result.type().name().lower()}, not bool"

    def _redirect(self, token: re.Match[str]) -> str:
        if token["lookup"]:
            return token[0] + _PADDED
        self._domains.add(token["double"] or token["single"] or "")
        return token[0]

    def _run(self, device: Device) -> Any:
        attributes = {
            name: cel_library.semver(value) if kind == "version" else value
            for name, (kind, value) in device.attributes.items()
        }
        capacity = {name: cel_library.quantity(text) for name, text in device.capacity.items()}
        empty: dict[str, Any] = {domain: {} for domain in (*self._domains, device.id.driver)}
        variable: dict[str, Any] = {"driver": device.id.driver}
        for field, values in (("attributes", attributes), ("capacity", capacity)):
            variable[field] = _by_domain(values)
            variable[field + _PADDED] = empty | variable[field]
        return self._compiled.eval(data={"device": variable})


def _by_domain(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    domains: dict[str, dict[str, Any]] = {}
    for qualified, value in values.items():
        domain, _, name = qualified.partition("/")
        domains.setdefault(domain, {})[name] = value
    return domains


@lru_cache(maxsize=256)
def _compile(expression: str) -> _Program | str:
    try:
        return _Program(expression)
    except (RuntimeError, ValueError) as error:
        return f"CEL compile error: {_first_line(error)}"


def evaluate(expression: str, device: Device) -> bool | str:
    """Whether the expression selects the device, or else what went wrong."""
    program = _compile(expression)
    return program if isinstance(program, str) else program.verdict(device)


def _first_line(error: object) -> str:
    return re.sub(r"^(?:[A-Z_]+: )+", "", str(error).partition("\n")[0])
