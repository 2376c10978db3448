import pytest

from moorage import Plugin, hookimpl
from moorage.config import load_config
from moorage.plugin.discovery import Registry
from tests.unit.config.support import profile, refusal, resolve


class A(Plugin):
    @hookimpl
    def filter(self): ...

    @hookimpl
    def score(self): ...


class B(A): ...


class C(A): ...


class Oldest(Plugin):
    @hookimpl
    def queue_sort(self): ...


class Newest(Oldest): ...


def plugins(sets):
    return resolve(profile(f"plugins: {{{sets}}}"), A, B, C, Oldest).profiles[0]


def test_the_default_profile_is_kube_schedulers():
    [default] = load_config(None, Registry()).profiles
    assert (default.name, len(default.plugins)) == ("moorage", 19)
    assert " ".join(default.points["filter"]) == (
        "NodeUnschedulable NodeName TaintToleration NodeAffinity NodePorts NodeResourcesFit "
        "VolumeRestrictions NodeVolumeLimits VolumeBinding VolumeZone PodTopologySpread "
        "InterPodAffinity DynamicResources"
    )
    assert {name: weight for name, weight in default.weights.items() if weight != 1} == {
        "TaintToleration": 3,
        "NodeAffinity": 2,
        "PodTopologySpread": 2,
        "InterPodAffinity": 2,
    }


@pytest.mark.parametrize(
    ("at_filter", "want"),
    [
        pytest.param("{}", "AB", id="multiPoint order"),
        pytest.param("{enabled: [{name: C}]}", "ABC", id="a new one goes last"),
        pytest.param("{enabled: [{name: C}, {name: B}]}", "BAC", id="an override goes first"),
        pytest.param("{disabled: [{name: A}]}", "B", id="disabled"),
        pytest.param("{disabled: [{name: A}], enabled: [{name: A}]}", "BA", id="moved to the end"),
        pytest.param("{disabled: [{name: '*'}], enabled: [{name: C}, {name: A}]}", "CA", id="star"),
    ],
)
def test_order_at_a_point(at_filter, want):
    only = "{name: PrioritySort}, {name: A}, {name: B}, {name: DefaultBinder}"
    merged = plugins(
        f"multiPoint: {{disabled: [{{name: '*'}}], enabled: [{only}]}}, filter: {at_filter}"
    )
    assert "".join(merged.points["filter"]) == want


def test_a_default_named_again_keeps_its_place_and_loses_its_weight():
    merged = plugins("multiPoint: {enabled: [{name: A, weight: 7}, {name: TaintToleration}]}")
    weights = list(merged.weights.items())
    assert (weights[0], weights[-1]) == (("TaintToleration", 1), ("A", 7))


def test_a_default_disabled_and_enabled_moves_to_the_end():
    merged = plugins("multiPoint: {disabled: [{name: NodeName}], enabled: [{name: NodeName}]}")
    assert merged.points["filter"][-1] == "NodeName"


def test_a_weight_at_score_beats_the_one_at_multipoint():
    sets = "multiPoint: {enabled: [{name: A, weight: 7}]}, score: {enabled: [{name: A, weight: 4}]}"
    assert plugins(sets).weights["A"] == 4


@pytest.mark.parametrize("point", ["multiPoint", "queueSort"])
def test_priority_sort_yields_to_another_sorter(point):
    assert plugins(f"{point}: {{enabled: [{{name: Oldest}}]}}").points["queueSort"] == ("Oldest",)


def sorting(name, sorter, args="{}"):
    return (
        f"{{schedulerName: {name}, plugins: {{multiPoint: {{enabled: [{{name: {sorter}}}]}}}}, "
        f"pluginConfig: [{{name: {sorter}, args: {args}}}]}}"
    )


def test_one_sorter_serves_all_profiles():
    config = resolve(f"profiles: [{{schedulerName: a}}, {sorting('b', 'Oldest')}]", Oldest)
    assert [p.points["queueSort"] for p in config.profiles] == [(), ("Oldest",)]


