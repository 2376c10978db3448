"""Nodes and pods as large as a managed cluster's, and an autoscaler that keeps changing it."""

from hashlib import sha256
from itertools import count
from random import Random

from moorage.testing import make_node, make_pod
from tests.benchmarks.workloads import ROOM, ZONE, Workload

APPS, IMAGES, IMAGES_A_NODE, FEATURE_LABELS = 1000, 2000, 50, 56
LINUX = {"kubernetes.io/os": "linux"}


def workload(node_count, pod_count, seed):
    random = Random(seed)
    pods = [pod(f"p{i}", random.randrange(APPS)) for i in range(pod_count)]
    return Workload([node(i) for i in range(node_count)], pods, lambda: _growth(node_count))


def node(number, labels=None):
    """With 60 labels and 50 images."""
    features = {f"feature.node.kubernetes.io/cpu-cpuid.X{i}": "true" for i in range(FEATURE_LABELS)}
    place = {ZONE: f"z{number % 3}", "pool": f"p{number % 10}"}
    health = {"Ready": True, "MemoryPressure": False, "DiskPressure": False, "PIDPressure": False}
    beat = {"reason": "Kubelet", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}
    status = {
        "images": [_listed((37 * number + 41 * i) % IMAGES) for i in range(IMAGES_A_NODE)],
        "conditions": [{"type": name, "status": str(has), **beat} for name, has in health.items()],
    }
    labels = LINUX | place | features | (labels or {})
    disk = {"ephemeral-storage": "500Gi"}
    return make_node(f"n{number}", **ROOM, resources=disk, labels=labels, status=status)


def pod(name, app, **fields):
    """With a sidecar, 30 environment variables, probes and a service account token."""
    # As the API server's admission does, so that no two replicas have equal containers.
    token = f"kube-api-access-{_digest(name)[:5]}"
    requests = {"cpu": f"{100 + 50 * (app % 9)}m", "memory": f"{128 + 64 * (app % 7)}Mi"}
    containers = [
        {
            "name": called,
            "image": _tagged(image),
            "env": [
                {"name": f"OPTION_{i}", "value": f"what app {app} has for option {i}"}
                for i in range(options)
            ],
            "ports": [{"containerPort": port}],
            "readinessProbe": {"httpGet": {"path": "/healthz", "port": port}},
            "resources": {"requests": requests},
            "volumeMounts": [{"name": token, "mountPath": "/var/run/secrets", "readOnly": True}],
        }
        for called, image, options, port in (("app", app, 20, 8080), ("mesh", 0, 10, 15001))
    ]
    sources = [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "root-ca"}}]
    labels = {"app": f"app{app}", "rule": "basic", "team": f"team{app % 40}", "managed-by": "helm"}
    volumes = [{"name": token, "projected": {"sources": sources}}]
    fields |= {"nodeSelector": LINUX, "serviceAccountName": "default"}
    return make_pod(name, labels=labels, containers=containers, volumes=volumes, **fields)


def _growth(first):
    """Each node joins, and is labelled a moment later."""
    for number in count(first):
        yield "POST", "/api/v1/nodes", node(number)
        yield "PUT", f"/api/v1/nodes/n{number}", node(number, {"ready": "yes"})


def _repository(image):
    return f"images.example.com/team-{image % 40}/app-{image}"


def _tagged(image):
    return f"{_repository(image)}:1.{image % 17}"


def _listed(image):
    by_digest = f"{_repository(image)}@sha256:{_digest(_tagged(image))}"
    return {"names": [by_digest, _tagged(image)], "sizeBytes": (1000 + image) * 10**5}


def _digest(text):
    return sha256(text.encode()).hexdigest()
