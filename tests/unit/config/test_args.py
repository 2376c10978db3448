from dataclasses import dataclass
from typing import Literal, TypedDict

import pytest

from moorage import Args, Plugin, hookimpl
from tests.unit.config.support import profile, refusal, resolve


class Tier(Args):
    name: str
    mode: Literal["Pack", "Spread"] = "Pack"


class Typed(Args):
    max_skew: int = 1
    tiers: tuple[Tier, ...] = ()
    spare: Tier | None = None

    def __post_init__(self):
        if self.max_skew < 1:
            raise ValueError("maxSkew must be at least 1")


@dataclass
class Plain:
    max_skew: int
    kind: str = "gpu"


class Keyed(TypedDict, total=False):
    max_skew: int


def mine(declared, args):
    class Mine(Plugin):
        if declared:
            args: declared

        @hookimpl
        def filter(self): ...

    enabled = "plugins: {filter: {enabled: [{name: Mine}]}}"
    return profile(f"{enabled}, pluginConfig: [{{name: Mine, args: {args}}}]"), Mine


META = "apiVersion: kubescheduler.config.k8s.io/v1, kind: MineArgs"


@pytest.mark.parametrize(
    ("declared", "args", "want"),
    [
        (Typed, "null", Typed()),
        (Typed, "{maxSkew: null}", Typed()),
        (Typed, f"{{{META}, maxSkew: 2, tiers: [{{name: a}}]}}", Typed(2, (Tier("a"),))),
        (Plain, "{maxSkew: 2}", Plain(2)),
        (Plain, "{max_skew: 2, kind: tpu}", Plain(2, "tpu")),
        (Plain, f"{{{META}, maxSkew: 2}}", Plain(2)),
        (Keyed, "{maxSkew: 2}", {"max_skew": 2}),
        (None, f"{{{META}, any: [1]}}", {"any": [1]}),
        (None, "{kind: gpu}", {"kind": "gpu"}),
    ],
)
def test_args_take_the_declared_type(declared, args, want):
    assert resolve(*mine(declared, args)).profiles[0].args["Mine"] == want


@pytest.mark.parametrize(
    ("declared", "args", "field", "told"),
    [
        (Typed, "{maxSkw: 2}", ".maxSkw", "unknown field. Did you mean 'maxSkew'?"),
        (Plain, "{maxSkew: 2, kin: a}", ".kin", "unknown field. Did you mean 'kind'?"),
        (Keyed, "{other: 2}", ".other", "unknown field. The fields here are: max_skew."),
        (Typed, "{spare: {name: a, Mode: Pack}}", ".spare.Mode", "Did you mean 'mode'?"),
        (Typed, "{maxSkew: '2'}", ".maxSkew", 'whole number, not "2". Remove the quotes.'),
        (Typed, "{maxSkew: yes}", ".maxSkew", "whole number, not true."),
        (Typed, "{tiers: [{name: no}]}", ".tiers[0].name", "Put it in quotes"),
        (Typed, "{tiers: [{name: a, mode: pack}]}", ".tiers[0].mode", "Did you mean 'Pack'?"),
        (Plain, "{}", ".max_skew", "is required."),
        (Typed, "{maxSkew: 0}", "", "maxSkew must be at least 1"),
        (Typed, "{kind: OtherArgs}", ".kind", "must be MineArgs"),
        (Typed, "{apiVersion: v1}", ".apiVersion", "must be kubescheduler.config.k8s.io/v1"),
    ],
)
def test_wrong_args_name_the_file_profile_plugin_and_field(declared, args, field, told):
    message = refusal(*mine(declared, args))
    place = f"s.yaml: profiles[0].pluginConfig[0].args{field} (profile 'p', plugin 'Mine'): "
    assert message.startswith(place)
    assert told in message


def test_a_disabled_default_plugins_args_are_still_checked():
    fields = (
        "plugins: {multiPoint: {disabled: [{name: InterPodAffinity}]}}, "
        "pluginConfig: [{name: InterPodAffinity, args: {hardPodAffinityWeight: 101}}]"
    )
    assert "hardPodAffinityWeight" in refusal(profile(fields))


def test_resources_that_an_extender_takes_over_replace_the_ignored_ones():
    config = resolve(
        profile("pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [a.io/old]}}]")
        + "\nextenders: [{managedResources: "
        + "[{name: a.io/gpu, ignoredByScheduler: true}, {name: a.io/counted}]}]"
    )
    assert config.profiles[0].args["NodeResourcesFit"].ignored_resources == ("a.io/gpu",)
