"""Device selectors in CEL. Importing this loads the CEL runtime, so do so only when needed."""

import re
from collections.abc import Hashable, Mapping
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel

from moorage_builtin.devices import cel_library, cel_text
from moorage_builtin.devices.cel_reads import reads_of
from moorage_builtin.devices.slices import Device

_EXTENSIONS = ("bindings", "optional", "strings", "sets", "lists", "two-var-comprehensions")
_TOKEN = re.compile(
    r""" "(?P<double>(?:[^"\\]|\\.)*)" | '(?P<single>(?:[^'\\]|\\.)*)' | //[^\n]*
       | \.\s*(?P<lookup>attributes|capacity)(?=\s*\[)
       | \.\s*(?P<search>indexOf|lastIndexOf)(?=\s*\()
       | (?P<field>\.\s*[a-zA-Z_]\w*|\])(?=\s*==\s*["'\d])
       | (?P<optional>(?:\.\s*validate|\bformat\s*\.\s*named)\s*\() | [()] """,
    re.VERBOSE,
)
# The runtime compares an int with a double, as Kubernetes does, but its type check refuses to.
_MIXED_NUMBERS = re.compile(r"'_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)'")
_OPERATOR_MISUSED = re.compile(r"'_([<>]=?|[=!]=|[-+])_' applied to '[^']*map\(bool, bool\)")
_PADDED = "_padded"
_VERDICTS_KEPT = 4096


@cache
def _environment(*, strict: bool = False) -> Any:
    """Bytes have an order, so a `strict` one, which only checks, gives quantities another type."""
    types = cel.Type
    value = types.Map(types.BOOL, types.BOOL) if strict else types.BYTES
    variables = {"device": types.Map(types.STRING, types.DYN)}
    if strict:
        capacity = types.Map(types.STRING, types.Map(types.STRING, value))
        variables[f"device.capacity{_PADDED}"] = capacity
    config = "extensions:\n" + "".join(f"- name: {name}\n" for name in _EXTENSIONS)
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(config),
        variables=variables,
        functions=[*cel_library.functions(value), *cel_text.functions()],
    )


def _refuse_operators_on_quantities(expression: str) -> None:
    try:
        _environment(strict=True).compile(expression)
    except (RuntimeError, ValueError) as error:
        if misused := _OPERATOR_MISUSED.search(str(error)):
            raise ValueError(
                f"found no matching overload for {misused[1]} on a quantity or a version; "
                'write it as a.compareTo(quantity("40Gi")) >= 0, or with semver("1.2.3")'
            ) from None


class _Program:
    """A compiled selector, rewritten where this runtime cannot do as Kubernetes does.

    There `device.attributes["unknown.example"]` is an empty map, though the domain is not `in`
    the attributes. So lookups are redirected to a copy that has an empty map under each string
    in the expression. And as our functions cannot return an optional, they return a list.
    """

    def __init__(self, expression: str) -> None:
        self._domains: set[str] = set()
        self._after_parentheses: list[str] = []
        rewritten = _TOKEN.sub(self._rewrite, expression)
        _refuse_operators_on_quantities(rewritten)
        try:
            self._compiled = _environment().compile(rewritten)
        except (RuntimeError, ValueError) as error:
            if not _MIXED_NUMBERS.search(_first_line(error)):
                _environment().compile(expression)  # So that an error quotes what the user wrote.
                raise
            self._compiled = _environment().compile(rewritten, disable_check=True)
        reads = reads_of(expression)
        self._reads = reads.all if reads else None
        self._verdicts: dict[Hashable, bool | str] = {}

    def verdict(self, device: Device) -> bool | str:
        """Devices differ in serial numbers, but mostly agree on all that a selector reads."""
        if self._reads is None:
            return self._judge(device)
        values = [getattr(device, field).get(name) for field, name in self._reads]
        key = (device.id.driver, device.is_shared, *values)
        verdict = self._verdicts.get(key)
        if verdict is None:
            if len(self._verdicts) >= _VERDICTS_KEPT:
                self._verdicts.clear()
            verdict = self._verdicts[key] = self._judge(device)
        return verdict

    def _judge(self, device: Device) -> bool | str:
        try:
            variable = self._variable(device)
            result = self._compiled.eval(data={"device": variable})
            if result.type() == cel.Type.ERROR:  # A lookup through an alias was not redirected.
                padded = {field: variable[field + _PADDED] for field in ("attributes", "capacity")}
                result = self._compiled.eval(data={"device": variable | padded})
        except (RuntimeError, ValueError, TypeError) as error:
            return f"CEL runtime error: {_first_line(error)}"
        # The runtime returns most errors as values.
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        if result.type() == cel.Type.ERROR:
            return f"CEL runtime error: {_first_line(result.value())}"
        return f"CEL runtime error: the result is of type {result.type().name().lower()}, not bool"

    def _rewrite(self, token: re.Match[str]) -> str:
        if token["lookup"] or token["search"]:
            return token[0] + (_PADDED if token["lookup"] else cel_library.WITH_LISTS)
        if token["field"]:
            return f"{token[0]}.{cel_library.BEFORE_LITERAL}()"
        if token["optional"] or token[0] == "(":
            self._after_parentheses.append(".first()" if token["optional"] else "")
        elif token[0] == ")" and self._after_parentheses:
            return token[0] + self._after_parentheses.pop()
        elif text := token["double"] or token["single"]:
            self._domains.add(text)
        return token[0]

    def _variable(self, device: Device) -> dict[str, Any]:
        driver = device.id.driver
        variable: dict[str, Any] = {"driver": driver, "allowMultipleAllocations": device.is_shared}
        empty: dict[str, Any] = {domain: {} for domain in (*self._domains, driver)}
        for field, convert in (("attributes", _attribute), ("capacity", _capacity)):
            values = getattr(device, field)
            names = values if self._reads is None else [name for _, name in self._reads]
            variable[field] = _by_domain({n: convert(values[n]) for n in names if n in values})
            variable[field + _PADDED] = empty | variable[field]
        return variable


def _attribute(attribute: tuple[str, Any]) -> Any:
    kind, value = attribute
    if isinstance(value, tuple):
        return [_attribute((kind, one)) for one in value]
    return cel_library.semver(value) if kind == "version" else value


def _capacity(capacity: Any) -> bytes:
    return cel_library.quantity(capacity.total)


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
