"""The DLLs that Sard gives and those that it loads."""

import ctypes
import json
import os
import re
import shutil
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p, c_wchar_p
from pathlib import Path

import onnx
import pytest

import sard
from support import command, parse_model, run_python
from support.abi import REAL_LIBRARY, slots
from support.command import BUILD, DEMO, ROOT

NAME = "модель 模型"
STAND_IN = BUILD / "tests/cuda/stand_in"
SARDS_LIBRARY = Path(sard.__file__).with_name("lib") / "capi/onnxruntime.dll"


def test_sard_dll_exports_the_header():
    library = ctypes.CDLL(str(BUILD / "bin/sard.dll"))
    names = set(re.findall(r"\b(sard_\w+)\(", (ROOT / "include/sard.h").read_text()))
    assert len(names) > 50
    assert [name for name in names if not (hasattr(library, name) or "_function" in name)] == []
    assert not hasattr(library, "memory_allocate")


class Api:
    """ONNX Runtime's table. A call gives the message of its status, or None."""

    def __init__(self, path):
        get_base = ctypes.CDLL(str(path)).OrtGetApiBase
        get_base.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), c_int))
        table = get_base()[0](20)
        self.functions = {name: table[i] for i, (name, _) in enumerate(slots()[:280])}

    def raw(self, name, *arguments):
        return ctypes.CFUNCTYPE(c_void_p)(self.functions[name])(*arguments)

    def __call__(self, name, *arguments):
        status = self.raw(name, *arguments)
        return status and ctypes.string_at(self.raw("GetErrorMessage", c_void_p(status))).decode()

    def create(self, name, *arguments):
        made = c_void_p()
        assert self(name, *arguments, byref(made)) is None
        return made


@pytest.mark.parametrize("path", [SARDS_LIBRARY, REAL_LIBRARY], ids=["sard", "real"])
def test_onnxruntime_dll_takes_wide_paths(tmp_path, path):
    api = Api(path)
    model = shutil.copy(DEMO / "digits.onnx", tmp_path / f"{NAME}.onnx")
    env = api.create("CreateEnv", 3, c_char_p(b"test"))
    assert api("DisableTelemetryEvents", env) is None
    options = api.create("CreateSessionOptions")
    saved = tmp_path / f"{NAME} saved.onnx"
    assert api("SetOptimizedModelFilePath", options, c_wchar_p(str(saved))) is None
    assert api("EnableProfiling", options, c_wchar_p(str(tmp_path / NAME))) is None
    session = api.create("CreateSession", env, c_wchar_p(str(model)), options)
    count = c_size_t()
    assert api("SessionGetInputCount", session, byref(count)) is None
    assert count.value == 1
    api.raw("ReleaseSession", session)
    assert onnx.load(saved).graph.node
    assert len(list(tmp_path.glob(f"{NAME}_*.json"))) == 1
    assert api("CreateSession", env, c_wchar_p(f"{model}x"), options, byref(session))


def test_half_of_a_surrogate_pair_is_refused():
    api = Api(SARDS_LIBRARY)
    options = api.create("CreateSessionOptions")
    assert "not valid Unicode" in api("EnableProfiling", options, c_wchar_p("\ud800"))


def test_a_plugin(tmp_path):
    plugin = shutil.copy(BUILD / "tests/librepeat_scaled.dll", tmp_path / f"{NAME}.dll")
    header = '<ir_version: 10, opset_import: ["": 21, "com.example": 1]>'
    graph = "g (float[N] x) => (float[M] y) { y = com.example.RepeatScaled<times = 2>(x) }"
    onnx.save(parse_model(f"{header} {graph}"), tmp_path / "model.onnx")
    words = ["run", tmp_path / "model.onnx", "--input", "-", "--plugin"]
    assert json.loads(command.sard(*words, plugin, input="[1, 2]").stdout) == {"y": [1, 1, 2, 2]}
    (tmp_path / "text.dll").write_text("not a library")
    message = command.sard_error(*words, tmp_path / "text.dll", input="[1]")
    assert "cannot be loaded" in message


needs_stand_in = pytest.mark.skipif(not (STAND_IN / "nvcuda.dll").exists(), reason="needs nvcc")


def cuda_line(result):
    return next(line for line in result.stdout.splitlines() if "cuda" in line)


@needs_stand_in
def test_nvidias_libraries_are_found_in_path_but_not_in_the_working_folder():
    for path in ("", "."):
        result = command.sard("providers", cwd=STAND_IN, env=os.environ | {"PATH": path})
        assert "no NVIDIA driver was found (nvcuda.dll" in cuda_line(result)
    found = cuda_line(command.sard("providers", env=os.environ | {"PATH": f"C:\\none;{STAND_IN}"}))
    assert "cuBLASLt from" in found
    assert "cuDNN from" in found


@needs_stand_in
def test_cudnn_is_found_in_its_wheel_and_its_parts_are_loaded(tmp_path):
    shutil.copytree(Path(sard.__file__).parent, tmp_path / "sard")
    for folder in ("driver", "nvidia/cudnn/bin"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(STAND_IN / "nvcuda.dll", tmp_path / "driver")
    shutil.copy(STAND_IN / "nvcuda.dll", tmp_path / "nvidia/cudnn/bin/cudnn64_9.dll")
    part = tmp_path / "nvidia/cudnn/bin/cudnn_graph64_9.dll"
    shutil.copy(BUILD / "tests/librepeat_scaled.dll", part)
    script = f"""
import sard, sard._system
assert "CUDAExecutionProvider" in sard.get_available_providers()
sard.InferenceSession({str(DEMO / "digits.onnx")!r}, providers=["CUDAExecutionProvider"])
print(sard._system.is_loaded({part.name!r}))"""
    places = {"PYTHONPATH": str(tmp_path), "PATH": f"{tmp_path / 'driver'};{os.environ['PATH']}"}
    result = run_python("-c", script, env=os.environ | places)
    assert result.stdout == "True\n", result.stderr
