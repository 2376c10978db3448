"""Finds etcd and the Kubernetes programs, and installs them if it has to."""

import asyncio
import fcntl
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

VERSION = "1.34.3"
_PACKAGES = [f"kubernetes-server={VERSION}", f"kubernetes-client={VERSION}", "etcd"]


def binary(name: str) -> str:
    """A program's path, in $KUBEBUILDER_ASSETS if that is set, else in the user's cache."""
    folder = os.environ.get("KUBEBUILDER_ASSETS") or _installed()
    found = shutil.which(name, path=folder)
    if found is None:
        raise FileNotFoundError(
            f"{name} is not in {folder}. Put it there, or unset KUBEBUILDER_ASSETS "
            f"to have Kubernetes {VERSION} installed from conda-forge."
        )
    return found


@cache
def _installed() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moorage"
    prefix = home / f"kubernetes-{VERSION}"
    complete = prefix / ".complete"
    home.mkdir(parents=True, exist_ok=True)
    with (home / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test workers arrive together.
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            # On a thread, because the caller may have an event loop running.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, _install(prefix)).result()
            complete.touch()
    return prefix / "bin"


async def _install(prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise FileNotFoundError(
            "A control plane needs etcd and kube-apiserver. Set KUBEBUILDER_ASSETS to their "
            "folder, or `pip install 'moorage[testing]'` to have them installed."
        ) from None
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], _PACKAGES, virtual_packages=system)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    print(Path(binary("kube-apiserver")).parent)
