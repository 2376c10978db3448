"""Which hook is running. It is read off the stack when asked, so that a call costs nothing more."""

from inspect import currentframe
from traceback import walk_stack

from moorage.model.node import NodeInfo
from moorage.plugin.base import Plugin
from moorage.runtime.profile import hooks


def running_hook() -> dict[str, str]:
    """As far as there are any, the caller's `plugin`, `extension_point`, `pod` and `node`."""
    fields: dict[str, str] = {}
    for frame, _ in walk_stack(currentframe()):
        names = frame.f_locals
        if frame.f_globals is vars(hooks) and "site" in names and "args" in names:
            site: hooks.Site = names["site"]
            return fields | site.fields(names["args"])
        if isinstance(plugin := names.get("self"), Plugin):
            fields.setdefault("plugin", getattr(plugin, "name", type(plugin).__name__))
            is_per_node = frame.f_code.co_name in ("filter", "score")
            if is_per_node and isinstance(node := names.get("node"), NodeInfo):
                fields["node"] = node.name
    return fields
