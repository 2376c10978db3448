"""Churn pods through one `moorage run` under seeded faults: `python -m tests.soak`.

After each wave every pod must be bound and the ledger must equal the API server. In the end,
memory must be flat.
"""

import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import click

from moorage.testing import make_node, make_pod
from moorage.testing.control_plane import ControlPlane
from moorage.testing.live import Live
from tests.e2e.proxy import Proxy
from tests.e2e.rig import Rig
from tests.soak.faults import FAULTS

NODES = 100
WAVE = 500
PODS_PER_MINUTE = 5000
ALLOWED_GROWTH = 1.10
# Long enough to outlast an API server restart: memory can be judged only in one process.
LEASE = {"leaseDuration": "120s", "renewDeadline": "90s"}


def wave_of_pods(number, rng):
    """Every wave has labels and sizes of its own, so that a cache without a bound would show."""
    labels = {"wave": f"w{number}"}
    spread = {
        "maxSkew": 5,
        "topologyKey": "zone",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": labels},
    }
    return [
        make_pod(
            f"w{number}-{i}",
            cpu=f"{rng.randrange(50, 1500)}m",
            labels=labels,
            topologySpreadConstraints=[spread] if i % 4 == 0 else [],
        )
        for i in range(WAVE)
    ]


def resident_mib(process):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024


def run_wave(rig, moorage, number, fault, rng):
    """The last wave goes and this one comes, with the fault in the middle."""
    live, pods = rig.live, wave_of_pods(number, rng)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(live.create, pods[: WAVE // 2]))
        fault(rig, rng)
        delete_wave(live, number - 1)
        list(pool.map(live.create, pods[WAVE // 2 :]))
    rig.assert_recovered(moorage, timeout=120)
    rig.proxy.exchanges.clear()


def delete_wave(live, number):
    path = f"/api/v1/namespaces/default/pods?labelSelector=wave%3Dw{number}"
    live.control_plane.call("DELETE", path, {"gracePeriodSeconds": 0})


def soak(rig, minutes, rng):
    """The scheduler's memory after each wave."""
    nodes = (make_node(f"n{i}", cpu="12", labels={"zone": f"z{i % 3}"}) for i in range(NODES))
    rig.live.create(*nodes)
    moorage = rig.start_leading("--watch-timeout=5", leaderElection=LEASE)
    began, memory, faults = time.monotonic(), [], []
    while time.monotonic() - began < 60 * minutes or len(memory) * WAVE < PODS_PER_MINUTE * minutes:
        faults = faults or rng.sample(FAULTS, len(FAULTS))
        fault = faults.pop()
        run_wave(rig, moorage, len(memory), fault, rng)
        memory.append(resident_mib(moorage))
        seconds = time.monotonic() - began
        click.echo(
            f"{seconds:4.0f} s {len(memory) * WAVE:7} pods {memory[-1]:5.0f} MiB  {fault.__name__}"
        )
    delete_wave(rig.live, len(memory) - 1)
    rig.assert_recovered(moorage)
    assert "Traceback" not in moorage.log(), "the scheduler logged a traceback"
    assert moorage.terminate() == 0, "the scheduler did not stop cleanly"
    return memory


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--minutes", type=click.FloatRange(min=0, min_open=True), default=10.0)
@click.option("--seed", default=1)
def main(minutes, seed):
    with ControlPlane() as plane, closing(Live(plane)) as live, Proxy(plane) as proxy:
        try:
            memory = soak(Rig(live, proxy), minutes, random.Random(seed))
        except AssertionError as error:
            logs = "".join(process.log()[-4000:] for process in live.processes)
            raise click.ClickException(f"{error}\n{logs}") from None
    # The first quarter is warm-up.
    quarter = max(len(memory) // 4, 1)
    early = statistics.median(memory[quarter : 2 * quarter] or memory)
    late = statistics.median(memory[-quarter:])
    summary = f"{early:.0f} MiB in the second quarter and {late:.0f} MiB in the last"
    if late > early * ALLOWED_GROWTH:
        raise click.ClickException(f"memory grew: {summary}")
    click.echo(f"{len(memory) * WAVE} pods created and deleted, none lost, no drift; {summary}.")


if __name__ == "__main__":
    main()
