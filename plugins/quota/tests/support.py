"""Queues and jobs, on a cluster where evicted pods come back as a controller would make them."""

from collections import Counter
from copy import deepcopy

from moorage import format_time
from moorage.testing import Harness, make_node, make_pod

GPU = "nvidia.com/gpu"
OURS = "scheduling.moorage.dev/"
KOORDINATOR = "quota.scheduling.koordinator.sh/"
QUEUE_NAME = "scheduling.volcano.sh/queue-name"
TOPOLOGY = "kueue.x-k8s.io/podset-required-topology"
HOUR = 3600
BOTH = ("Coscheduling", "CapacityScheduling", "Backfill")


def gpus(amount):
    """A number stands for so many GPUs."""
    return {GPU: amount} if isinstance(amount, int) else amount


def nodes(*sizes, rack=99):
    """With so many GPUs each, in racks of `rack` nodes."""
    return [
        make_node(f"n{i}", cpu=128, resources={GPU: size}, labels={"rack": f"r{i // rack}"})
        for i, size in enumerate(sizes)
    ]


def quota(team, least=None, most=None, name=None, **metadata):
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": {"name": name or team, "namespace": team, **metadata},
        "spec": {"min": gpus(least), "max": gpus(most)},
    }


def queue(name, deserved=None, capability=None, held=None, annotations=None, **spec):
    amounts = {"deserved": gpus(deserved), "capability": gpus(capability)}
    return {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "Queue",
        "metadata": {"name": name, "annotations": annotations or {}},
        "spec": {**amounts, "guarantee": {"resource": gpus(held)}, **spec},
    }


def pod(name, size=1, queue=None, hours=None, annotations=None, **more):
    """`a-x` is in the namespace `a`."""
    notes = (annotations or {}) | ({QUEUE_NAME: queue} if queue else {})
    more |= {"activeDeadlineSeconds": int(hours * HOUR)} if hours else {}
    namespace = name.split("-")[0]
    return make_pod(name, namespace=namespace, resources=gpus(size), annotations=notes, **more)


def pods(name, count, size=1, **more):
    return [pod(f"{name}-{i}", size, **more) for i in range(count)]


def gang(name, count, size=1, least=None, within=None, **more):
    notes = {OURS + "gang": name, OURS + "gang-min-members": str(least or count)}
    notes |= {TOPOLOGY: within} if within else {}
    return pods(name, count, size, annotations=notes, **more)


def pod_group(name, least, api="scheduling.volcano.sh/v1beta1", **spec):
    metadata = {"name": name, "namespace": name.split("-")[0]}
    return {
        "apiVersion": api,
        "kind": "PodGroup",
        "metadata": metadata,
        "spec": {"minMember": least, **spec},
    }


class Shared(Harness):
    """`evicted` has the name of each pod that was, as often as it was."""

    def __init__(self, nodes, *objects, plugins=BOTH[:2], config=None, **args):
        given = {"CapacityScheduling": args} if args else {}
        super().__init__(*plugins, nodes=nodes, objects=objects, args=given, config=config)
        self.cluster.runs_bound_pods = True
        self.evicted, self.wanted = [], {}

    async def run(self, *objects, seconds=30):
        """Create these, and go on until evictions have stopped for so long."""
        for obj in objects:
            if obj["kind"] == "Pod":
                again = self.wanted[obj["metadata"]["name"]] = deepcopy(obj)
                again["spec"].pop("nodeName", None)
        await self.submit(*deepcopy(objects))
        for _ in range(40):
            if not await self._replace_evicted():
                await self.advance(seconds)
                if not await self._replace_evicted():
                    return
        raise AssertionError(f"evictions go on for ever: {self.evicted[-12:]}")

    async def end(self, *prefixes):
        for name in [name for name in self.wanted if name.startswith(prefixes)]:
            self.cluster.remove(self.wanted.pop(name))
        await self.run()

    async def _replace_evicted(self):
        gone = [name for name in self.wanted if not self.find(name)]
        self.evicted += gone
        await self.submit(*(deepcopy(self.wanted[name]) for name in gone))
        return gone

    def find(self, name):
        return self.cluster.find("Pod", name, name.split("-")[0])

    def why(self, name):
        return self.message(name, name.split("-")[0])

    def running(self, prefix=""):
        """By pod, its node."""
        placed = (placement.pod for placement in self.handle.ledger.values())
        return {pod.name: pod.node_name for pod in placed if pod.name.startswith(prefix)}

    def use(self, resource=GPU):
        """By namespace."""
        used = Counter()
        for placement in self.handle.ledger.values():
            used[placement.pod.namespace] += placement.pod.requests.get(resource, 0)
        return dict(+used)

    def in_hours(self, hours):
        return format_time(self.clock.now() + hours * HOUR)
