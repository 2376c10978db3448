import os

import pytest

from moorage.kube.proxies import proxy_for

PROXY = "http://proxy.test:3128"


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("api.corp", "", False),
        ("api.corp", "*", True),
        ("api.corp", "other, CORP", True),
        ("api.corp", "*.corp", True),
        ("api.corp", ".corp", True),
        ("corp", ".corp", False),
        ("corp", "*.corp", False),
        ("apicorp", "corp", False),
        ("api.corp", "corp:443", True),
        ("api.corp:6443", "corp:443", False),
        ("10.96.0.1", "10.96.0.0/12", True),
        ("10.96.0.1", "10.96.0.1:443", True),
        ("10.96.0.1", "10.0.0.0/16,*", True),
        ("10.96.0.1", "10.0.0.0/16", False),
        ("[fd00::1]:6443", "[fd00::1]:6443", True),
        ("[fd00::1]", "fd00::/8", True),
        ("localhost", "", True),
        ("127.0.0.2", "", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(f"https://{host}", None) == ("" if direct else PROXY)
    assert proxy_for(f"https://{host}", "http://named.test") == "http://named.test"


def test_only_the_variable_of_the_servers_scheme_counts(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://all.test")
    monkeypatch.setenv("http_proxy", "lower.test")
    monkeypatch.setenv("HTTP_PROXY", "proxy.test:3128")
    assert [proxy_for(f"{s}://api.corp", None) for s in ("https", "http")] == ["", PROXY]
    with pytest.raises(ValueError, match="must start with"):
        proxy_for("https://api.corp", "ftp://proxy.test")
