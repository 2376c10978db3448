"""NUMA zones, devices and volumes, where no two nodes or pods are the same. Each is for one pod."""

from random import Random

from plugins.builtin.tests.devices import builders as dra
from plugins.builtin.tests.volumes import builders as storage
from plugins.numa.tests import topologies
from tests.benchmarks.cliffs.measuring import arrivals
from tests.benchmarks.cliffs.parts import NODES_A_RACK, RACK, machines, one_of
from tests.benchmarks.workloads import HOST

PODS = 21


def numa(nodes, zones=2, containers=(4,), policy="single-numa-node"):
    """Every zone has its own size and its own free room, and every pod its own size."""
    random = Random(0)

    def zone():
        memory = 2**17 - random.randrange(64)
        free = random.randrange(memory)
        return {"cpu": (32, random.randrange(33)), "memory": (f"{memory}Mi", f"{free}Mi")}

    reports = [
        topologies.nrt(*(zone() for _ in range(zones)), name=f"n{i}", policy=policy)
        for i in range(nodes)
    ]
    pods = [
        topologies.guaranteed(f"p{i}", *containers, resources={"memory": f"{8000 + i}Mi"})
        for i in range(PODS)
    ]
    return arrivals(machines(nodes, cpu=32 * zones) + reports, pods, topologies.PLUGIN)


def numa_wide(nodes):
    """The same with eight zones, and three containers in each pod."""
    return numa(nodes, zones=8, containers=(8, 2, 1))


def _pool(name, driver, members, **reach):
    made = dra.resource_slice(f"{name}-{driver}", members, **(reach or {"nodeName": name}))
    made["spec"]["driver"] = driver
    return made


def _classes(*drivers):
    return [
        dra.device_class(driver, selectors=dra.selectors(f'device.driver == "{driver}"'))
        for driver in drivers
    ]


def _claiming(cluster, claims):
    pods = [dra.pod_claiming(claim["metadata"]["name"]) for claim in claims]
    return arrivals(cluster + claims, pods)


def devices(nodes):
    """Each claim wants any GPU but one that it names, and a link that the rack shares."""
    nodes //= 5
    cluster = machines(nodes) + _classes("gpu", "link")
    for i in range(nodes):
        gpus = [dra.device(f"gpu{n}", serial=f"{i}-{n}") for n in range(8)]
        cluster.append(_pool(f"n{i}", "gpu", gpus))
    for rack in range(nodes // NODES_A_RACK + 1):
        reach = {"nodeSelectorTerms": [{"matchExpressions": [one_of(RACK, f"r{rack}")]}]}
        cluster.append(_pool(f"r{rack}", "link", 32, nodeSelector=reach))
    link = dra.wish(deviceClassName="link")
    claims = [
        dra.resource_claim(f"p{i}", dra.wish(f'device.attributes["gpu"].serial != "{i}-0"'), link)
        for i in range(PODS)
    ]
    return _claiming(cluster, claims)


def gpu_nic_pairs(nodes):
    """Each claim wants eight GPUs, each beside a NIC, and every other node lacks a NIC."""
    nodes //= 5
    root = "resource.kubernetes.io/pcieRoot"
    cluster = machines(nodes) + _classes("gpu", "nic")
    for i in range(nodes):
        slots = [dra.device(f"slot{n}", serial=f"{i}-{n}", **{root: f"pci{n}"}) for n in range(8)]
        working = [slot for n, slot in enumerate(slots) if i % 2 or n != i // 2 % 8]
        cluster += [_pool(f"n{i}", "gpu", slots), _pool(f"n{i}", "nic", working)]
    pairs = [{"matchAttribute": root, "requests": [f"r{n}", f"r{n + 1}"]} for n in range(0, 16, 2)]

    def claim(number):
        gpu = dra.wish(f'device.attributes["gpu"].serial != "{number}-0"')
        wishes = [gpu, dra.wish(deviceClassName="nic")] * len(pairs)
        return dra.resource_claim(f"p{number}", *wishes, constraints=pairs)

    return _claiming(cluster, [claim(i) for i in range(6)])


def _mounting(cluster, claims):
    names = [claim["metadata"]["name"] for claim in claims]
    return arrivals(cluster + claims, [storage.pod_with(name, name) for name in names])


def local_volumes(nodes):
    """Each claim chooses among four local disks a node."""
    disks = [
        storage.volume(f"disk{i}", on=f"n{i // 4}", size=f"{100 + i % 997}Gi", local={"path": "/d"})
        for i in range(4 * nodes)
    ]
    claims = [storage.claim(f"p{i}", size=f"{500 + i}Gi") for i in range(PODS)]
    return _mounting([*machines(nodes), storage.storage_class(), *disks], claims)


def local_capacity(nodes):
    """Each claim is to be provisioned, by a driver that publishes every node's free space."""
    cluster = [
        *machines(nodes),
        storage.storage_class(provisioner=storage.DRIVER),
        storage.make("CSIDriver", storage.DRIVER, spec={"storageCapacity": True}),
    ]
    for i in range(nodes):
        fields = {"nodeTopology": {"matchLabels": {HOST: f"n{i}"}}, "capacity": f"{100 + i}Gi"}
        fields |= {"storageClassName": "local", "metadata": {"namespace": "default"}}
        cluster.append(storage.make("CSIStorageCapacity", f"n{i}", **fields))
    claims = [storage.claim(f"p{i}", size=f"{100 + i}Gi") for i in range(PODS)]
    return _mounting(cluster, claims)


def shared_volumes(nodes):
    """Each pod mounts another volume that 200 pods have already, under attach limits."""
    cluster = machines(nodes) + [storage.csi_node(f"n{i}", 25) for i in range(nodes)]
    claims = []
    for i in range(PODS):
        volume, claim = storage.bound_pair(f"p{i}", mode="ReadWriteMany")
        users = [
            storage.pod_with(f"user{i}-{n}", f"p{i}", node=f"n{(200 * i + n) % nodes}")
            for n in range(200)
        ]
        cluster += [volume, *users]
        claims.append(claim)
    return _mounting(cluster, claims)


WORKLOADS = numa, numa_wide, devices, gpu_nic_pairs, local_volumes, local_capacity, shared_volumes
