import pytest

from moorage import Kind
from moorage.model.errors import InputError
from moorage.model.objects import NODE
from moorage.model.rights import Right
from moorage.testing import Harness
from tests.contract.test_narrow_watches import MAP, config_map
from tests.unit.engine.scripted import plugin


def watcher(*args, **narrowing):
    cls = plugin("Watcher", filter=lambda self: None)
    cls.__init__ = lambda self: setattr(self, "store", self.handle.watch(*args, **narrowing))
    return cls


def test_each_scope_has_a_store_of_its_own():
    objects = [config_map("a"), config_map("b"), config_map("a", "other")]
    harness = Harness(watcher(MAP, namespace="default", name="a"), objects=objects)
    narrow = harness.plugin("Watcher").store
    assert (list(narrow), len(harness.handle.watch(MAP))) == (["default/a"], 3)
    assert harness.handle.watch(MAP, name="a", namespace="default") is narrow


def test_a_watch_needs_no_more_rights_than_it_uses():
    metrics = Kind("metrics.k8s.io/v1beta1", "PodMetrics")
    harness = Harness(watcher(metrics, namespace="web", poll_seconds=15))
    assert harness._scheduler.rights["Watcher"] == {Right("metrics.k8s.io", "pods", "list", "web")}


@pytest.mark.parametrize(
    ("kind", "narrowing", "advice"),
    [
        ("ConfigMap", {}, r'Kind\("v1", "ConfigMap"\)'),
        (NODE, {"namespace": "web"}, "a Node has no namespace"),
        (MAP, {"namespace": "../web"}, "cannot be the name of a namespace"),
        (MAP, {"name": "web/a"}, "Give the namespace as namespace="),
        (MAP, {"label_selector": {"app": "web"}}, 'Give text, such as "app=web'),
        (MAP, {"label_selector": "app: web"}, "Write it as for kubectl"),
        (MAP, {"poll_seconds": 0}, "Give a number above 0"),
    ],
)
def test_a_wrong_watch_names_the_plugin_and_the_fix(kind, narrowing, advice):
    with pytest.raises(InputError, match=f"'Watcher' failed to start.*{advice}"):
        Harness(watcher(kind, **narrowing))
