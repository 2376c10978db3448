"""Ask the real kube-scheduler about clusters, and keep its answers.

    python -m tests.parity.recorder OUT.jsonl.gz placement:0:60 crowded:0:40

Each case gains "expected": per probe the feasible nodes, each plugin's weighted score (none when
one node alone is feasible), the failure message and the preemption. They come from
kube-scheduler's most verbose log and from what it writes to the API server.
"""

import gzip
import json
import sys
from collections import defaultdict
from contextlib import closing

from moorage.testing import ControlPlane, Live
from tests.parity.compare import is_probe, key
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
    scheduler = live.start_kube_scheduler(config, "-v=10", "--logging-format=json")
    probes = filter(is_probe, case["objects"])
    return case | {"expected": {key(probe): judge(live, scheduler, probe) for probe in probes}}


def judge(live, scheduler, probe):
    def logged(message):
        lines = scheduler.log().rpartition("\n")[0].splitlines()
        entries = [json.loads(line) for line in lines if f'"msg":"{message}"' in line]
        return [e for e in entries if key({"metadata": e["pod"]}) == key(probe)]

    def decided():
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
        live.delete(probe)
        live.until(lambda: logged("Delete event for scheduled pod"))
        return {"feasible": sorted(scores) or [node], "scores": dict(sorted(scores.items()))}
    answer = {"feasible": [], "message": seen["status"]["conditions"][0]["message"]}
    if nominated := seen["status"].get("nominatedNodeName"):
        live.until(lambda: "Async Preemption finished completely" in scheduler.log())
        answer["preemption"] = {
            "node": nominated,
            "victims": sorted(terminating() - leaving_before),
        }
    live.delete(probe)
    return answer


def main(out, *spans):
    with ControlPlane() as plane, gzip.open(out, "wt") as lines:
        for span in spans:
            family, first, stop = span.split(":")
            for seed in range(int(first), int(stop)):
                with closing(Live(plane)) as live:
                    case = record(live, FAMILIES[family](seed))
                print(json.dumps(case, separators=(",", ":")), file=lines, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
