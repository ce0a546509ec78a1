"""The alias changes what a process imports, so each test has a process of its own."""

import os
import sys
from pathlib import Path

import onnxruntime

import sard
from sard._alias import MATCHED_VERSION
from support import run_python


def printed(*arguments, **keywords):
    done = run_python(*arguments, **keywords)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_matched_version_is_the_one_that_the_tests_compare_with():
    assert onnxruntime.__version__ == MATCHED_VERSION


def test_it_is_refused_after_the_real_package():
    done = run_python("-c", "import onnxruntime, sard; sard.alias_onnxruntime()")
    assert "RuntimeError: the real onnxruntime is already imported" in done.stderr


def test_later_imports_give_sard():
    program = """
import sard, sys
sard.alias_onnxruntime()
import onnxruntime, onnxruntime.backend
sard.alias_onnxruntime()
import onnxruntime as again
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
assert again is onnxruntime and "OrtValue" in dir(again)
from onnxruntime import *
assert OrtValue is sard.OrtValue and "_real_onnxruntime" not in sys.modules
assert onnxruntime.InferenceSession is InferenceSession is sard.InferenceSession
assert InvalidArgument is sard.capi.onnxruntime_pybind11_state.InvalidArgument
assert onnxruntime.capi._pybind_state.Fail is sard.capi._pybind_state.Fail
assert onnxruntime.backend.prepare == sard.backend.prepare
assert not hasattr(onnxruntime, "training")
print(onnxruntime.__version__, sard.__version__ != onnxruntime.__version__, sard.__name__)
"""
    assert printed("-c", program) == [MATCHED_VERSION, "True", "sard"]


def test_without_the_real_package():
    program = """
import importlib.metadata, importlib.util, sard, sys
sys.path[:] = [folder for folder in sys.path if "site-packages" not in folder]
assert importlib.util.find_spec("onnxruntime") is None
sard.alias_onnxruntime()
assert importlib.util.find_spec("onnxruntime")
assert importlib.util.find_spec("onnxruntime.quantization") is None
try:
    import onnxruntime.quantization
except ModuleNotFoundError as error:
    assert "has the real onnxruntime" in str(error)
    print(importlib.metadata.version("onnxruntime"))
from onnxruntime.datasets import get_example
from onnxruntime.transformers.io_binding_helper import TypeHelper
assert get_example is sard.datasets.get_example
assert TypeHelper.ort_type_to_numpy_type("tensor(float)").__name__ == "float32"
"""
    assert printed("-c", program) == [MATCHED_VERSION]


TOOLS = """
import sys, numpy as np, onnxruntime
from pathlib import Path
from onnxruntime.capi._pybind_state import quantize_matmul_4bits
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from onnxruntime.tools import convert_onnx_models_to_ort as converter, onnx_model_utils

class Samples(CalibrationDataReader):
    feeds = iter([{"x": np.float32([[0.1, -2.3, 3.7, 0.5]])}])
    def get_next(self):
        return next(self.feeds, None)

model, folder = map(Path, sys.argv[1:])
folder.mkdir()
quantize_static(model, folder / "int8.onnx", Samples())
level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
onnx_model_utils.optimize_model(model, folder / "optimized.onnx", level)
converter.convert_onnx_models_to_ort(model, folder, [converter.OptimizationStyle.Fixed])
print(type(onnxruntime.InferenceSession(folder / "int8.onnx")).__module__)
"""


