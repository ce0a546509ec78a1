"""Finding cuBLASLt and cuDNN in pip's packages and in the folder given to `preload_dlls`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import sard
from support import run_python
from support.command import PROGRAM

PACKAGE = Path(sard.__file__).parent
STAND_IN = PACKAGE.parents[1] / "tests/cuda/stand_in"
WHEEL_FOLDERS = {
    "libcublasLt.so.13": "nvidia/cu13/lib",
    "libcublasLt.so.12": "nvidia/cublas/lib",
    "libcudnn.so.9": "nvidia/cudnn/lib",
}
# A build with CUDA 13 takes cuBLASLt 12 too.
CUBLASLT = sorted({"libcublasLt.so.12", *(file.name for file in STAND_IN.glob("libcublasLt*"))})
pytestmark = pytest.mark.skipif(
    not (STAND_IN / "libcudnn.so.9").exists(), reason="this toolkit has no cuDNN"
)

RUN = """
import ctypes, json, sard
from support import make_session, parse_model, random_array
sard.get_available_providers()
{before}
model = parse_model("m (float[3, 8] x) => (y) {{ y = MatMul(x, w) }}", dict(w=random_array((8, 8))))
make_session(model, provider="cuda", tactics="cublaslt").run(None, dict(x=random_array((3, 8))))
calls = ctypes.CDLL("libcuda.so.1").stand_in_get(b"cublasLtMatmul")
mapped = {{line.split()[-1] for line in open("/proc/self/maps")}}
print(json.dumps([calls, sorted(p for p in mapped if "libcublas" in p or "libcudnn" in p)]))
"""


@pytest.fixture
def site(driver, tmp_path, monkeypatch):
    """A site-packages with Sard in it, on a machine whose loader finds only the driver."""
    (tmp_path / "driver").mkdir()
    (tmp_path / "driver/libcuda.so.1").symlink_to(STAND_IN / "libcuda.so.1")
    # The loader stops at a file that is no library, so the machine's own copies are not found.
    for name in WHEEL_FOLDERS:
        (tmp_path / "driver" / name).touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "driver"))
    package = tmp_path / "site-packages/sard"
    (package / "bin").mkdir(parents=True)
    for entry in PACKAGE.iterdir():
        if entry.name != "bin":
            (package / entry.name).symlink_to(entry)
    return package.parent


def install(folder, name):
    """Builds a library of that name which leads on to the stand-in."""
    folder.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", f"-Wl,-soname,{name},--no-as-needed", "-o", folder / name]
    subprocess.run(["cc", *flags, STAND_IN / "libcuda.so.1"], check=True)
    return str(folder / name)


def run_matmul(site, before="", also_on_path=(), **options):
    """Returns whether cuBLASLt computed, the vendor's files that are loaded, and the warnings."""
    path = os.pathsep.join(map(str, [site, Path(__file__).parents[1], *also_on_path]))
    done = run_python("-c", RUN.format(before=before), env={"PYTHONPATH": path}, **options)
    assert done.returncode == 0, done.stderr
    calls, files = json.loads(done.stdout)
    return calls > 0, files, done.stderr


@pytest.mark.parametrize("name", CUBLASLT)
def test_a_session_finds_pips_copy_and_loads_none_that_is_left_out(site, name):
    path = install(site / WHEEL_FOLDERS[name], name)
    install(site / "nvidia/cudnn/lib", "libcudnn.so.9")
    assert run_matmul(site)[:2] == (True, [path])


def test_the_command_says_which_libraries_it_found(site):
    program = shutil.copy(PROGRAM, site / "sard/bin")
    cudnn = site / "nvidia/cudnn/lib/libcudnn.so.9"
    cudnn.parent.mkdir(parents=True)
    shutil.copy(STAND_IN / "libcuda.so.1", cudnn)

    def cuda_line():
        return subprocess.check_output([program, "providers"], text=True).splitlines()[0]

    assert "; no cuBLASLt (" in cuda_line()
    assert cuda_line().endswith(f"; cuDNN from {cudnn}")
    (site / "sard/__init__.py").unlink()
    assert "; no cuDNN (" in cuda_line()


def test_preload_dlls_finds_another_site_packages(site, tmp_path):
    other = tmp_path / "other/site-packages"
    paths = [install(other / WHEEL_FOLDERS[n], n) for n in (CUBLASLT[-1], "libcudnn.so.9")]
    assert run_matmul(site, "sard.preload_dlls()", [other])[:2] == (True, paths)
    assert run_matmul(site, "sard.preload_dlls(cuda=False)", [other])[:2] == (False, paths[1:])


def test_a_preloaded_directory_comes_before_pips_copy(site):
    name = CUBLASLT[-1]
    install(site / WHEEL_FOLDERS[name], name)
    path = install(site / "mine", name)
    (site / "mine/libcudnn.so.9").write_text("damaged")
    calls = "sard.preload_dlls(True, True, True, '../mine'); sard.preload_dlls()"
    has_run, files, warnings = run_matmul(site, calls)
    assert (has_run, files) == (True, [path])
    assert "libcudnn.so.9 could not be loaded" in warnings


def test_nothing_is_loaded_from_the_working_directory(site, tmp_path):
    here = tmp_path / "here"
    for name, folder in WHEEL_FOLDERS.items():
        for place in (here, here / folder, here / "cuda"):
            install(place, name)
    calls = "; ".join(f"sard.preload_dlls(directory={d!r})" for d in (None, "", ".", "cuda"))
    has_run, files, warnings = run_matmul(site, calls, [here], cwd=here)
    assert (has_run, files) == (False, [])
    assert "sard/cuda is not a directory" in warnings
