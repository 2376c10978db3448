import asyncio

import pytest

from moorage import ApiError
from moorage.backend.cluster import Event
from moorage.kube.events import EventWriter


def event(name="web", reason="FailedScheduling"):
    regarding = {"kind": "Pod", "namespace": "default", "name": name}
    return Event("moorage", "Normal", reason, "Scheduling", "note", regarding)


class Server:
    def __init__(self):
        self.requests = []
        self.refusals = []

    async def send(self, method, path, body, media):
        self.requests.append((method, body))
        if self.refusals:
            raise ApiError(self.refusals.pop(0), "refused")


@pytest.fixture
def server():
    return Server()


@pytest.fixture
def writer(server, clock):
    return EventWriter(server.send, clock)


async def bind_back_to_back(writer, advance, seconds):
    for _ in range(seconds * 20):
        writer.record(event("a", "Scheduled"))
        writer.record(event("b", "Scheduled"))
        await advance(0.05)


async def test_events_wait_for_bindings_and_follow_in_a_lull(writer, server, advance):
    await bind_back_to_back(writer, advance, seconds=10)
    assert server.requests == []

    await advance(0.2)
    assert len({body["metadata"]["name"] for _, body in server.requests}) == 400


async def test_a_trickle_of_bindings_postpones_nothing(writer, server, advance):
    for _ in range(100):
        writer.record(event("a", "Scheduled"))
        await advance(0.02)
    assert len(server.requests) >= 94  # The rest came since the writer last looked.


async def test_an_overdue_event_waits_no_longer(writer, server, advance):
    await bind_back_to_back(writer, advance, seconds=21)
    assert 0 < len(server.requests) <= 42


async def test_the_buffer_is_bounded(server, clock, caplog):
    writer = EventWriter(server.send, clock, capacity=10)
    for i in range(30):
        writer.record(event(f"p{i}"))
    await writer.close(60)

    assert len(server.requests) == 10
    assert caplog.text.count("Dropping events") == 1


async def test_a_transient_refusal_is_tried_again_after_a_backoff(writer, server, advance):
    server.refusals += [503, 0]
    writer.record(event())
    counts = []
    for seconds in (0, 1, 1, 1, 60):
        await advance(seconds)
        counts.append(len(server.requests))
    assert counts == [1, 2, 2, 3, 3]


async def test_an_expired_event_is_created_again(writer, server, advance):
    writer.record(event())
    await advance()
    server.refusals.append(404)
    writer.record(event())
    await writer.close(60)

    assert [method for method, _ in server.requests] == ["POST", "PATCH", "POST"]
    assert server.requests[-1][1]["series"]["count"] == 2


async def test_closing_writes_repeats_that_came_during_a_write(server, clock, advance):
    async def send(*request):
        await server.send(*request)
        await answer.wait()

    answer, writer = asyncio.Event(), EventWriter(send, clock)
    writer.record(event())
    await advance()
    writer.record(event())
    answer.set()
    await writer.close(60)

    assert server.requests[-1][1]["series"]["count"] == 2


async def test_a_refused_event_is_dropped_and_the_next_is_written(writer, server, advance):
    server.refusals.append(403)
    writer.record(event("a"))
    writer.record(event("system:b"))
    await advance()

    assert [body["metadata"]["name"].split(".")[0] for _, body in server.requests] == ["a", "event"]
