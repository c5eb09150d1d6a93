"""Programs from conda-forge, installed into the cache with no conda on the machine."""

import subprocess
import sys

from tests.lab.machine import CACHE, CHECKOUT, Unavailable, cached


def install(name, *specs):
    """The prefix that holds the packages `specs`."""

    def build(prefix):
        # In a child, so that the solver's memory and threads do not outlive the installation.
        command = [sys.executable, "-m", __name__, prefix, *specs]
        done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, umask=0o022)
        if done.returncode:
            reason = done.stderr.strip() or f"exit code {done.returncode}"
            raise Unavailable(f"cannot install {specs[0]} from conda-forge: {reason}")

    return cached(name, build)


async def _install(prefix, *specs):
    import rattler

    gateway = rattler.Gateway(cache_dir=CACHE / "repodata")
    platform = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, gateway=gateway, virtual_packages=platform)
    await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)


if __name__ == "__main__":
    import asyncio

    sys.tracebacklimit = 0
    asyncio.run(_install(*sys.argv[1:]))
