"""Usage: python -m scripts.cross TARGET [ARGUMENT...], where TARGET is that of the Makefile."""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from scripts import environment
from scripts.cross import check, libraries, toolchain, windows_wheel, wine
from scripts.cross.toolchain import MACOS, MUSL, WINDOWS, System
from scripts.environment import ROOT, run

# What runs in Windows' Python. A test that needs POSIX has the mark `posix`.
ON_WINDOWS = (
    "tests/windows",
    "tests/conformance",
    "tests/cli/test_classify.py",
    "tests/cli/test_classify_folders.py",
    "tests/cli/test_inspect.py",
    "tests/cli/test_labels.py",
    "tests/cli/test_run.py",
    "tests/cli/test_samples.py",
    "tests/cli/test_trtexec.py",
    "tests/cli/test_verify.py",
)
# These run on Linux, as clients of the other system's server.
AS_CLIENTS = (
    "tests/serve/test_protocol.py",
    "tests/serve/test_grpc.py",
    "tests/serve/test_http.py",
)
ON_THE_STAND_IN = ("tests/cuda/test_graphs.py",)


def configure(system: System, **options: str | Path) -> None:
    libraries.install(system, libraries.CMOCKA)
    werror = os.environ.get("WERROR", "ON")
    toolchain.configure_sard(system, system.build, SARD_WERROR=werror, SARD_TESTS="ON", **options)


def run_c_tests(system: System) -> None:
    toolchain.build(system.build, "c_tests")
    run("ctest", "--test-dir", system.build, "--output-on-failure", "--no-tests=error")


def compare_with_linux(system: System, *program: str | Path) -> None:
    pytest = [str(environment.ensure("dev") / "bin/python"), "-m", "pytest", "-q"]
    variables = os.environ | {"SARD_TEST_SERVER": shlex.join(map(str, program))}
    subprocess.run(
        [*pytest, f"tests/cross/test_{system.name}.py", *AS_CLIENTS], env=variables, check=True
    )


def windows() -> Path:
    wine.install_packages()
    libraries.install(WINDOWS, *libraries.FOR_WINDOWS)
    configure(
        WINDOWS,
        SARD_WINDOWS_PYTHON=wine.CONDA,
        CMAKE_FIND_ROOT_PATH=wine.CONDA / "Library",
        CMAKE_C_FLAGS="-DNGHTTP2_STATICLIB",
        CMAKE_CROSSCOMPILING_EMULATOR="wine",
        CMAKE_INSTALL_MESSAGE="NEVER",
    )
    toolchain.build(WINDOWS.build, "all")
    wheel = windows_wheel.pack()
    libraries.warn_of_missed_updates(*libraries.FOR_WINDOWS)
    return wheel


def test_windows(*arguments: str) -> None:
    """With arguments, only pytest runs, in Windows' Python, and is given just those."""
    wheel = windows()
    user = WINDOWS.build / "user"
    shutil.rmtree(user, ignore_errors=True)
    os.environ.update(
        PYTHONUSERBASE=wine.windows_path(user),
        PYTHONUTF8="1",
    )
    with wine.running():
        install = ("install", "--quiet", "--user", "--no-index", "--no-warn-script-location")
        wine.python("-m", "pip", *install, wine.windows_path(wheel))
        toolchain.build(WINDOWS.build, "c_tests")
        if not arguments:
            run_c_tests(WINDOWS)
            compare_with_linux(WINDOWS, "wine", windows_wheel.PROGRAM)
        os.environ["SARD_BUILD"] = wine.windows_path(WINDOWS.build)
        wine.python("-m", "pytest", "-q", *(arguments or ON_WINDOWS))
        if arguments:
            return
        stand_in = WINDOWS.build / "tests/cuda/stand_in"
        if (stand_in / "nvcuda.dll").exists():
            os.environ.update(WINEPATH=wine.windows_path(stand_in), SARD_TEST_GPU="cuda")
            wine.python("-m", "pytest", "-q", *ON_THE_STAND_IN)
        else:
            print("The CUDA tests are skipped: this build has no CUDA kernels, which need nvcc.")


def bench_windows(model: str, rounds: str = "7") -> None:
    """The two programs take turns. A figure is the median of its rounds' medians."""
    programs = {
        "Linux": [str(ROOT / "build/bin/sard")],
        "wine": ["wine", str(windows_wheel.PROGRAM)],
    }
    with wine.running():
        for threads in (1, 2):
            times: dict[str, list[float]] = {name: [] for name in programs}
            for name in list(programs) * int(rounds):
                words = ["bench", model, "--provider=cpu", f"--threads={threads}", "--runs=15"]
                report = subprocess.check_output([*programs[name], *words, "--json"])
                times[name].append(json.loads(report)["latency_ms"]["median"])
            linux, other = (statistics.median(each) for each in times.values())
            print(
                f"{threads} threads: Linux {linux:.2f} ms, wine {other:.2f} ms, {other / linux:.3f}"
            )


def macos() -> None:
    configure(MACOS, SARD_COMMAND="OFF", SARD_PYTHON="OFF", SARD_CUDA="OFF")
    toolchain.build(MACOS.build, "all", "c_tests")


def musl() -> None:
    """A static program can load no GPU driver."""
    libraries.install(MUSL, *libraries.FOR_MUSL)
    configure(MUSL, SARD_PYTHON="OFF", SARD_GPU="OFF")
    toolchain.build(MUSL.build, "sard_cli", "sard_static")
    libraries.warn_of_missed_updates(*libraries.FOR_MUSL)


def test_musl() -> None:
    musl()
    run_c_tests(MUSL)
    compare_with_linux(MUSL, MUSL.build / "bin/sard")


def main() -> None:
    targets = {
        each.__name__: each
        for each in (windows, test_windows, bench_windows, macos, musl, test_musl, check.check)
    }
    name = "".join(sys.argv[1:2]).replace("-", "_")
    if name not in targets:
        sys.exit(__doc__)
    os.chdir(ROOT)
    try:
        targets[name](*sys.argv[2:])
    except subprocess.CalledProcessError as failure:
        sys.exit(f"Failed: {' '.join(map(str, failure.cmd))}")


if __name__ == "__main__":
    main()
