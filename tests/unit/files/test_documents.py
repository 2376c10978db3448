import gzip
import io
import json
import sys
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.files import documents, parse_documents, read_documents
from moorage.files.limits import MAX_BYTES
from moorage.model.errors import InputError

POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "annotations": {"a": "é\n"}}}
NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}
LIST = {"apiVersion": "v1", "kind": "List", "items": [POD, NODE]}
YAML = yaml.safe_dump_all([POD, NODE], allow_unicode=True)
JSON = json.dumps(LIST, indent=2, ensure_ascii=False)
FRAGMENTS = [
    "a: ",
    "\n---\n",
    "&a ",
    "*a",
    "<<: ",
    "!!int ",
    "!!binary ",
    "kind: List\n",
    "items: ",
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="cluster.yaml"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [document.obj for document in read_documents([path])]

    return read


@pytest.mark.parametrize("text", [YAML, JSON], ids=["YAML", "JSON"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_and_line_ends_change_nothing(read, text, line_end, codec):
    assert read(text.replace("\n", line_end).encode(codec)) == [POD, NODE]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(f"---\n# none\n---\n{YAML}---\n...\n", id="empty documents"),
        pytest.param(YAML.replace("---\n", "---\n\ufeff"), id="joined files with marks"),
        pytest.param(yaml.safe_dump(LIST), id="List"),
        pytest.param(json.dumps({**LIST, "items": [LIST]}), id="List in a List"),
        pytest.param(json.dumps([POD, NODE]), id="array"),
        pytest.param(json.dumps(POD) + "\n" + json.dumps(NODE), id="concatenated JSON"),
        pytest.param(json.dumps(POD) + "\n---\n" + json.dumps(NODE), id="JSON documents"),
        pytest.param(json.dumps(POD) + "\n---\n" + yaml.safe_dump(NODE), id="JSON, then YAML"),
        pytest.param(
            f"\ufeff{json.dumps(POD)}\ufeff{json.dumps(NODE)}", id="joined JSON with marks"
        ),
        pytest.param(yaml.safe_dump(LIST, default_flow_style=True), id="flow style"),
        pytest.param(JSON.replace("é", "\\u00e9"), id="escapes"),
    ],
)
def test_layouts_change_nothing(read, content):
    assert read(content) == [POD, NODE]


def test_a_typed_list_gives_its_items_their_type(read):
    pods = {"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": POD["metadata"]}]}
    assert read(json.dumps(pods)) == [POD]


def test_a_custom_kind_that_ends_in_list_is_an_object(read):
    assert read("{kind: AllowList, spec: {}}") == [{"kind": "AllowList", "spec": {}}]


@pytest.mark.parametrize("content", ["", "# nothing\n", "kind: List\nitems: null"])
def test_nothing_is_no_objects(read, content):
    assert read(content) == []


@pytest.mark.parametrize(
    ("content", "told"),
    [
        pytest.param(YAML.encode("cp1252"), r"line \d: invalid.*UTF-8", id="code page"),
        pytest.param(JSON.encode("cp1252"), r"line 11: invalid.*UTF-8", id="code page in JSON"),
        pytest.param(YAML.encode("utf-32"), "Save it as.*UTF-8", id="UTF-32"),
        pytest.param("a: [b\nc: é".encode("utf-16"), "not valid YAML", id="mistake in UTF-16"),
        pytest.param(gzip.compress(b"a: 1"), "uncompressed", id="gzip"),
        pytest.param(bytes(64), "control characters", id="zeros"),
        pytest.param(JSON[:-30], "cut short", id="truncated JSON"),
        pytest.param("apiVersion: v1\nitems: []", "cut short", id="truncated List"),
        pytest.param('{"a": 1 "b": 2}', "line 1, column 9: not valid JSON", id="missing comma"),
        pytest.param('{"a": 1, "a": 2}', "duplicate key 'a'", id="duplicate in JSON"),
        pytest.param('{"a": 1 // one\n "b": 2}', "no comments", id="comment in JSON"),
        pytest.param('// one\n{\n"b": 2}', "JSON has none", id="comment above JSON"),
        pytest.param(f"```yaml\n{YAML}```", "Markdown code fence", id="pasted with its fence"),
        pytest.param('{"a": NaN}', "NaN is not a number", id="NaN"),
        pytest.param('{"a": "\\ud800"}', "surrogate", id="half a character"),
        pytest.param("kind: List\nItems: []", "Did you mean 'items'", id="miscased items"),
        pytest.param("kind: List\nitems: {a: 1}", "items must be a list", id="items mapping"),
        pytest.param("kind: List\nitems: [web]", "item 1: expected", id="item is text"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(read, content, told):
    with pytest.raises(InputError, match=f"cluster.yaml.*{told}"):
        read(content)


def test_a_trailing_comma_in_a_json_file_is_named(read):
    with pytest.raises(InputError, match="trailing comma"):
        read('{"a": 1,}', "cluster.json")


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from([*"{}[]:,-?\"'\n\t #|>%\\é", *FRAGMENTS])).map("".join))
def test_any_text_gives_objects_or_a_message(text):
    with suppress(InputError):
        assert all(isinstance(d.obj, dict) for d in parse_documents(text.encode(), "in"))


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.sampled_from([b"", b"a: ", b'{"', b"\xff\xfe", b'\xff\xfe{\0"\0']), st.binary())
def test_any_bytes_give_objects_or_a_message(opening, rest):
    with suppress(InputError):
        assert all(isinstance(d.obj, dict) for d in parse_documents(opening + rest, "in"))


