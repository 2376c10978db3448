import pytest

from examples.driver_version import HAS, MALFORMED, NEEDS, TOO_OLD, DriverVersion
from moorage.testing import Harness, check_plugin, make_node, make_pod


@pytest.mark.parametrize(
    ("needs", "has", "want"),
    [
        pytest.param({NEEDS: "550.9"}, {HAS: "550.54"}, None, id="newer fits, by number"),
        pytest.param({NEEDS: "550.0"}, {HAS: "550"}, None, id="equal fits"),
        pytest.param({NEEDS: "550"}, {HAS: "535.1"}, TOO_OLD, id="older is refused"),
        pytest.param({NEEDS: "550"}, {}, TOO_OLD, id="no driver is refused"),
        pytest.param({NEEDS: "550"}, {HAS: "beta"}, TOO_OLD, id="unreadable driver is refused"),
        pytest.param({NEEDS: "new"}, {HAS: "550"}, MALFORMED, id="unreadable need says so"),
        pytest.param({}, {}, None, id="other pods go anywhere"),
    ],
)
def test_filter(needs, has, want):
    harness = Harness(DriverVersion, nodes=[make_node("n1", labels=has)])
    assert harness.verdicts(make_pod(annotations=needs)) == {"n1": want}


def test_conformance():
    check_plugin(DriverVersion)
