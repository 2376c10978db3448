import json
from pathlib import Path

from click.testing import CliRunner

from moorage_cli.main import main

EXAMPLES = Path(__file__).parents[1] / "examples"
CONFIG = Path(__file__).parents[3] / "config"


def replay(profile, *files):
    inputs = [f"--filename={file}" for file in files]
    result = CliRunner().invoke(
        main, ["simulate", "--replay", f"--config={profile}", *inputs, "-ojson"]
    )
    return json.loads(result.stdout)


def test_the_guarantee_is_taken_back_at_once_and_the_borrower_goes_on_later():
    stays = replay(EXAMPLES / "profile.yaml", EXAMPLES / "cluster.yaml")["placements"]
    assert [stay["boundAt"] for stay in stays if stay["job"] == "product/retrain"] == [3600]
    ends = [stay["end"] for stay in stays if stay["job"] == "research/sweep"]
    assert sorted(ends) == ["finished"] * 4 + ["preempted"] * 2


def test_in_the_demo_both_teams_start_hours_sooner():
    def starts(profile):
        stays = replay(profile, CONFIG / "examples/shared-gpus/cluster.yaml")["placements"]
        start = {stay["job"]: stay["boundAt"] / 3600 for stay in stays}
        return round(start["product/retrain"] - 1), round(start["vision/pretrain"] - 2)

    assert starts(CONFIG / "examples/shared-gpus/first-come.yaml") == (2, 15)
    assert starts(CONFIG / "profiles/shared-gpus.yaml") == (0, 2)
