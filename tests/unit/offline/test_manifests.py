import copy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage import check_pod
from moorage.files import read_documents
from moorage.testing import make_node, make_pod
from tests.unit.offline.support import GPU, bound, make, refusal, run, simulated, workload

EXAMPLE = Path(__file__).parents[3] / "config/examples/cluster.yaml"
DUMPED = {"uid": "u", "resourceVersion": "7"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("96Gi", "96GB", "Pod warehouse: spec.containers[0].resources.requests.memory: '96GB'"),
        ("96Gi", "-1", "cannot be negative"),
        ("zone: a", "zone: no", "zone: must be a string, but is the boolean false; put it in"),
        ("zone: a", "zone: 010", "but is the number 8"),
        ("zone: a", "zone: 'a '", "begins or ends with a space"),
        ("replicas: 4", "replicas: '4'", "Deployment web: spec.replicas: must be a whole number"),
        ("replicas: 4", "replicas: 2000000000", "the limit is 500,000 replicas"),
        ("nodeName:", "nodename:", "spec.nodename: is not a known field. Did you mean 'nodeName'?"),
        ("tolerations:", "toleration:", "Did you mean 'tolerations'?"),
        ("requests:", "request:", "Did you mean 'requests'?"),
        ("{cpu: 4,", "{CPU: 4,", "Did you mean 'cpu'?"),
        ("requests: {cpu: 4, memory: 96Gi}", "cpu: 4", "resources.cpu: does not belong here"),
        ("  replicas: 4", "  nodeSelector: {}", "but under a pod's spec; check the indentation"),
        ("effect: NoSchedule", "effect: noschedule", "Did you mean 'NoSchedule'?"),
        ("kind: Node", "kind: node", "Did you mean 'Node'?"),
        ("kind: Node", "kind: \uff2eode", "must be plain letters and digits. Did you mean 'Node'?"),
        ("kind: Deployment", "kind: Deploymnet", "Did you mean 'Deployment'?"),
        ("kind: Node", "Kind: Node", "kind: is required, as a string. Is it misspelt as 'Kind'?"),
        ("apps/v1", "extensions/v1beta1", "write 'apps/v1'"),
        ("name: train", "name: batch", "is a duplicate; the first is in stdin, document 5"),
        ("{name: train}", "{}", "metadata.name: is required"),
        ("ClassName: urgent", "ClassName: urgnt", "spec.priorityClassName: no PriorityClass"),
        ("      labels: {app: web}", "      labels: {app: api}", "spec.selector: does not match"),
    ],
)  # fmt: skip
def test_a_slip_is_refused_with_its_place_and_fix(old, new, message):
    said = refusal(EXAMPLE.read_text().replace(old, new, 1))
    assert message in said
    assert "stdin, document " in said


def test_empty_input_is_refused():
    assert "no Kubernetes objects" in refusal("---\n# nothing\n")


def test_a_newer_versions_fields_are_noted_and_not_refused():
    newer = {"key": "tier", "operator": "SemverGt", "value": "3"}
    pod = make_pod(
        metadata=DUMPED, priority=0, schedulingTeam={}, nodeNames=[], tolerations=[newer]
    )
    result = run("simulate", [make_node(status={"plannedOutages": []}), pod])
    assert "1 pod bound" in result.stdout
    assert "field 'nodeNames' (not 'nodeName')" in result.stderr
    for what in ("field 'schedulingTeam'", "value 'SemverGt'", "field 'plannedOutages'"):
        assert what in result.stderr


def test_null_fields_are_absent_fields():
    pod = make_pod(metadata={"creationTimestamp": None, "labels": None}, affinity=None)
    assert bound(simulated([make_node(taints=None), pod])) == {"pod": "n1"}


def test_other_kinds_are_passed_over_with_a_count():
    others = [make("v1", "ConfigMap", "a"), make("v1", "ConfigMap", "a")]
    others += [make("batch.volcano.sh/v1alpha1", "Job", "j"), make("v1", "ServiceAccount", "s")]
    said = run("simulate", [make_node(), workload("Deployment"), *others]).stderr
    assert "watches: 2 ConfigMap, 1 ServiceAccount\n" in said
    assert "do not run: 1 Job.batch.volcano.sh;" in said


