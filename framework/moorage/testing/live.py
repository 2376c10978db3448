"""A test's view of a real API server: objects to create and await, and schedulers to start."""

from __future__ import annotations

import builtins
import json
import subprocess
import sysconfig
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import yaml

from moorage.files.shipped import DEPLOY
from moorage.model.errors import ApiError
from moorage.model.objects import Obj, key_of
from moorage.testing.binaries import binary
from moorage.testing.builders import make_pod
from moorage.testing.control_plane import ControlPlane
from moorage.testing.process import Process, until

T = TypeVar("T")

_CONFIG = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


class Live:
    """Acts as administrator. Objects are named by any dict with their kind and metadata."""

    def __init__(self, control_plane: ControlPlane) -> None:
        self.control_plane = control_plane
        self.processes: builtins.list[Process] = []
        self._resources: dict[tuple[str, str], Obj] = {}

    def close(self) -> None:
        """Kill what was started, and empty the API server."""
        for process in self.processes:
            process.kill()
        self.control_plane.reset()

    # Objects

    def create(self, *objects: Obj) -> builtins.list[Obj]:
        """Create each object and its status. A pod's bare `priority` gets a PriorityClass."""
        return [self._create(obj) for obj in objects]

    def create_from(self, path: Path | str) -> builtins.list[Obj]:
        """Create every document of a YAML file."""
        return self.create(*_documents(path))

    def get(self, obj: Obj) -> Obj | None:
        """The object as it is now, or None if there is none."""
        try:
            return self.control_plane.call("GET", self._path(obj))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, api_version: str, kind: str) -> builtins.list[Obj]:
        """The objects of a kind, in all namespaces."""
        path = f"{_root(api_version)}/{self._resource(api_version, kind)['name']}"
        items = self.control_plane.call("GET", path)["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def patch(self, obj: Obj, patch: Obj, subresource: str = "") -> Obj:
        """Apply a JSON merge patch."""
        path = f"{self._path(obj)}/{subresource}".rstrip("/")
        return self.control_plane.call("PATCH", path, patch)

    def delete(self, obj: Obj) -> None:
        """Delete with no grace period, since no kubelet is here to finish the job."""
        self.control_plane.call("DELETE", self._path(obj), {"gracePeriodSeconds": 0})

    def events(self, obj: Obj) -> builtins.list[Obj]:
        """The events.k8s.io/v1 Events about an object."""
        wanted = {"kind": obj["kind"], "name": obj["metadata"]["name"]}
        if self._resource(obj["apiVersion"], obj["kind"])["namespaced"]:
            wanted["namespace"] = obj["metadata"].get("namespace") or "default"
        events = self.list("events.k8s.io/v1", "Event")
        return [event for event in events if wanted.items() <= event["regarding"].items()]

    def kubectl(self, *args: str | Path) -> str:
        """Run kubectl, and return what it prints."""
        argv = [binary("kubectl"), f"--kubeconfig={self.control_plane.kubeconfig}", *args]
        argv.insert(1, f"--cache-dir={self.control_plane.new_path('kubectl')}")
        done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
        if done.returncode:
            raise AssertionError(f"kubectl exited with code {done.returncode}: {done.stderr}")
        return done.stdout

    # Waiting

    def until(self, condition: Callable[[], T | None], timeout: float = 60, what: str = "") -> T:
        """Poll until `condition()` is truthy, and return it. Fails early if a process dies."""

        def checked() -> T | None:
            if not (value := condition()):
                for process in self.processes:
                    process.check()
            return value

        return until(checked, timeout, what)

    def node_of(self, pod: Obj) -> str | None:
        node_name: str | None = (self.get(pod) or {}).get("spec", {}).get("nodeName")
        return node_name

    def wait_bound(self, pod: Obj) -> str:
        """Wait for the pod to be bound, and return its node's name."""
        return self.until(lambda: self.node_of(pod), what=f"{key_of(pod)} to be bound")

    def wait_unschedulable(self, pod: Obj) -> str:
        """Wait for a scheduler to set PodScheduled to False, and return the message."""

        def message() -> str | None:
            now = self.get(pod) or {}
            if node_name := now.get("spec", {}).get("nodeName"):
                raise AssertionError(f"{key_of(pod)} was bound to {node_name}")
            for condition in now.get("status", {}).get("conditions", ()):
                if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
                    return str(condition.get("message", ""))
            return None

        return self.until(message, what=f"{key_of(pod)} to be found unschedulable")

    # Processes

    def service_account_token(self, rbac: Iterable[Path | str] = ()) -> str:
        """Install moorage's RBAC and these further files; a new token of its ServiceAccount."""
        for path in (DEPLOY / "rbac.yaml", *rbac):
            for obj in _documents(path):
                self._ensure(obj)
        tokens = "/api/v1/namespaces/moorage-system/serviceaccounts/moorage/token"
        return str(self.control_plane.call("POST", tokens, {"spec": {}})["status"]["token"])

    def start_moorage(
        self,
        config: Obj | Path | None = None,
        *args: str | Path,
        rbac: Iterable[Path | str] = (),
        env: Mapping[str, str] | None = None,
        executable: Path | None = None,
    ) -> Process:
        """Start `moorage run` as its ServiceAccount. Later `args` override earlier flags.

        A dict needs no apiVersion, kind or, for a lone profile, schedulerName. Nothing is served
        without a `--secure-port`, and no leader is elected unless a dict has `leaderElection`.
        """
        kubeconfig = self.control_plane.write_kubeconfig(
            {"token": self.service_account_token(rbac)}
        )
        flags = [f"--kubeconfig={kubeconfig}", "--secure-port=0"]
        if not (isinstance(config, dict) and "leaderElection" in config):
            flags.append("--leader-elect=false")
        if isinstance(config, dict):
            config = self._write_config(config, "moorage")
        if config is not None:
            flags.append(f"--config={config}")
        executable = executable or Path(sysconfig.get_path("scripts"), "moorage")
        return self._start([executable, "run", *flags, *args], env)

    def start_kube_scheduler(self, config: Obj | None = None, *args: str) -> Process:
        """Start the real kube-scheduler, by default as `default-scheduler`."""
        config = {"leaderElection": {"leaderElect": False}, **(config or {})}
        config["clientConnection"] = {
            **config.get("clientConnection", {}),
            "kubeconfig": str(self.control_plane.kubeconfig),
        }
        path = self._write_config(config, "default-scheduler")
        return self._start([binary("kube-scheduler"), f"--config={path}", "--secure-port=0", *args])

    def start_controller_manager(self, *args: str) -> Process:
        """Start the controllers that bind volumes and make ResourceClaims."""
        return self._start(
            [
                binary("kube-controller-manager"),
                f"--kubeconfig={self.control_plane.kubeconfig}",
                "--controllers=persistentvolume-binder-controller,ephemeral-volume-controller,"
                "resourceclaim-controller",
                "--pvclaimbinder-sync-period=1s",
                f"--flex-volume-plugin-dir={self.control_plane.new_path('flex')}",
                "--leader-elect=false",
                "--secure-port=0",
                *args,
            ]
        )

    def _start(
        self, argv: builtins.list[str | Path], env: Mapping[str, str] | None = None
    ) -> Process:
        self.processes.append(Process(argv, self.control_plane.new_path("process.log"), env))
        return self.processes[-1]

    def _write_config(self, config: Obj, profile_name: str) -> Path:
        profiles = config.get("profiles") or [{}]
        if len(profiles) == 1:
            profiles = [{"schedulerName": profile_name, **profiles[0]}]
        path = self.control_plane.new_path("config.yaml")
        path.write_text(json.dumps({**_CONFIG, **config, "profiles": profiles}))
        return path

    def _create(self, obj: Obj) -> Obj:
        if obj["kind"] == "Pod":
            obj = self._with_priority_class(obj)
        made = self.control_plane.call("POST", self._collection(obj), obj)
        if obj["kind"] == "CustomResourceDefinition":
            self._wait_served(made["spec"])
        elif obj["kind"] == "PriorityClass":
            self._wait_admitted(made)
        elif obj.get("status") and (made.get("status") or {}) != obj["status"]:
            made = self.patch(made, {"status": obj["status"]}, "status")
        return made

    def _ensure(self, obj: Obj) -> None:
        if self.get(obj) is None:
            self._create(obj)

    def _with_priority_class(self, pod: Obj) -> Obj:
        priority = pod["spec"].get("priority")
        if not priority or pod["spec"].get("priorityClassName"):
            return pod
        policy = pod["spec"].get("preemptionPolicy", "PreemptLowerPriority")
        name = f"priority-{priority}-{policy.lower()}"
        self._ensure(
            {
                "apiVersion": "scheduling.k8s.io/v1",
                "kind": "PriorityClass",
                "metadata": {"name": name},
                "value": priority,
                "preemptionPolicy": policy,
            }
        )
        pod = deepcopy(pod)
        pod["spec"]["priorityClassName"] = name
        return pod

    def _wait_admitted(self, priority_class: Obj) -> None:
        """Admission learns of a PriorityClass a moment after it is stored."""
        probe = make_pod("priority-probe", priorityClassName=priority_class["metadata"]["name"])

        def admitted() -> bool:
            with suppress(ApiError):
                pod = self.control_plane.call(
                    "POST", f"{self._collection(probe)}?dryRun=All", probe
                )
                return bool(pod["spec"]["priority"] == priority_class["value"])
            return False

        until(admitted, what="a PriorityClass to take effect")

    def _wait_served(self, crd: Obj) -> None:
        for version in crd["versions"]:
            if version["served"]:
                api_version = f"{crd['group']}/{version['name']}"
                path = f"{_root(api_version)}/{crd['names']['plural']}"
                until(lambda: self.control_plane.serves(path), what=path)  # noqa: B023

    def _resource(self, api_version: str, kind: str) -> Obj:
        def discover() -> Obj | None:
            if (api_version, kind) not in self._resources:
                with suppress(ApiError):
                    for entry in self.control_plane.call("GET", _root(api_version))["resources"]:
                        if "/" not in entry["name"]:
                            self._resources[api_version, entry["kind"]] = entry
            return self._resources.get((api_version, kind))

        return until(discover, 20, f"the API server to serve {api_version} {kind}")

    def _collection(self, obj: Obj) -> str:
        resource = self._resource(obj["apiVersion"], obj["kind"])
        namespace = obj["metadata"].get("namespace") or "default"
        scope = f"/namespaces/{namespace}" if resource["namespaced"] else ""
        return f"{_root(obj['apiVersion'])}{scope}/{resource['name']}"

    def _path(self, obj: Obj) -> str:
        return f"{self._collection(obj)}/{quote(obj['metadata']['name'], safe='')}"


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _documents(path: Path | str) -> list[Obj]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return [document for document in yaml.load_all(Path(path).read_text(), loader) if document]
