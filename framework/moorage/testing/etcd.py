"""A throwaway etcd that can be put back to a saved state."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable
from pathlib import Path

import urllib3

from moorage.model.objects import Obj
from moorage.testing.binaries import binary
from moorage.testing.process import Process, free_port

_BATCH = 64  # A request may have 1.5 MiB, and a node that lists its images takes 12 KiB.


class Etcd:
    def __init__(self, folder: Path) -> None:
        self.url, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._http = urllib3.PoolManager(timeout=60)
        self._saved_keys: set[str] = set()
        self._saved_namespaces: list[Obj] = []
        argv = [
            binary("etcd"),
            f"--data-dir={folder / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        self.process = Process(argv, folder / "etcd.log")

    def save(self) -> None:
        self._saved_keys = {entry["key"] for entry in self._read("/registry/", keys_only=True)}
        self._saved_namespaces = self._read("/registry/namespaces/")

    def restore(self) -> None:
        """Delete what is new and undo changes to namespaces; the API server's watches see it.

        Through the API, finalizers and namespaces would wait for controllers that do not run.
        """
        values = {entry["key"]: entry["value"] for entry in self._read("/registry/namespaces/")}
        self._transact(
            [{"request_delete_range": {"key": entry["key"]}} for entry in self._new(keys_only=True)]
        )
        self.load(
            entry for entry in self._saved_namespaces if values.get(entry["key"]) != entry["value"]
        )

    def dump(self) -> list[Obj]:
        """The entries that are new since `save`, for `load`."""
        return self._new(keys_only=False)

    def load(self, entries: Iterable[Obj]) -> None:
        self._transact([{"request_put": {"key": e["key"], "value": e["value"]}} for e in entries])

    def is_ready(self) -> bool:
        self.process.check()
        try:
            return self._http.request("GET", f"{self.url}/health", retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def compact(self) -> None:
        """Forget all history."""
        revision = self._call("range", {"key": _encode("/")})["header"]["revision"]
        self._call("compaction", {"revision": revision})

    def _new(self, *, keys_only: bool) -> list[Obj]:
        return [
            entry
            for entry in self._read("/registry/", keys_only=keys_only)
            if entry["key"] not in self._saved_keys
            and not b64decode(entry["key"]).startswith(b"/registry/leases/kube-system/apiserver-")
        ]

    def _transact(self, operations: list[Obj]) -> None:
        for start in range(0, len(operations), _BATCH):
            self._call("txn", {"success": operations[start : start + _BATCH]})

    def _read(self, prefix: str, *, keys_only: bool = False) -> list[Obj]:
        end = prefix[:-1] + chr(ord(prefix[-1]) + 1)
        query = {"key": _encode(prefix), "range_end": _encode(end), "keys_only": keys_only}
        entries: list[Obj] = []
        while True:
            page = self._call("range", query | {"limit": _BATCH})
            entries += page.get("kvs", ())
            if not page.get("more"):
                return entries
            query["key"] = b64encode(b64decode(entries[-1]["key"]) + b"\0").decode()

    def _call(self, verb: str, body: Obj) -> Obj:
        reply = self._http.request("POST", f"{self.url}/v3/kv/{verb}", body=json.dumps(body))
        if reply.status != 200:
            raise RuntimeError(f"etcd refused {verb}: {reply.data.decode()}")
        return dict(reply.json())


def _encode(key: str) -> str:
    return b64encode(key.encode()).decode()
