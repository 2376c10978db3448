import json

import pytest

from moorage.offline.snapshot.scrubbing import scrubbed
from moorage.testing import make_pod
from tests.unit.offline.support import make, workload

PROCESS = {"command": ["hush"], "args": ["hush"], "env": [{"name": "KEY", "value": "hush"}]}
PROBE = {"livenessProbe": {"httpGet": {"httpHeaders": [{"name": "Auth", "value": "hush"}]}}}
POD = make_pod(
    containers=[{"name": "main", **PROCESS, **PROBE}],
    initContainers=[{"name": "init", **PROCESS}],
    ephemeralContainers=[{"name": "debug", **PROCESS}],
    imagePullSecrets=[{"name": "hush"}],
    volumes=[{"name": "a", "secret": {"secretName": "hush"}}],
    status={"message": "hush", "containerStatuses": [{"name": "main", "state": "hush"}]},
)


def annotated(key, value):
    return make_pod(annotations={key: value})


@pytest.mark.parametrize(
    "obj",
    [
        pytest.param(POD, id="a pod"),
        pytest.param(workload("ReplicaSet", pod=POD), id="a template"),
        pytest.param(make("a.dev/v1", "Task", "t", spec={"steps": [PROCESS]}), id="a custom kind"),
        pytest.param(
            annotated("kubectl.kubernetes.io/last-applied-configuration", "hush"), id="applied"
        ),
        pytest.param(annotated("a.dev/task", json.dumps({"process": PROCESS})), id="JSON inside"),
        pytest.param(annotated("a.dev/task", "command: [hush]"), id="YAML inside"),
        pytest.param(annotated("a.dev/db-password", "hush"), id="a telling name"),
        pytest.param(
            make("storage.k8s.io/v1", "StorageClass", "s", parameters={"k": "hush"}), id="class"
        ),
        pytest.param(
            make("v1", "PersistentVolume", "v", spec={"mountOptions": ["hush"]}), id="mount"
        ),
    ],
)
def test_nothing_private_is_left(obj):
    assert "hush" not in json.dumps(scrubbed(obj))


def test_what_scheduling_reads_is_kept_whatever_it_is_called():
    words = {"env": "prod", "command": "control", "secret": "no"}
    pod = make_pod(
        cpu="1",
        labels=words,
        nodeSelector=words,
        annotations={"a.dev/gang": "g", "a.dev/zones": '{"cpu": [0, 1]}'},
        topologySpreadConstraints=[{"labelSelector": {"matchLabels": words}}],
        volumes=[{"name": "a", "persistentVolumeClaim": {"claimName": "secret"}}],
    )
    assert scrubbed(pod) == pod


def test_what_a_pod_needs_of_a_nodes_declared_features_is_kept():
    rules, options = [{"action": "RestartAllContainers"}], {"bindMountOptions": ["noexec"]}
    mounts = [{"name": "a", "mountPath": "/hush"}, {"name": "b", "mountPath": "/hush", **options}]
    container = {"name": "main", "restartPolicyRules": rules, "volumeMounts": mounts}
    [kept] = scrubbed(make_pod(containers=[container]))["spec"]["containers"]
    assert kept == container | {"volumeMounts": [{"name": "b", **options}]}
