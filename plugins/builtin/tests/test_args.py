"""The core plugins refuse the args that kube-scheduler refuses, and may be listed where its are."""

import pytest

from moorage.testing import Harness, make_node, make_pod

FIT, BALANCED, SPREAD = "NodeResourcesFit", "NodeResourcesBalancedAllocation", "PodTopologySpread"
SOFT = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}


def strategy(kind="MostAllocated", **fields):
    return {"scoringStrategy": {"type": kind, **fields}}


def shaped(*points):
    shape = [{"utilization": utilization, "score": score} for utilization, score in points]
    return strategy("RequestedToCapacityRatio", requestedToCapacityRatio={"shape": shape})


def listed(*constraints):
    return {"defaultingType": "List", "defaultConstraints": list(constraints)}


def added(operator, *values, key="gen", field="matchExpressions"):
    terms = [{field: [{"key": key, "operator": operator, "values": list(values)}]}]
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    return {"addedAffinity": {required: {"nodeSelectorTerms": terms}}}


@pytest.mark.parametrize(
    ("plugin", "args", "complaint"),
    [
        (FIT, {"scoringStrategy": {}}, "type is missing"),
        (FIT, strategy("Most"), "choose from LeastAllocated"),
        (FIT, strategy(resources=[{"name": "cpu", "weight": 101}]), "weight of cpu"),
        (FIT, strategy("RequestedToCapacityRatio"), "needs requestedToCapacityRatio"),
        (FIT, shaped(), "shape is empty"),
        (FIT, shaped((50, 1), (50, 2)), "increasing order"),
        (FIT, shaped((101, 1)), "utilization is 101"),
        (FIT, shaped((0, 11)), "score is 11"),
        (FIT, {"ignoredResources": ["a/b/c"]}, "not a valid name"),
        (FIT, {"ignoredResourceGroups": ["example.com/gpu"]}, "before '/'"),
        (BALANCED, {"resources": [{"name": "cpu", "weight": 2}]}, "must be 1"),
        (BALANCED, {"resources": [{"name": "cpu"}, {"name": "cpu"}]}, "twice"),
        (SPREAD, {"defaultingType": "None"}, "choose from System, List"),
        (SPREAD, {"defaultConstraints": [SOFT]}, "need defaultingType: List"),
        (SPREAD, listed(SOFT | {"maxSkew": 0}), "maxSkew is 0"),
        (SPREAD, listed(SOFT | {"topologyKey": ""}), "topologyKey is missing"),
        (SPREAD, listed(SOFT | {"whenUnsatisfiable": "Never"}), "choose from DoNotSchedule"),
        (SPREAD, listed(SOFT | {"labelSelector": {}}), "labelSelector is deduced"),
        (SPREAD, listed(SOFT, SOFT), "twice"),
        ("InterPodAffinity", {"hardPodAffinityWeight": -1}, "hardPodAffinityWeight is -1"),
        ("NodeAffinity", added("Is", "1"), "choose from In"),
        ("NodeAffinity", added("In"), "at least one"),
        ("NodeAffinity", added("Exists", "1"), "take no values"),
        ("NodeAffinity", added("Gt", "new"), "one whole number"),
        ("NodeAffinity", added("In", "a b"), "not a label value"),
        (
            "NodeAffinity",
            added("In", "a", "b", key="metadata.name", field="matchFields"),
            "one element",
        ),
        ("DefaultPreemption", {"minCandidateNodesPercentage": 101}, "is 101"),
        ("DefaultPreemption", {"minCandidateNodesAbsolute": -1}, "is -1"),
        (
            "DefaultPreemption",
            {"minCandidateNodesPercentage": 0, "minCandidateNodesAbsolute": 0},
            "both be 0",
        ),
    ],
)
def test_bad_args_are_refused_at_start_up(plugin, args, complaint):
    with pytest.raises(Exception, match=complaint) as caught:
        Harness(args={plugin: args})
    assert plugin in str(caught.value)


TOPOLOGY = [SPREAD, "InterPodAffinity"]
UPSTREAM_POINTS = {
    "preEnqueue": ["SchedulingGates", "DefaultPreemption"],
    "queueSort": ["PrioritySort"],
    "preFilter": ["NodeAffinity", "NodePorts", FIT, *TOPOLOGY],
    "filter": [
        "NodeUnschedulable",
        "NodeName",
        "TaintToleration",
        "NodeAffinity",
        "NodePorts",
        FIT,
        *TOPOLOGY,
    ],
    "postFilter": ["DefaultPreemption"],
    "preScore": ["TaintToleration", "NodeAffinity", FIT, BALANCED, *TOPOLOGY],
    "score": ["TaintToleration", "NodeAffinity", FIT, BALANCED, "ImageLocality", *TOPOLOGY],
    "bind": ["DefaultBinder"],
}


@pytest.mark.parametrize("left_out", [(), ("preFilter", "preScore")], ids=["all", "no pre hooks"])
async def test_plugins_work_when_listed_point_by_point(left_out):
    plugins = {
        point: {"enabled": [{"name": name} for name in names]}
        for point, names in UPSTREAM_POINTS.items()
        if point not in left_out
    }
    plugins["multiPoint"] = {"disabled": [{"name": "*"}]}
    config = {"profiles": [{"schedulerName": "moorage", "plugins": plugins}]}
    harness = Harness(nodes=[make_node("small", cpu=1), make_node("large")], config=config)
    await harness.submit(make_pod("web"))
    assert harness.bindings == {"web": "large"}
