from tests.unit.offline.support import moorage


def test_a_missing_kubeconfig_is_named(tmp_path):
    result = moorage("snapshot", "--kubeconfig", tmp_path / "absent")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "absent" in result.stderr
