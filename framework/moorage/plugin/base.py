"""The base classes of plugins and of their arguments."""

from typing import Any, ClassVar, TypeVar, dataclass_transform

import msgspec

from moorage.plugin.handle import Handle


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Args(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    """Base for a plugin's typed `pluginConfig`. The field `max_skew` is read from `maxSkew`.

    Check values in `__post_init__`, and raise ValueError with the field and the fix.
    """


class Plugin:
    """Base for plugins. There is one instance for each profile that enables it.

    `name`, `args` and `handle` are set before `__init__`, which takes no arguments. To have
    `args` checked at start-up, annotate it in your class with an `Args` subclass or a dataclass;
    otherwise it is a dict.
    """

    name: str
    args: Any
    handle: Handle

    also_listed_at: ClassVar[tuple[str, ...]] = ()
    """Extension points where a config may list this plugin though it has no hook there."""

    start_timeout: float = 30
    """The seconds that `start` may take."""

    prefetch_timeout: float = 10
    """The seconds that one call of `prefetch` may take."""

    def __deepcopy__(self, _: object) -> "Plugin":
        return self


P = TypeVar("P", bound=Plugin)


def instantiate(cls: type[P], name: str, args: Any, handle: Handle) -> P:
    plugin = cls.__new__(cls)
    plugin.name, plugin.args, plugin.handle = name, args, handle
    cls.__init__(plugin)
    return plugin
