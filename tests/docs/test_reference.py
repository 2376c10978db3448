"""The reference pages miss nothing that is public, and their code runs."""

import inspect
import re
from pathlib import Path

import pytest

import moorage
import moorage.testing
from moorage.plugin import specs
from moorage.testing import Harness, check_plugin, make_node, make_pod
from tests.docs import reference

DOCS = Path(__file__).parents[2] / "docs"
API, TESTING = (DOCS / "plugin-api.md").read_text(), (DOCS / "testing.md").read_text()
REFERENCE = reference.page()


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)


def words_in_code(page):
    spans = re.findall(r"`([^`\n]+)`", page) + re.findall(r"^#+ (\w+)$", page, re.M)
    return set(re.findall(r"\w+", " ".join(spans)))


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == REFERENCE, "run `make reference`"


def test_every_hook_is_listed_with_its_arguments():
    hooks = [spec for spec in vars(specs).values() if hasattr(spec, "moorage_spec")]
    assert specs.filter in hooks
    for hook in hooks:
        (shown,) = re.findall(rf"^### {hook.__name__}\n\n`{hook.__name__}\((.*)\)", REFERENCE, re.M)
        assert re.findall(r"(\w+): ", shown) == list(inspect.signature(hook).parameters)


def test_every_export_and_member_of_the_api_is_named():
    members = [moorage.Handle, moorage.Nodes, moorage.Status, moorage.Source, moorage.Change]
    members += [moorage.Api, moorage.Pod(make_pod()), moorage.NodeInfo(make_node())]
    assert set(moorage.__all__).union(*map(public, members)) - words_in_code(REFERENCE) == set()


def test_every_export_of_the_kit_and_member_of_the_harness_is_named():
    assert {*moorage.testing.__all__, *public(Harness())} - words_in_code(TESTING) == set()


@pytest.mark.parametrize("code", blocks(API), ids=["plain", "columnar"])
def test_the_references_plugin_works(code):
    exec(code, names := {"__name__": "page"})
    crowd = [make_pod(f"p{number}", node="n1") for number in range(50)]
    harness = Harness(names["Crowd"], nodes=[make_node("n1"), make_node("n2")], objects=crowd)
    crowded = moorage.Status.unschedulable("node(s) were crowded")
    assert harness.verdicts(make_pod()) == {"n1": crowded, "n2": None}
    check_plugin(names["Crowd"])


# The tests that testing.md shows are collected as this module's own.
exec("\n".join(blocks(TESTING)))