def test_the_real_tools_write_the_same_files(linear, tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    assert (
        printed("-m", "sard.alias", tmp_path / "tools.py", linear.path, ours)[-1] == "sard._session"
    )
    printed(tmp_path / "tools.py", linear.path, theirs)
    for name in ("int8.onnx", "optimized.onnx", "linear.ort"):
        assert (ours / name).read_bytes() == (theirs / name).read_bytes()


CHILDREN = """
import multiprocessing, os, subprocess, sys
import onnxruntime

ASK = "import importlib.metadata as m; m.version('onnxruntime'); import gpux, onnxruntime as o; "
ASK += "print(o.InferenceSession.__module__, hasattr(__import__('sys'), 'customized'))"

def runtime():
    return onnxruntime.InferenceSession.__module__

if __name__ == "__main__":
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(runtime), flush=True)
    grandchild = f"import os, sys; os.execv(sys.executable, [sys.executable, '-c', {ASK!r}])"
    subprocess.run([sys.executable, "-c", grandchild], check=True)
    subprocess.run([sys.executable, "-c", "import sys; print('sard' in sys.modules)"], check=True)
"""


def test_children_keep_the_alias_and_their_own_sitecustomize(tmp_path):
    (tmp_path / "script.py").write_text(CHILDREN)
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    path = os.pathsep.join([str(Path(sard.__file__).parents[1]), str(tmp_path)])
    words = printed("-m", "sard.alias", tmp_path / "script.py", env={"PYTHONPATH": path})
    assert words == ["sard._session"] * 3 + ["True", "False"]


def test_a_child_that_cannot_find_sard_takes_its_parents():
    program = f"""
import os, subprocess, sys
sys.path.append({str(Path(sard.__file__).parents[1])!r})
import sard
sard.alias_onnxruntime()
subprocess.run([sys.executable, "-c", "import onnxruntime as o; print(o.get_build_info())"])
"""
    assert printed("-c", program, env={"PYTHONPATH": ""})[0] == "Sard"


def test_the_c_library_is_where_onnxruntime_genai_looks():
    program = """
import ctypes, glob, importlib.util, os, sard
sard.alias_onnxruntime()
(folder,) = importlib.util.find_spec("onnxruntime").submodule_search_locations
library = glob.glob(f"{folder}/capi/libonnxruntime.so*")[0]
print(os.path.realpath(library), bool(ctypes.CDLL(library).OrtGetApiBase))
"""
    library = Path(sard.__file__).parents[2].resolve() / "lib/sard/libonnxruntime.so.1"
    assert printed("-c", program) == [str(library), "True"]


def test_a_console_script(tmp_path):
    script = tmp_path / "some-tool"
    script.write_text(
        f"#!{sys.executable}\nimport onnxruntime, sys\n"
        "print(onnxruntime.get_build_info().split()[0], *sys.argv[1:])"
    )
    script.chmod(0o755)
    words = printed("-m", "sard.alias", "some-tool", "--help", env={"PATH": str(tmp_path)})
    assert words == ["Sard", "--help"]


def test_an_unchanged_script(linear, tmp_path):
    (tmp_path / "neighbour.py").write_text("import onnxruntime")
    (tmp_path / "script.py").write_text("""
import sys, neighbour
from gpux import GPUXRuntime
from onnx_helper import ONNXClassifierWrapper
session = neighbour.onnxruntime.InferenceSession(sys.argv[1])
print(__name__, type(session).__module__.split(".")[0], sys.argv[2])
print(GPUXRuntime(sys.argv[1]).infer({"x": [[0] * 4]})["y"].sum())
print(ONNXClassifierWrapper(sys.argv[1]).predict([[0] * 4]).sum())
sys.exit(3)
""")
    done = run_python("-m", "sard.alias", tmp_path / "script.py", linear.path, "--help")
    assert (done.returncode, done.stderr) == (3, "")
    assert done.stdout.split() == ["__main__", "sard", "--help", "6.0", "6.0"]


def test_a_module_and_wrong_usage(tmp_path):
    (tmp_path / "tool.py").write_text("import onnxruntime; print(onnxruntime.get_build_info())")
    assert run_python("-m", "sard.alias", "-m", "tool", cwd=tmp_path).stdout.startswith("Sard")
    for arguments, message in [([], "usage"), (["absent.py"], "no script 'absent.py'")]:
        done = run_python("-m", "sard.alias", *arguments)
        assert done.returncode == 2
        assert message in done.stderr
