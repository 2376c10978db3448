import pytest

from moorage.files import parse_documents
from moorage.model.errors import InputError


def read(text):
    return [document.obj for document in parse_documents(text.encode(), "in.yaml")]


@pytest.mark.parametrize(
    ("written", "want"),
    [
        *[(word, True) for word in ("y", "Y", "yes", "On", "TRUE")],
        *[(word, False) for word in ("n", "No", "off", "false")],
        *[(word, None) for word in ("", "~", "null", "NULL")],
        ("yEs", "yEs"),
        ('"yes"', "yes"),
        ("!!str 010", "010"),
        ("010", 8),
        ("089", 89),
        ("0x1F", 31),
        ("0o17", 15),
        ("-0b11", -3),
        ("1_000", 1000),
        ("1e3", 1000),
        ("1.10", 1.1),
        ("2.0", 2),
        (".5", 0.5),
        ("1e999", "1e999"),
        ("100m", "100m"),
        ("1.2.3", "1.2.3"),
        ("12:30:45", "12:30:45"),
        ("2024-01-02", "2024-01-02"),
        ("2024-01-02T03:04:05Z", "2024-01-02T03:04:05Z"),
        ("=", "="),
        ("!!binary aGk=", "hi"),
        ("!!python/object/apply:os.getcwd []", []),
    ],
)
def test_scalars_mean_what_they_mean_to_kubectl(written, want):
    [obj] = read(f"value: {written}")
    assert (obj["value"], type(obj["value"])) == (want, type(want))


def test_keys_become_text():
    assert read("{on: a, 010: b, 1.5: c}") == [{"true": "a", "8": "b", "1.5": "c"}]


def test_each_alias_is_a_copy_of_its_own():
    [obj] = read("a: &shared {x: [1]}\nb: *shared")
    obj["a"]["x"].append(2)
    assert obj["b"] == {"x": [1]}


@pytest.mark.parametrize(
    ("mapping", "want"),
    [
        pytest.param("{<<: *a, x: 0}", {"x": 0}, id="a later key overrides a merge"),
        pytest.param("{x: 0, <<: *a}", {"x": 1}, id="a later merge overrides a key"),
        pytest.param("{<<: [*a, *b]}", {"x": 1, "z": 2}, id="the first of a list wins"),
        pytest.param('{"<<": *a}', {"<<": {"x": 1}}, id="a quoted key does not merge"),
    ],
)
def test_merges(mapping, want):
    assert read(f"a: &a {{x: 1}}\nb: &b {{x: 2, z: 2}}\nc: {mapping}")[0]["c"] == want


def test_a_key_repeated_with_the_same_value_is_harmless():
    assert read("app: web\napp: web") == [{"app": "web"}]


@pytest.mark.parametrize(
    ("text", "told"),
    [
        pytest.param("kind: Pod\nkind: Node", "line 2: duplicate key 'kind'", id="missing ---"),
        pytest.param("a:\n\tb: 1", "line 2.*not tabs", id="tab"),
        pytest.param("a:\n\xa0\xa0b: 1", "line 2.*no-break space", id="pasted indentation"),
        pytest.param("a: {{ .Values.a }}", "line 1.*render it first", id="template"),
        pytest.param("a:\n- name: *\n", "quote a star", id="bare star"),
        pytest.param("a: 1\nb: \x1a", "line 2: control.*0x1a", id="control character"),
        pytest.param("a: .inf", "not a number", id="infinity"),
        pytest.param("a: &a [*a]", "alias \\*a", id="alias inside its anchor"),
        pytest.param("a: &a 1\n---\nb: *a", "line 3.*alias \\*a", id="alias across documents"),
        pytest.param("<<: 1", "merges only a mapping", id="merge of a scalar"),
        pytest.param("just words", "expected a Kubernetes object", id="prose"),
    ],
)
def test_a_mistake_is_named(text, told):
    with pytest.raises(InputError, match=f"^in.yaml.*{told}"):
        read(text)


def test_an_alias_bomb_is_refused():
    lines = ["a0: &a0 lol", *(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]" for n in range(30))]
    with pytest.raises(InputError, match="aliases expand past the limit"):
        read("\n".join(lines))


def test_a_template_shared_by_many_objects_is_not_a_bomb():
    pods = "".join(f"- {{kind: Pod, metadata: {{name: p{n}}}, spec: *s}}\n" for n in range(10_000))
    assert len(read(f"kind: List\nmetadata: &s {{image: {'x' * 1500}}}\nitems:\n{pods}")) == 10_000


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("a: " + "[" * 100_000, id="YAML"),
        pytest.param('{"a":' * 300 + "1" + "}" * 300, id="JSON"),
        pytest.param('{"a":' * 100_000, id="JSON past the stack"),
        pytest.param(f"a: &a {'[' * 150}{']' * 150}\nb: {'[' * 150}*a{']' * 150}", id="aliases"),
    ],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(InputError, match="deeper than the limit of 200"):
        read(text)


@pytest.mark.parametrize("opening", ['{"a": ', "{a: "], ids=["JSON", "YAML"])
def test_the_limit_on_nesting_is_exact(opening):
    assert len(read(opening + "[" * 199 + "]" * 199 + "}")) == 1
    with pytest.raises(InputError, match="deeper than the limit of 200"):
        read(opening + "[" * 200 + "]" * 200 + "}")


def test_brackets_in_text_are_not_nesting():
    assert read('{"a": "%s"}' % ("[" * 500)) == [{"a": "[" * 500}]
