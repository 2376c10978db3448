import json
from pathlib import Path

from click.testing import CliRunner

from moorage_cli.main import main

EXAMPLES = Path(__file__).parents[1] / "examples"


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
