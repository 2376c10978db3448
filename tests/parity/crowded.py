"""Preemption where more than room is at stake: zones, anti-affinity, ports and several budgets."""

from random import Random

from moorage import Obj
from tests.parity.parts import APPS, HOST, REQUIRED, ZONE, make, some

PRIORITIES = (-10, 0, 10, 20, 30, 50, 90)


def class_name(priority):
    return f"p{priority}".replace("-", "minus")


def term(rng, keys):
    labels = {"matchLabels": {"app": rng.choice(APPS)}}
    return {"topologyKey": rng.choice(keys), "labelSelector": labels}


def budget(rng, name, selector, pods):
    disrupted = {pod: "2026-01-01T00:00:00Z" for pod in pods if rng.random() < 0.15}
    status = {"disruptionsAllowed": rng.randrange(3), "disruptedPods": disrupted}
    status |= {"currentHealthy": 2, "desiredHealthy": 1, "expectedPods": 2}
    spec = {"minAvailable": 1, "selector": selector}
    return make("PodDisruptionBudget", name, "policy/v1", spec=spec, status=status)


def sized(rng, name, cpu, priority_class, **spec):
    asked = {"cpu": cpu} | some(rng, {"memory": (0.4, rng.choice(["2Gi", "5Gi"]))})
    ports = some(rng, {"ports": (0.2, [{"containerPort": 80, "hostPort": 80}])})
    container = {"name": "c", "image": "app:1", "resources": {"requests": asked}} | ports
    labels = {"app": rng.choice(APPS)} | some(rng, {"tier": (0.4, "front")})
    spec |= {"containers": [container], "priorityClassName": priority_class}
    return make("Pod", name, meta=some(rng, {"labels": (0.95, labels)}), spec=spec)


def probe(rng):
    made = sized(rng, "probe", rng.randrange(3, 8), rng.choice(["patient", *["p50"] * 19]))
    spread = [
        term(rng, [key])
        | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        | some(rng, {"minDomains": (0.2, 4)})
        for key in rng.choice([[ZONE], [ZONE], [HOST], [ZONE, HOST]])
    ]
    affinity = some(
        rng,
        {
            "podAntiAffinity": (0.35, {REQUIRED: [term(rng, [ZONE, ZONE, HOST])]}),
            "podAffinity": (0.2, {REQUIRED: [term(rng, [ZONE, HOST])]}),
        },
    )
    made["spec"] |= {"affinity": affinity} | some(
        rng, {"topologySpreadConstraints": (0.55, spread)}
    )
    return made


def crowded_case(seed: int) -> Obj:
    """Start times all differ, so neither the victims nor the node come down to a tie."""
    rng, api = Random(seed), "scheduling.k8s.io/v1"
    objects = [make("PriorityClass", class_name(value), api, value=value) for value in PRIORITIES]
    objects.append(make("PriorityClass", "patient", api, value=50, preemptionPolicy="Never"))
    minutes, placed = iter(rng.sample(range(60), 60)), []
    for n in range(rng.randrange(3, 8)):
        room = {"cpu": "8", "memory": "16Gi", "pods": rng.choice(["3", "110", "110"])}
        labels = {HOST: f"n{n}"} | some(rng, {ZONE: (0.95, rng.choice("abc"))})
        spec = some(rng, {"taints": (0.1, [{"key": "dedicated", "effect": "NoSchedule"}])})
        objects.append(
            make(
                "Node",
                f"n{n}",
                meta={"labels": labels},
                spec=spec,
                status={"capacity": room, "allocatable": room},
            )
        )
        for i, cpu in enumerate(
            rng.choice([[4, 4], [2, 2, 4], [1, 2, 2, 3], [1, 1, 1, 1, 2], [7]])
        ):
            apart = some(
                rng,
                {"affinity": (0.12, {"podAntiAffinity": {REQUIRED: [term(rng, [ZONE, HOST])]}})},
            )
            priority = class_name(rng.choice([*PRIORITIES, 10, 20, 20]))
            old = sized(rng, f"old{n}-{i}", cpu, priority, nodeName=f"n{n}", **apart)
            started = f"2026-01-01T00:{next(minutes):02}:00Z"
            placed.append(old | {"status": {"phase": "Running", "startTime": started}})
    selectors = [{}, *[{"matchLabels": {"app": app}} for app in APPS]]
    selectors += [
        {"matchExpressions": [{"key": "tier", "operator": op}]} for op in ("Exists", "DoesNotExist")
    ]
    names = [old["metadata"]["name"] for old in placed]
    budgets = [
        budget(rng, f"b{i}", each, names)
        for i, each in enumerate(rng.sample(selectors, rng.randrange(4)))
    ]
    return {
        "name": f"crowded-{seed}",
        "profile": {},
        "objects": [*objects, *placed, *budgets, probe(rng)],
    }
