"""From `moorage new-plugin` to a Deployment that has only the rights that were printed."""

import subprocess
import sys
from pathlib import Path

import pytest

from moorage.testing import make_node, make_pod
from tests.e2e.test_deploy import Replica, apply
from tests.e2e.widgets import WIDGET_CRD, make_widget
from tests.unit.offline.support import moorage

MORE = """
    def __init__(self):
        self.widgets = self.handle.watch(WIDGET)
        self.settings = self.handle.watch(Kind("v1", "ConfigMap"), namespace="default", name="pool")
        self.handle.needs(WIDGET, "patch", subresource="status")

    @hookimpl
    def pre_filter(self):
        return {widget["spec"]["node"] for widget in self.widgets.values()}

    @hookimpl
    async def post_bind(self, pod):
        patch = {"status": {"pod": pod.name}}
        await self.handle.api.patch(WIDGET, "w", patch=patch, subresource="status")


from moorage import Kind

WIDGET = Kind("example.com/v1", "Widget")
"""

pytestmark = pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")


def test_a_scaffolded_plugin_runs_under_the_printed_rbac_and_is_named_without_it(
    live, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert moorage("new-plugin", "pool").exit_code == 0
    with Path("pool/moorage_pool/__init__.py").open("a") as code:
        code.write(MORE)
    install = ["install", "--no-index", "--no-build-isolation", "--target=site", "./pool"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    _, widget, *_ = live.create(
        WIDGET_CRD, make_widget("w", node="n2"), *map(make_node, ("n1", "n2"))
    )

    apply(live, "pool")
    lacking = Replica(live)
    assert lacking.container["image"] == "moorage-pool:0.1.0"
    assert lacking.process.wait() == 2
    assert 'Plugin "Pool" needs to patch widgets.example.com/status' in lacking.process.log()
    assert all(
        part in lacking.process.log().splitlines()[-1] for part in ("plugin Pool", "moorage rbac")
    )

    command = [Path(sys.executable).with_name("moorage"), "rbac", "--config=pool/profile.yaml"]
    Path("pool/rbac.yaml").write_bytes(subprocess.check_output(command))
    apply(live, "pool")
    replica = Replica(live)
    assert live.wait_bound(*live.create(make_pod("web"))) == "n2"
    live.until(lambda: live.get(widget).get("status") == {"pod": "web"})
    assert "WARNING" not in replica.process.log()
