"""Kubernetes' CEL functions that read text: regular expressions, addresses, URLs and formats.

As in `cel_library`, their values travel as bytes. An address or a network is its canonical text
with no tag, so that `string` works on it.
"""

import re
from base64 import b64decode
from collections.abc import Callable
from datetime import date, datetime
from functools import cache, partial
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface, ip_address
from ipaddress import ip_interface as parse_interface
from typing import Any
from urllib.parse import SplitResult, parse_qs, quote, urlsplit

from cel_expr_python import cel

from moorage import is_dns_label, is_qualified_name
from moorage_builtin.devices.cel_library import declare, succeeds, untag

_URL, _FORMAT = b"url:", b"format:"
_MARK = "\U0010ffff"  # A noncharacter.
_UUID = re.compile("-?".join(f"[0-9a-f]{{{size}}}" for size in (8, 4, 4, 4, 12)), re.I)


@cache
def _marker() -> Any:
    """The runtime's RE2 has Go's syntax, and takes linear time on any user's pattern."""
    config = cel.NewEnvConfigFromYaml("extensions: [{name: optional}, {name: regex}]")
    variables = dict.fromkeys(("text", "pattern", "marked"), cel.Type.STRING)
    return cel.NewEnv(config=config, variables=variables).compile(
        "regex.replace(text, pattern, marked)"
    )


def _find_all(text: str, pattern: str, limit: int = -1) -> list[str]:
    result = _marker().eval(data={"text": text, "pattern": pattern, "marked": f"{_MARK}\\0{_MARK}"})
    if result.type() == cel.Type.ERROR:
        raise ValueError(result.value())
    found: list[str] = result.value().split(_MARK)[1::2]
    return found if limit < 0 else found[:limit]


def _address(value: bytes | str) -> IPv4Address | IPv6Address:
    address = ip_address(value if isinstance(value, str) else value.decode())
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address.scope_id):
        raise ValueError(f"{address} has a zone or is an IPv4-mapped address")
    return address


def _cidr(value: bytes | str) -> IPv4Interface | IPv6Interface:
    text = value if isinstance(value, str) else value.decode()
    address, _, length = text.partition("/")
    if not re.fullmatch("0|[1-9][0-9]*", length):
        raise ValueError(f"{text!r} has no prefix length")
    return parse_interface(f"{_address(address)}/{length}")


def _packed(value: object) -> bytes:
    return str(value).encode()


def _contains(outer: bytes, inner: bytes | str) -> bool:
    ours, theirs = _cidr(outer).network, _cidr(inner).network
    return ours.prefixlen <= theirs.prefixlen and theirs.network_address in ours


def _is_global_unicast(address: IPv4Address | IPv6Address) -> bool:
    special = address.is_unspecified or address.is_loopback or address.is_link_local
    return not (special or address.is_multicast or address == ip_address("255.255.255.255"))


def _is_link_local_multicast(address: IPv4Address | IPv6Address) -> bool:
    if address.version == 4:
        return address in _cidr("224.0.0.0/24").network
    return address.is_multicast and address.packed[1] & 0x0F == 2


def _url(text: str) -> bytes:
    parts = urlsplit(text)
    absolute = parts.scheme or text.startswith("/")
    is_garbled = re.search(r"[\x00-\x1f\x7f]|^ |^[^?]*%(?![0-9a-fA-F]{2})", text)
    if not absolute or is_garbled or " " in parts.netloc:
        raise ValueError(f"{text!r} is neither an absolute URI nor an absolute path")
    _ = parts.port  # Raises unless it is a number.
    return _URL + text.encode()


def _parts(url: bytes) -> SplitResult:
    return urlsplit(untag(url, _URL))


def _host(url: bytes) -> str:
    return _parts(url).netloc.rpartition("@")[2]


def _is_subdomain(text: str) -> bool:
    return is_qualified_name(f"{text}/a")


def _as_prefix(check: Callable[[str], bool]) -> Callable[[str], bool]:
    return lambda text: check(re.sub("(?<=.)-$", "a", text))


