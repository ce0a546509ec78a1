"""Threads, children of fork, and the CPU quota of a container."""

import pytest

from support.host import ENDURES, PLAIN, THREADS, host
from support.small_models import SMALL_MODELS, save_small_model


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_threads_do_not_race(tmp_path, name):
    model = save_small_model(name, tmp_path)
    counts = host(
        THREADS,
        "threads",
        model,
        tmp_path / "m.sard",
        30 if ENDURES else 6,
        threads=3,
        grow_caches=1,
    )
    assert counts["cancelled"] > 0 or name != "attention"  # A very short run is never asked.


def test_a_child_forked_from_a_busy_parent_runs_and_frees(tmp_path):
    count = 600 if ENDURES else 60
    model = save_small_model("convolutions", tmp_path)
    assert host(PLAIN, "fork", model, count, threads=3) == {"children": count}


def mount(root, point, kind, options):
    return f"30 25 0:26 {root} {point} rw,nosuid shared:4 - {kind} {kind} rw,{options}\n"


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


TOP = "/sys/fs/cgroup"
UNIFIED = mount("/", TOP, "cgroup2", "nsdelegate")
CPUSET = mount("/docker/1f", f"{TOP}/cpuset", "cgroup", "cpuset")
DOCKER = CPUSET + mount("/docker/1f", f"{TOP}/cpu,cpuacct", "cgroup", "cpu,cpuacct")
LONG = "/kubepods.slice/" + "x" * 240

# /proc/self/cgroup, the mounts, the cgroups' files, and the threads that they allow of 16.
MACHINES = {
    "no cgroups": ("", "", {}, 16),
    "2, no quota": ("0::/\n", UNIFIED, {f"{TOP}/cpu.max": "max 100000\n"}, 16),
    "2, a fraction rounds up": ("0::/\n", UNIFIED, {f"{TOP}/cpu.max": "150000 100000\n"}, 2),
    "2, more than there is": ("0::/\n", UNIFIED, {f"{TOP}/cpu.max": "6400000 100000\n"}, 16),
    "2, the pod's is less": (
        "0::/pod/box\n",
        UNIFIED,
        {f"{TOP}/pod/cpu.max": "30000 10000\n", f"{TOP}/pod/box/cpu.max": "800000 100000\n"},
        3,
    ),
    "2, a neighbour's": ("0::/pod2\n", UNIFIED, {f"{TOP}/pod/cpu.max": "1000 100000\n"}, 16),
    "2, nested in a part of the host's": (
        "0::/box/job\n",
        mount("/box", TOP, "cgroup2", "nsdelegate"),
        {f"{TOP}/cpu.max": "800000 100000\n", f"{TOP}/job/cpu.max": "400000 100000\n"},
        4,
    ),
    "2, mounted elsewhere": (
        "0::/a:b\n",
        mount("/", r"/my\040groups", "cgroup2", "nsdelegate"),
        {"/my groups/a:b/cpu.max": "1000 100000\n"},
        1,
    ),
    "1, no quota": ("4:cpu,cpuacct:/docker/1f\n", DOCKER, version_1(f"{TOP}/cpu,cpuacct", -1), 16),
    "1, docker": (
        "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n0::/\n",
        mount("/", f"{TOP}/unified", "cgroup2", "nsdelegate") + DOCKER,
        version_1(f"{TOP}/cpu,cpuacct", 50000),
        1,
    ),
    "1, controllers in another order": (
        "4:cpuacct,cpu:/docker/1f\n",
        DOCKER,
        version_1(f"{TOP}/cpu,cpuacct", 200000),
        2,
    ),
    "1, nested": (
        "4:cpu,cpuacct:/docker/1f/job\n",
        DOCKER,
        version_1(f"{TOP}/cpu,cpuacct", 800000) | version_1(f"{TOP}/cpu,cpuacct/job", 300000),
        3,
    ),
    "1, the quota of a container inside": (
        "4:cpu,cpuacct:/docker/1f\n",
        DOCKER,
        version_1(f"{TOP}/cpu,cpuacct", 500000) | version_1(f"{TOP}/cpu,cpuacct/docker", 100000),
        5,
    ),
    "1, long lists": (
        "".join(f"{i}:name=n{i}:{LONG}\n" for i in range(20)) + f"21:cpu:{LONG}\n",
        mount("/", "/data", "overlay", "lowerdir=" + "/layer:" * 2000)
        + mount("/", f"{TOP}/cpu", "cgroup", "cpu"),
        version_1(f"{TOP}/cpu{LONG}", 200000),
        2,
    ),
}


@pytest.mark.parametrize("machine", MACHINES)
def test_a_quota_sets_the_thread_count(tmp_path, machine):
    membership, mounts, files, threads = MACHINES[machine]
    files = files | {"/proc/self/cgroup": membership, "/proc/self/mountinfo": mounts}
    for name, text in files.items():
        path = tmp_path / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    report = host(PLAIN, "quota", save_small_model("convolutions", tmp_path), tmp_path)
    assert (report["model"]["threads"], report["workers"]) == (threads, threads - 1)
