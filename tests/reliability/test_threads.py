"""Threads, children of fork, and a machine's quota, cores and caches."""

import numpy as np
import onnx
import pytest

from support import parse_model, random_array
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


def run_on(root, files, model=None, **options):
    """Runs a model on a machine of 16 CPUs, whose /proc and /sys hold these files."""
    for name, text in files.items():
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return host(PLAIN, "quota", model or save_small_model("convolutions", root), root, **options)


@pytest.mark.parametrize("machine", MACHINES)
def test_a_quota_sets_the_thread_count(tmp_path, machine):
    membership, mounts, files, threads = MACHINES[machine]
    report = run_on(
        tmp_path, files | {"/proc/self/cgroup": membership, "/proc/self/mountinfo": mounts}
    )
    assert (report["model"]["threads"], report["workers"]) == (threads, threads - 1)


CPUS = "/sys/devices/system/cpu"


def siblings(of_cpu):
    return {f"{CPUS}/cpu{n}/topology/thread_siblings_list": f"{of_cpu(n)}\n" for n in range(16)}


PAIRS = siblings(lambda n: f"{n % 8},{n % 8 + 8}")
QUOTA = {"/proc/self/cgroup": "0::/\n", "/proc/self/mountinfo": UNIFIED}


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        (PAIRS, 8),
        (siblings(lambda n: f"{n // 4 * 4}-{n // 4 * 4 + 3}"), 4),
        (siblings(lambda n: f"{n & ~1}-{n | 1}" if n < 8 else n), 12),
        (siblings(lambda n: f"{n},{n + 16}"), 16),  # The mask has one CPU of each core.
        (siblings(lambda n: "unknown"), 16),
        (PAIRS | QUOTA | {f"{TOP}/cpu.max": "300000 100000\n"}, 3),
        (PAIRS | QUOTA | {f"{TOP}/cpu.max": "1200000 100000\n"}, 8),
    ],
)
def test_there_is_one_thread_for_each_physical_core(tmp_path, files, threads):
    assert run_on(tmp_path, files)["model"]["threads"] == threads


def test_the_size_of_the_cache_changes_no_bit(tmp_path):
    text = """g (float[2, 64, 48, 48] x) => (y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, filters)  r = Reshape(c, rows)  y = MatMul(r, w) }"""
    weights = {"filters": random_array([64, 64, 3, 3]), "w": random_array([512, 40])}
    onnx.save(parse_model(text, weights | {"rows": np.int64([-1, 512])}), tmp_path / "m.onnx")
    hashes = set()
    for size, sharers, kibibytes in [
        ("", "", 512),
        ("64K", "0", 256),
        ("1280K", "0,8", 1280),
        ("4096K", "0-3", 1024),
        ("32768K", "0", 2048),
    ]:
        facts = {"level": "2", "size": size, "shared_cpu_list": sharers}
        cache = {f"{CPUS}/cpu0/cache/index2/{name}": f"{fact}\n" for name, fact in facts.items()}
        report = run_on(tmp_path, PAIRS | cache, tmp_path / "m.onnx", threads=2)
        assert report["cache"] == kibibytes * 1024
        hashes.add(report["hash"])
    assert len(hashes) == 1