_NAMES: dict[str, Callable[[str], bool]] = {
    "dns1123Label": is_dns_label,
    "dns1123Subdomain": _is_subdomain,
    "dns1035Label": lambda text: is_dns_label(text) and text[0].isalpha(),
}
_FORMATS: dict[str, Callable[[str], object]] = {
    **_NAMES,
    **{f"{name}Prefix": _as_prefix(check) for name, check in _NAMES.items()},
    "qualifiedName": is_qualified_name,
    "labelValue": lambda text: not text or ("/" not in text and is_qualified_name(text)),
    "uri": succeeds(_url),
    "uuid": _UUID.fullmatch,
    "byte": succeeds(partial(b64decode, validate=True)),
    "date": lambda text: text[4:8:3] == "--" and succeeds(date.fromisoformat)(text),
    "datetime": lambda text: (
        re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", text, re.I)
        and succeeds(datetime.fromisoformat)(text.upper())
    ),
}


def _named(name: str) -> list[bytes]:
    return [_FORMAT + name.encode()] if name in _FORMATS else []


def _validate(form: bytes, text: str) -> list[list[str]]:
    name = untag(form, _FORMAT)
    return [] if _FORMATS[name](text) else [[f"is not a valid {name}"]]


def functions() -> list[Any]:
    """`validate` and `format.named` give a list of at most one, which stands for an optional."""
    types = cel.Type
    value, text, integer, boolean = types.BYTES, types.STRING, types.INT, types.BOOL
    free, either = partial(declare, member=False), ([value, value], [value, text])
    members: dict[str, tuple[Any, Callable[[bytes], object]]] = {
        "family": (integer, lambda ip: _address(ip).version),
        "isUnspecified": (boolean, lambda ip: _address(ip).is_unspecified),
        "isLoopback": (boolean, lambda ip: _address(ip).is_loopback),
        "isLinkLocalUnicast": (boolean, lambda ip: _address(ip).is_link_local),
        "isLinkLocalMulticast": (boolean, lambda ip: _is_link_local_multicast(_address(ip))),
        "isGlobalUnicast": (boolean, lambda ip: _is_global_unicast(_address(ip))),
        "masked": (value, lambda cidr: _packed(_cidr(cidr).network)),
        "prefixLength": (integer, lambda cidr: _cidr(cidr).network.prefixlen),
        "getScheme": (text, lambda url: _parts(url).scheme),
        "getHost": (text, _host),
        "getHostname": (text, lambda url: re.sub(r":\d*$", "", _host(url)).strip("[]")),
        "getPort": (text, lambda url: "".join(re.findall(r":(\d*)$", _host(url)))),
        "getEscapedPath": (text, lambda url: quote(_parts(url).path, "/%$&+,:;=@")),
        "getQuery": (types.DYN, lambda url: parse_qs(_parts(url).query, keep_blank_values=True)),
    }
    ip = [
        cel.Overload("ip_parse", value, [text], impl=lambda ip: _packed(_address(ip))),
        cel.Overload("ip_of", value, [value], is_member=True, impl=lambda c: _packed(_cidr(c).ip)),
    ]
    return [
        declare("find", text, lambda *both: "".join(_find_all(*both)[:1]), [text, text]),
        declare("findAll", types.List(text), _find_all, [text, text], [text, text, integer]),
        cel.FunctionDecl("ip", ip),
        free("isIP", boolean, succeeds(_address), [text]),
        free("ip.isCanonical", boolean, lambda ip: str(_address(ip)) == ip, [text]),
        free("cidr", value, lambda cidr: _packed(_cidr(cidr)), [text]),
        free("isCIDR", boolean, succeeds(_cidr), [text]),
        declare("containsIP", boolean, lambda c, ip: _address(ip) in _cidr(c).network, *either),
        declare("containsCIDR", boolean, _contains, *either),
        free("url", value, _url, [text]),
        free("isURL", boolean, succeeds(_url), [text]),
        free("format.named", types.List(value), _named, [text]),
        declare("validate", types.List(types.List(text)), _validate, [value, text]),
        *(free(f"format.{n}", value, partial(bytes, _FORMAT + n.encode()), []) for n in _FORMATS),
        *(declare(name, result, impl, [value]) for name, (result, impl) in members.items()),
    ]
