"""Generated Jobs, Deployments and budgets, on kube-controller-manager and on our stand-ins.

Every case has a namespace, and all take each step together. The test plays scheduler and kubelet.
"""

import asyncio
import json
import time
from random import Random

from moorage.memory.patches import merged
from moorage.model.objects import POD, format_time, parse_time
from moorage.offline.cluster import OfflineCluster
from moorage.offline.manifests import Manifests
from moorage.testing import make_pod
from tests.unit.offline.support import make, workload

SEED, CASES, STEPS = 1, 24, 8
INDEX = "batch.kubernetes.io/job-completion-index"
KINDS = {"Pod": "v1", "ReplicaSet": "apps/v1", "Deployment": "apps/v1", "Job": "batch/v1"}
KINDS["PodDisruptionBudget"] = "policy/v1"
EVICTED = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
ON_EVICTION = {"onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
RULES = [
    {"action": "Ignore", **ON_EVICTION},
    {"action": "Ignore", **ON_EVICTION},
    {"action": "Count", **ON_EVICTION},
    {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [1]}},
    {"action": "Ignore", "onExitCodes": {"operator": "NotIn", "values": [1]}},
]
EXIT_CODES = {"succeed": 0, "fail": 1, "evict": 137}


def a_job(random):
    spec = {"parallelism": random.randint(1, 3), "backoffLimit": random.randint(0, 3)}
    if random.random() < 0.85:
        spec["completions"] = random.randint(2, 5)
        if random.random() < 0.6:
            spec["completionMode"] = "Indexed"
            if random.random() < 0.4:
                spec["backoffLimitPerIndex"] = spec.pop("backoffLimit") % 2
    if rules := random.sample(RULES, random.randint(0, 2)):
        spec["podFailurePolicy"] = {"rules": rules}
    pod = make_pod(restartPolicy="Never", terminationGracePeriodSeconds=0)
    return workload("Job", pod=pod, **spec)


def a_deployment(random):
    surge, unavailable = random.choice([(1, 0), (0, 1), (2, 1), ("25%", "25%"), ("50%", "40%")])
    strategy = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
    return workload(
        "Deployment",
        pod=make_pod(terminationGracePeriodSeconds=0),
        replicas=random.randint(1, 6),
        strategy=strategy if random.random() < 0.8 else {"type": "Recreate"},
    )


def a_budget(random):
    limit = {random.choice(["minAvailable", "maxUnavailable"]): random.choice([1, 2, "30%", "50%"])}
    selector = {"matchLabels": {"app": "web"}}
    return make("policy/v1", "PodDisruptionBudget", "web", spec={"selector": selector, **limit})


def identity(pod):
    index = (pod["metadata"].get("annotations") or {}).get(INDEX, "")
    return bool(pod["spec"].get("nodeName")), pod["spec"]["containers"][0]["image"], index


