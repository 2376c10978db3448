import pytest

from moorage.config.resolved import ClientConfig, LeaseConfig, TlsConfig
from tests.unit.config.support import refusal, resolve

URL = "urlPrefix: 'https://127.0.0.1:1'"


def managing(*names):
    return f"{{managedResources: [{', '.join(f'{{name: {name}}}' for name in names)}]}}"


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("parallelism: 0", "parallelism: should be an integer value greater than zero"),
        ("parallelism: 3000000000", "parallelism: must be at most 2147483647"),
        ("percentageOfNodesToScore: -1", "percentageOfNodesToScore: -1 is not in valid range"),
        ("podInitialBackoffSeconds: 0", "podInitialBackoffSeconds: must be greater than 0"),
        ("podInitialBackoffSeconds: 11", "podMaxBackoffSeconds: must be greater than or equal"),
        ("clientConnection: {burst: -1}", "clientConnection.burst: must be non-negative"),
        ("clientConnection: {QPS: 5}", "clientConnection.QPS: unknown field. Did you mean 'qps'?"),
        ("healthzBindAddress: ''", "healthzBindAddress: unknown field"),
        ("leaderElection: {resourceLock: endpoints}", 'leaderElection.resourceLock: must be "lea'),
        ("leaderElection: {leaseDuration: 10s}", "leaderElection.leaseDuration: must be greater"),
        ("leaderElection: {retryPeriod: 9s}", "leaderElection.renewDeadline: must be greater"),
        ("leaderElection: {retryPeriod: -1s}", "leaderElection.retryPeriod: must be greater"),
        ("leaderElection: {leaseDuration: 15}", "leaderElection.leaseDuration: '15' is not a dur"),
        ("leaderElection: {resourceName: A B}", "leaderElection.resourceName: 'A B' must be"),
        ("profiles: {schedulerName: a}", "profiles: must be a list"),
        ("profiles: [{schedulerName: a}, {}]", "profiles[1].schedulerName: is required"),
        ("profiles: [{schedulerName: ''}]", "profiles[0].schedulerName: is required"),
        ("profiles: [{schedulerName: a}, {schedulerName: a}]", "profiles[1].schedulerName (pro"),
        (f"extenders: [{{{URL}, prioritizeVerb: p}}]", "extenders[0].weight: must be positive"),
        (f"extenders: [{{{URL}, bindVerb: b}}, {{{URL}, bindVerb: b}}]", "extenders: only one"),
        ("extenders: [{urlPrefix: 'host:80', filterVerb: f}]", "extenders[0].urlPrefix: 'host:80'"),
        ("extenders: [{httpTimeout: 30}]", "extenders[0].httpTimeout: '30' is not a duration"),
        ("extenders: [{tlsConfig: {caData: '--'}}]", "extenders[0].tlsConfig.caData: must be PEM"),
        ("extenders: [{tlsConfig: {caFile: a, insecure: true}}]", "extenders[0].tlsConfig.insec"),
        (f"extenders: [{managing('cpu')}]", "extenders[0].managedResources[0].name: 'cpu' is not"),
        (f"extenders: [{managing('kubernetes.io/a')}]", "extenders[0].managedResources[0].name"),
        (f"extenders: [{managing('a.io/b')}, {managing('a.io/b')}]", "extenders[1].managedResou"),
    ],
)
def test_each_rule_names_its_field(body, told):
    assert refusal(body).startswith(f"s.yaml: {told}")


def test_all_problems_are_told_at_once():
    told = refusal(
        "paralelism: 4\n"
        "podMaxBackoffSeconds: soon\n"
        "percentageOfNodesToScore: 200\n"
        "profiles:\n"
        "- plugins: {score: {enabled: [{name: Nope, wieght: 2}]}}\n"
        "  pluginConfig: [{name: InterPodAffinity, args: {hardPodAffinityWeight: 101}}]\n"
    )
    assert told.startswith("s.yaml: 6 problems:\n")
    for word in ("paralelism", "soon", "200", "Nope", "wieght", "hardPodAffinityWeight"):
        assert word in told


@pytest.mark.parametrize(
    ("body", "want"),
    [
        ("", LeaseConfig(resource_name="kube-scheduler")),
        ("profiles: [{schedulerName: a}, {schedulerName: b}]", LeaseConfig(resource_name="a")),
        ("profiles: [{schedulerName: GPU_Pack}]", LeaseConfig(resource_name="gpu-pack")),
        (
            "leaderElection: {resourceName: x, resourceNamespace: z, leaseDuration: 1m}",
            LeaseConfig(resource_namespace="z", resource_name="x", lease_duration=60),
        ),
        (
            "leaderElection: {leaderElect: false, resourceLock: endpoints}",
            LeaseConfig(leader_elect=False, resource_name="kube-scheduler"),
        ),
    ],
)
def test_lease(body, want):
    assert resolve(body).lease == want


@pytest.mark.parametrize(
    ("fields", "want"),
    [
        ("kubeconfig: /nowhere, burst: 5", ClientConfig("/nowhere", 0, 0)),
        ("qps: -1", ClientConfig("", 0, 0)),
        ("qps: 20", ClientConfig("", 20, 100)),
        ("qps: 0.5, burst: 2", ClientConfig("", 0.5, 2)),
    ],
)
def test_there_is_no_rate_limit_without_qps(fields, want):
    assert resolve(f"clientConnection: {{{fields}}}").client == want


@pytest.mark.parametrize(
    ("fields", "want"),
    [
        ("", TlsConfig(verify=True)),
        ("enableHTTPS: true", TlsConfig(verify=False)),
        ("enableHTTPS: true, tlsConfig: {caFile: /nowhere}", TlsConfig(ca="/nowhere")),
        ("tlsConfig: {caFile: /nowhere, caData: UEVN}", TlsConfig(ca=b"PEM")),
    ],
)
def test_an_extenders_tls(fields, want):
    config = resolve(f"extenders: [{{{URL}, {fields}}}]")
    assert config.extenders[0].tls == want
    assert any("not verified" in warning for warning in config.warnings) == (not want.verify)
