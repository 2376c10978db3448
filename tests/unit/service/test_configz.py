from moorage.service.https.configz import configuration
from tests.unit.config.support import resolve

WRITTEN = """\
clientConnection: {kubeconfig: /secret/kubeconfig, qps: 20, burst: 30}
leaderElection: {leaseDuration: 1m, resourceName: mine}
profiles: [{schedulerName: p, percentageOfNodesToScore: 40}]
extenders:
- urlPrefix: https://user:secret@extender.example/secret
  filterVerb: filter
  tlsConfig: {caFile: /secret/ca.pem}
  managedResources: [{name: example.com/gpu}]
"""


def test_the_config_is_shown_under_its_own_keys_without_secrets():
    shown = configuration(resolve(WRITTEN))
    assert "secret" not in str(shown)
    assert shown["clientConnection"] == {"qps": 20, "burst": 30}
    assert shown["leaderElection"] == {
        "leaderElect": True,
        "resourceNamespace": "kube-system",
        "resourceName": "mine",
        "leaseDuration": "60s",
        "renewDeadline": "10s",
        "retryPeriod": "2s",
    }
    assert shown["extenders"] == [
        {
            "server": "https://extender.example",
            "filterVerb": "filter",
            "prioritizeVerb": "",
            "preemptVerb": "",
            "bindVerb": "",
            "weight": 0,
            "nodeCacheCapable": False,
            "ignorable": False,
            "managedResources": ["example.com/gpu"],
        }
    ]
    [profile] = shown["profiles"]
    assert (profile["schedulerName"], profile["percentageOfNodesToScore"]) == ("p", 40)
    assert profile["plugins"]["score"]["TaintToleration"] == 3
