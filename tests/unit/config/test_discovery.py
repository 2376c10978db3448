import sys

import pytest

from moorage import Plugin, hookimpl
from moorage.config import load_config
from moorage.model.errors import InputError
from moorage.plugin.discovery import Registry
from moorage.plugin.validation import points_of
from tests.unit.config.support import POOL, install, profile, refusal, resolve


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path


def from_file(folder, source, name="mine.py"):
    (folder / name).write_text(source)
    return Registry([folder / name])


def with_body(folder, body):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return from_file(folder, f"from moorage import *\nclass Mine(Plugin):\n{lines}").load("Mine")


FILTER = "@hookimpl\ndef filter(self): ...\n"


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("@hookimpl\ndef fitler(self): ...", "no hook has that name. Did you mean 'filter'?"),
        ("@hookimpl(specname='scor')\ndef rate(self): ...", "Did you mean 'score'?"),
        ("@hookimpl\ndef filter(self, nodes): ...", "argument 'nodes'. Did you mean 'node'?"),
        ("def filter(self, pod): ...", "filter lacks @hookimpl"),
        (FILTER + "def preFilter(self): ...", "Name it pre_filter"),
        ("@hookimpl\nasync def filter(self): ...", "filter is async"),
        ("@hookimpl\ndef filter(pod, node): ...", "needs self"),
        ("@hookimpl\ndef filter(self, node=None): ...", "would never be given 'node'"),
        ("@hookimpl\ndef filter(self, **kwargs): ...", "would get nothing in **kwargs"),
        ("@hookimpl\ndef filter(self): yield", "filter yields"),
        ("@hookimpl(wrapper=True)\ndef filter(self): ...", "yields once"),
        (FILTER + "@hookimpl\ndef filter_nodes(self): ...", "both filter and filter_nodes"),
        (
            "@hookimpl\ndef score(self): ...\n@hookimpl\ndef score_nodes(self): ...",
            "both score and score_nodes",
        ),
        (FILTER + "def __init__(self, args): ...", "__init__ must need no argument"),
        ("pass", "it has no hooks"),
        (FILTER + "args: int", "Use a subclass of moorage.Args"),
        (FILTER + "args: 'Missing'", "name 'Missing' is not defined"),
        (FILTER + "args = Args", "Annotate it instead"),
        (FILTER + "also_listed_at = ('pre_score',)", "Did you mean 'preScore'?"),
    ],
)
def test_a_mistake_is_told_in_plain_words(site, body, told):
    with pytest.raises(InputError, match=r"^plugin 'Mine' \(.*mine\.py\)") as caught:
        with_body(site, body)
    assert told in str(caught.value)


@pytest.mark.parametrize(
    ("body", "points"),
    [
        (FILTER + "def __init__(self): raise SystemExit", ("filter",)),
        (FILTER + "@property\ndef size(self): return self.args['size']", ("filter",)),
        (FILTER + "also_listed_at = ('reserve',)", ("filter", "reserve")),
        (FILTER + "@hookimpl\ndef triggers(self): yield", ("filter",)),
        (FILTER + "@hookimpl(wrapper=True, specname='filter')\ndef log(self): yield", ("filter",)),
        ("@staticmethod\n@hookimpl\ndef score(node): ...", ("score",)),
        ("@hookimpl\nasync def pre_bind(self, node_name): ...", ("preBind",)),
        ("@hookimpl\ndef unreserve(self): ...", ("reserve",)),
        ("@hookimpl\ndef spare_victim(self, victim): ...", ()),
    ],
)
def test_a_sound_plugin_is_at_the_points_of_its_hooks(site, body, points):
    assert points_of(with_body(site, body)) == points


def test_an_override_needs_the_decorator_again():
    class Base(Plugin):
        @hookimpl
        def filter(self): ...

    class Child(Base):
        def filter(self): ...

    with pytest.raises(InputError, match="filter lacks @hookimpl"):
        Registry(classes=[Child]).load("Child")


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("x = 1\ndef (", r"mine\.py, line 2: SyntaxError"),
        ("\nimport no_such_module", r"mine\.py, line 2: ModuleNotFoundError"),
        ("import json\njson.loads('')", r"mine\.py, line 2: JSONDecodeError"),
        ("raise SystemExit(0)", r"mine\.py, line 1: SystemExit"),
        ("class Pool: ...", "defines no plugin"),
    ],
)
def test_a_file_that_does_not_load_is_told_with_its_line(site, source, told):
    with pytest.raises(InputError, match=told):
        from_file(site, source)


def test_a_file_gives_only_its_own_public_plugins(site):
    source = POOL + (
        "from moorage_builtin.node_name import NodeName\n"
        "class _Private(Pool): ...\n"
        "class Base(Plugin): ...\n"
        "class Child(Base, Pool): ...\n"
    )
    assert from_file(site, source, "queue.py").from_files == ("Pool", "Child")
    assert hasattr(sys.modules["queue"], "Queue")


def test_two_files_cannot_define_one_name(site):
    for name in ("a.py", "b.py"):
        (site / name).write_text(POOL)
    assert Registry([site / "a.py", site / "a.py"]).from_files == ("Pool",)
    with pytest.raises(InputError, match=r"a\.py and .*b\.py define a plugin 'Pool'"):
        Registry([site / "a.py", site / "b.py"])


def test_a_file_stands_in_for_the_installed_plugin_of_its_name(site):
    install(site, "old_pool", "raise ValueError", Pool="Pool")
    assert from_file(site, POOL).load("Pool").__name__ == "Pool"


def test_an_installed_plugin_goes_by_its_entry_point_and_is_imported_when_enabled(site):
    install(site, "lazy_pool", POOL, Lazy="Pool")
    load_config(None, Registry())
    assert "lazy_pool" not in sys.modules
    config = resolve(profile("plugins: {multiPoint: {enabled: [{name: Lazy}]}}"))
    assert config.profiles[0].points["filter"][-1] == "Lazy"


def test_a_broken_package_stops_only_a_profile_that_enables_it(site):
    install(site, "broken_pool", "\nimport missing_dependency", Broken="Pool")
    assert resolve(profile("pluginConfig: [{name: Broken}]")).profiles[0].name == "p"
    told = refusal(profile("plugins: {filter: {enabled: [{name: Broken}]}}"))
    assert "(broken_pool 1.0)" in told
    assert "broken_pool.py, line 2: ModuleNotFoundError" in told


def test_two_packages_cannot_claim_one_name(site):
    install(site, "pool_a", POOL, Twin="Pool")
    install(site, "pool_b", POOL, Twin="Pool")
    with pytest.raises(InputError, match=r"'Twin' is claimed by pool_a 1\.0 and pool_b 1\.0"):
        Registry().load("Twin")


def test_an_entry_point_must_be_a_plugin_class(site):
    install(site, "not_a_class", "def make(): ...", Made="make")
    with pytest.raises(InputError, match=r"not a subclass of moorage\.Plugin"):
        Registry().load("Made")
