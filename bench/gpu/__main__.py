"""Builds Sard, checks a GPU provider against the CPU's, and times it beside its peers."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from bench.gpu import parts
from bench.gpu.report import Report
from scripts.environment import ROOT


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m bench.gpu", description=__doc__, epilog=f"parts: {' '.join(parts.NAMES)}"
    )
    parser.add_argument("provider", choices=parts.TACTICS)
    parser.add_argument("parts", nargs="*", default=["*"], help="names, or patterns such as bert*")
    parser.add_argument("--small", action="store_true", help="small sizes, for a CPU device")
    parser.add_argument("--tactics", help="check only these, such as tiled,mma")
    parser.add_argument("--seconds", type=float, default=280, help="stop a part after this long")
    parser.add_argument("--build", type=Path, default=ROOT / "build-gpu", help="the build folder")
    parser.add_argument("--no-build", action="store_true", help="use that folder as it is")
    parser.add_argument("--log", type=Path, help="append here, not to gpu-check.log in that folder")
    arguments = parser.parse_intermixed_args()
    known = parts.TACTICS[arguments.provider]
    arguments.tactics = arguments.tactics or ",".join(known)
    if not set(arguments.tactics.split(",")) <= set(known):
        parser.error(f"the tactics of {arguments.provider} are {', '.join(known)}")
    try:
        arguments.parts = parts.select(arguments.parts)
    except ValueError as failure:
        parser.error(str(failure))
    return arguments


def build(report: Report, folder: Path, provider: str) -> bool:
    """Only the Python package is built, since the command needs other libraries."""
    configure = ["cmake", "-S", str(ROOT), "-B", str(folder)]
    configure += [f"-DPython_EXECUTABLE={sys.executable}"]
    configure += [f"-DSARD_CUDA={'ON' if provider == 'cuda' else 'OFF'}"]
    if shutil.which("ninja") and not (folder / "CMakeCache.txt").exists():
        configure += ["-GNinja"]
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    compile_package = ["cmake", "--build", str(folder), "--target", "sard_python", "-j", jobs]
    return report.run("configure", configure) and report.run("build", compile_package)


def sanitize(report: Report, tool: str, worker: list[str], arguments: argparse.Namespace) -> None:
    """Only Sard's own kernels are watched, whose names start with sard_."""
    program = shutil.which("compute-sanitizer")
    if arguments.provider != "cuda" or not program:
        report.add(f"skip {tool}: it needs CUDA, and compute-sanitizer on PATH")
        return
    watch = [program, "--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=sard_"]
    # Sard asks the driver about host addresses, and an error is the expected answer.
    watch += ["--report-api-errors", "no"] if tool == "memcheck" else []
    if report.run(tool, [*watch, *worker, "kernels"], arguments.seconds):
        report.add(f"ok   {tool}: compute-sanitizer found nothing")


def main() -> None:
    arguments = read_arguments()
    folder = arguments.build.resolve()
    log = arguments.log or folder / "gpu-check.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    search_path = [folder / "python", ROOT, ROOT / "tests", os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(str(entry) for entry in search_path if entry)
    with log.open("a") as file, tempfile.TemporaryDirectory() as exports:
        report = Report(file)
        if arguments.no_build or build(report, folder, arguments.provider):
            worker = [sys.executable, "-u", "-m", "bench.gpu.worker", arguments.provider]
            worker += [arguments.tactics, "small" if arguments.small else "full", exports]
            for part in arguments.parts:
                if part in parts.SANITIZERS:
                    sanitize(report, part, worker, arguments)
                else:
                    report.run(part, [*worker, part], arguments.seconds)
        report.summarize()
    sys.exit(bool(report.failures))


if __name__ == "__main__":
    main()
