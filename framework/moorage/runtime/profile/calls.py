"""A plugin's hooks as plain callables, validated by pluggy."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import pluggy

from moorage.plugin.base import Plugin
from moorage.plugin.validation import Only, hook_methods_of, hooks_of, manager_for

Call = Callable[..., Any]


class Calls:
    """One plugin's hooks. Each takes all of its spec's arguments, in order, whichever it uses.

    There is a manager for each plugin because pluggy cannot order a hook's implementations.
    """

    def __init__(self, plugin: Plugin) -> None:
        self.name = plugin.name
        self._hooks = hooks_of(type(plugin))
        if self._hooks:
            self._manager = manager_for(self._hooks)
            self._manager.register(Only(plugin, hook_methods_of(type(plugin))), plugin.name)

    def get(self, hook: str) -> Call | None:
        if hook not in self._hooks:
            return None
        caller: pluggy.HookCaller = getattr(self._manager.hook, hook)
        assert caller.spec
        offered = caller.spec.argnames
        lone = self._lone(hook)
        if lone is None:
            return lambda *args: caller(**dict(zip(offered, args, strict=True)))
        # pluggy's dispatch would cost more than most hooks do, and adds nothing without a wrapper.
        function, taken = lone.function, [offered.index(name) for name in lone.argnames]
        if taken == list(range(len(offered))):
            return function
        if not taken:
            return lambda *_: function()
        if taken == list(range(1, len(offered))):  # All but `state`: the commonest choice.
            return lambda _, *args: function(*args)
        pick = itemgetter(*taken)
        if len(taken) == 1:
            return lambda *args: function(pick(args))
        return lambda *args: function(*pick(args))

    def per_node(self, hook: str) -> Call | None:
        """`filter` or `score` as a function of `(state, pod)` that gives a function of `node`."""
        if (call := self.get(hook)) is None:
            return None
        lone = self._lone(hook)
        if lone and lone.argnames == ("pod", "node"):
            return lambda _, pod: partial(lone.function, pod)
        if lone and lone.argnames == ("node",):
            return lambda *_: lone.function
        return lambda state, pod: partial(call, state, pod)

    def _lone(self, hook: str) -> pluggy.HookImpl | None:
        found: list[pluggy.HookImpl] = getattr(self._manager.hook, hook).get_hookimpls()
        plain = len(found) == 1 and not (found[0].wrapper or found[0].hookwrapper)
        return found[0] if plain else None
