import pytest

from moorage import Taint, Toleration


@pytest.mark.parametrize(
    ("operator", "bound", "value", "tolerated"),
    [
        ("Gt", "900", "950", True),
        ("Gt", "900", "900", False),
        ("Gt", "900", "1000", True),
        ("Lt", "900", "950", False),
        ("Lt", "0", "-1", True),
        ("Gt", "900", "0950", False),
        ("Gt", "0900", "950", False),
        ("Gt", "900", "+950", False),
        ("Gt", "900", "950\n", False),
        ("Gt", "900", "", False),
        ("Gt", "900", str(2**63 - 1), True),
        ("Gt", "900", str(2**63), False),
        ("", "a", "a", True),
        ("Equal", "a", "b", False),
        ("Exists", "", "b", True),
        ("SemverGt", "1.0.0", "1.0.0", False),
    ],
)
def test_operators(operator, bound, value, tolerated):
    toleration = Toleration("sla", operator, bound, "")
    assert toleration.tolerates(Taint("sla", value, "NoSchedule")) is tolerated
    assert not toleration.tolerates(Taint("other", value, "NoSchedule"))
