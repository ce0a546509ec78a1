"""GPUXRuntime and ONNXClassifierWrapper."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import sard
from sard import GPUXRuntime
from support import assert_close, parse_model, random_array


def saved(folder, text, initializers=None):
    onnx.save(parse_model(text, initializers), folder / "model.onnx")
    return folder / "model.onnx"


def runs_recorded(runtime):
    events = json.loads(Path(runtime.end_profiling()).read_text())
    return sum(event["cat"] == "Session" for event in events)


@pytest.fixture(autouse=True)
def keep_profiles_out_of_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_infer_converts_values(linear):
    with GPUXRuntime(linear.path, batch_size=2) as runtime:
        expected = {"y": linear.answer(linear.x)}
        for x in (linear.x, linear.x.astype(np.float64), linear.x.tolist()):
            assert_close(runtime.infer({"x": x}), expected)
        assert_close(runtime.infer(input_data={"x": linear.x}), expected)
        assert runtime.infer(inputs={"x": np.ones((5, 4), int)})["y"].shape == (5, 3)
    assert runtime.get_model_info() is None


@pytest.mark.parametrize("kind", [ValueError, RuntimeError])
def test_bad_requests(linear, tmp_path, kind):
    with pytest.raises(kind, match="No model"):
        GPUXRuntime().infer({"x": linear.x})
    runtime = GPUXRuntime(linear.path)
    for inputs, cause in [
        ({}, "'x'"),
        ({"x": linear.x, "z": 1}, "'z'"),
        ({"x": [[1, 2, 3]]}, "axis 1"),
        ({"x": [["a"] * 4]}, "'a'"),
        ([linear.x], "dict"),
        (None, "inputs"),
    ]:
        with pytest.raises(kind, match=cause):
            runtime.infer(inputs)
    runtime.load_model(saved(tmp_path, "g (int64[N] x) => (int64[N] y) { y = Neg(x) }"))
    assert runtime.infer({"x": np.array([2.0])})["y"].tolist() == [-2]
    with pytest.raises(kind, match=r"2\.5"):
        runtime.infer({"x": np.array([2.5])})


def test_a_failed_load_keeps_the_model(linear, tmp_path):
    runtime = GPUXRuntime(str(linear.path))
    with pytest.raises(FileNotFoundError, match="absent"):
        runtime.load_model(tmp_path / "absent.onnx")
    (tmp_path / "bad.onnx").write_text("not a model")
    with pytest.raises(RuntimeError):
        runtime.load_model(tmp_path / "bad.onnx")
    assert runtime.infer({"x": linear.x})["y"].shape == (1, 3)


def test_settings_are_checked(linear):
    with pytest.warns(UserWarning, match="colour"):
        GPUXRuntime(colour="red")
    for setting in ({"batch_size": 0}, {"timeout": -1}, {"timeout": "5"}, {"memory_limit": "lots"}):
        with pytest.raises(RuntimeError, match=next(iter(setting))):
            GPUXRuntime(linear.path, **setting)
    runtime, sample = GPUXRuntime(linear.path), {"x": linear.x}
    for setting in ({"num_runs": 0}, {"num_runs": 2.5}, {"warmup_runs": "3"}):
        with pytest.raises(RuntimeError, match=next(iter(setting))):
            runtime.benchmark(sample, **setting)
    with pytest.raises(RuntimeError, match="list of dicts"):
        runtime.batch_infer(sample)


@pytest.mark.parametrize("provider", ["cuda", "trt", "rocm", "coreml", "abacus"])
@pytest.mark.filterwarnings("ignore:Sard does not use TensorRT")
def test_an_unavailable_provider_warns(linear, provider):
    if provider != "abacus" and sard.get_device() == "GPU":
        pytest.skip("this machine has a GPU")
    with pytest.warns(UserWarning, match="using the (best|next) provider"):
        runtime = GPUXRuntime(linear.path, provider)
    assert runtime.infer({"x": linear.x})["y"].shape == (1, 3)


def test_information(linear):
    runtime = GPUXRuntime(linear.path, "cpu")
    info, size = runtime.get_model_info(), linear.path.stat().st_size
    assert (info.name, info.path, info.inputs[0].shape) == ("linear", linear.path, ["N", 4])
    assert json.loads(json.dumps(info.to_dict())) == {
        "name": "linear",
        "version": "7",
        "size_bytes": size,
        "size_mb": size / 2**20,
        "path": str(linear.path),
        "metadata": {"author": "tests"},
        "inputs": [{"name": "x", "type": "float32", "shape": ["N", 4]}],
        "outputs": [{"name": "y", "type": "float32", "shape": ["N", 3]}],
    }
    provider = runtime.get_provider_info()
    assert provider.keys() == {"name", "platform", "available", "config", "description"}
    assert (provider["name"], provider["available"]) == ("CPUExecutionProvider", True)
    assert provider["name"] in runtime.get_available_providers()


def test_benchmark(linear):
    runtime = GPUXRuntime(linear.path, enable_profiling=True)
    times = runtime.benchmark(input_data={"x": linear.x}, num_runs=7, warmup_runs=2)
    assert runs_recorded(runtime) == 9
    ordered = [times[f"{name}_time_ms"] for name in ("min", "median", "p95", "p99", "max")]
    assert ordered == sorted(ordered)
    for name in ("mean", "min", "max"):
        assert times[f"{name}_time"] == times[f"{name}_time_ms"] > 0
    assert times["std_dev"] == times["std_time_ms"]
    assert times["throughput_fps"] == pytest.approx(1000 / times["mean_time"])
    with pytest.raises(ValueError, match="num_runs"):
        runtime.benchmark({"x": linear.x}, num_runs=0)


def test_batch_infer_joins_samples(linear):
    runtime = GPUXRuntime(linear.path, batch_size=10, enable_profiling=True)
    samples = [random_array((1 + i % 2, 4), seed=i) for i in range(30)]
    results = runtime.batch_infer({"x": x} for x in samples)
    assert_close(results, [{"y": linear.answer(x)} for x in samples])
    assert runs_recorded(runtime) == 3
    assert runtime.batch_infer([]) == []
    with pytest.raises(ValueError, match="axis 1"):
        runtime.batch_infer([{"x": [[1]]}, {"x": [[2]]}])


@pytest.mark.parametrize(
    "text",
    [
        "g (float[2, M] x) => (float[2, M] y) { y = Neg(x) }",
        "g (float[N, M] x) => (float[N, M] y) { y = Neg(x) }",
        "g (float[N, M] x) => (float[N, M] y) { y = Softmax<axis=0>(x) }",
        "g (float[N, M] x) => (float[M, N] y) { y = Transpose(x) }",
        "g (float[N, M] x) => (float y) { y = ReduceSum<keepdims=0>(x) }",
    ],
)
def test_batch_infer_equals_infer(tmp_path, text):
    runtime = GPUXRuntime(saved(tmp_path, text), batch_size=2)
    samples = [{"x": random_array((2, width), seed=i)} for i, width in enumerate([4, 4, 4, 3, 3])]
    assert_close(runtime.batch_infer(samples), [runtime.infer(sample) for sample in samples])


# Equal rows, such as those of a first trial, hide that this mixes them.
SCALED_BY_THE_LARGEST = """g (float[{batch}, 2] x) => (float[{batch}, 2] y) {{
    largest = ReduceMax(x)  y = Div(x, largest) }}"""


def test_batch_infer_does_not_trust_a_batch_that_went_well(tmp_path):
    runtime = GPUXRuntime(saved(tmp_path, SCALED_BY_THE_LARGEST.format(batch="N")), batch_size=2)
    samples = [{"x": [[1, largest]]} for largest in (2, 2, 4, 64)]
    assert_close(runtime.batch_infer(samples), [runtime.infer(sample) for sample in samples])


@pytest.mark.parametrize(("independent_rows", "runs"), [(False, 6), (True, 2)])
def test_batch_infer_takes_the_users_word(tmp_path, independent_rows, runs):
    text = """g (float[N, 2] x) => (float[N, 2] y) <int64 trips = {3}> {
        y = Loop(trips, , x) <body = b (int64 i, bool c, float[N, 2] v) => (bool d, float[N, 2] u) {
            d = Identity(c)  u = Neg(v) }> }"""
    runtime = GPUXRuntime(
        saved(tmp_path, text),
        batch_size=3,
        enable_profiling=True,
        independent_rows=independent_rows,
    )
    results = runtime.batch_infer({"x": [[i, 1]]} for i in range(6))
    assert [result["y"].tolist() for result in results] == [[[-i, -1]] for i in range(6)]
    assert runs_recorded(runtime) == runs


def test_batch_infer_does_not_join_an_input_that_has_a_default(tmp_path):
    text = """g (float[N] x, float[M] bias) => (float[N] y) <float[1] bias = {0}> {
        total = ReduceSum(bias)  y = Add(x, total) }"""
    runtime = GPUXRuntime(saved(tmp_path, text), batch_size=2)
    results = runtime.batch_infer({"x": [0], "bias": [bias]} for bias in (1, 2))
    assert [result["y"].tolist() for result in results] == [[1], [2]]


def test_batch_infer_parts_a_classifiers_maps(tmp_path):
    text = """g (float[N,2] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 7]>(x) }"""
    runtime = GPUXRuntime(saved(tmp_path, text), batch_size=2, enable_profiling=True)
    results = runtime.batch_infer({"x": [[i, 0]]} for i in (1, 2))
    assert results == [{"y": [{3: 1, 7: 0}]}, {"y": [{3: 2, 7: 0}]}]
    assert runs_recorded(runtime) == 1


@pytest.mark.parametrize("batch", ["N", "4"])
def test_classifier_wrapper_keeps_samples_apart(tmp_path, batch):
    path = saved(tmp_path, SCALED_BY_THE_LARGEST.format(batch=batch))
    x = np.float32([[1, 2], [1, 4], [-1, -8], [1, 16], [-2, -1]])
    assert_close(sard.ONNXClassifierWrapper(path).predict(x), x / x.max(axis=1, keepdims=True))
    assert_close(sard.ONNXClassifierWrapper(path, independent_rows=True).predict(x[:4]), x[:4] / 16)


def test_timeout(counter):
    runtime = GPUXRuntime(counter, timeout=0.3)
    with pytest.raises(TimeoutError, match="timeout"):
        runtime.infer({"trips": 2**62})
    assert runtime.infer({"trips": 3}) == {"total": 3}


def test_memory_limit_applies_on_the_cpu_only_when_given(tmp_path):
    text = "g (int64[1] size) => (float[N] y) { y = Expand(one, size) }"
    path = saved(tmp_path, text, {"one": np.float32(1)})
    assert "sard.memory_limit" not in GPUXRuntime(path, "cpu")._session._sess_options._entries
    for limit in ("2GB", 10**7):
        runtime = GPUXRuntime(path, "cpu", memory_limit=limit)
        with pytest.raises(MemoryError, match=r"memory.limit"):
            runtime.infer({"size": [10**9]})
        assert runtime.infer({"size": [2]})["y"].tolist() == [1, 1]


def test_cleanup_frees_the_model_and_writes_the_profile(linear, tmp_path):
    runtime = GPUXRuntime(linear.path, enable_profiling=True)
    model = runtime._session._model
    y = runtime.infer({"x": linear.x})["y"]
    with pytest.raises(ValueError, match="missing") as kept_traceback:
        runtime.infer({})
    runtime.cleanup()
    runtime.cleanup()
    assert sys.getrefcount(model) <= 2, kept_traceback
    assert_close(y, linear.answer(linear.x))
    assert len(list(tmp_path.glob("sard_profile_*.json"))) == 1


@pytest.mark.parametrize("batch", ["N", "4"])
@pytest.mark.parametrize("count", [0, 1, 4, 9])
def test_classifier_wrapper_takes_any_number_of_samples(tmp_path, batch, count):
    text = f"g (float[{batch}, 3, 2, 2] x) => (float[{batch}, 3, 1, 1] y) {{y = GlobalMaxPool(x)}}"
    wrapper = sard.ONNXClassifierWrapper(saved(tmp_path, text), target_dtype=np.float16)
    x = random_array((count, 3, 2, 2), np.float64)
    assert_close(wrapper.predict(x), x.astype(np.float32).max(axis=(2, 3)).astype(np.float16))
