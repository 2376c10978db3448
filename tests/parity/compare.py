"""Hold moorage's answers for a case against those that kube-scheduler gave."""

import asyncio
import gzip
import json

from moorage import parse_quantity
from moorage.testing import Harness


def is_probe(obj):
    return obj["kind"] == "Pod" and not obj["spec"].get("nodeName")


def key(pod):
    return f"{pod['metadata'].get('namespace', 'default')}/{pod['metadata']['name']}"


def read_cases(path):
    with gzip.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def allocated_to(probe, claims):
    """Those of the claims that are reserved for the probe, in order of name."""
    return [
        claim
        for claim in sorted(claims, key=key)
        for user in (claim.get("status") or {}).get("reservedFor") or ()
        if user["name"] == probe["metadata"]["name"]
    ]


def our_answers(case):
    """Per probe, moorage's answer in the form that `comparable` gives kube-scheduler's."""
    fixed = [obj for obj in case["objects"] if not is_probe(obj)]
    config = {"profiles": [case["profile"] | {"schedulerName": "default-scheduler"}]}
    harness = Harness(objects=fixed, config=config)
    nodes = sorted(obj["metadata"]["name"] for obj in fixed if obj["kind"] == "Node")
    answers = {}
    for probe in filter(is_probe, case["objects"]):
        explained = harness.explain(probe)
        assert sorted([*explained.feasible, *explained.rejected]) == nodes
        answer = {"feasible": sorted(explained.feasible), "message": explained.message}
        if len(explained.feasible) > 1:
            answer["scores"] = explained.feasible
        if plan := explained.preemption:
            victims = sorted(victim.key for victim in plan.victims)
            answer["preemption"] = {"node": plan.node_name, "victims": victims}
        answers[key(probe)] = answer
    if case.get("gates"):
        asyncio.run(add_allocations(harness, case, answers))
    return {pod: comparable(answer) for pod, answer in answers.items()}


async def add_allocations(harness, case, answers):
    """What each probe is allocated on the node that kube-scheduler drew."""
    for probe in filter(is_probe, case["objects"]):
        if node := case["expected"][key(probe)].get("node"):
            pinned = {"nodeSelector": {"kubernetes.io/hostname": node}}
            await harness.submit(probe | {"spec": probe["spec"] | pinned})
            claims = allocated_to(probe, harness.cluster.objects("ResourceClaim"))
            answers[key(probe)]["allocations"] = [claim["status"]["allocation"] for claim in claims]
            await harness.delete(probe, *claims)


def their_answers(case):
    return {pod: comparable(answer) for pod, answer in case["expected"].items()}


def comparable(answer):
    """A plugin that skips scores 0, and what follows a message's first sentence is PostFilter's."""
    return {
        "feasible": answer["feasible"],
        "scores": {
            node: {plugin: score for plugin, score in scores.items() if score}
            for node, scores in answer.get("scores", {}).items()
        },
        "message": answer.get("message", "").split(". ")[0].rstrip("."),
        "preemption": answer.get("preemption"),
        "allocations": [
            (one.get("nodeSelector"), [comparable_result(r) for r in one["devices"]["results"]])
            for one in answer.get("allocations", ())
        ],
    }


def comparable_result(result):
    """A share's ID is arbitrary, and 1.34 forgets to copy the tolerations."""
    consumed = result.get("consumedCapacity", {})
    return result | {
        "shareID": "shareID" in result,
        "tolerations": None,
        "consumedCapacity": {name: parse_quantity(text) for name, text in consumed.items()},
    }
