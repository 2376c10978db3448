"""The three plugins in one process, on a real API server and with only their own RBAC."""

from pathlib import Path

from plugins.numa.tests.topologies import exclusive
from plugins.reservation.tests.support import TOOK
from tests.composition.scene import (
    PLUGINS,
    PROFILES,
    gang,
    server,
    zone_of,
    zone_reservation,
    zones_of_holds,
)

PACKAGES = Path(__file__).parents[2] / "plugins"


def test_a_gang_takes_the_zones_that_were_held_before_kill_9(live):
    live.create_from(PACKAGES / "reservation/deploy/crd.yaml")
    live.create_from(
        PACKAGES / "numa/tests/crds/node.katalyst.kubewharf.io_customnoderesources.yaml"
    )
    enabled = {"multiPoint": {"enabled": [{"name": name} for name in PLUGINS]}}
    config = {"profiles": [{"schedulerName": name, "plugins": enabled} for name in PROFILES]}
    rbac = [PACKAGES / name / "deploy/rbac.yaml" for name in ("gang", "numa", "reservation")]
    held, stranger, members = zone_reservation(4), exclusive("stranger", 1), gang("g", 4, cpu=1)
    live.create(*server("n1"), *server("n2"), held)

    first = live.start_moorage(config, rbac=rbac)
    live.until(lambda: live.get(held).get("status", {}).get("phase") == "Available")
    zones = zones_of_holds(live.get(held)["status"])
    first.kill()

    live.create(stranger)
    live.start_moorage(config, rbac=rbac)
    assert "2 cannot align container" in live.wait_unschedulable(stranger)
    live.create(*members)
    for member in members:
        live.wait_bound(member)
    bound = map(live.get, members)
    assert {pod["metadata"]["annotations"][TOOK]: zone_of(pod) for pod in bound} == zones
    assert live.node_of(stranger) is None
