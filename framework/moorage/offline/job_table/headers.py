"""What a column's header means."""

import re
import unicodedata
from typing import NamedTuple

from moorage.offline.job_table.values import BYTES, SECONDS

ARRIVAL, RUN_TIME, PODS, NAME, NAMESPACE = "arrival", "run time", "pods", "name", "namespace"
PRIORITY_CLASS, GANG, GPU = "priority class", "gang", "nvidia.com/gpu"

_SYNONYMS = {
    ARRIVAL: "arrival arrivaltime arrives arrivesafter submit submitted submittedat submittime",
    RUN_TIME: "runtime runsfor duration elapsed",
    PODS: "pods replicas workers",
    NAME: "name job jobname",
    NAMESPACE: "namespace team",
    PRIORITY_CLASS: "priorityclass priorityclassname",
    GANG: "gang",
    "cpu": "cpu cpus cores",
    "memory": "memory mem",
    "ephemeral-storage": "ephemeralstorage",
    GPU: "gpu gpus",
}
FIELDS = {word: field for field, words in _SYNONYMS.items() for word in words.split()}
_UNITS = {ARRIVAL: SECONDS, RUN_TIME: SECONDS, "memory": BYTES, "ephemeral-storage": BYTES}
_RESOURCE = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+/[\w.-]+|hugepages-\w+", re.ASCII | re.IGNORECASE)


class Header(NamedTuple):
    """`field` is one of the names above or a resource's. `unit` is what a bare number counts."""

    field: str
    unit: float | None = None


def header_of(title: str) -> Header | None:
    """Letter case and punctuation do not matter, and a unit may follow: `Run time (min)`."""
    if _RESOURCE.fullmatch(title):
        domain, slash, name = title.rpartition("/")
        return Header(title.lower() if slash and name.isupper() else domain.lower() + slash + name)
    words = [word for word in words_of(title) if word not in ("per", "pod", "in")]
    if "per" in words_of(title) and "pod" not in words_of(title):
        return None
    if field := FIELDS.get("".join(words).removesuffix("perpod")):
        return Header(field)
    for cut in range(1, len(words)):
        field, rest = FIELDS.get("".join(words[:cut]), ""), "".join(words[cut:])
        if (field, rest) in (("cpu", "cores"), (ARRIVAL, "utc")):
            return Header(field)
        if unit := _UNITS.get(field, {}).get(rest):
            return Header(field, unit)
    return None


def words_of(title: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", title).lower())