def test_each_object_knows_its_place(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text(yaml.safe_dump_all([NODE, None, LIST]))
    assert [document.where for document in read_documents([path])] == [
        f"{path}, document 1",
        f"{path}, document 3, item 1",
        f"{path}, document 3, item 2",
    ]


def test_a_folder_is_read_in_order_without_hidden_or_other_files(tmp_path):
    for name in ("b/c.JSON", "a.yml", "..data/a.yml", "._a.yml", "README.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"from": name}))
    assert [d.obj["from"] for d in read_documents([tmp_path])] == ["a.yml", "b/c.JSON"]


def test_an_empty_folder_is_a_mistake(tmp_path):
    with pytest.raises(InputError, match=r"no \.yaml"):
        list(read_documents([tmp_path]))


def test_a_missing_file_suggests_its_neighbour(tmp_path):
    (tmp_path / "cluster.yaml").touch()
    with pytest.raises(InputError, match=r"No such file.*Did you mean 'cluster\.yaml'"):
        list(read_documents([tmp_path / "cluster.yml"]))


@pytest.mark.parametrize(
    "text", [YAML, f"{json.dumps(POD)}\r\n{json.dumps(NODE)}"], ids=["YAML", "JSON"]
)
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dash_is_standard_input(monkeypatch, text, codec):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode(codec))))
    assert list(read_documents(["-"]))[1] == (NODE, "stdin, document 2")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 4 GiB"):
        list(read_documents([path]))


def test_a_stream_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 10_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"#" * 20_000)))
    with pytest.raises(InputError, match="stdin: is larger than the limit"):
        list(read_documents(["-"]))


@pytest.mark.parametrize("text", ['{"a": "b",}', '{"a": "b" # "one\n}', '{"a": b}', "{\"a\": 'b'}"])
def test_yaml_may_open_as_json_does(read, text):
    assert read(text) == [{"a": "b"}]


def test_json_in_a_yaml_file_may_quote_what_yaml_has(read):
    obj = {"a": '\\" # b,}', "c": [True, False, None, -1e-30]}
    assert read(json.dumps(obj) * 2) == [obj, obj]


@pytest.mark.parametrize(("dump", "between"), [(json.dumps, ""), (yaml.safe_dump, "---\n")])
def test_the_logs_in_a_cluster_info_dump_are_passed_over(read, dump, between):
    which = b"logs for container c of pod a/web ====\n"
    log = b"\n==== START " + which + b'---\n{"kind": "Pod"}\n\xff==== END ' + which
    assert read(dump(POD).encode() + log * 2 + (between + dump(NODE)).encode()) == [POD, NODE]


def test_a_kustomization_that_merely_lists_its_folder_is_passed_over(tmp_path):
    (tmp_path / "app.yaml").write_text(YAML)
    (tmp_path / "kustomization.yaml").write_text("resources: [./app.yaml]")
    assert [document.obj for document in read_documents([tmp_path])] == [POD, NODE]


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("kustomization.yaml", "{resources: [app.yaml], namespace: shop}", "kubectl kustomize"),
        ("kustomization.yml", "resources: [app.yaml, ../base]", "kubectl kustomize"),
        ("Kustomization", "resources: []", "kubectl kustomize"),
        ("Chart.yaml", "name: app", "helm template"),
    ],
)
def test_a_folder_that_must_be_rendered_says_how(tmp_path, name, text, command):
    (tmp_path / "app.yaml").write_text(YAML)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{command} {tmp_path}"):
        list(read_documents([tmp_path]))
