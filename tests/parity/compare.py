"""Hold moorage's answers for a case against those that kube-scheduler gave."""

import gzip
import json

from moorage.testing import Harness


def is_probe(obj):
    return obj["kind"] == "Pod" and not obj["spec"].get("nodeName")


def key(pod):
    return f"{pod['metadata'].get('namespace', 'default')}/{pod['metadata']['name']}"


def read_cases(path):
    with gzip.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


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
        answers[key(probe)] = comparable(answer)
    return answers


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
    }
