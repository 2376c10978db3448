"""`make bench`: moorage against the real kube-scheduler, and against itself at other sizes."""

import argparse
import statistics
from functools import partial
from pathlib import Path

from tests.benchmarks import bystanders, chart, cliffs, cycles, managed, workloads
from tests.benchmarks.race import Track

SCHEDULERS = ("kube-scheduler", "moorage")
BACKLOGS = ("basic", "unique", "spread", "antiaffinity", "affinity", "mixed")
TOPOLOGY_CRD = "plugins/numa/tests/crds/topology.node.k8s.io_noderesourcetopologies.yaml"


def side_by_side(results):
    """Each scheduler's figures, and moorage's over kube-scheduler's."""
    peer, ours = results
    figures = {}
    for name in peer:
        figures |= {f"{name}: kube-scheduler": peer[name], f"{name}: moorage": ours[name]}
        figures[f"{name}: ratio"] = ours[name] / peer[name]
    return figures


def race(workload, *, unsigned_too=False):
    track = Track(workload)

    def run():
        figures = side_by_side([track.race(name) for name in SCHEDULERS])
        if unsigned_too:
            speed = track.race("moorage", "Unsigned")["pods/s"]
            figures["pods/s with an unsigned plugin: ratio"] = (
                speed / figures["pods/s: kube-scheduler"]
            )
        return figures

    return run


def latency(args):
    track = Track(workloads.Workload(workloads.nodes(args.nodes)))
    return lambda: side_by_side([track.steady(name, 50, 15) for name in SCHEDULERS])


def packages(args):
    size = args.nodes, args.pods // 5
    crd = Path(__file__).parents[2] / TOPOLOGY_CRD
    basic = Track(workloads.backlog("basic", *size, args.seed))
    gang, numa = Track(workloads.gang(*size)), Track(workloads.numa(*size), crd)

    def run():
        speed = basic.race("moorage")["pods/s"]
        return {
            "basic pods/s": speed,
            "gang / basic": gang.race("moorage", "Coscheduling")["pods/s"] / speed,
            "NUMA / basic": numa.race("moorage", "NodeResourceTopologyMatch")["pods/s"] / speed,
        }

    return run


def benchmarks(args):
    """By name, what sets each up and returns the function that makes one run of it."""
    size = args.nodes, args.pods, args.seed

    def backlog(name):
        return race(workloads.backlog(name, *size), unsigned_too=name == "basic")

    def beside(name):
        return partial(bystanders.measure, name, args.nodes)

    def cliff(name):
        return partial(cliffs.measure, name, args.nodes)

    return {
        "real": lambda: race(managed.workload(*size)),
        **{name: partial(backlog, name) for name in BACKLOGS},
        "deployments": lambda: race(workloads.deployments(*size)),
        "preemption-small": lambda: race(workloads.preemption(args.nodes // 10, args.pods // 10)),
        "preemption": lambda: race(workloads.preemption(args.nodes, args.pods // 10)),
        "latency": partial(latency, args),
        "packages": partial(packages, args),
        "cycle": lambda: cycles.cycle,
        "many-pods": lambda: cycles.many_pods,
        "many-nodes": lambda: cycles.many_nodes,
        "parked": lambda: cycles.parked,
        **{name: partial(cliff, name) for name in cliffs.WORKLOADS},
        **{name: partial(beside, name) for name in bystanders.WORKLOADS},
    }


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", help="the benchmarks to run; all by default")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    args = parser.parse_args()
    known = benchmarks(args)
    if unknown := set(args.names) - set(known):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(known)}")
    medians = {}
    for name in args.names or known:
        run_once = known[name]()
        runs = [run_once() for _ in range(args.runs)]
        medians[name] = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        print(name)
        for key, median in medians[name].items():
            each = " ".join(f"{run[key]:.4g}" for run in runs)
            print(f"  {key:<42}{median:>9.4g}   ({each})", flush=True)
    if args.chart:
        args.chart.write_text(chart.svg(medians))


if __name__ == "__main__":
    main()
