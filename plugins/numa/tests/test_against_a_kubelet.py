"""Random nodes and histories, with the plugin's every answer checked by a model of the kubelet."""

import asyncio
import os

from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.testing import Harness, make_pod
from plugins.numa.tests.kubelet import CPU, GPU, Container, Kubelet, Memory, Pod, Units
from plugins.numa.tests.topologies import PLUGIN, node, nrt, refusal, set_phase

EXAMPLES = int(os.environ.get("NUMA_EXAMPLES", "60"))


def random_kubelet(random):
    count = random.choice([2, 2, 3, 4])

    def sizes(*choices):
        return [random.choice(choices) for _ in range(count)]

    cpus = sizes(8) if random.random() < 0.7 else sizes(4, 8)
    managers = [
        Units(CPU, cpus, reserved=random.choice([0, 0, 1, 2])),
        Memory(sizes(8)),
        Units(GPU, [2, *sizes(0, 1, 2, 2)[1:]]),
    ]
    return Kubelet(
        random.choice(["single-numa-node"] * 5 + ["restricted"] * 5 + ["best-effort"]),
        random.choice(["container", "container", "pod"]),
        count,
        [manager for manager in managers if random.random() < 0.7],
    )


def random_pod(random):
    def container(kind):
        if random.random() < 0.1:  # Wider than a zone.
            return Container(kind, 10_000, random.choice([1, 10, 10]), random.choice([0, 0, 3]))
        millicores = random.choice([100, 1500, 1000, 1000, 2000, 3000, 5000, 6000])
        memory = random.choice([1, 1, 2, 5])
        return Container(kind, millicores, memory, random.choice([0] * 5 + [1]))

    first = random.choices(["init", "init", "sidecar"], k=random.choice([0, 0, 1, 1, 2, 3]))
    kinds = first + ["app"] * random.choice([1, 1, 1, 2, 3])
    flags = (random.random() < chance for chance in (0.85, 0.1, 0.2))
    return Pod([container(kind) for kind in kinds], *flags)


def manifest(name, pod):
    spec = {"initContainers": [], "containers": []}
    for at, (kind, millicores, memory, gpus) in enumerate(pod.containers):
        requests = {CPU: f"{millicores}m", "memory": f"{memory}Gi", GPU: str(gpus)}
        limits = requests if pod.guaranteed else {GPU: str(gpus)}
        resources = {"requests": requests, "limits": limits}
        container = {"name": f"c{at}", "image": "pause:3", "resources": resources}
        container |= {"restartPolicy": "Always"} if kind == "sidecar" else {}
        spec["containers" if kind == "app" else "initContainers"].append(container)
    if pod.overhead:
        spec["overhead"] = {CPU: "1", "memory": "1Gi"}
    made = make_pod(name, **spec)
    if pod.pod_level:
        made["spec"]["resources"] = {"limits": {CPU: "64", "memory": "64Gi"}}
    return made


class World:
    def __init__(self, random, *, prompt):
        self.random, self.prompt = random, prompt
        self.kubelet = random_kubelet(random)
        self.method = random.choice(["all", "with-exclusive-resources", *([None] * prompt)])
        self.made = 0
        roomy = node(cpu=4096, memory="8Ti", resources={GPU: 512})
        self.h = Harness(PLUGIN, nodes=[roomy], objects=[self.topology()])

    def topology(self):
        kubelet = self.kubelet
        counted = {"all": kubelet.pods, None: None}.get(
            self.method, kubelet.pods_with_something_pinned()
        )
        report = nrt(policy=kubelet.policy, scope=kubelet.scope, pods=counted)
        return report | {"zones": kubelet.zones_as_reported()}

    async def submit(self):
        self.made += 1
        name, pod = f"p{self.made}", random_pod(self.random)
        admitted, why_not = self.kubelet.would_admit(pod), refusal(self.h, manifest(name, pod))
        assert admitted or why_not, f"the kubelet would reject {pod}"
        assert not (self.prompt and admitted and why_not), f"{pod} waits needlessly: {why_not}"
        if not why_not:
            await self.h.submit(manifest(name, pod))
            assert name in self.h.bindings
            self.kubelet.admit(name, pod)
            if self.method is None:  # Without a fingerprint, only a start ends a charge.
                await self.start(name)

    async def start(self, name=None):
        if name := name or self._any_pod():
            self.kubelet.start(name)
            set_phase(self.h, name)

    async def delete(self):
        if name := self._any_pod():
            await self.h.delete(manifest(name, self.kubelet.pods[name]))
            self.kubelet.remove(name)

    async def report(self):
        await self.h.submit(self.topology())

    def _any_pod(self):
        return self.random.choice(list(self.kubelet.pods) or [None])

    async def play(self):
        actions = [self.submit, self.start, self.delete, self.report]
        for action in self.random.choices(actions, weights=[10, 2, 3, 1], k=24):
            await action()
            if self.prompt:
                await self.report()


def histories(test):
    seeded = settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
    return seeded(given(st.randoms(use_true_random=True))(test))


@histories
def test_with_prompt_reports_a_pod_is_bound_exactly_if_the_kubelet_admits_it(random):
    asyncio.run(World(random, prompt=True).play())


@histories
def test_with_late_reports_no_bound_pod_is_rejected(random):
    asyncio.run(World(random, prompt=False).play())
