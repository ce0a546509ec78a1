"""Each tactic against the CPU's plain kernels, and the choice among them."""

import re

import numpy as np
import pytest

from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import assert_close, kernels_run, make_session, node_model, run_python, run_sard
from support.tactics import CASES, check_case, tactics_for

RANDOM = np.random.default_rng(0)


def product(dtype=np.float16, rows=20, dynamic=False):
    feeds = {"a": RANDOM.standard_normal((rows, 40)), "b": RANDOM.standard_normal((40, 24))}
    feeds = {name: array.astype(dtype) for name, array in feeds.items()}
    return node_model("MatMul", feeds, constants=["b"], dynamic=dynamic), feeds


def convolution(dtype=np.float32):
    feeds = {"x": RANDOM.standard_normal((1, 8, 6, 6)), "w": RANDOM.standard_normal((4, 8, 3, 3))}
    feeds = {name: array.astype(dtype) for name, array in feeds.items()}
    return node_model("Conv", feeds, constants=["w"]), feeds


def chosen(model, feeds, **options):
    ran = kernels_run(model, feeds, provider="cuda", **options)
    return next((name for name in ran if name in ("mma", "cublaslt", "cudnn")), "tiled")


@pytest.mark.parametrize(
    ("case", "dtype", "tactic"),
    [(c, t, tactic) for c in CASES for t in ("float32", "float16") for tactic in tactics_for(c, t)],
)
def test_a_tactic_agrees_with_the_plain_kernel(driver, case, dtype, tactic):
    assert tactic in check_case(CASES[case], dtype, "cuda", tactic)


@pytest.mark.parametrize(
    ("costs", "options", "winner"),
    [
        ((9, 5, 7), {}, "mma"),
        ((9, 7, 5), {}, "cublaslt"),
        ((5, 7, 9), {}, "tiled"),
        ((9, 7, 5), {"tactics": "-cublaslt"}, "mma"),
        ((9, 7, 5), {"tactics": "tiled"}, "tiled"),
        ((5, 7, 9), {"tactics": "mma, cuBLASLt"}, "mma"),
        ((9, 7, 5), {"tactics": "cudnn"}, "tiled"),
    ],
)
def test_the_fastest_that_is_allowed_wins(driver, costs, options, winner):
    driver["cost:gemm_64"], _, driver["cost:cublaslt"] = costs
    for tile in ("128x128", "128x64", "64x64", "32x32"):
        driver[f"cost:mma_async_{tile}"] = costs[1]
    assert chosen(*product(), **options) == winner


@pytest.mark.parametrize("text", ["", "tensorrt", "mma,-", "m" * 40])
def test_an_unknown_tactic_is_refused(driver, text):
    with pytest.raises(InvalidArgument, match="tiled, mma, cublaslt and cudnn"):
        make_session(product()[0], provider="cuda", tactics=text)


def test_a_tactic_that_disagrees_is_dropped_and_logged(driver, caplog):
    driver["error:cublaslt"] = 1
    assert chosen(*product(), tactics="cublaslt") == "tiled"
    assert re.search("the tactic cublaslt is dropped.*where the tiled kernel gives", caplog.text)


def test_a_variant_that_fails_is_dropped_and_logged(driver, caplog):
    driver["fail:cublasLtMatmul"] = 1
    driver.count("ran:cublaslt:0")
    assert chosen(*product(), tactics="cublaslt") == "cublaslt"
    assert driver["ran:cublaslt:0"] == 0
    assert re.search("the tactic cublaslt is dropped in variant 0.*status", caplog.text)


def test_a_library_that_declined_while_loading_is_not_asked_again(driver, caplog):
    driver["declines:cublaslt"] = 1
    assert chosen(*product(), tactics="cublaslt") == "tiled"
    assert caplog.messages == []


def test_a_shape_that_a_library_declines_runs_on_the_tiled_kernel(driver, caplog):
    model, feeds = product(np.float32)
    session = make_session(model, provider="cuda", tactics="cublaslt")
    driver["declines:cublaslt"] = 1
    for _ in range(3):
        assert_close(session.run(None, {"a": feeds["a"]}), [feeds["a"] @ feeds["b"]])
    assert caplog.text.count("dropped for this shape") == 1


def test_a_new_shape_is_not_timed(driver):
    session = make_session(product(dynamic=True)[0], provider="cuda")
    driver.count("cuEventElapsedTime")
    for rows in (1, 7, 300):
        session.run(None, {"a": product(rows=rows)[1]["a"]})
    assert driver["cuEventElapsedTime"] == 0


@pytest.mark.parametrize(("make", "tactic"), [(product, "cublaslt"), (convolution, "cudnn")])
def test_tf32_only_on_request(driver, make, tactic):
    model, feeds = make(np.float32)
    (exact,) = run_sard(model, feeds, "none")
    default, asked = (
        np.abs(run_sard(model, feeds, provider="cuda", tactics=tactic, **options)[0] - exact).max()
        for options in ({}, {"tf32": 1})
    )
    assert default < 2e-5
    assert 2e-4 < asked < 5e-2


@pytest.mark.parametrize("note", [3, 5, 6, 7, 8], ids=["FFT", "Winograd", "4x4", "6x6", "13x13"])
def test_cudnns_engines_that_spread_an_outlier_are_passed_over(driver, note):
    """The stand-in's engine with this note rounds to ten bits. Plans are kept by their shape."""
    driver["note:cudnn"] = note
    case = ("y = Conv(x, w)", {"x": (1, 8, 11, note), "w": (4, 8, 3, 3)})
    assert "cudnn" in check_case(case, "float32", "cuda", "cudnn")


def test_every_call_of_cudnn_may_fail(driver):
    model, feeds = convolution()
    expected = run_sard(model, feeds, "none")
    for function in ("SetStream", "BackendSetAttribute", "BackendFinalize", "BackendExecute"):
        for call in (1, 2, 3):
            driver[f"fail:cudnn{function}"] = call
            assert_close(run_sard(model, feeds, provider="cuda", tactics="cudnn"), expected)
        driver[f"fail:cudnn{function}"] = 0


def test_a_library_that_is_turned_off_is_never_called(driver):
    driver.count("cudnnSetStream", "cublasLtMatmulDescCreate")
    for case in (product(), convolution()):
        chosen(*case, tactics="-cudnn,-cublaslt")
    assert driver["cudnnSetStream"] == driver["cublasLtMatmulDescCreate"] == 0


def test_a_missing_library_is_no_error(driver, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(driver.library._name)
    (tmp_path / "libcudnn.so.9").touch()
    program = f"""
import sard, support
sard.set_default_logger_severity(1)
support.make_session({convolution()[0].SerializeToString()}, provider="cuda", tactics="cudnn")
"""
    result = run_python("-c", program, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert result.returncode == 0, result.stderr
    assert "cuDNN is not used" in result.stderr
