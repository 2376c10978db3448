import subprocess
import sys

import pytest

AS_ON_WINDOWS = """\
import sys
from importlib import reload

import moorage.service.process
from moorage_cli.main import main

platform, sys.platform, sys.modules["uvloop"] = sys.platform, "win32", None
reload(moorage.event_loop)
reload(moorage.service.process)
sys.platform = platform
main()
"""


def test_run_starts_where_uvloop_is_not_installed(tmp_path):
    kubeconfig = tmp_path / "absent"
    command = [sys.executable, "-c", AS_ON_WINDOWS, "run", "--kubeconfig", kubeconfig]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    # It gets as far as connecting, which happens on the event loop.
    assert done.returncode == 2
    assert str(kubeconfig) in done.stderr


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--shadow=default-scheduler"], "Add --dry-run"),
        (["--dry-run", "--shadow="], "'' is not a schedulerName"),
        (["--shadow", "--dry-run"], "'--dry-run' is not a schedulerName"),
    ],
)
def test_a_shadow_is_never_taken_for_a_real_run(tmp_path, flags, why):
    command = [sys.executable, "-c", "from moorage_cli.main import main; main()", "run", *flags]
    command.append(f"--kubeconfig={tmp_path / 'absent'}")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, why in done.stderr) == (2, True)
