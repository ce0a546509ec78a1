"""Builds llama.cpp for this processor, from the source in PyPI's llama-cpp-python, into the cache.

Ready-made builds leave out the processor's vector instructions. The package's own build would also
compile tools that the benchmark does not use.
"""

import os
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from scripts import environment

VERSION = "0.3.38"
LEFT_OUT = ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")


def folder() -> Path:
    """Holds the source distribution, whose package llama_cpp has the Python bindings."""
    return environment.cache_folder() / "llama.cpp"


def source() -> Path:
    return folder() / "vendor/llama.cpp"


def libraries() -> Path:
    return folder() / "build/bin"


def download() -> None:
    python = environment.ensure("dev") / "bin/python"
    options = ("--quiet", "--no-deps", "--no-binary=llama-cpp-python", "--no-build-isolation")
    with tempfile.TemporaryDirectory(dir=folder().parent) as temporary:
        wanted = f"llama-cpp-python=={VERSION}"
        environment.run(python, "-m", "pip", "download", *options, "--dest", temporary, wanted)
        with tarfile.open(next(Path(temporary).glob("*.tar.gz"))) as archive:
            archive.extractall(temporary, filter="data")
        shutil.rmtree(folder(), ignore_errors=True)
        Path(temporary, f"llama_cpp_python-{VERSION}").rename(folder())


def ensure() -> None:
    features = re.findall(r"^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(), re.M)
    stamp, wanted = folder() / ".sard-built", f"{VERSION} {features[:1]}"
    with environment.locked(folder()):
        if environment.stamp_holds(stamp, wanted):
            return
        download()
        build = folder() / "build"
        settings = ["-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=ON", "-DGGML_NATIVE=ON"]
        settings += [f"-DLLAMA_BUILD_{part}=OFF" for part in LEFT_OUT]
        environment.run("cmake", "-S", source(), "-B", build, "--log-level=WARNING", *settings)
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
        environment.run("cmake", "--build", build, "--target", "llama", "--parallel", jobs)
        stamp.write_text(wanted)
