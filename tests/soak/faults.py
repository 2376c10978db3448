"""What may go wrong in the middle of a wave."""

from moorage.testing import make_node
from tests.e2e.proxy import BINDING, POD_WATCH, WATCH


def connections_cut(rig, rng):
    rig.proxy.cut()


def half_open_watches(rig, rng):
    rig.proxy.freeze(WATCH)


def too_many_requests(rig, rng):
    rig.proxy.refuse("POST", 429, times=rng.randrange(10, 50), retry_after=1)


def server_errors(rig, rng):
    rig.proxy.refuse(BINDING, rng.choice([500, 503, 504]), times=rng.randrange(5, 30))
    rig.proxy.refuse("GET|PATCH|PUT", 500, times=rng.randrange(1, 10))


def replies_lost(rig, rng):
    rig.proxy.lose_reply(BINDING, times=rng.randrange(5, 30))


def history_gone(rig, rng):
    rig.proxy.refuse(POD_WATCH, 410, times=1)
    rig.proxy.cut()


def node_replaced(rig, rng):
    """Its pods are orphans for a moment, and then the new node's."""
    old = rng.choice(rig.live.list("v1", "Node"))
    rig.live.delete(old)
    cpu, metadata = old["status"]["allocatable"]["cpu"], old["metadata"]
    rig.live.create(make_node(metadata["name"], cpu=cpu, labels=metadata["labels"]))


def api_server_restart(rig, rng):
    rig.live.control_plane.stop_apiserver()
    rig.live.control_plane.start_apiserver()


FAULTS = [
    connections_cut,
    half_open_watches,
    too_many_requests,
    server_errors,
    replies_lost,
    history_gone,
    node_replaced,
    api_server_restart,
]
