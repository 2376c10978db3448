from pathlib import Path

from examples.gpu_fragmentation import GpuFragmentation
from moorage.testing import Harness, check_plugin, make_node, make_pod

GPU = "nvidia.com/gpu"
PROFILE = Path(__file__).parents[1] / "profiles/gpu-fragmentation.yaml"
MACHINES = [make_node(name, cpu=64, resources={GPU: 8}) for name in ("a", "b")]


async def large_job_fits_after_small_ones(harness):
    await harness.submit(*(make_pod(f"small-{n}", cpu=4, resources={GPU: 1}) for n in range(4)))
    await harness.submit(make_pod("large", cpu=32, resources={GPU: 8}))
    return "large" in harness.bindings


async def test_it_keeps_a_machine_whole_where_the_default_profile_does_not():
    assert not await large_job_fits_after_small_ones(Harness(nodes=MACHINES))
    packing = Harness(GpuFragmentation, config=PROFILE, nodes=MACHINES)
    assert await large_job_fits_after_small_ones(packing)


async def test_a_pod_without_gpus_leaves_their_cpus_alone():
    harness = Harness(GpuFragmentation, config=PROFILE, nodes=[*MACHINES, make_node("plain")])
    await harness.submit(make_pod("web", cpu=6))
    assert harness.bindings == {"web": "plain"}


def test_splitting_a_machine_and_starving_its_gpus_both_cost():
    harness = Harness(GpuFragmentation, nodes=MACHINES)
    harness.cluster.apply(make_pod("started", resources={GPU: 4}, node="a"))
    pod = make_pod("job", cpu=8, resources={GPU: 2})
    assert harness.scores(pod, "GpuFragmentation") == {"a": 100, "b": 75}
    assert harness.scores(make_pod("web", cpu=16), "GpuFragmentation") == {"a": 100, "b": 50}


def test_conformance():
    check_plugin(GpuFragmentation)