def test_profiles_cannot_disagree_on_a_sorters_args():
    first = sorting("a", "Oldest")
    told = refusal(f"profiles: [{first}, {sorting('b', 'Oldest', '{x: 1}')}]", Oldest)
    assert "must have the same args" in told


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ("plugins: {filter: {enabled: [{name: NodePort}]}}", "exist. Did you mean 'NodePorts'?"),
        ("plugins: {bind: {enabled: [{name: NodeName}]}}", "'NodeName' does not extend bind"),
        ("plugins: {filter: {enabled: [{name: NodeName}, {name: NodeName}]}}", "already regis"),
        ("plugins: {multiPoint: {enabled: [{name: NodeName}, {name: NodeName}]}}", "already regis"),
        ("plugins: {filter: {enabled: [{name: EBSLimits}]}}", "removed from Kubernetes. Use Node"),
        ("plugins: {filter: {enabled: [NodeName]}}", 'Write `name: "NodeName"`'),
        ("plugins: {filter: {enabled: [{weight: 1}]}}", "enabled[0].name (profile 'p'): is req"),
        ("plugins: {queueSort: {disabled: [{name: '*'}]}}", "needs a queueSort plugin"),
        ("plugins: {multiPoint: {disabled: [{name: DefaultBinder}]}}", "needs a bind plugin"),
        ("plugins: {score: {enabled: [{name: NodeAffinity, weight: -1}]}}", "not be negative"),
        ("plugins: {prefilter: {}}", "Did you mean 'preFilter'?"),
        ("pluginConfig: [{name: NodeAffinity}, {name: NodeAffinity}]", "duplicate config"),
        ("pluginConfig: [{name: GCEPDLimits}]", "removed from Kubernetes"),
        ("plugins: {multiPoint: {enabled: [{name: GangScheduling}]}}", "Coscheduling, of the"),
        ("plugins: {multiPoint: {enabled: [{name: PodGroupPodsCount}]}}", "pending. Remove it."),
        ("percentageOfNodesToScore: 101", "not in valid range [0-100]"),
    ],
)
def test_a_faulty_profile_gets_one_message(fields, told):
    message = refusal(profile(fields))
    assert message.startswith("s.yaml: profiles[0].")
    assert told in message


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ("plugins: {score: {disabled: [{name: ImageLocalty}]}}", "Did you mean 'ImageLocality'?"),
        ("pluginConfig: [{name: NodeResourceFit}]", "Did you mean 'NodeResourcesFit'?"),
        ("pluginConfig: [{name: A}]", "has args but is not enabled"),
        ("plugins: {placementScore: {enabled: [{name: PodGroupPodsCount}]}}", "has no effect"),
        ("plugins: {podGroupPostFilter: {disabled: [{name: '*'}]}}", "the plugins at postFilter"),
    ],
)
def test_what_kube_scheduler_ignores_gets_a_warning(fields, told):
    [warning] = resolve(profile(fields), A).warnings
    assert told in warning


def test_a_newer_config_may_disable_what_moorage_lacks_and_list_empty_points():
    plugins = "multiPoint: {disabled: [{name: GangScheduling}]}, placementGenerate: {}"
    assert not resolve(profile(f"plugins: {{{plugins}}}")).warnings


def test_a_lone_unnamed_profile_is_the_default_scheduler_and_is_warned_about():
    config = resolve("")
    assert config.profiles[0].name == "default-scheduler"
    assert "If kube-scheduler runs too" in config.warnings[0]


def test_a_profiles_percentage_beats_the_global_one_even_at_zero():
    config = resolve(
        "percentageOfNodesToScore: 30\n"
        "profiles: [{schedulerName: a}, {schedulerName: b, percentageOfNodesToScore: 0}]"
    )
    assert [p.percentage_of_nodes_to_score for p in config.profiles] == [30, 0]
