import asyncio
from contextlib import contextmanager

import pytest

from moorage import ApiError, key_of
from moorage.model.scope import Scope


class Mirror:
    """A sink that keeps what it is given."""

    def __init__(self):
        self.objects = {}
        self.changes = []
        self.served = None
        self.unreadable = False

    def put(self, obj):
        self.objects[key_of(obj)] = obj
        self.changes.append(("put", key_of(obj)))

    def drop(self, obj):
        del self.objects[key_of(obj)]
        self.changes.append(("drop", key_of(obj)))

    def relisting(self):
        pass

    def listed(self, keys, *, served):
        self.objects = {key: obj for key, obj in self.objects.items() if key in keys}
        self.served, self.unreadable = served, False

    def forbidden(self):
        self.served, self.unreadable = True, True


async def mirror(cluster, kind, **narrowing):
    sink = Mirror()
    cluster.watch(kind, sink, Scope(**narrowing))
    await eventually(lambda: sink.served is not None)
    return sink


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


@contextmanager
def refused(status, reason=None):
    with pytest.raises(ApiError) as raised:
        yield
    assert raised.value.status == status
    assert reason in (None, raised.value.reason)
