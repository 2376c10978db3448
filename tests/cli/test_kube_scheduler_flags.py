import re
import signal
import subprocess

import pytest
from click.testing import CliRunner

from moorage.config.resolved import ClientConfig
from moorage.service import process
from moorage.testing.binaries import binary
from moorage_cli import run
from moorage_cli.main import main

HEADER = "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}"


@pytest.fixture
def start(monkeypatch):
    """Runs the command up to where it would connect. `started` is what it would run with."""
    started = []
    monkeypatch.setattr(process, "run", lambda *settings: started.append(settings) or 0)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(run, "configure_logging", lambda **how: started.append(how))

    def start(*args):
        started.clear()
        result = CliRunner().invoke(main, ["run", *args], catch_exceptions=False)
        result.started = list(started)
        return result

    return start


def test_each_flag_of_the_real_binary_has_an_effect_a_warning_or_a_refusal(start, caplog, tmp_path):
    usage = subprocess.check_output([binary("kube-scheduler"), "--help"], text=True)
    flags = dict(re.findall(r"^ {2}(?:-\w, | {4})--([\w-]+) ?(\S*)", usage, re.M))
    assert len(flags) >= 60
    (file := tmp_path / "file").write_text(HEADER)
    by_type = {"": "false", "duration": "3s", "string": file, "strings": "a,b", "ip": "127.0.0.1"}
    by_name = {
        "leader-elect-lease-duration": "1m",
        "leader-elect-resource-name": "other",
        "leader-elect-resource-namespace": "other",
        "logging-format": "json",
        "tls-min-version": "VersionTLS13",
        "version": "v1.2.3",
    }
    usual, refused = start().started, []
    assert start("--leader-elect-resource-lock=leases").started == usual
    for name in flags.keys() - {"help", "leader-elect-resource-lock"}:
        caplog.clear()
        result = start(f"--{name}={by_name.get(name, by_type.get(flags[name], 7))}")
        if result.exit_code:
            assert (result.exit_code, f"--{name} is not supported" in result.output) == (2, True)
            refused.append(name)
        elif result.started == usual:
            assert f"--{name} is ignored" in caplog.text
        if not flags[name]:
            assert start(f"--{name}", "--secure-port", "0").exit_code == 0
    assert sorted(refused) == ["master", "tls-sni-cert-key", "write-config-to"]


def test_the_lease_flags_override_the_config_and_are_checked_together(start):
    flags = ["--leader_elect_lease_duration=2m17s", "--leader-elect-renew-deadline", "107s"]
    lease = start(*flags, "--leader-elect-retry-period=26s").started[-1][0].lease
    assert (lease.lease_duration, lease.renew_deadline, lease.retry_period) == (137, 107, 26)

    for flag, told in {
        "--leader-elect-lease-duration=5s": "must be greater than renewDeadline (10s)",
        "--leader-elect-retry-period=0s": "must be greater than zero",
        "--leader-elect-retry-period=2": "write it with a unit",
        "--leader-elect-resource-lock=endpoints": "leases",
    }.items():
        result = start(flag)
        assert (result.exit_code, told in result.output) == (2, True)


def test_the_rate_flags_yield_to_a_config(start, caplog, tmp_path):
    flags = "--kube-api-qps=20.5", "--kube-api-burst=30"
    assert start(*flags).started[-1][0].client == ClientConfig(qps=20.5, burst=30)
    (config := tmp_path / "config.yaml").write_text(HEADER)
    assert start(*flags, f"--config={config}").started[-1][0].client == ClientConfig()
    assert "--kube-api-qps and --kube-api-burst are ignored" in caplog.text


def test_version_starts_nothing_and_help_stays_short(start):
    result = start("--version")
    assert (result.output.split()[:2], len(result.started)) == (["moorage,", "version"], 1)
    assert "--feature-gates" not in start("--help").output
