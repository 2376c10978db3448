"""Nodes that look alike to a pod's volumes share one verdict."""

from random import Random

import pytest

from moorage.testing import Harness, make_node
from plugins.builtin.tests.volumes.builders import (
    DRIVER,
    HOST,
    ZONE,
    bound_pair,
    claim,
    csi_node,
    make,
    pod_with,
    storage_class,
    volume,
)

NAMES = [f"n{i}" for i in range(10)]


def any_volume(random, name):
    def among(key, *values):
        return {"key": key, "operator": "In", "values": list(values)}

    host, other, zone = *random.sample(NAMES, 2), f"z{random.randrange(3)}"
    terms = random.choice(
        [[[among(HOST, host)]]] * 12
        + [[[among(HOST, host, other), among(ZONE, zone)]], [[among(ZONE, zone)]]]
        + [[[among(HOST, host)], [among(HOST, host, other)]]]
    )
    return volume(
        name,
        size=f"{random.randint(1, 4)}Gi",
        labels={"speed": random.choice(["fast", "slow"])},
        accessModes=random.choice([["ReadWriteOnce"], ["ReadWriteOnce", "ReadOnlyMany"]]),
        volumeMode=random.choice(["Filesystem"] * 5 + ["Block"]),
        nodeAffinity={"required": {"nodeSelectorTerms": [{"matchExpressions": t} for t in terms]}},
    )


def capacity(name, size):
    fields = {"nodeTopology": {"matchLabels": {HOST: name}}, "capacity": f"{size}Gi"}
    metadata = {"namespace": "default"}
    return make("CSIStorageCapacity", name, metadata=metadata, storageClassName="local", **fields)


@pytest.mark.parametrize("seed", range(8))
async def test_a_node_gets_the_verdict_that_it_would_alone(seed):
    random = Random(seed)
    objects = [make_node(name, labels={ZONE: f"z{i % 3}"}) for i, name in enumerate(NAMES)]
    objects += [any_volume(random, f"v{i}") for i in range(25)]
    objects += [capacity(name, random.randint(0, 3)) for name in NAMES]
    objects += [make("CSIDriver", DRIVER, spec={"storageCapacity": True})]
    objects += [storage_class(provisioner=DRIVER) if seed % 2 else storage_class()]
    wishes = [{}] * 6 + [
        {"accessModes": ["ReadOnlyMany"]},
        {"selector": {"matchLabels": {"speed": "fast"}}},
    ]
    async with Harness(objects=objects) as harness:
        for number in range(6):
            names = [f"c{number}-{i}" for i in range(random.randint(1, 3))]
            await harness.submit(
                *(
                    claim(n, size=f"{random.randint(1, 4)}Gi", **random.choice(wishes))
                    for n in names
                )
            )
            for name, verdict in harness.verdicts(pod_with("p", *names)).items():
                alone = pod_with("p", *names, nodeSelector={HOST: name})
                assert harness.verdicts(alone)[name] == verdict
            await harness.submit(pod_with(f"p{number}", *names))  # It keeps them, at PreBind.


def test_a_shared_volume_takes_no_second_slot():
    objects = [*bound_pair("shared", mode="ReadWriteMany"), *bound_pair("other")]
    objects += [csi_node(name, 2 if name == "spare" else 1) for name in ("full", "has-it", "spare")]
    users = {"full": "other", "has-it": "shared", "spare": "other"}
    objects += [pod_with(node, used, node=node) for node, used in users.items()]
    harness = Harness(nodes=map(make_node, [*users, "unlimited"]), objects=objects)
    verdicts = harness.verdicts(pod_with("p", "shared"))
    assert [name for name, status in verdicts.items() if status] == ["full"]
