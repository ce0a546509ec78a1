"""The choice among a list of providers. OpenCL runs on PoCL, and CUDA is made unavailable."""

import json

import pytest

from sard import _providers
from sard._providers import CPU, CUDA, OPENCL, TENSORRT
from support.command import sard as command
from support.runtimes import run_python

NO_CUDA = {"CUDA_VISIBLE_DEVICES": ""}
# Prints the provider, the warnings and the GPU drivers that the process has loaded.
PROGRAM = """
import json, sys, warnings, numpy, sard
from pathlib import Path
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    path = sys.argv[1]
    {statement}
assert all(warning.filename == "<string>" for warning in caught)
assert session.run(None, {{"x": numpy.zeros((1, 4), "float32")}})[0].tolist() == [[1, 2, 3]]
maps = Path("/proc/self/maps").read_text()
drivers = [name for name in ("libcuda", "libOpenCL") if name in maps]
print(json.dumps([session.get_providers()[0], [str(w.message) for w in caught], drivers]))
"""


def outcome(path, statement, env=None):
    done = run_python("-c", PROGRAM.format(statement=statement), path, env=NO_CUDA | (env or {}))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def choose(path, providers, env=None):
    return outcome(path, f"session = sard.InferenceSession(path, providers={providers})", env)


@pytest.mark.parametrize(
    ("asked", "listed"),
    [
        ([], "auto"),
        ([CPU, CUDA], "cpu"),
        ([CUDA, CPU], "cuda,cpu"),
        ([CUDA], "cuda,auto"),
        ([TENSORRT, CUDA, CPU], "cuda,cpu"),
        (["CoreMLExecutionProvider", CPU], "cpu"),
        ([(CUDA, {"device_id": 1}), OPENCL], "cuda:1,opencl,auto"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_the_list_that_the_library_gets(asked, listed):
    assert _providers.library_options(_providers.read_request(asked, None))["provider"] == listed


def test_tensorrt_says_that_it_is_cuda():
    with pytest.warns(UserWarning, match=f"{TENSORRT}.*{CUDA}"):
        options = _providers.library_options({TENSORRT: {"device_id": "1", "gpu_mem_limit": "99"}})
    assert options == {
        "provider": "cuda:1,auto",
        "provider_entry:device_id": "1",
        "provider_entry:gpu_mem_limit": "99",
    }


def test_a_list_that_goes_on_to_the_cpu_is_followed(linear):
    cuda = (CUDA, {"device_id": 1, "gpu_mem_limit": 1})
    provider, (warning,), drivers = choose(linear.path, [cuda, CPU, OPENCL])
    assert provider == CPU
    assert f"{CUDA} is not available (" in warning
    assert "libOpenCL" not in drivers


def test_no_other_provider_is_considered_before_the_cpu(linear):
    statement = f"""sard.set_default_logger_severity(0)
    session = sard.InferenceSession(path, providers={[CUDA, CPU]})"""
    done = run_python("-c", PROGRAM.format(statement=statement), linear.path, env=NO_CUDA)
    assert json.loads(done.stdout)[0] == CPU
    assert "opencl" not in done.stderr


def test_the_next_gpu_is_taken_without_the_options_of_the_first(linear):
    cuda = (CUDA, {"device_id": 1, "user_compute_stream": 4096})
    provider, warnings, _ = choose(linear.path, [cuda, OPENCL, CPU])
    assert (provider, len(warnings)) == (OPENCL, 1)


def test_a_gpu_that_fails_while_loading_gives_way_to_the_next(linear, tmp_path):
    broken = {"POCL_EXTRA_BUILD_FLAGS": "-Dfloat=@", "XDG_CACHE_HOME": str(tmp_path)}
    provider, (warning,), _ = choose(linear.path, [OPENCL, CPU], broken)
    assert provider == CPU
    assert OPENCL in warning
    assert "compile" in warning


def test_a_wrong_device_number_gives_way_only_to_a_listed_provider(linear):
    provider, (warning,), _ = choose(linear.path, [(OPENCL, {"device_id": 99}), CPU])
    assert provider == CPU
    assert "no OpenCL device 99" in warning
    with pytest.raises(AssertionError, match="EPFail: there is no OpenCL device 99"):
        choose(linear.path, [(OPENCL, {"device_id": 99})])


def test_the_options_of_a_provider_that_was_passed_over_are_kept(linear):
    statement = f"""session = sard.InferenceSession(path, None, [("{CUDA}", {{"device_id": 1}})])
    options = session.get_provider_options()["{CUDA}"]
    assert (options["device_id"], options["cudnn_conv_use_max_workspace"]) == ("1", "1")
    options["cudnn_conv_use_max_workspace"] = "0"
    session.set_providers(["{CUDA}"], [options])
    assert session.get_provider_options()["{CUDA}"] == options"""
    provider, warnings, _ = outcome(linear.path, statement)
    assert (provider != CUDA, len(warnings)) == (True, 2)


@pytest.mark.parametrize(
    "statement",
    [
        f"session = sard.InferenceSession(path, providers=['{CPU}', '{CUDA}'])",
        "gpux = sard.GPUXRuntime(path, 'cpu'); gpux.get_provider_info(); session = gpux._session",
        "import sard.backend; session = sard.backend.prepare(path, 'CPU').session",
    ],
)
def test_asking_for_the_cpu_looks_for_no_driver(linear, statement):
    done = run_python(
        "-c", PROGRAM.format(statement=statement), linear.path, env={"LD_DEBUG": "libs"}
    )
    assert json.loads(done.stdout) == [CPU, [], []]
    assert "libm.so" in done.stderr
    assert "libcuda" not in done.stderr


def test_the_command_takes_a_list(linear):
    done = command("bench", linear.path, "--runs=1", "--json", "--provider", "opencl:99, cpu")
    assert json.loads(done.stdout)["provider"] == "cpu"
    assert "warning: not using opencl: there is no OpenCL device 99" in done.stderr
    assert (
        "no OpenCL device 98"
        in command("bench", linear.path, "--provider=opencl:99,opencl:98", status=1).stderr
    )


@pytest.mark.parametrize(
    "text", ["cuda,", ",cpu", "cpu:1", "cuda:", "cuda:-1", "cuda cpu", "cpu," * 8 + "cpu"]
)
def test_a_wrong_list_is_refused(linear, text):
    assert "or a list" in command("bench", linear.path, "--provider", text, status=2).stderr


def test_the_limit_for_a_gpu_holds_only_there(linear):
    flags = ["--runs=1", "--option=gpu_memory_limit=100"]
    command("bench", linear.path, "--provider=cpu", *flags)
    assert (
        "limit of 100"
        in command("bench", linear.path, "--provider=opencl", *flags, status=1).stderr
    )
