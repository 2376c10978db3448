from types import SimpleNamespace

from moorage.kube import throttle
from moorage.kube.throttle import Throttle


def test_a_burst_then_the_rate_then_a_burst_again(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(throttle, "time", clock)
    bucket = Throttle(qps=2, burst=2)
    assert [bucket.reserve() for _ in range(4)] == [0, 0, 0.5, 1]

    clock.monotonic = lambda: 100
    assert [bucket.reserve() for _ in range(3)] == [0, 0, 0.5]


def test_no_qps_is_no_limit():
    bucket = Throttle(qps=0, burst=0)
    assert not any(bucket.reserve() for _ in range(1000))
