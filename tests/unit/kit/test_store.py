"""Indexes and overlays read as a plain dict of the same values would."""

import sys
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moorage import Pod, Selector, SelectorIndex, Store
from moorage.plugin.store import overlaid, publish
from moorage.testing import make_pod

NAMES, LETTERS = "pqrs", "abc"
edits = st.lists(
    st.tuples(st.sampled_from(NAMES), st.none() | st.text(LETTERS, max_size=3)), max_size=6
)


def store_of(**values):
    store = Store()
    for name, value in values.items():
        publish(store, name, value)
    return store


def assert_reads_as(store, wanted):
    wanted = {name: value for name, value in wanted.items() if value is not None}
    assert (sorted(store.items()), len(store)) == (sorted(wanted.items()), len(wanted))
    for name in NAMES:
        assert (store.get(name), name in store) == (wanted.get(name), name in wanted)
    index, used = store.index(list), set("".join(wanted.values()))
    assert (sorted(index), len(index)) == (sorted(used), len(used))
    for letter in LETTERS:
        assert sorted(index[letter]) == sorted(v for v in wanted.values() if letter in v)
        assert (letter in index) == (letter in used)


@given(edits, edits, edits, edits)
def test_reads_follow_changes_and_overlays(published, outer_edits, inner_edits, published_within):
    store, real, outer, inner = Store(), {}, {}, dict(inner_edits)
    for name, real[name] in published:
        publish(store, name, real[name])
        assert_reads_as(store, real)
    with overlaid(store, outer):
        for name, outer[name] in outer_edits:  # noqa: B007
            assert_reads_as(store, real | outer)
        with overlaid(store, inner):
            assert_reads_as(store, real | inner)
        for name, real[name] in published_within:
            publish(store, name, real[name])
        assert_reads_as(store, real | outer)
    assert_reads_as(store, real)


def test_subscribers_neither_hear_of_an_overlay_nor_see_it():
    store, heard = store_of(p="a"), []
    with overlaid(store, {"p": None, "q": "b"}):
        store.subscribe(lambda old, new: heard.append((old, new, sorted(store))))
        publish(store, "r", "c")
    assert heard == [(None, "a", ["p"]), (None, "c", ["p", "r"])]


def test_an_overlay_ends_with_an_exception():
    store = store_of(p="a")
    with pytest.raises(KeyError), overlaid(store, {"p": None}):
        store["p"]
    assert_reads_as(store, {"p": "a"})


def test_an_index_is_current_for_a_subscriber_that_came_before_it():
    store, seen = Store(), []
    store.subscribe(lambda *_: seen.append(list(index["a"])))
    index = store.index(list)
    publish(store, "p", "ab")
    publish(store, "p", "b")
    assert seen == [["ab"], []]
    assert store.index(list) is index


@pytest.mark.parametrize(
    ("bad", "logged"),
    [
        pytest.param(sys.exit, "SystemExit", id="exits"),
        pytest.param(lambda: [[]], "unhashable", id="unhashable key"),
        pytest.param(lambda: "node", "return ['node']", id="one bare string"),
    ],
)
def test_a_value_without_proper_keys_is_left_out_of_the_index_alone(bad, logged, caplog):
    store = store_of(p="a", q="a")
    index = store.index(lambda value: bad() if value == "bad" else [value])
    publish(store, "p", "bad")
    assert ({key: list(index[key]) for key in index}, store["p"]) == ({"a": ["a"]}, "bad")
    assert logged in caplog.text


class Service(NamedTuple):
    namespace: str
    selector: Selector


@pytest.mark.parametrize(
    ("namespace", "expressions", "selects"),
    [
        pytest.param("default", [("app", "In", ["db", "web"])], True, id="one of its values"),
        pytest.param("default", [("app", "Exists", [])], True, id="no value named"),
        pytest.param("default", [("app", "In", ["web"]), ("b", "Exists", [])], False, id="half"),
        pytest.param("other", [("app", "In", ["web"])], False, id="another namespace"),
        pytest.param("default", [], False, id="empty selector"),
    ],
)
def test_what_selects_a_pod(namespace, expressions, selects):
    terms = [{"key": key, "operator": op, "values": values} for key, op, values in expressions]
    service = Service(namespace, Selector.parse({"matchExpressions": terms}))
    found = SelectorIndex(store_of(s=service)).selecting(Pod(make_pod(labels={"app": "web"})))
    assert found == ([service] if selects else [])
