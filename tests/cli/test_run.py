import subprocess
import sys

AS_ON_WINDOWS = """\
import sys
from importlib import reload

import moorage.service.process
from moorage_cli.main import main

platform, sys.platform, sys.modules["uvloop"] = sys.platform, "win32", None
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
