import os

import pytest

from acl.runtime.threads import usable_cpus

VERSION_2 = "30 25 0:26 {} /sys/fs/cgroup rw - cgroup2 cgroup2 rw"
VERSION_1 = "31 25 0:27 {} /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct"
CPUSET = "32 25 0:28 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset"


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "mounts", "files", "cpus"),
    [
        ("0::/", VERSION_2.format("/"), {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", VERSION_2.format("/"), {"cpu.max": "50000 100000\n"}, 1),
        ("0::/", VERSION_2.format("/"), {"cpu.max": "max 100000\n"}, 64),
        ("0::/", VERSION_2.format("/"), {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/a/b", VERSION_2.format("/"), {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/a/b", VERSION_2.format("/"), {"a/cpu.max": "800000 100000", "a/b/cpu.max": "400000 100000"}, 4),
        ("0::/a b", VERSION_2.format(r"/a\040b"), {"cpu.max": "200000 100000"}, 2),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/box",
            f"{CPUSET}\n{VERSION_1.format('/box')}",
            version_1("cpu,cpuacct", 200000),
            2,
        ),
        ("2:cpu,cpuacct:/box", VERSION_1.format("/"), version_1("cpu,cpuacct/box", 250000), 2),
        ("2:cpu,cpuacct:/", VERSION_1.format("/"), version_1("cpu,cpuacct", -1), 64),
        ("nonsense", "more nonsense", {"cpu.max": "?"}, 64),
    ],
)
def test_quotas_limit_the_threads(tmp_path, monkeypatch, membership, mounts, files, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership, "proc/self/mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cpus(str(tmp_path)) == cpus


def test_without_any_files_affinity_decides(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(5), raising=False)
    assert usable_cpus(str(tmp_path)) == 5
