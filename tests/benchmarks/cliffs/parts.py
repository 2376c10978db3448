"""Objects that several workloads have."""

from moorage.testing import make_node, make_pod
from tests.benchmarks.workloads import REQUIRED, ZONE

RACK, GPU = "example.com/rack", "example.com/gpu"
URGENT = 1000
NODES_A_RACK = 16


def machine(number, labels=None, **fields):
    place = {ZONE: f"z{number % 3}", RACK: f"r{number // NODES_A_RACK}"}
    fields = {"cpu": 64, "memory": "512Gi"} | fields
    return make_node(f"n{number}", labels=place | (labels or {}), **fields)


def machines(count, **fields):
    return [machine(number, **fields) for number in range(count)]


def resident(name, number, **fields):
    return make_pod(name, node=f"n{number}", status={"phase": "Running"}, **fields)


def one_of(key, *values, operator="In"):
    return {"key": key, "operator": operator, "values": list(values)}


def pod_rule(side, key, selectors):
    return {side: {REQUIRED: [{"topologyKey": key, "labelSelector": one} for one in selectors]}}
