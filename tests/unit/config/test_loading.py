import json

import pytest
import yaml

from moorage.config import load_config
from moorage.model.errors import InputError
from moorage.plugin.discovery import Registry
from tests.unit.config.support import HEADER, POOL

CONFIG = HEADER + "profiles:\n- schedulerName: mine\n"
AS_JSON = json.dumps(yaml.safe_load(CONFIG))


def config_map(**data):
    return yaml.safe_dump({"apiVersion": "v1", "kind": "ConfigMap", "data": data})


@pytest.fixture
def load(tmp_path):
    def load(text, *files):
        (path := tmp_path / "s.yaml").write_bytes(text.encode())
        return load_config(path, Registry(files))

    return load


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(AS_JSON, id="JSON"),
        pytest.param("\ufeff" + CONFIG.replace("\n", "\r\n"), id="Windows"),
        pytest.param(f"kind: Service\n---\n---\n{CONFIG}", id="among other documents"),
        pytest.param(config_map(config=CONFIG), id="ConfigMap"),
        pytest.param(config_map(config=AS_JSON), id="JSON in a ConfigMap"),
        pytest.param(config_map(config="\ufeff" + CONFIG), id="a mark in a ConfigMap"),
        pytest.param(
            config_map(
                config=CONFIG,
                notes="a: b: see the KubeSchedulerConfiguration",
                app="profiles: [dev]",
            ),
            id="ConfigMap with other keys",
        ),
    ],
)
def test_the_config_is_found(load, text):
    config = load(text)
    assert (config.profiles[0].name, config.warnings) == ("mine", ())


@pytest.mark.parametrize(
    ("version", "extra"), [("v1beta3", ""), ("v1beta2", "metricsBindAddress: ''")]
)
def test_a_beta_version_is_read_with_a_warning(load, version, extra):
    [warning] = load(CONFIG.replace("/v1", f"/{version}") + extra).warnings
    assert version in warning


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("", "It is empty"),
        ("kind: Pod", "Its kinds are: 'Pod'"),
        (f"{CONFIG}---\n{config_map(a=CONFIG)}", "has 2 .*document 1.*ConfigMap key 'a'"),
        (CONFIG.replace("/v1", "/v1beta1"), "apiVersion: must be .*v1beta1"),
        (CONFIG.replace("kind:", "Kind:"), "Kind: unknown field. Did you mean 'kind'"),
        (CONFIG.replace("Configuration", "Config"), "kind: must be KubeSchedulerConfiguration"),
        ("profiles: []", "apiVersion: must be .* but is missing"),
        (config_map(a=CONFIG + "\tb"), "ConfigMap key 'a', line 5.*tabs"),
        (config_map(a=CONFIG + "parallelism: 0"), "ConfigMap key 'a': parallelism"),
    ],
)
def test_a_file_without_one_sound_config_is_refused(load, text, told):
    with pytest.raises(InputError, match=rf"(?s)s\.yaml.*{told}"):
        load(text)


def test_a_files_plugins_are_enabled_only_without_a_config(load, tmp_path):
    (file := tmp_path / "pool.py").write_text(POOL)
    assert load_config(None, Registry([file])).profiles[0].points["filter"][-1] == "Pool"
    config = load(CONFIG, file)
    assert "Pool" not in config.profiles[0].plugins
    assert "no profile enables the plugin 'Pool'" in config.warnings[0]