@pytest.mark.parametrize(
    ("objects", "note"),
    [
        ([make_pod()], "the input has no Node"),
        ([make_node(), make_pod(node="N1")], "nodes that are not in the input: N1"),
        ([make_node(pods=None)], "no status.allocatable.pods"),
    ],
)
def test_likely_omissions_are_noted(objects, note):
    assert note in run("simulate", objects).stderr


def places(value):
    for key in value if type(value) is dict else range(len(value)) if type(value) is list else ():
        yield value, key
        yield from places(value[key])


OBJECTS = [document.obj for document in read_documents([EXAMPLE])]
OBJECTS += [workload(kind, kind.lower()) for kind in ("Job", "StatefulSet", "DaemonSet")]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.integers(0, len(list(places(OBJECTS))) - 1),
    st.sampled_from([None, True, -1, 1.5, "", "x", [], [None], ["x"], {}, {"x": None}]),
)
def test_no_wrong_value_anywhere_gives_a_traceback(index, value):
    objects = copy.deepcopy(OBJECTS)
    holder, key = list(places(objects))[index]
    holder[key] = value
    result = run("simulate", objects, "-o", "json")
    assert result.exit_code in (0, 2)
    assert "Traceback" not in result.stderr


def test_empty_values_and_whole_floats_are_read_as_the_api_server_reads_them():
    web = workload("Deployment", pod=make_pod(nodeSelector={"tier": None}), replicas=2.0)
    web["spec"]["template"]["metadata"]["annotations"] = {"checksum": None}
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": None}}
    nodes = [make_node("n1"), make_node("n2", cpu="0", labels={"tier": None})]
    assert list(bound(simulated([*nodes, web])).values()) == ["n2", "n2"]


def test_a_served_kind_is_no_misspelling_of_another():
    cidr = make("networking.k8s.io/v1", "ServiceCIDR", "a")
    assert run("simulate", [make_node(), cidr, make("v1", "PodTemplate", "a")]).exit_code == 0


def test_a_slip_in_a_field_that_no_decision_reads_passes():
    pod = make_pod()
    pod["spec"]["containers"][0] |= {"args": [3600], "env": [{"name": "PORT", "value": 80}]}
    assert bound(simulated([make_node(), pod])) == {"pod": "n1"}


SPREAD = {"maxSkew": 1, "topologyKey": "z", "whenUnsatisfiable": "DoNotSchedule"}
OLD_CLAIM = {"devices": {"requests": [{"name": "gpu", "deviceClassName": "gpu"}]}}
BOTH_LIMITS = {"minAvailable": 1, "maxUnavailable": 0}


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (make_pod(containers=[{"resources": {"limits": {GPU: 0.5}}}]), "must be a whole number"),
        (
            make("v1", "Pod", "p", spec={"containers": [{}], "resources": {"limits": {GPU: 1}}}),
            "move it",
        ),
        (make_pod(topologySpreadConstraints=[SPREAD | {"matchLabelKeys": ["a"]}]), "labelSelector"),
        (make("resource.k8s.io/v1", "ResourceClaim", "c", spec=OLD_CLAIM), "either exactly or"),
        (make("policy/v1", "PodDisruptionBudget", "b", spec=BOTH_LIMITS), "remove one"),
    ],
)
def test_what_the_api_server_refuses_and_we_would_misread_is_refused(obj, message):
    assert message in refusal([obj])


def test_a_templates_check_passes_unknown_fields_and_changes_nothing():
    template = {"spec": {"containers": [{"resource": {}}], "affinity": None, "cpu": 1}}
    check_pod(template)
    assert "affinity" in template["spec"]
    with pytest.raises(ValueError, match=r"spec\.nodeSelector\.a: must be a string"):
        check_pod({"spec": template["spec"] | {"nodeSelector": {"a": None}}})


def test_running_out_of_memory_is_one_line(monkeypatch):
    monkeypatch.setattr("moorage.files.documents.parse_json", lambda *_: bytearray(2**62))
    assert refusal([make_node()]).startswith("Error: ran out of memory")
