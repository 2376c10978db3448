"""`moorage rbac`: what the enabled plugins need, as roles and bindings."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import product

from moorage.config import Config
from moorage.files import read_documents
from moorage.files.shipped import DEPLOY
from moorage.model.errors import InputError
from moorage.model.objects import Obj
from moorage.model.rights import READS, VERBS, Right
from moorage.offline.cluster import OfflineCluster
from moorage.offline.manifests import Manifests
from moorage.offline.scheduler import synced_scheduler
from moorage.runtime import Driver

_GROUP = "rbac.authorization.k8s.io"
_START_SECONDS = 5


async def rights_needed(config: Config) -> tuple[dict[str, set[Right]], list[str]]:
    """By plugin, and notes. The plugins are started on an empty cluster, to see what they ask."""
    cluster, notes = OfflineCluster(Manifests()), []
    scheduler = await synced_scheduler(config, cluster)
    driver = Driver(scheduler, cluster.clock)
    try:
        await asyncio.wait_for(driver.start(), _START_SECONDS)
    except (InputError, TimeoutError) as error:
        why = str(error) or f"a start hook took over {_START_SECONDS} seconds"
        notes.append(f"what plugins ask for in start, not in __init__, may be missing: {why}")
    await driver.stop()
    return scheduler.rights, notes


def granted_by(objects: Iterable[Obj]) -> set[Right]:
    """What the ClusterRoles among these grant. Ours have no wildcards or names."""
    rules = (rule for obj in objects if obj["kind"] == "ClusterRole" for rule in obj["rules"])
    return {
        Right(*right)
        for rule in rules
        for right in product(rule["apiGroups"], rule["resources"], rule["verbs"])
    }


def roles_for(
    needed: Mapping[str, Set[Right]], account: tuple[str, str], *, only_reads: bool
) -> Iterator[Obj]:
    """Each plugin has roles of its own, so that applying one package's undoes no other's."""
    shipped = granted_by(document.obj for document in read_documents([DEPLOY / "rbac.yaml"]))
    subject = {"kind": "ServiceAccount", "name": account[1], "namespace": account[0]}
    for plugin, rights in sorted(needed.items()):
        by_namespace: dict[str, list[Right]] = defaultdict(list)
        for right in rights:
            is_shipped = right._replace(namespace="", name="") in shipped
            if not is_shipped and (right.verb in READS or not only_reads):
                by_namespace[right.namespace].append(right)
        name = f"{account[1]}-plugin-{plugin.lower()}"
        for namespace, here in sorted(by_namespace.items()):
            kind = "Role" if namespace else "ClusterRole"
            yield _object(kind, name, namespace) | {"rules": _rules(here)}
            yield _object(f"{kind}Binding", name, namespace) | {
                "roleRef": {"apiGroup": _GROUP, "kind": kind, "name": name},
                "subjects": [dict(subject)],
            }


def _object(kind: str, name: str, namespace: str) -> Obj:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": f"{_GROUP}/v1", "kind": kind, "metadata": metadata}


def _rules(rights: Iterable[Right]) -> list[Obj]:
    verbs: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for right in rights:
        verbs[right.group, right.resource, right.name].append(right.verb)
    return [
        {"apiGroups": [group], "resources": [resource]}
        | ({"resourceNames": [name]} if name else {})
        | {"verbs": sorted(verbs[group, resource, name], key=VERBS.index)}
        for group, resource, name in sorted(verbs)
    ]
