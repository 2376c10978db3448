"""Builders for topology reports and the pods that care about them."""

import json

import xxhash

from moorage.testing import Harness, make_node, make_pod

PLUGIN = "NodeResourceTopologyMatch"
GPU = "example.com/gpu"
ZONES = "scheduling.moorage.dev/numa-zones"
REPORT = "scheduling.moorage.dev/numa-report"
QOS_LEVEL = "katalyst.kubewharf.io/qos_level"
ENHANCEMENT = "katalyst.kubewharf.io/memory_enhancement"
RUNNING = {"phase": "Running"}
PENDING = {"phase": "Pending"}


def node(name="n1", **more):
    """Large enough that only its zones ever turn a pod away."""
    resources = {GPU: 64, "hugepages-2Mi": "64Gi", "ephemeral-storage": "1Ti"}
    return make_node(name, **{"cpu": 256, "memory": "1Ti", "resources": resources, **more})


def _sizes(zone):
    """A zone is a number of CPUs, a pair of (all, available) CPUs, or a dict of such values."""
    sizes = {"memory": "64Gi", **(zone if isinstance(zone, dict) else {"cpu": zone})}
    return {
        name: n if isinstance(n, tuple) else (n, n) for name, n in sizes.items() if n is not None
    }


def nrt(*zones, name="n1", policy="single-numa-node", scope=None, pods=None, costs=None, **more):
    """A NodeResourceTopology, with a fingerprint if `pods` names the ones that it counts."""
    attributes = {
        "topologyManagerPolicy": policy,
        "topologyManagerScope": scope,
        "nodeTopologyPodsFingerprint": None if pods is None else fingerprint(pods),
        **more,
    }
    return {
        "apiVersion": "topology.node.k8s.io/v1alpha2",
        "kind": "NodeResourceTopology",
        "metadata": {"name": name},
        "attributes": [{"name": key, "value": value} for key, value in attributes.items() if value],
        "zones": [
            {
                "name": f"node-{number}",
                "type": "Node",
                "resources": [
                    {"name": key, "capacity": str(n), "allocatable": str(n), "available": str(free)}
                    for key, (n, free) in _sizes(zone).items()
                ],
                "costs": [
                    {"name": f"node-{other}", "value": cost}
                    for other, cost in enumerate(costs[number] if costs else ())
                ],
            }
            for number, zone in enumerate(zones)
        ],
    }


def fingerprint(names, namespace="default"):
    seed = xxhash.xxh64(namespace.encode()).intdigest()
    digests = sorted(xxhash.xxh64(name.encode(), seed).intdigest() for name in names)
    return "pfp0v001" + xxhash.xxh64(b"".join(n.to_bytes(8, "little") for n in digests)).hexdigest()


def cnr(*zones, name="n1", policy="NumericContainerLevel", per_socket=2, given=()):
    """A CustomNodeResource. `given` has a (pod, zone number, CPUs) for each allocation."""

    def numa(number):
        sizes = {key: str(n) for key, (n, _) in _sizes(zones[number]).items()}
        return {
            "name": str(number),
            "type": "Numa",
            "resources": {"capacity": sizes, "allocatable": dict(sizes)},
            "allocations": [
                {"consumer": _consumer(pod), "requests": {"cpu": str(cpu)}}
                for pod, zone, cpu in given
                if zone == number
            ],
        }

    numbers = range(len(zones))
    sockets = [numbers[first : first + per_socket] for first in numbers[::per_socket]]
    return {
        "apiVersion": "node.katalyst.kubewharf.io/v1alpha1",
        "kind": "CustomNodeResource",
        "metadata": {"name": name},
        "status": {
            "topologyPolicy": policy,
            "topologyZone": [
                {"name": str(socket), "type": "Socket", "children": list(map(numa, members))}
                for socket, members in enumerate(sockets)
            ],
        },
    }


def _consumer(pod):
    metadata = pod["metadata"]
    return f"default/{metadata['name']}/{metadata['uid']}"


def container(cpu, name="main", *, sidecar=False, **more):
    amounts = {key: str(n) for key, n in {"cpu": cpu, "memory": "1Gi", **more}.items()}
    made = {"name": name, "image": "pause:3", "resources": {"requests": amounts, "limits": amounts}}
    return made | ({"restartPolicy": "Always"} if sidecar else {})


def guaranteed(name, *cpus, resources=None, uid=None, **more):
    """A pod with a container for each number of CPUs."""
    containers = [container(cpu, f"c{at}", **(resources or {})) for at, cpu in enumerate(cpus)]
    metadata = {"uid": uid or f"uid-{name}"}
    return make_pod(name, containers=containers, metadata=metadata, **more)


def binding(name, *cpus, annotations=None, enhancement='{"numa_binding": "true"}', **more):
    katalyst = {QOS_LEVEL: "dedicated_cores", ENHANCEMENT: enhancement}
    return guaranteed(name, *cpus, annotations=katalyst | (annotations or {}), **more)


def exclusive(name, *cpus, **more):
    enhancement = json.dumps({"numa_binding": "true", "numa_exclusive": "true"})
    return binding(name, *cpus, enhancement=enhancement, **more)


def shared(name, *cpus, **more):
    return binding(name, *cpus, annotations={QOS_LEVEL: "shared_cores"}, **more)


def harness(*objects, nodes=("n1",), plugins=(), config=None, **args):
    return Harness(
        PLUGIN,
        *plugins,
        nodes=[node(name) for name in nodes],
        objects=list(objects),
        args={PLUGIN: args},
        config=config,
    )


def message(h, pod, node_name="n1"):
    """Why the node turns the pod away, or None."""
    status = h.verdicts(pod)[node_name]
    return status and status.message


def refusal(h, pod, node_name="n1"):
    """The same, without the resource and zones."""
    text = message(h, pod, node_name)
    return text and text.partition(":")[0]


def largest_fit(h, build=guaranteed, limit=16):
    """The most CPUs that one more pod could have on n1."""
    fitting = [cpu for cpu in range(1, limit + 1) if not refusal(h, build("probe", cpu))]
    return max(fitting, default=0)


def set_phase(h, name, phase="Running", **status):
    pod = h.cluster.find("Pod", name, "default")
    h.cluster.apply({**pod, "status": {**pod.get("status", {}), "phase": phase, **status}})


def annotations_of(h, name):
    return h.cluster.find("Pod", name, "default")["metadata"].get("annotations") or {}