def active(pods):
    left = [pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running")]
    return sorted((pod for pod in left if "deletionTimestamp" not in pod["metadata"]), key=identity)


def summary(objects_of):
    budget = objects_of("PodDisruptionBudget")[0]["status"]
    facts = {"pods": [identity(pod) for pod in active(objects_of("Pod"))]}
    facts["allowed"] = budget["disruptionsAllowed"]
    for job in objects_of("Job"):
        # The real one says Complete or Failed only once its kubelets have stopped every pod.
        ends = (job.get("status") or {}).get("conditions") or ()
        return facts | {"ends": {condition["reason"] for condition in ends}}
    return facts | {f: budget.get(f) for f in ("currentHealthy", "desiredHealthy", "expectedPods")}


class Case:
    def __init__(self, live, number):
        self.live, self.namespace = live, f"case-{number}"
        self.random = random = Random(f"{SEED} {number}")
        given = (a_job if number % 2 else a_deployment)(random), a_budget(random)
        self.workload, budget = (
            merged(o, {"metadata": {"namespace": self.namespace}}) for o in given
        )
        self.story, self.real, self.not_before = [self.workload, budget], {}, None
        live.create(make("v1", "Namespace", self.namespace), self.workload, budget)
        self.load([self.workload, budget])

    @property
    def image(self):
        return identity(self.workload["spec"]["template"])[1]

    def load(self, objects):
        manifests, path = Manifests(), self.live.control_plane.new_path("case.json")
        path.write_text(json.dumps(objects))
        manifests.read([path])
        self.ours = OfflineCluster(manifests, replay=True)

    def disagreement(self):
        real, ours = summary(self.real.get), summary(self.ours.objects)
        return (self.lags(ours) or real != ours) and f"{self.story}\nreal: {real}\nours: {ours}"

    def lags(self, ours):
        """Whether the real controller's next decision would rest on a stale status."""
        for job in self.real["Job"]:
            # It keeps its count of failures only when it writes the status. If it never saw a pod
            # ready, an ignored failure and its replacement change none, and the pause stays short.
            started = sum(bound for bound, *_ in ours["pods"])
            counted = job["status"].get("active", 0), job["status"].get("ready", 0)
            return counted != (len(ours["pods"]), started)
        ready = sum(one["status"].get("readyReplicas", 0) for one in self.real["ReplicaSet"])
        return ready != ours["currentHealthy"]

    def check_back_off(self):
        if self.not_before:
            newest = max(pod["metadata"]["creationTimestamp"] for pod in self.real["Pod"])
            assert parse_time(newest) >= self.not_before, self.story
        self.not_before = None

    def step(self, number):
        is_job = self.workload["kind"] == "Job"
        pairs = list(zip(active(self.real["Pod"]), active(self.ours.objects(POD)), strict=True))
        waiting = [pair for pair in pairs if not pair[0]["spec"].get("nodeName")]
        running = pairs[len(waiting) :]
        if not is_job and number == 2:
            self.change_template()
        elif running and (not waiting or self.random.random() < (0.7 if is_job else 0.2)):
            how = self.random.choice(["evict", "evict", "succeed", "fail"] if is_job else ["evict"])
            self.end(*self.random.choice(running), how, seconds_left=2 * (number in (2, 5)))
        else:
            # The start of one pod may be the end of an outdated one.
            new = [pair for pair in waiting if identity(pair[0])[1] == self.image]
            for pair in new[: None if is_job else self.random.randint(1, 5)] or waiting[:1]:
                self.start(*pair)

    def change_template(self):
        """Ours goes on as a user would have it: from a dump, with the new manifest over it."""
        self.story.append("change the template")
        self.workload["spec"]["template"]["spec"]["containers"][0]["image"] = "next"
        dump = [
            {"apiVersion": KINDS[kind], "kind": kind, **obj}
            for kind in ("ReplicaSet", "Pod", "PodDisruptionBudget")
            for obj in self.real[kind]
        ]
        self.load([*dump, self.workload])
        self.live.patch(self.workload, {"spec": self.workload["spec"]})

    def start(self, real, ours):
        self.story.append(f"start {identity(real)}")
        name = real["metadata"]["name"]
        binding = make("v1", "Binding", name, target={"name": "n1"})
        self.call("POST", real, "/binding", binding)
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        self.call("PATCH", real, "/status", {"status": status})
        asyncio.run(self.ours.bind(self.namespace, ours["metadata"]["name"], "", "n1", {}))
        self.ours.set_status(ours, status)
        self.ours.agenda.catch_up()

    def end(self, real, ours, how, seconds_left):
        self.story.append(f"{how} {identity(real)}")
        ended = {"exitCode": EXIT_CODES[how]}
        container = {"name": real["spec"]["containers"][0]["name"], "state": {"terminated": ended}}
        conditions = [{"type": "Ready", "status": "False"}, *[EVICTED] * (how == "evict")]
        status = {"phase": "Succeeded" if how == "succeed" else "Failed", "conditions": conditions}
        status["containerStatuses"] = [container]
        self.ours.set_status(ours, {"conditions": conditions} if how == "evict" else status)
        if how == "evict":
            self.ours.remove(ours)
        # Back-dated, so that a pause as long as ours has `seconds_left`.
        pause, now = self.run_out_the_clock(), int(time.time())
        self.not_before = now + seconds_left if pause else None
        ended["finishedAt"] = format_time(
            now + seconds_left - pause if pause else now - 3600 * (how != "succeed")
        )
        self.call("PATCH", real, "/status", {"status": status})
        if how == "evict":
            self.call("DELETE", real)

    def run_out_the_clock(self):
        """Returns how long it was until a pod was made, if one was."""
        clock, before = self.ours.clock, set(self.ours.stored(POD))
        since = clock.now()
        clock.move_to(since + 3600)
        made = [pod for key, pod in self.ours.stored(POD).items() if key not in before]
        return parse_time(made[0]["metadata"]["creationTimestamp"]) - since if made else 0

    def call(self, method, pod, subresource="", body=None):
        path = f"/api/v1/namespaces/{self.namespace}/pods/{pod['metadata']['name']}{subresource}"
        self.live.control_plane.call(method, path, body)


def agree(live, cases):
    def disagreements():
        listed = {kind: live.list(version, kind) for kind, version in KINDS.items()}
        for case in cases:
            case.real = {
                kind: [obj for obj in objects if obj["metadata"]["namespace"] == case.namespace]
                for kind, objects in listed.items()
            }
        return list(filter(None, (case.disagreement() for case in cases)))

    try:
        live.until(lambda: not disagreements() and not disagreements())
    except (AssertionError, TimeoutError):
        raise AssertionError("\n\n".join(disagreements())) from None
    for case in cases:
        case.check_back_off()


def test_pods_and_budgets_agree_with_the_real_controllers(live):
    names = ("job", "deployment", "replicaset", "disruption")
    controllers = ",".join(f"{name}-controller" for name in names)
    live.start_controller_manager(f"--controllers={controllers}", "--kube-api-qps=500")
    cases = [Case(live, number) for number in range(CASES)]
    for number in range(STEPS):
        agree(live, cases)
        for case in cases:
            case.step(number)
    agree(live, cases)
    assert len({end for case in cases for end in summary(case.real.get).get("ends", ())}) >= 3
