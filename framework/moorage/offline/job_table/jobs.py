"""Each row of a table as a Job."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from moorage.files import Document, read_file
from moorage.model.errors import InputError
from moorage.model.objects import Obj
from moorage.offline.job_table import headers
from moorage.offline.job_table.arrivals import arrivals
from moorage.offline.job_table.headers import ARRIVAL, GANG, NAME, NAMESPACE, PODS, RUN_TIME
from moorage.offline.job_table.sheet import Column, Sheet
from moorage.offline.job_table.values import Numbers, is_bare, yes_or_no
from moorage.wording import counted, nearest, some_of

T = TypeVar("T")

_OURS = "scheduling.moorage.dev/"
_WORDS = (NAME, NAMESPACE, headers.PRIORITY_CLASS, GANG)
_LONGEST_SECONDS = 100 * 365 * 86400
_LONGEST_NAME = 50  # Of a label's 63 characters, the rest is for a row's number and a pod's index.
_MOST_PODS = 100_000  # An Indexed Job's limit.
_HINTS = {
    headers.GPU: "gpu",
    "cpu": r"cpu|\bcores",
    "memory": r"mem\b|memory|\bram\b",
    PODS: r"nodes|pods|replicas|workers|(node|pod) (count|num)",
    ARRIVAL: r"arriv|submi(t|ssion)|timestamp|start",
}


def read_job_table(path: Path | str, notes: list[str]) -> list[Document]:
    """Adds to `notes` what was assumed or passed over."""
    sheet = Sheet(read_file(Path(path)), str(path))
    jobs = _Table(sheet).jobs()
    notes += sheet.notes
    return jobs


class _Table:
    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._columns: dict[str, Column] = {}
        for column in sheet.columns:
            header = column.header
            if header and (first := self._columns.setdefault(header.field, column)) is not column:
                problem = f"means the same as {first.title!r}; remove or rename one"
                raise column.error(sheet.header_row, problem)
        self._pass_over([column for column in sheet.columns if column.cells and not column.header])
        self._resources = [f for f in self._columns if f not in (*_WORDS, ARRIVAL, RUN_TIME, PODS)]
        where = f"{sheet.source}, row {sheet.header_row}"
        if RUN_TIME not in self._columns:
            raise InputError(f"{where}: there is no column 'run time'; add it, or rename one")
        if not self._resources:
            raise InputError(f"{where}: there is no column 'cpu', 'memory' or 'gpu'; add one")
        if not sheet.rows:
            raise InputError(f"{where}: there are no jobs below this header")
        numeric = (column for field, column in self._columns.items() if field not in _WORDS)
        cells = (cell for column in numeric for cell in column.cells.values())
        self._numbers = Numbers(cells, "." if sheet.delimiter == "," else None)

    def jobs(self) -> list[Document]:
        arrival, run_time = self._times(ARRIVAL), self._times(RUN_TIME)
        pods, gang = self._read(PODS, self._pods), self._read(GANG, yes_or_no)
        namespaces = self._read(NAMESPACE, _namespace)
        classes = self._read(headers.PRIORITY_CLASS, str)
        resources = {name: self._read(name, self._quantity(name)) for name in self._resources}
        names = self._names(namespaces)
        usuals = {PODS: "1", NAMESPACE: "default"} | dict.fromkeys(self._resources, "0")
        for field, usual in usuals.items():
            column = self._columns.get(field)
            if column and (blank := len(self._sheet.rows) - len(column.cells)):
                self._note(f"{column.title!r} is taken as {usual} in {counted(blank, 'blank row')}")
        documents = []
        for row in self._sheet.rows:
            limits = {name: n[row] for name, n in resources.items() if n.get(row, "0") != "0"}
            spec: Obj = {
                "restartPolicy": "Never",
                "containers": [{"name": "job", "image": "job", "resources": {"limits": limits}}],
            }
            # As ExtendedResourceToleration admits it: GPU nodes are usually tainted this way.
            spec["tolerations"] = [
                {"key": name, "operator": "Exists", "effect": "NoSchedule"}
                for name in limits
                if "/" in name
            ]
            if row in classes:
                spec["priorityClassName"] = classes[row]
            marks = {"arrives-after": f"{arrival.get(row, 0):.3f}s"}
            marks["runs-for"] = f"{run_time[row]:.3f}s"
            if pods.get(row, 1) > 1 and gang.get(row, True):
                marks |= {"gang": names[row], "gang-min-members": str(pods[row])}
            job = _job(names[row], namespaces.get(row, "default"), pods.get(row, 1), marks, spec)
            documents.append(Document(job, f"{self._sheet.source}, row {row}"))
        return documents

    def _note(self, note: str) -> None:
        self._sheet.notes.append(f"{self._sheet.source}: {note}")

    def _pass_over(self, columns: list[Column]) -> None:
        """Unless one looks like a column that is missing: the run would not be the one meant."""
        for column in columns:
            words = headers.words_of(column.title)
            meant = [headers.FIELDS.get(nearest("".join(words), tuple(headers.FIELDS)) or "")]
            meant += [field for field, hint in _HINTS.items() if re.search(hint, " ".join(words))]
            if field := next((f for f in meant if f and f not in self._columns), None):
                raise column.error(
                    self._sheet.header_row,
                    f"is not a known column. Rename it to {field!r} if it is that (resources are "
                    "for each pod), or else remove it",
                )
        if columns:
            titles = [repr(column.title) for column in columns]
            self._note(f"passed over {counted(len(titles), 'column')}: {some_of(titles, 8)}")

    def _read(self, field: str, parse: Callable[[str], T]) -> dict[int, T]:
        return self._columns[field].read(parse) if field in self._columns else {}

    def _unit(self, field: str) -> float | None:
        header = self._columns[field].header
        return header.unit if header else None

    def _times(self, field: str) -> dict[int, float]:
        if not (column := self._columns.get(field)):
            self._note(f"there is no column {field!r}, so all jobs arrive at the start")
            return {}
        unit = self._unit(field)
        if field == ARRIVAL:
            seconds = arrivals(column, unit, self._numbers)
        else:
            seconds = column.read(partial(self._numbers.seconds, unit=unit))
        for row in self._sheet.rows:
            if row not in seconds:
                raise column.error(row, "has no value; write a time, or remove the row")
            if seconds[row] > _LONGEST_SECONDS:
                problem = "is over 100 years; if it is not in seconds, put (ms) in the header"
                raise column.error(row, f"{column.cells[row]!r} {problem}")
        if not unit and any(seconds[row] and is_bare(c) for row, c in column.cells.items()):
            self._note(f"numbers in {column.title!r} are taken as seconds; the header has no unit")
        return seconds

    def _pods(self, text: str) -> int:
        if not 1 <= (count := self._numbers.whole(text)) <= _MOST_PODS:
            raise ValueError(f"is not a Job's number of pods; write one from 1 to {_MOST_PODS}")
        return count

    def _quantity(self, resource: str) -> Callable[[str], str]:
        if resource == "cpu":
            return self._numbers.cores
        if "/" in resource:
            return lambda text: str(self._numbers.whole(text))
        return partial(self._numbers.size, unit=self._unit(resource))

    def _names(self, namespaces: dict[int, str]) -> dict[int, str]:
        """A name that is blank or repeated gets a number: the job's place in the file."""
        given, rows = self._read(NAME, _plain_name), self._sheet.rows
        stem = _plain_name(Path(self._sheet.source).stem) or "job"
        uses = Counter((namespaces.get(row), name) for row, name in given.items())
        names = {}
        for number, row in enumerate(rows, start=1):
            name = given.get(row)
            unique = name and uses[namespaces.get(row), name] == 1
            names[row] = name if name and unique else f"{name or stem}-{number}"
            while not unique and (namespaces.get(row), names[row]) in uses:
                names[row] += "x"
        if repeated := {name for (_, name), count in uses.items() if name and count > 1}:
            self._note(f"jobs that share a name are numbered: {some_of(repeated)}")
        return names


def _plain_name(text: str) -> str:
    """As Kubernetes allows it: `Team Müller` becomes `team-muller`."""
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    name = re.sub(r"[^a-z0-9]+", "-", "".join(letters).casefold())
    return name[:_LONGEST_NAME].strip("-")


def _namespace(text: str) -> str:
    if re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        return text
    name = _plain_name(text)
    # Were letters lost, two teams could become one.
    if sum(map(str.isalnum, name)) < max(sum(map(str.isalnum, text)), 1):
        raise ValueError("is not a namespace; write one of up to 63 of a-z, 0-9 and '-'")
    return name


def _job(name: str, namespace: str, pods: int, marks: dict[str, str], spec: Obj) -> Obj:
    disrupted = {"type": "DisruptionTarget", "status": "True"}
    annotations = {_OURS + key: value for key, value in marks.items()}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "completionMode": "Indexed",
            "completions": pods,
            "parallelism": pods,
            "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [disrupted]}]},
            "template": {"metadata": {"annotations": annotations}, "spec": spec},
        },
    }
