"""Seeded random clusters for the five device features that 1.34 has behind gates.

They stay clear of what upstream has fixed since, which docs/differences.md lists. A node reaches
one pool of each kind, because kube-scheduler tries pools in a random order.
"""

from random import Random

from moorage import Obj
from moorage.testing import ControlPlane
from tests.parity.families import plain_nodes, plain_pod
from tests.parity.parts import GPU, ZONE, make, some

API, DRIVER = "resource.k8s.io/v1", "gpu.example.com"
GATES = (
    "--feature-gates=DRADeviceTaints=true,DRAPartitionableDevices=true,"
    "DRAConsumableCapacity=true,DRAExtendedResource=true,DRADeviceBindingConditions=true"
)
NODES = 4


def gated_control_plane() -> ControlPlane:
    plane = ControlPlane()
    plane.flags += [GATES, "--runtime-config=resource.k8s.io/v1alpha3=true"]
    return plane


def selecting(expression: str) -> list[Obj]:
    return [{"cel": {"expression": expression}}]


def model_is(model: str) -> list[Obj]:
    return selecting(f'device.attributes["{DRIVER}"].model == "{model}"')


def in_zone(zone: str) -> Obj:
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    return {"nodeSelectorTerms": [term]}


def device(name: str, model: str, **fields: object) -> Obj:
    return {"name": name, "attributes": {"model": {"string": model}}, **fields}


def pool(name: str, devices: list[Obj], **fields: object) -> Obj:
    about = {"name": name, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "pool": about, "devices": devices, **fields}
    return make("ResourceSlice", name, API, spec=spec)


def claim(name: str, wishes: list[list[Obj]], **devices: object) -> Obj:
    """Each request has one wish, or several in order of preference."""
    requests = []
    for number, choices in enumerate(wishes):
        options = [{"deviceClassName": "gpu"} | choice for choice in choices]
        named = [{"name": f"s{at}"} | option for at, option in enumerate(options)]
        body = {"firstAvailable": named} if options[1:] else {"exactly": options[0]}
        requests.append({"name": f"r{number}"} | body)
    return make("ResourceClaim", name, API, spec={"devices": {"requests": requests, **devices}})


def allocated(pool_name: str, device_name: str, serial: int = 0, **fields: object) -> Obj:
    """A claim that already has the device."""
    result = {"request": "r0", "driver": DRIVER, "pool": pool_name, "device": device_name}
    status = {"allocation": {"devices": {"results": [result | fields]}}}
    return claim(f"old-{pool_name}-{device_name}-{serial}", [[{}]]) | {"status": status}


def probe(wanted: Obj) -> list[Obj]:
    name = wanted["metadata"]["name"]
    return [wanted, plain_pod(name, resourceClaims=[{"name": "c", "resourceClaimName": name}])]


def wishes(rng: Random, wish) -> list[list[Obj]]:
    return [[wish() for _ in range(rng.choice([1, 1, 2]))] for _ in range(rng.choice([1, 1, 2]))]


def case(name: str, objects: list[Obj], nodes: list[Obj] | None = None, **of_class: str) -> Obj:
    spec = {"selectors": selecting(f'device.driver == "{DRIVER}"'), **of_class}
    start = [*(nodes or plain_nodes(NODES)), make("DeviceClass", "gpu", API, spec=spec)]
    return {"name": name, "profile": {}, "gates": True, "objects": start + objects}


def taints_case(seed: int) -> Obj:
    """Taints from drivers and from rules, against every form of toleration."""
    rng, objects = Random(seed), []
    keys, effects = ["example.com/hot", "example.com/old"], ["NoSchedule", "NoExecute"]

    def taint() -> Obj:
        return {"key": rng.choice(keys), "effect": rng.choice(effects)} | some(
            rng, {"value": (0.6, rng.choice("ab"))}
        )

    def toleration() -> Obj:
        key = {"key": rng.choice(keys)}
        forms = [{"operator": "Exists"}, key | {"operator": "Exists"}, key | {"value": "a"}, key]
        return rng.choice(forms) | some(rng, {"effect": (0.4, rng.choice(effects))})

    def wish() -> Obj:
        tolerations = [toleration() for _ in range(rng.randrange(1, 3))]
        return {"count": rng.choice([1, 1, 2])} | some(
            rng, {"tolerations": (0.7, tolerations), "selectors": (0.2, model_is("a100"))}
        )

    for n in range(NODES):
        devices = [
            device(f"d{i}", rng.choice(["a100", "t4"]))
            | some(rng, {"taints": (0.4, [taint() for _ in range(rng.randrange(1, 3))])})
            for i in range(rng.randrange(1, 5))
        ]
        objects.append(pool(f"n{n}", devices, nodeName=f"n{n}"))
    for i in range(rng.randrange(4)):
        narrowing = {
            "driver": (0.5, rng.choice([DRIVER, DRIVER, "nic.example.com"])),
            "pool": (0.6, f"n{rng.randrange(NODES)}"),
            "device": (0.5, f"d{rng.randrange(2)}"),
            "deviceClassName": (0.2, rng.choice(["gpu", "missing"])),
            "selectors": (0.2, model_is("t4")),
        }
        spec = {"deviceSelector": some(rng, narrowing), "taint": taint()}
        objects.append(make("DeviceTaintRule", f"rule{i}", f"{API}alpha3", spec=spec))
    for i in range(5):
        objects += probe(claim(f"probe{i}", wishes(rng, wish)))
    everything = some(rng, {"tolerations": (0.7, [toleration()])}) | {"allocationMode": "All"}
    return case(f"device-taints-{seed}", objects + probe(claim("all", [[everything]])))


