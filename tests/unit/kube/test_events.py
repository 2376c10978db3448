import asyncio

import pytest

from moorage import ApiError
from moorage.backend.cluster import Event
from moorage.kube import events
from tests.contract.support import eventually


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
def writer(server, monkeypatch):
    writer = events.EventWriter(server.send)
    monkeypatch.setattr(events, "_LULL_SECONDS", 0.01)
    return writer


def start_endless_backlog(writer, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(events, "_LULL_SECONDS", 1000)
        writer.give_way()


async def test_events_wait_for_bindings_and_follow_in_a_lull(writer, server, monkeypatch):
    start_endless_backlog(writer, monkeypatch)
    for i in range(5000):
        writer.record(event(f"p{i}", "Scheduled"))
    await asyncio.sleep(0.05)
    assert server.requests == []

    writer.give_way()
    await eventually(lambda: len(server.requests) == 5000)
    assert len({body["metadata"]["name"] for _, body in server.requests}) == 5000


async def test_an_overdue_event_waits_no_longer(writer, server, monkeypatch):
    start_endless_backlog(writer, monkeypatch)
    monkeypatch.setattr(events, "_MAX_DELAY_SECONDS", 0.02)
    writer.record(event())
    assert await eventually(lambda: server.requests)


async def test_the_buffer_is_bounded(writer, server, monkeypatch, caplog):
    monkeypatch.setattr(events, "_MAX_QUEUED", 10)
    for i in range(30):
        writer.record(event(f"p{i}"))
    await writer.close(60)

    assert len(server.requests) == 10
    assert caplog.text.count("Dropping events") == 1


async def test_an_expired_event_is_created_again(writer, server):
    writer.record(event())
    await eventually(lambda: server.requests)
    server.refusals.append(404)
    writer.record(event())
    await writer.close(60)

    assert [method for method, _ in server.requests] == ["POST", "PATCH", "POST"]
    assert server.requests[-1][1]["series"]["count"] == 2


async def test_closing_writes_repeats_that_came_during_a_write(server):
    async def send(*request):
        await server.send(*request)
        await answer.wait()

    answer, writer = asyncio.Event(), events.EventWriter(send)
    writer.record(event())
    await eventually(lambda: server.requests)
    writer.record(event())
    answer.set()
    await writer.close(60)

    assert server.requests[-1][1]["series"]["count"] == 2


async def test_a_refused_event_is_dropped_and_the_next_is_written(writer, server):
    server.refusals.append(403)
    writer.record(event("a"))
    writer.record(event("system:b"))
    await eventually(lambda: len(server.requests) == 2)

    assert [body["metadata"]["name"].split(".")[0] for _, body in server.requests] == ["a", "event"]
