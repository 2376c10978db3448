import json
from pathlib import Path

import pytest

from moorage.model.errors import InputError
from moorage.model.quantity import parse_duration, parse_resources
from moorage.offline.job_table import read_job_table
from tests.unit.offline.support import GPU, moorage

EXAMPLES = Path(__file__).parents[3] / "config/examples"
CLEAN = """\
name,namespace,arrival,run time,pods,cpu,memory,gpu
train,equipe,0,36000,4,96,768Gi,8
etl,data,1800,5400.5,1,0.5,1536Mi,0
"""
JOBS = [
    ("equipe/train", 0, 36000, 4, {"cpu": 96000, "memory": 768 << 30, GPU: 8}),
    ("data/etl", 1800, 5400.5, 1, {"cpu": 500, "memory": 1536 << 20}),
]


@pytest.fixture
def read(tmp_path):
    def summarise(job):
        metadata, template = job["metadata"], job["spec"]["template"]
        times = [*template["metadata"]["annotations"].values()][:2]
        limits = template["spec"]["containers"][0]["resources"]["limits"]
        key = f"{metadata['namespace']}/{metadata['name']}"
        return key, *map(parse_duration, times), job["spec"]["parallelism"], parse_resources(limits)

    def read(data):
        (path := tmp_path / "jobs.csv").write_bytes(data if type(data) is bytes else data.encode())
        return [summarise(document.obj) for document in read_job_table(path, read.notes)]

    read.notes = []
    return read


def test_each_row_runs_as_a_job():
    files = [EXAMPLES / "cluster.yaml", EXAMPLES / "jobs.csv"]
    outcome = json.loads(moorage("simulate", "--replay", "-o", "json", "-f", *files).stdout)
    jobs = {job["job"]: job for job in outcome["jobs"]}
    assert [jobs["data/etl"][key] for key in ("kind", "pods", "arrivedAt")] == ["Job", 4, 1800]
    assert jobs["research/notebook"]["state"] == "finished"  # On the tainted GPU node.
    report = jobs["data/report"]
    assert (report["state"], report["endedAt"] - report["startedAt"]) == ("finished", 300)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), id="Excel's UTF-8"),
        pytest.param(CLEAN.replace(",", "\t").encode("utf-16"), id="Excel's Unicode text"),
        pytest.param(CLEAN.replace("equipe", "Équipe"), id="a team's own name"),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";").replace(".", ","), id="decimal commas"),
        pytest.param(CLEAN.replace("36000", '"36,000"').replace(",4,", ",4.0,"), id="formats"),
        pytest.param(f"Jobs of March,,\n\n{CLEAN},,,\n# end\nTotal,,,,5\n", id="title and total"),
        pytest.param(CLEAN.replace(",", " , ") + CLEAN.splitlines()[0], id="spaces, two headers"),
        pytest.param(CLEAN.replace("gpu\n", "gpu\n,,s,(s),-,cores\n"), id="a row of units"),
        pytest.param(
            "GPUs,Job Name,Team,Submit_Time,Duration (h),Replicas,CPU cores,Mem [GiB],Owner\n"
            ",,,,h,-,-,GiB,\n"
            "8,train,equipe,2026-03-01T23:45:00Z,10,4,96,768,ann\n"
            ",etl,data,2026-03-02T01:15:00+01:00,1h 30m 0.5s,,500m,1.5,bo\n",
            id="other words and units",
        ),
    ],
)
def test_the_same_jobs_however_they_are_saved(read, data):
    assert read(data) == JOBS


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("12/03/2026 23:00", "13/03/2026 01:00"),
        ("3/12/26 11:00 PM", "3/13/26 1:00 AM"),
        ("01.03.2026 23:00", "02.03.2026 01:00"),
        ("1 Mar 2026 23:00", "2 Mar 2026 01:00"),
        ("1772406000", "1772413200"),
        ("1772406000000", "1772413200000"),
        ("00:00:00", "0-02:00:00"),
    ],
)
def test_arrivals_count_from_the_earliest_date(read, first, second):
    jobs = read(f"arrival,run time,cpu\n{second},1h,1\n{first},1d,1\n")
    assert [job[1:3] for job in jobs] == [(7200, 3600), (0, 86400)]


def test_what_is_assumed_is_said(read):
    jobs = read("name,run time,cpu,pods,user\nsum,60,1,,ann\nsum,60,1,2,bo\n")
    assert [job[0] for job in jobs] == ["default/sum-1", "default/sum-2"]
    for note in ("column: 'user'", "at the start", "as seconds", "1 blank row", "share a name"):
        assert note in "\n".join(read.notes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("768Gi", "768", "row 2, column 'memory': '768' has no unit; write 768Gi"),
        ("36000", "1:30", "row 2, column 'run time': '1:30' could be hours or minutes"),
        ("36000", "-5", "row 2, column 'run time': '-5' is not a length of time"),
        ("36000", "", "row 2, column 'run time': has no value"),
        ("36000", "1e30", "is over 100 years"),
        (",4,", ",0,", "row 2, column 'pods': '0' is not a Job's number of pods"),
        (",8\n", ",0.5\n", "row 2, column 'gpu': '0.5' is not a whole number"),
        ("0.5,", "0,5,", "row 3: has more cells than the header's 8 columns"),
        ("train", '"train', "row 2: a cell runs on over other rows"),
        ("data", "数据", "row 3, column 'namespace': '数据' is not a namespace"),
        ("gpu", "num_gpus", "column 'num_gpus': is not a known column. Rename it to 'nvidia"),
        ("arrival", "arival", "column 'arival': is not a known column. Rename it to 'arrival'"),
        ("memory", "cores", "column 'cores': means the same as 'cpu'"),
        ("run time", "length", "row 1: there is no column 'run time'"),
        (CLEAN, "", "row 1: no row names the columns"),
        (CLEAN, "run time;cpu\n1.800;1\n", "'1.800' could have thousands or decimals"),
        (CLEAN, "arrival,run time,cpu\n46082.4,1h,1\n", "a spreadsheet's number for a date"),
        (CLEAN, "arrival,runtime,cpu\n1/2/26,1,1\n2/2/26,1,1\n", "the day or month first"),
    ],
)
def test_a_doubtful_value_is_refused_with_its_place_and_a_fix(read, old, new, message):
    with pytest.raises(InputError, match=r"jobs\.csv, row") as refusal:
        read(CLEAN.replace(old, new))
    assert message in str(refusal.value)
