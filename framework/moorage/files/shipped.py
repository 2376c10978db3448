"""The manifests of config/deploy, for a moorage that was installed without its repository."""

from pathlib import Path

_PACKAGED = Path(__file__).with_name("deploy")

# The wheel carries a copy; an editable install reads the checkout's.
DEPLOY = _PACKAGED if _PACKAGED.exists() else _PACKAGED.parents[3] / "config/deploy"
