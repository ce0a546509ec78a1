"""The check that a GPU passes before it is chosen automatically, and the cache of its verdict."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support import parse_model
from support.cuda_registry import kernels_on

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
LIBRARIES = ["cublaslt", "cudnn"]
MODEL = parse_model("m (float[2] x) => (float[2] y) { y = Neg(x) }").SerializeToString()
LOAD = f"result = sard.InferenceSession({MODEL}).get_providers()[0]"
# The top bit of the exponent, in a float32 and in a float16.
EXPONENTS = 0x40004000
WRONG_SOFTMAX = {"flip:softmax": EXPONENTS}
# With fewer processors, the cases that fill the device are smaller.
SMALL = {"processors": 2}


@pytest.fixture
def load(fresh_process):
    """Gives the provider that a default session takes, whether the check ran, and the warnings."""

    def run(settings=None, program=LOAD, **env):
        provider, counts, log = fresh_process(
            program, SMALL | (settings or {}), ["ran:copy"], **env
        )
        return provider, counts["ran:copy"] > 0, log

    return run


def with_options(**options):
    lines = [f"options.add_session_config_entry('sard.{k}', '{v}')" for k, v in options.items()]
    session = f"result = sard.InferenceSession({MODEL}, options).get_providers()[0]"
    return "\n".join(["options = sard.SessionOptions()", *lines, session])


@pytest.mark.parametrize(("capability", "processors"), [(75, 2), (80, 2), (80, 40)])
def test_the_check_reaches_every_kernel_and_library(fresh_process, capability, processors):
    counters = [f"ran:{kind}" for kind in [*kernels_on(capability), *LIBRARIES]]
    settings = {"capability": capability, "processors": processors}
    provider, counts, log = fresh_process(LOAD, settings, counters)
    assert len(counts) > 20
    assert (provider, [name for name, count in counts.items() if not count], log) == (CUDA, [], "")


def test_one_wrong_kernel_or_library_sends_the_model_to_the_cpu(load, tmp_path):
    """A process remembers only a pass, so one serves them all, with an empty cache for each."""
    kinds = [*kernels_on(80), *LIBRARIES]
    program = f"""
import os
providers = []
for kind in {kinds}:
    os.environ["XDG_CACHE_HOME"] = os.path.join({str(tmp_path)!r}, kind)
    stand_in.stand_in_set(b"flip:" + kind.encode(), ctypes.c_longlong({EXPONENTS}))
    {LOAD}
    stand_in.stand_in_set(b"flip:" + kind.encode(), ctypes.c_longlong(0))
    providers.append(result)
result = providers"""
    providers, _, log = load(program=program)
    assert dict(zip(kinds, providers, strict=True)) == dict.fromkeys(kinds, CPU)
    warnings = re.findall(
        r"not using cuda: stand-in.*self-check: (.*(?:the CPU gives|a fault))", log
    )
    for kind, warning in zip(kinds, warnings, strict=True):
        assert re.search("guard missed" if kind == "guard" else r" in b?float\d\d", warning)
        if kind.startswith(("mma", "flash", "cu")):
            assert f"on the tactic {kind if kind in LIBRARIES else 'mma'}" in warning


def test_an_error_of_one_percent_is_found_and_its_operator_is_named(load):
    provider, _, log = load({"flip:layer_norm": 1 << 17})
    assert provider == CPU
    assert "LayerNormalization in float32: element 0 is" in log


def test_gpux_runtime_checks_too_and_then_computes_rightly(load, tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    program = f"""
import numpy
runtime = sard.GPUXRuntime({str(tmp_path / "model.onnx")!r})
y = runtime.infer(dict(x=numpy.float32([1, 2])))["y"]
result = [runtime.get_provider_info()["name"], y.tolist()]"""
    assert load({"flip:elementwise": EXPONENTS}, program)[0] == [CPU, [-1, -2]]


def test_a_named_provider_is_not_checked(load):
    assert load(WRONG_SOFTMAX, with_options(provider="cuda")) == (CUDA, False, "")


def test_a_tactic_that_is_turned_off_is_not_checked_until_it_is_on(load):
    wrong = {"flip:cudnn": EXPONENTS}
    assert load(wrong, with_options(tactics="-cudnn")) == (CUDA, True, "")
    assert load(wrong)[:2] == (CPU, True)


def test_a_pass_is_kept_for_one_card_driver_and_set_of_libraries(load, driver, tmp_path):
    assert load() == (CUDA, True, "")
    assert load() == (CUDA, False, "")
    assert load({"capability": 86}) == (CUDA, True, "")
    assert load({"version": 99000}) == (CUDA, True, "")
    assert load(program=with_options(device=1)) == (CUDA, True, "")
    libraries = shutil.copytree(
        Path(driver.library._name).parent,
        tmp_path / "libraries",
        symlinks=True,
        ignore=shutil.ignore_patterns("CMakeFiles"),
    )
    assert load(LD_LIBRARY_PATH=str(libraries)) == (CUDA, False, "")
    os.utime(libraries / "libcuda.so.1", (0, 0))
    assert load(LD_LIBRARY_PATH=str(libraries)) == (CUDA, True, "")
    (libraries / "libcudnn.so.9").unlink()
    (libraries / "libcudnn.so.9").touch()
    assert load(LD_LIBRARY_PATH=str(libraries)) == (CUDA, True, "")


def test_a_mismatch_is_kept_and_warned_of_each_time(load):
    provider, has_run, log = load(WRONG_SOFTMAX)
    assert (provider, has_run) == (CPU, True)
    assert "Softmax in float32" in log
    assert load() == (CPU, False, log)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"fail:cuLaunchKernel": 5}, "cuLaunchKernel failed"),
        ({"fail:cuMemAlloc_v2": 3, "failure": 2}, "out of memory"),
    ],
)
def test_a_failure_is_warned_of_and_not_kept(fresh_process, load, settings, cause):
    provider, counts, log = fresh_process(LOAD, SMALL | settings, ["live:bytes"])
    assert (provider, counts) == (CPU, {"live:bytes": 0})
    assert re.search(f"failed its self-check: .*{cause}", log)
    assert load() == (CUDA, True, "")


def test_a_damaged_verdict_is_not_believed(load, tmp_path):
    load()
    (entry,) = (tmp_path / "sard").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1] + b"??")
    assert load(WRONG_SOFTMAX)[:2] == (CPU, True)


def test_without_a_cache_each_process_checks_once(fresh_process, tmp_path):
    (tmp_path / "sard").touch()
    provider, counts, log = fresh_process(f"{LOAD}\n{LOAD}", SMALL, ["ran:softmax"])
    assert (provider, counts, log) == (CUDA, {"ran:softmax": 2}, "")  # in float32 and float16
