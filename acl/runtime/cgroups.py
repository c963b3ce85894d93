"""The CPU quota that a container or a service manager has put on this process."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator


def cpu_quota(root: str = "/") -> float | None:
    """How many CPUs' worth of time the process may use, under the tightest of its cgroups and their ancestors."""
    quotas = []
    with contextlib.suppress(OSError, ValueError, IndexError):  # A sandbox may hide any of these files.
        for folder, is_version_2 in _cpu_cgroups(root):
            with contextlib.suppress(OSError, ValueError):  # No limit is a missing file, "max" or -1.
                names = ["cpu.max"] if is_version_2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
                quota, period = map(int, " ".join(_read(folder, name) for name in names).split())
                if quota > 0 and period > 0:
                    quotas.append(quota / period)
    return min(quotas, default=None)


def _cpu_cgroups(root: str) -> Iterator[tuple[str, bool]]:
    """The folder of each cgroup that can limit this process, and whether it is of version 2."""
    memberships = [line.split(":", 2) for line in _read(root, "proc/self/cgroup").splitlines()]
    for line in _read(root, "proc/self/mountinfo").splitlines():
        mount, _, source = (part.split(" ") for part in line.partition(" - "))
        is_version_2 = source[0] == "cgroup2"
        if not is_version_2 and (source[0] != "cgroup" or "cpu" not in source[2].split(",")):
            continue
        mounted, mount_point = map(_unescaped, mount[3:5])
        for _id, controllers, path in memberships:
            if ("" if is_version_2 else "cpu") in controllers.split(","):
                # A container mounts only its own subtree, whose top is then the first folder to look in.
                steps = os.path.relpath(path, mounted).split("/")
                for depth in range(1 if steps[0] in (".", "..") else len(steps) + 1):
                    yield os.path.join(root, mount_point.lstrip("/"), *steps[:depth]), is_version_2


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field) if "\\" in field else field


def _read(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), "rb", buffering=0) as file:
        return os.fsdecode(file.read())
