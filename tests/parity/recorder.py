"""Ask the real kube-scheduler about clusters, and keep its answers.

    python -m tests.parity.recorder OUT.jsonl.gz placement:0:60 crowded:0:40

Each case gains "expected": per probe the feasible nodes, each plugin's weighted score (none when
one node alone is feasible), the failure message and the preemption. They come from
kube-scheduler's most verbose log and from what it writes to the API server. A case with "gates"
needs the device features turned on, and also gains what each probe's claims were allocated.
"""

import gzip
import json
import sys
from collections import defaultdict
from contextlib import closing

from moorage.testing import ControlPlane, Live
from tests.parity.compare import allocated_to, is_probe, key
from tests.parity.device_features import (
    API,
    GATED_FAMILIES,
    GATES,
    conditions_met,
    gated_control_plane,
)
from tests.parity.families import FAMILIES


def record(live, case):
    """`case` with kube-scheduler's answers. `live` must be empty, and is left as the case is."""
    for obj in case["objects"]:
        if obj["kind"] == "Namespace" and live.get(obj):
            live.patch(obj, obj)
        elif not is_probe(obj):
            live.create(obj)
        if "deletionTimestamp" in obj["metadata"]:  # With no kubelet, the pod stays terminating.
            namespace, name = key(obj).split("/")
            live.control_plane.call("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}")
    # Started last, it lists a complete and settled cluster.
    config = {"profiles": [case["profile"]]}
    gates = [GATES] if case.get("gates") else []
    scheduler = live.start_kube_scheduler(config, "-v=10", "--logging-format=json", *gates)
    probes = filter(is_probe, case["objects"])
    expected = {key(probe): judge(live, scheduler, probe, bool(gates)) for probe in probes}
    for answer in expected.values() if case.get("random_order") else ():
        answer |= {"node": None, "allocations": []}
    return case | {"expected": expected}


def judge(live, scheduler, probe, with_devices):
    def logged(message):
        lines = scheduler.log().rpartition("\n")[0].splitlines()
        entries = [json.loads(line) for line in lines if f'"msg":"{message}"' in line]
        return [e for e in entries if key({"metadata": e["pod"]}) == key(probe)]

    def claims():
        return allocated_to(probe, live.list(API, "ResourceClaim")) if with_devices else []

    def decided():
        for claim in claims():
            if (devices := conditions_met(claim)) and not claim["status"].get("devices"):
                live.patch(claim, {"status": {"devices": devices}}, "status")
        now = live.get(probe)
        return now if now["status"].get("conditions") else None

    def terminating():
        return {key(p) for p in live.list("v1", "Pod") if "deletionTimestamp" in p["metadata"]}

    leaving_before = terminating()
    live.create(probe)
    seen = live.until(decided)
    if node := seen["spec"].get("nodeName"):
        scores = defaultdict(dict)
        for entry in logged("Plugin scored node for pod"):
            scores[entry["node"]][entry["plugin"]] = entry["score"]
        answer = {"feasible": sorted(scores) or [node], "scores": dict(sorted(scores.items()))}
        live.delete(probe)
        live.until(lambda: logged("Delete event for scheduled pod"))
        if with_devices:
            allocated = claims()
            answer |= {"node": node, "allocations": [c["status"]["allocation"] for c in allocated]}
            for claim in allocated:
                remove_claim(live, scheduler, claim)
        return answer
    answer = {"feasible": [], "message": seen["status"]["conditions"][0]["message"]}
    if nominated := seen["status"].get("nominatedNodeName"):
        live.until(lambda: "Async Preemption finished completely" in scheduler.log())
        answer["preemption"] = {
            "node": nominated,
            "victims": sorted(terminating() - leaving_before),
        }
    live.delete(probe)
    return answer


def remove_claim(live, scheduler, claim):
    """Free its devices for the next probe."""

    def forgotten():
        name = f'"name":"{claim["metadata"]["name"]}"'
        lines = scheduler.log().splitlines()
        freed = sum("device deallocation" in line and name in line for line in lines)
        return freed >= len(claim["status"]["allocation"]["devices"]["results"])

    live.patch(claim, {"metadata": {"finalizers": None}})
    live.delete(claim)
    live.until(forgotten)


def main(out, *spans):
    gated = any(span.partition(":")[0] in GATED_FAMILIES for span in spans)
    families = GATED_FAMILIES if gated else FAMILIES
    with gated_control_plane() if gated else ControlPlane() as plane, gzip.open(out, "wt") as lines:
        for span in spans:
            family, first, stop = span.split(":")
            for seed in range(int(first), int(stop)):
                with closing(Live(plane)) as live:
                    case = record(live, families[family](seed))
                print(json.dumps(case, separators=(",", ":")), file=lines, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