def partitions_case(seed: int) -> Obj:
    """Cards that are whole, halved or quartered; in some cases partitions span nodes."""
    rng, objects = Random(seed), []
    shapes = {"whole": (40, 7), "half": (20, 4), "quarter": (10, 2)}

    def counters(memory: int, cores: int) -> Obj:
        return {"memory": {"value": f"{memory}Gi"}, "cores": {"value": str(cores)}}

    def anywhere() -> Obj:
        named = {"nodeName": f"n{rng.randrange(NODES)}"}
        zonal = {"nodeSelector": in_zone(rng.choice("abc"))}
        return rng.choice([named, named, zonal, zonal, {"allNodes": True}])

    def wish() -> Obj:
        shape = model_is(rng.choice(list(shapes)))
        return {"count": rng.choice([1, 1, 2, 3])} | some(rng, {"selectors": (0.8, shape)})

    spanning = seed % 3 == 0
    for name in ["fabric"] if spanning else [f"n{n}" for n in range(NODES)]:
        cards = [f"card{i}" for i in range(3 if spanning else rng.randrange(1, 3))]
        devices = [
            device(
                f"{card}-{shape}{i}",
                shape,
                consumesCounters=[{"counterSet": card, "counters": counters(*shapes[shape])}],
                **(anywhere() if spanning else {}),
            )
            for card in cards
            for shape, count in (("whole", 1), ("half", 2), ("quarter", 3))
            for i in range(count)
        ]
        sets = [{"name": card, "counters": counters(40, rng.choice([7, 8]))} for card in cards]
        reach = {"perDeviceNodeSelection": True} if spanning else {"nodeName": name}
        objects.append(pool(name, devices, sharedCounters=sets, **reach))
        objects += [
            allocated(name, rng.choice(devices[6 * at : 6 * at + 6])["name"])
            for at in range(len(cards))
            if rng.random() < 0.5
        ]
    for i in range(6):
        objects += probe(claim(f"probe{i}", wishes(rng, wish)))
    return case(f"device-partitions-{seed}", objects)


def capacity_case(seed: int) -> Obj:
    """Devices that are shared under each kind of policy, beside some that are not.

    1.34 also tests a request against the first device of the slice, so each has a slice of its
    own. It tries those in a random order, so only with one on a node is its choice recorded.
    """
    rng, objects, per_node = Random(seed), [], 1 + seed % 2
    policies = [
        {},
        {"default": "2Gi", "validValues": ["2Gi", "4Gi", "8Gi"]},
        {"default": "4Gi", "validRange": {"min": "2Gi", "step": "2Gi"}},
        {"default": "1Gi", "validRange": {"min": "1Gi", "max": "6Gi"}},
    ]

    def wish() -> Obj:
        memory = rng.choice(["512Mi", "2Gi", "3Gi", "5Gi", "7Gi", "12Gi"])
        asked = some(rng, {"memory": (0.9, memory), "lanes": (0.3, rng.choice(["500m", "2"]))})
        shared = selecting("device.allowMultipleAllocations")
        return some(rng, {"capacity": (0.85, {"requests": asked}), "selectors": (0.2, shared)})

    for n in range(NODES):
        for i in range(per_node):
            shared, policy = rng.random() < 0.8, rng.choice(policies)
            memory: Obj = {"value": rng.choice(["8Gi", "16Gi"])}
            memory |= {"requestPolicy": policy} if shared and policy else {}
            capacity = {"memory": memory} | some(rng, {"lanes": (0.4, {"value": "3"})})
            only = device(f"d{i}", f"m{i}", capacity=capacity, allowMultipleAllocations=shared)
            about = {"name": f"n{n}", "generation": 1, "resourceSliceCount": per_node}
            objects.append(pool(f"n{n}-{i}", [only], nodeName=f"n{n}", pool=about))
            for serial in range(rng.randrange(3) if shared else 0):
                share = {
                    "shareID": f"00000000-0000-4000-8000-00000000{n}{i}0{serial}",
                    "consumedCapacity": {"memory": rng.choice(["2Gi", "4Gi"])},
                }
                objects.append(allocated(f"n{n}", f"d{i}", serial, **share))
    for i in range(6):
        rule = [{rng.choice(["distinctAttribute", "matchAttribute"]): f"{DRIVER}/model"}]
        constraints = some(rng, {"constraints": (0.3, rule)})
        objects += probe(claim(f"probe{i}", wishes(rng, wish), **constraints))
    return case(f"device-capacity-{seed}", objects) | {"random_order": per_node > 1}


