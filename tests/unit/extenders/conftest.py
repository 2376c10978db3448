import json
from contextlib import AsyncExitStack

import pytest

from moorage.extenders import HttpExtenders
from tests.unit.config.support import resolve
from tests.unit.extenders.server import ExtenderServer


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    return lambda **verbs: stack.enter_context(ExtenderServer(**verbs))


@pytest.fixture
def connect(stack):
    def connect(*entries, fence=None):
        extenders = HttpExtenders(resolve(f"extenders: {json.dumps(entries)}").extenders, fence)
        stack.push_async_callback(extenders.close)
        return extenders

    return connect
