"""The OpenCL driver: its declarations, errors and cache, and the kernels under Oclgrind."""

import re
import subprocess
from pathlib import Path

import pytest

from sard._errors import EPFail
from support.models import parse_model
from support.runtimes import make_session, run_python

SOURCE = Path(__file__).parents[2] / "src"
SIMULATED = Path(__file__).with_name("simulated.py")
NEGATE = parse_model("g (float[?] x) => (float[?] y) { y = Neg(x) }")
OCLGRIND = {"OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so"}

CHECKS = """
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#define SAME(a, b) _Static_assert(__builtin_types_compatible_p(a, b), #a);
#define VENDOR_TYPE(name, type) SAME(name, type)
#define VENDOR_CONSTANT(name, value) _Static_assert(name == value, #name);
#define VENDOR_FUNCTION(result, name, ...) SAME(__typeof__(name), result(__VA_ARGS__))
"""


def compiles(declarations):
    command = ["cc", "-fsyntax-only", "-xc", "-"]
    result = subprocess.run(command, input=CHECKS + declarations, text=True, capture_output=True)
    return result.returncode == 0


def test_declarations_are_those_of_the_khronos_headers():
    assert compiles((SOURCE / "gpu/opencl/opencl_api.inc").read_text())
    assert not compiles("VENDOR_CONSTANT(CL_DEVICE_NAME, 0x102C)")
    assert not compiles("VENDOR_FUNCTION(cl_int, clFinish, cl_context)")


def test_a_device_that_is_no_gpu_runs_only_when_named():
    program = f"""
import sard
model = {NEGATE.SerializeToString()!r}
print(sard.get_available_providers())
for asked in (None, ["OpenCLExecutionProvider"]):
    print(sard.InferenceSession(model, providers=asked).get_providers()[0])"""
    only_pocl = {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd", "CUDA_VISIBLE_DEVICES": ""}
    result = run_python("-W", "error", "-c", program, env=only_pocl)
    assert result.stdout.split() == [
        "['CPUExecutionProvider']",
        "CPUExecutionProvider",
        "OpenCLExecutionProvider",
    ], result.stderr


def test_without_a_driver_the_error_says_what_to_install(tmp_path):
    result = run_python(SIMULATED, "tiny", env={"OCL_ICD_VENDORS": str(tmp_path)})
    assert re.search("EPFail: OpenCL has no device; install .*intel-opencl-icd", result.stderr)


def test_a_wrong_device_number():
    with pytest.raises(EPFail, match=r"no OpenCL device 99; choose one from 0 to \d+"):
        make_session(NEGATE, provider="opencl", device=99)


def test_too_little_device_memory():
    text = "g (float[?,1] x) => (float[1,1] y) { t = Transpose(x) p = Mul(x, t) y = ReduceMax(p) }"
    program = f"""
from support import make_session, random_array
session = make_session({parse_model(text).SerializeToString()!r}, provider="opencl")
session.run(None, {{"x": random_array((20000, 1))}})"""
    small = {"OCL_ICD_VENDORS": "/etc/OpenCL/vendors/pocl.icd", "POCL_MEMORY_LIMIT": "1"}
    message = run_python("-c", program, env=small).stderr
    assert re.search("MemoryExceeded: .* bytes are needed at once.*use a smaller batch", message)


def test_a_forked_child_is_refused_and_does_not_hang():
    program = f"""
import os
from support import make_session, random_array
session = make_session({NEGATE.SerializeToString()!r}, provider="opencl")
if os.fork() == 0:
    session.run(None, {{"x": random_array(3)}})
os.wait()"""
    assert "does not survive fork" in run_python("-c", program).stderr


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def simulate(cache, *cases, **settings):
    """What a run under Oclgrind prints. It reports every fault on standard error."""
    env = OCLGRIND | {f"OCLGRIND_{name.upper()}": str(on) for name, on in settings.items()}
    result = run_python(SIMULATED, *cases, env=env | {"XDG_CACHE_HOME": str(cache)})
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_binaries_are_cached_and_a_damaged_one_is_replaced(cache):
    simulate(cache, "tiny")
    (entry,) = (cache / "sard").iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert "kernels were compiled" in simulate(cache, "tiny")
    assert "kernels were read from the cache" in simulate(cache, "tiny")


def test_every_kernel_is_free_of_races_and_stray_accesses(cache):
    report = simulate(
        cache, "float32", "float16", "mixed", data_races=1, check_api=1, inst_counts=1
    )
    text = "".join(file.read_text() for file in (SOURCE / "gpu/kernels").rglob("*.cl"))
    kernels = re.findall(r"^(?:SMALL_|MEDIUM_)?KERNEL\((\w+)", text, re.M)
    assert set(re.findall(r"for kernel 'sard_(\w+)'", report)) == set(kernels)


@pytest.mark.parametrize(("case", "products"), [("gemm", 256**3), ("conv", 64 * 64 * 16 * 9)])
def test_each_float_loaded_serves_sixteen_products(cache, case, products):
    reports = simulate(cache, case, inst_counts=1).split("Instructions executed for kernel")
    (report,) = (text for text in reports if text.startswith(f" 'sard_{case}"))
    loaded = int(re.search(r"load global \((\d+) bytes", report.replace(",", ""))[1]) / 4
    calls = re.findall(r"(\d+) - call llvm.fmuladd.(?:v(\d+))?f32", report.replace(",", ""))
    print(f"{products / loaded:.1f} products for each float")
    assert sum(int(count) * int(width or 1) for count, width in calls) >= products
    assert products / loaded >= 16