def extended_case(seed: int) -> Obj:
    """A resource that some nodes advertise, some have as devices, and some lack."""
    rng, nodes, objects = Random(seed), plain_nodes(NODES + 2), []

    def container(name: str) -> Obj:
        limits = some(rng, {GPU: (0.85, rng.choice([1, 1, 2, 3])), "example.com/dongle": (0.05, 1)})
        requests = some(rng, {"cpu": (0.6, rng.choice(["1", "1", "5"]))})
        return {"name": name, "image": "a", "resources": {"limits": limits, "requests": requests}}

    for node in nodes:
        name, source = node["metadata"]["name"], rng.choice(["plugin", "dra", "dra", "both", ""])
        if source in ("plugin", "both"):
            room = node["status"]["allocatable"] | {GPU: rng.choice(["1", "2", "4"])}
            node["status"] = {"capacity": room, "allocatable": room}
        if source in ("dra", "both"):
            devices = [device(f"d{i}", "a100") for i in range(rng.randrange(1, 6))]
            objects.append(pool(name, devices, nodeName=name))
            objects += [allocated(name, "d0")] if rng.random() < 0.3 else []
    for i in range(6):
        containers = [container(f"c{at}") for at in range(rng.choice([1, 1, 2]))]
        objects.append(plain_pod(f"probe{i}", containers=containers))
    return case(f"device-extended-{seed}", objects, nodes, extendedResourceName=GPU)


def conditions_case(seed: int) -> Obj:
    """Local devices, and ones on a fabric that have to be attached first.

    Each slice has two or more, since 1.34 crashes if a request's second device is alone in one.
    """
    rng, objects = Random(seed), []
    waits = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}

    def wish() -> Obj:
        model = model_is(rng.choice(["a100", "t4"]))
        return {"count": rng.choice([1, 1, 2])} | some(rng, {"selectors": (0.5, model)})

    for n in rng.sample(range(NODES), 3):
        devices = [device(f"d{i}", rng.choice(["a100", "t4"])) for i in range(rng.randrange(2, 4))]
        objects.append(pool(f"n{n}", devices, nodeName=f"n{n}"))
    far = [
        device(f"far{i}", rng.choice(["a100", "t4"]), bindsToNode=rng.random() < 0.6, **waits)
        for i in range(rng.randrange(2, 4))
    ]
    reach = rng.choice([{"allNodes": True}, {"nodeSelector": in_zone(rng.choice("abc"))}])
    objects.append(pool("fabric", far, **reach))
    for i in range(3):
        objects += probe(claim(f"probe{i}", wishes(rng, wish)))
    return case(f"device-conditions-{seed}", objects)


def conditions_met(allocated_claim: Obj, kind: str = "bindingConditions") -> list[Obj]:
    """The `status.devices` with which a driver reports each condition of this kind as true."""
    true = {"status": "True", "reason": "Done", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    return [
        {name: result[name] for name in ("driver", "pool", "device", "shareID") if name in result}
        | {"conditions": [true | {"type": name, "message": "so it is"} for name in result[kind]]}
        for result in allocated_claim["status"]["allocation"]["devices"]["results"]
        if result.get(kind)
    ]


GATED_FAMILIES = {
    "device-taints": taints_case,
    "device-partitions": partitions_case,
    "device-capacity": capacity_case,
    "device-extended": extended_case,
    "device-conditions": conditions_case,
}
