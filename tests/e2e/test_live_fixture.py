"""The `live` fixture, as a plugin's author uses it."""

from moorage.testing import make_node, make_pod
from moorage.testing.control_plane import ControlPlane
from moorage.testing.live import Live
from tests.e2e.widgets import WIDGET_CRD, make_widget


def test_closing_leaves_nothing_behind(live):
    default = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
    team = {**default, "metadata": {"name": "team"}}
    held = make_pod("held", namespace="team", node="n1", metadata={"finalizers": ["a.b/c"]})
    live.create(team, make_node(), held, WIDGET_CRD, make_widget("w"))
    live.patch(default, {"metadata": {"labels": {"changed": "yes"}}})

    live.close()

    assert live.list("v1", "Pod") == live.list("v1", "Node") == []
    assert live.get(team) is None
    assert live.get(WIDGET_CRD) is None
    assert "changed" not in live.get(default)["metadata"]["labels"]
    live.create(WIDGET_CRD)
    assert live.list("example.com/v1", "Widget") == []


def test_create_keeps_status_and_priority(live):
    pod = make_pod(node="n1", priority=7, status={"phase": "Running"})
    live.create(pod)

    stored = live.get(pod)
    assert (stored["spec"]["priority"], stored["status"]["phase"]) == (7, "Running")


def test_a_control_plane_starts_from_anothers_contents(live):
    (node,) = live.create(make_node())

    with ControlPlane(live.control_plane.etcd.dump()) as copy:
        assert Live(copy).get(node)["metadata"]["uid"] == node["metadata"]["uid"]
