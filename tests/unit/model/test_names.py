import pytest

from moorage import is_dns_label, is_extended_resource, is_qualified_name
from moorage.model.names import is_dns_subdomain

RULES = {
    "label": is_dns_label,
    "subdomain": is_dns_subdomain,
    "qualified": is_qualified_name,
    "extended": is_extended_resource,
}


@pytest.mark.parametrize(
    ("name", "passes"),
    [
        ("web-0", "label subdomain qualified"),
        ("a.b", "subdomain qualified"),
        ("a" * 64, "subdomain"),
        ("a" * 254, ""),
        ("Web_0", "qualified"),
        ("web-", ""),
        ("web\n", ""),
        ("", ""),
        ("example.com/GPU", "qualified extended"),
        ("kubernetes.io/batteries", "qualified"),
        ("requests.example.com/gpu", "qualified"),
        ("Example.com/gpu", ""),
        ("/gpu", ""),
        ("a/b/c", ""),
    ],
)
def test_each_rule_takes_its_own_names(name, passes):
    assert [rule for rule, check in RULES.items() if check(name)] == passes.split()
