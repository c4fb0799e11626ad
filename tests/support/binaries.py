"""Real Kubernetes binaries, installed once from conda-forge."""

import asyncio
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rattler

VERSION = "1.34.3"


class UnavailableError(Exception):
    pass


def kubernetes(version=VERSION):
    """The folder with etcd, kube-apiserver, kube-scheduler, kube-controller-manager and kubectl."""
    if version == VERSION and (assets := os.environ.get("KUBEBUILDER_ASSETS")):
        return Path(assets)
    client = [f"kubernetes-client={version}"] if version == VERSION else []
    return install(f"kubernetes-{version}", f"kubernetes-server={version}", "etcd", *client)


def install(name, *packages):
    """The `bin` folder of a cached environment with these packages."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubesched"
    cache.mkdir(parents=True, exist_ok=True)
    prefix = cache / name
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            with ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
                thread.submit(asyncio.run, _install(prefix, packages)).result()
            (prefix / ".complete").touch()
    return prefix / "bin"


async def _install(prefix, packages):
    try:
        records = await rattler.solve(
            ["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:
        raise UnavailableError(f"cannot install {', '.join(packages)} from conda-forge: {error}") from error
