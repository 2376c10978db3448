"""Plugins made from functions, for tests that are about the engine."""

from moorage import Plugin, hookimpl


def plugin(name="Custom", **hooks):
    """Each function takes `self`, then the arguments that it wants."""
    return type(name, (Plugin,), {hook: hookimpl(function) for hook, function in hooks.items()})


def replies(*results):
    """A hook that gives these results in turn, then None. Exceptions are raised."""
    left = list(results)

    def hook(self):
        hook.calls += 1
        result = left.pop(0) if left else None
        if isinstance(result, Exception):
            raise result
        return result

    hook.calls = 0
    return hook


def condition(harness, name):
    conditions = harness.cluster.find("Pod", name, "default")["status"]["conditions"]
    return next(c for c in conditions if c["type"] == "PodScheduled")


def queue_of(harness):
    return harness._scheduler.queue
