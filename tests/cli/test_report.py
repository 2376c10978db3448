from html.parser import HTMLParser

import pytest

from moorage.testing import make_node, make_pod
from tests.unit.offline.support import packing_config, run, timing, workload

MARKUP = '"><script>alert(1)</script><img src=x>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    @property
    def tooltips(self):
        return [value for name, value in self.attributes if name == "title"]


@pytest.fixture
def report(tmp_path):
    def write(command, objects, *args):
        assert run(command, objects, "--report", tmp_path / "r.html", *args).exit_code == 0
        return Page(tmp_path / "r.html")

    return write


@pytest.mark.parametrize("count", [10, 1500])
def test_every_node_is_drawn_with_its_fill(report, count):
    nodes = [make_node(f"n{n}") for n in range(count)]
    page = report("simulate", [*nodes, make_pod(cpu="2", node="n7")])
    assert len(page.tooltips) == count
    assert "n7\ncpu: 2 of 8\nmemory: 0 of 32Gi\n1 pod" in page.tooltips
    assert page.attributes.count(("style", "--fill:25%")) == 1


def test_pending_pods_are_grouped_by_cause(report):
    lost = make_pod("lost", nodeSelector={"a": "b"})
    page = report("simulate", [make_node(), workload("Deployment", replicas=11), lost])
    assert "3 pods Insufficient cpu" in page.text
    assert "1 pod node(s) didn't match Pod's node affinity/selector" in page.text


def test_a_replay_is_charted_against_time(report):
    pod = make_pod(cpu="8", annotations=timing("1h", "3h"))
    page = report("simulate", [make_node(), pod], "--replay")
    assert "0s1h2h3h4hsimulated time" in page.text
    assert "at the busiest moment, 1h in" in page.text


@pytest.mark.parametrize(
    ("runs", "ticks"),
    [("77s", "0s15s30s45s1m1m15s"), ("7h13m", "0s2h4h6h"), ("1000h", "0s7d14d21d28d35d")],
)
def test_ticks_are_on_round_times(report, runs, ticks):
    page = report("simulate", [make_node(), make_pod(annotations=timing(runs=runs))], "--replay")
    assert f"{ticks}simulated time" in page.text


def test_a_replay_shows_teams_the_queue_and_waits_by_size(report):
    pods = [
        make_pod(namespace=team, cpu=cpu, annotations=timing(runs="1h"))
        for team, cpu in (("vision", 8), ("speech", 2), ("greedy", 9))
    ]
    page = report("simulate", [make_node(), *pods], "--replay")
    assert page.tags.count("svg") == 3
    assert "visionspeechallocatable" in page.text
    assert "up to 2 cpumedian 1h, p95 1h" in page.text
    assert "up to 16 cpumedian never, p95 never; 1 of 1 undone" in page.text


@pytest.mark.parametrize(
    ("label", "args"), [("example.com/rack", []), ("row", ["--group-nodes-by", "row"])]
)
def test_nodes_are_grouped_by_a_label(report, label, args):
    places = ["r10", "r2", "r2", MARKUP]
    nodes = [make_node(f"n{n}", labels={label: place}) for n, place in enumerate(places)]
    page = report("simulate", [*nodes, make_node("stray"), make_pod(cpu=3, node="n1")], *args)
    titles = [f"{MARKUP} 0 of 8", "r2 3 of 16", "r10 0 of 8", "without the label 0 of 8"]
    assert sorted(titles, key=page.text.index) == titles
    assert "script" not in page.tags


def test_a_label_that_no_node_has_is_noted(tmp_path):
    args = "--report", tmp_path / "r.html", "--group-nodes-by", "rak"
    result = run("simulate", [make_node(labels={"rack": "a"})], *args)
    assert "no node has the label 'rak'. Did you mean 'rack'?" in result.stderr


@pytest.mark.parametrize("others", [0, 100])
def test_names_stay_text_and_nothing_is_fetched(report, others):
    nodes = [make_node(MARKUP, resources={MARKUP: 1}), *(make_node(f"n{n}") for n in range(others))]
    page = report("simulate", [*nodes, make_pod(MARKUP, resources={MARKUP: 2})])
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & {name for name, _ in page.attributes}
    assert f"default/{MARKUP}" in page.text
    assert any(tooltip.startswith(MARKUP) for tooltip in page.tooltips)


def test_a_comparison_has_a_section_for_each_config(report, tmp_path):
    page = report("compare", [make_node(), make_pod()], "--config", packing_config(tmp_path))
    assert page.tags.count("section") == page.tags.count("svg") == 2


def test_a_cluster_without_nodes_still_has_a_report(report):
    assert "0 pods bound, 1 pending" in report("simulate", [make_pod()]).text


def test_a_report_that_cannot_be_written_loses_no_result(tmp_path):
    result = run("simulate", [make_node(), make_pod()], "--report", tmp_path / "no/r.html")
    assert result.exit_code == 2
    assert "cannot write" in result.stderr
    assert "1 pod bound" in result.stdout
