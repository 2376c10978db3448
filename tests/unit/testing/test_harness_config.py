import pytest
import yaml

from moorage import Plugin, Status, hookimpl
from moorage.testing import Harness, make_node, make_pod

CONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: moorage
  pluginConfig:
  plugins: {multiPoint: {disabled: [{name: NodeResourcesFit}]}}
"""
CLOSED = Status.unschedulable("node(s) were closed")


class ClosesOne(Plugin):
    @hookimpl
    def filter(self, node):
        return CLOSED if node.name == "closed" else None


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CONFIG, id="alone"),
        pytest.param(CONFIG[CONFIG.index("profiles") :], id="without its header"),
        pytest.param(f"kind: Service\n---\n{CONFIG}", id="among other documents"),
        pytest.param(yaml.safe_dump({"kind": "ConfigMap", "data": {"a": CONFIG}}), id="ConfigMap"),
    ],
)
def test_a_plugin_is_added_to_the_config_in_a_file(tmp_path, text):
    (path := tmp_path / "config.yaml").write_text(text)
    nodes = [make_node("closed"), make_node("small", cpu="1")]
    harness = Harness(ClosesOne, config=path, nodes=nodes)
    assert harness.verdicts(make_pod(cpu="2")) == {"closed": CLOSED, "small": None}
