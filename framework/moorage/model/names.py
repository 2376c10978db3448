"""Kubernetes' rules for the names of objects, labels and resources."""

import re
from functools import lru_cache

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_SUBDOMAIN = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_UNPREFIXED = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def is_dns_subdomain(name: str) -> bool:
    """The rule for most objects' names: DNS labels joined by dots."""
    return len(name) <= 253 and bool(_DNS_SUBDOMAIN.fullmatch(name))


def is_dns_label(name: str) -> bool:
    """Up to 63 lower-case letters, digits and inner dashes."""
    return len(name) <= 63 and "." not in name and is_dns_subdomain(name)


def is_qualified_name(name: str) -> bool:
    """The rule for label keys and resources: a name, with an optional prefix such as `a.com/`."""
    prefix, slash, rest = name.rpartition("/")
    return bool(_UNPREFIXED.fullmatch(rest)) and (not slash or is_dns_subdomain(prefix))


def is_extended_resource(name: str) -> bool:
    """Whether this is a resource that Kubernetes does not define, such as `example.com/gpu`."""
    native = "/" not in name or "kubernetes.io/" in name
    return not native and not name.startswith("requests.") and _is_qualified_resource(name)


# Every cycle asks about the same few resources.
_is_qualified_resource = lru_cache(maxsize=1024)(is_qualified_name)
