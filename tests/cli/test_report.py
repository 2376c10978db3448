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
