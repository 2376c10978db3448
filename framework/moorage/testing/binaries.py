"""Finds etcd and the Kubernetes programs, and installs them if it has to."""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

VERSION = "1.34.3"


def binary(name: str) -> str:
    """A program's path, in $KUBEBUILDER_ASSETS if that is set, else in the user's cache."""
    folder = os.environ.get("KUBEBUILDER_ASSETS") or _installed(VERSION)
    found = shutil.which(name, path=folder)
    if found is None:
        raise FileNotFoundError(
            f"{name} is not in {folder}. Put it there, or unset KUBEBUILDER_ASSETS "
            f"to have Kubernetes {VERSION} installed from conda-forge."
        )
    return found


@cache
def _installed(version: str) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moorage"
    prefix = home / f"kubernetes-{version}"
    complete = prefix / ".complete"
    home.mkdir(parents=True, exist_ok=True)
    with (home / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test workers arrive together.
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            # On a thread, because the caller may have an event loop running.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(asyncio.run, _install(version, prefix)).result()
            complete.touch()
    return prefix / "bin"


async def _install(version: str, prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise FileNotFoundError(
            "A control plane needs etcd and kube-apiserver. Set KUBEBUILDER_ASSETS to their "
            "folder, or `pip install 'moorage[testing]'` to have them installed."
        ) from None
    system = rattler.VirtualPackage.detect()
    packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"]
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    # With a version as its argument, it installs that one, for $KUBEBUILDER_ASSETS.
    print(_installed(sys.argv[1]) if sys.argv[1:] else Path(binary("kube-apiserver")).parent)
