"""sard.tensorrt on the CPU, with the host's addresses. tests/cuda has the runs on a card."""

import ctypes

import numpy as np
import onnx
import pytest

import sard
import sard.tensorrt as trt
from bench.gpu import tensorrt_checks
from support import assert_close, assert_same_bits, parse_model, random_array, run_python, run_sard
from support.tensorrt import CLASSIFIER, LOOKUP, NON_ZERO, RANGE, RESHAPE, Allocator, Build, Log

LARGE = ((5, 3, 8, 8), (6, 3, 8, 8), (7, 3, 8, 8))


def addresses(*arrays):
    return [array.ctypes.data for array in arrays]


def pictures_and_scores(batch):
    return random_array((batch, 3, 8, 8)), np.full((batch, 32), np.nan, np.float32)


def assert_classified(pictures, scores):
    assert_close([scores], run_sard(CLASSIFIER, {"image": pictures}))


@pytest.mark.parametrize("spelling", [8, 10, 11])
def test_the_example_runs_through_the_alias(spelling, tmp_path):
    onnx.save(CLASSIFIER, tmp_path / "model.onnx")
    tensorrt_checks.check(tmp_path / "model.onnx", (1, 3), [f"--spelling={spelling}", "--side=8"])


CHILD = """
import importlib.metadata, multiprocessing

def ask():
    import pycuda.autoinit, tensorrt
    return tensorrt.Builder.__module__, importlib.metadata.version("tensorrt"), pycuda.autoinit.kind

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*ask(), *pool.apply(ask))
"""


def test_the_alias_reaches_children_and_gives_pycuda_the_primary_context(tmp_path):
    (tmp_path / "pycuda").mkdir()
    for name in ("__init__", "autoinit", "autoprimaryctx"):
        (tmp_path / f"pycuda/{name}.py").write_text(f"kind = '{name}'")
    (tmp_path / "script.py").write_text(CHILD)
    done = run_python("-m", "sard.alias", tmp_path / "script.py")
    expected = ["sard.tensorrt._builder", trt.__version__, "autoprimaryctx"]
    assert done.stdout.split() == expected * 2, done.stderr


def test_an_engine_describes_its_tensors():
    made = Build(CLASSIFIER, {"image": RANGE})
    engine = made.engine()
    assert list(engine) == ["image", "scores"] and engine["scores"] == 1
    modes = [engine.get_tensor_mode(name).name for name in (*engine, "absent")]
    assert modes == ["INPUT", "OUTPUT", "NONE"]
    assert [engine.get_tensor_shape(name) for name in engine] == [(-1, 3, -1, -1), (-1, 32)]
    assert engine.get_tensor_profile_shape("image", 0) == list(RANGE)
    assert engine.get_tensor_profile_shape("scores", 0) == [(1, 32), (2, 32), (4, 32)]
    assert made.log.take() == ""
    assert engine.get_tensor_shape("absent") == () and "['image', 'scores']" in made.log.take()
    assert engine.get_tensor_name(2) is None and "no tensor 2" in made.log.take()
    assert engine.get_tensor_profile_shape("image", 1) == [] and "profile 1" in made.log.take()


@pytest.mark.parametrize(
    "shape", [(5, 3, 8, 8), (1, 3, 2, 8), (1, 4, 8, 8), (3, 8, 8), (-1, 3, 8, 8)]
)
def test_after_a_refused_shape_nothing_runs(shape):
    made = Build(CLASSIFIER, {"image": RANGE})
    context, (pictures, scores) = made.context(), pictures_and_scores(4)
    assert context.infer_shapes() == ["image"] and not context.all_binding_shapes_specified
    assert context.set_input_shape("image", pictures.shape) and context.infer_shapes() == []
    assert context.set_input_shape("image", shape) is False
    assert str(shape) in made.log.take()
    assert context.execute_v2(addresses(pictures, scores)) is False
    assert "['image'] have no valid shape" in made.log.take() and np.isnan(scores).all()


def test_a_run_needs_every_address():
    made = Build(CLASSIFIER, {"image": [(1, 3, 8, 8)] * 3})
    context, (pictures, scores) = made.context(), pictures_and_scores(1)
    assert context.set_tensor_address("image", pictures.ctypes.data)
    assert not context.execute_async_v3(0) and "'scores' has no address" in made.log.take()
    assert not context.execute_v2(addresses(pictures)) and "1 bindings" in made.log.take()
    assert not context.set_tensor_address("absent", 8) and "no tensor" in made.log.take()
    with pytest.raises(TypeError, match="expected an address"):
        context.set_tensor_address("scores", scores)
    assert context.set_tensor_address("scores", np.uint64(scores.ctypes.data))
    assert context.execute_async_v3(stream_handle=0)
    assert_classified(pictures, scores)
    assert (context.get_max_output_size("scores"), context.get_tensor_strides("scores")) == (
        128,
        (32, 1),
    )


def test_each_context_has_its_own_profile():
    engine = Build(CLASSIFIER, {"image": RANGE}, {"image": LARGE}).engine()
    small, large = engine.create_execution_context(), engine.create_execution_context()
    assert large.set_optimization_profile_async(1, 0) and large.active_optimization_profile == 1
    with pytest.raises(RuntimeError, match="no optimization profile 2"):
        large.set_optimization_profile_async(2, 0)
    for context, batch, refused in ((small, 4, 5), (large, 5, 4)):
        pictures, scores = pictures_and_scores(batch)
        assert not context.set_input_shape("image", (refused, 3, 8, 8))
        assert context.set_input_shape("image", pictures.shape)
        assert context.execute_v2(addresses(pictures, scores))
        assert_classified(pictures, scores)


def test_version_8_repeats_the_bindings_for_each_profile():
    engine = Build(CLASSIFIER, {"image": RANGE}, {"image": LARGE}).engine()
    names = [engine.get_binding_name(i) for i in range(engine.num_bindings)]
    assert names == list(engine) == ["image", "scores", "image [profile 1]", "scores [profile 1]"]
    assert [engine.binding_is_input(name) for name in names] == [True, False] * 2
    assert (engine.get_binding_index(names[2]), engine.get_binding_index("absent")) == (2, -1)
    assert engine.get_profile_shape(1, 2) == list(LARGE)
    context, (pictures, scores) = engine.create_execution_context(), pictures_and_scores(6)
    context.active_optimization_profile = 1
    assert context.set_binding_shape(2, pictures.shape) and context.get_binding_shape(3) == (6, 32)
    bindings = [0, 0, *addresses(pictures, scores)]
    assert not context.execute_async(batch_size=6, bindings=bindings, stream_handle=0)
    assert context.execute_async(bindings=bindings, stream_handle=0)
    assert_classified(pictures, scores)


@pytest.mark.parametrize(("version", "dtype"), [(8, np.int32), (10, np.int64)])
def test_int64_is_int32_for_a_script_of_version_8(version, dtype):
    """Such a script need not ask for the type."""
    context = Build(LOOKUP, {"ids": [(1,), (3,), (3,)]}).context()
    ids, rows, twice = np.array([4, 0, 2], dtype), np.empty((3, 2), np.float32), np.zeros(3, dtype)
    assert (
        context.set_binding_shape(0, [3]) if version == 8 else context.set_input_shape("ids", [3])
    )
    assert context.execute_v2(addresses(ids, rows, twice))
    assert_same_bits([rows, twice], [np.float32([[8, 9], [0, 1], [4, 5]]), ids * 2])
    told = context.engine.get_binding_dtype(0), context.engine.get_tensor_dtype("twice")
    assert list(map(trt.nptype, told)) == [dtype, dtype]


def test_a_failure_of_the_model_is_logged():
    made = Build(LOOKUP, {"ids": [(1,)] * 3})
    arrays = np.array([7]), np.empty(2, np.float32), np.empty(1, np.int64)
    assert made.context().execute_v2(addresses(*arrays)) is False
    assert "index 7 is out of range" in made.log.take()


def test_a_script_may_rename_narrow_and_fix_its_tensors():
    made = Build(CLASSIFIER)
    image, result = made.network.get_input(0), made.network.get_output(0)
    image.name, image.shape, image.dtype, result.dtype = "x", [2, 3, 8, 8], trt.float16, trt.float16
    context = made.context()
    assert [context.engine.get_tensor_shape(name) for name in ("x", "scores")] == [
        RANGE[1],
        (2, 32),
    ]
    pictures, scores = (array.astype(np.float16) for array in pictures_and_scores(2))
    assert context.execute_v2(addresses(pictures, scores))
    (expected,) = run_sard(CLASSIFIER, {"image": pictures.astype(np.float32)})
    assert_close([scores], [expected.astype(np.float16)], rtol=1e-3, atol=1e-3)


def test_float64_is_float32_and_an_input_may_be_an_output():
    model = parse_model("m (double[2] x) => (double[2] x, double[2] y) { y = Neg(x) }")
    context, arrays = Build(model).context(), np.float32([[1, 2], [0, 0], [0, 0]])
    assert list(context.engine) == ["x", "x_output", "y"]
    assert context.execute_v2(addresses(*arrays))
    assert arrays.tolist() == [[1, 2], [1, 2], [-1, -2]]


@pytest.mark.parametrize("version", [8, 10])
def test_a_shape_input_decides_the_output_within_its_range(version):
    made = Build(RESHAPE, {"x": [(6,)] * 3})
    made.profiles[0].set_shape_input("size", [1, 2], [2, 3], [3, 3])
    context, x, y, size = (
        made.context(),
        random_array((6,)),
        np.zeros(6, np.float32),
        np.zeros(2, int),
    )
    engine = context.engine
    assert [engine.get_tensor_location(name).name for name in engine] == [
        "DEVICE",
        "HOST",
        "DEVICE",
    ]
    assert engine.get_tensor_profile_values("size", 0) == [[1, 2], [2, 3], [3, 3]]
    assert context.get_tensor_shape("y") == (-1, -1) and context.infer_shapes() == ["size"]

    def run(*numbers):
        size[:] = numbers
        if version == 8:
            context.set_shape_input(1, numbers)
        else:
            context.set_tensor_address("size", size.ctypes.data)
        return context.execute_v2(addresses(x, size, y))

    assert run(3, 2) and context.get_tensor_shape("y") == (3, 2)
    assert_same_bits(y, x)
    assert not run(1, 6) and "the values (1, 6)" in made.log.take()
    assert not run(2, 2) and "Reshape" in made.log.take()


def test_an_allocator_gets_outputs_whose_shapes_depend_on_data():
    made, owners = Build(NON_ZERO), []

    def allocate(size):
        owners.append(ctypes.create_string_buffer(size))
        return ctypes.addressof(owners[-1])

    context, allocator, x = made.context(), Allocator(allocate), np.zeros(4, np.float32)
    assert context.get_tensor_shape("found") == (1, -1)
    assert context.get_max_output_size("found") == -1 and "IOutputAllocator" in made.log.take()
    context.set_tensor_address("x", x.ctypes.data)
    assert context.set_output_allocator("found", allocator)
    assert context.set_output_allocator("y", allocator)
    for places in ([1, 3], [], [0, 1, 2]):
        x[:] = [place in places for place in range(4)]
        assert context.execute_async_v3(0)
        assert allocator.shapes == {"found": (1, len(places)), "y": (4,)}
        assert context.get_tensor_shape("found") == (1, len(places))
        assert np.frombuffer(owners[-1].raw, np.int64).tolist() == places
        assert_same_bits(np.frombuffer(owners[-2].raw, np.float32), -x)
    allocator.allocate = lambda size: None
    assert not context.execute_async_v3(0) and "has no address" in made.log.take()


@pytest.mark.parametrize(
    ("hints", "shape"),
    [
        ({}, (-1, 3, -1, -1)),
        ({"shape:image": "2x3x8x8"}, (2, 3, 8, 8)),
        ({"shape:image": "2x3x8x8", "max_shape:image": "4x3x8x8"}, (-1, 3, 8, 8)),
    ],
)
def test_an_engine_of_sard_build_loads_and_its_shapes_limit_nothing(hints, shape, tmp_path):
    sard.build(CLASSIFIER.SerializeToString(), tmp_path / "e", **hints)
    engine = trt.Runtime(Log()).deserialize_cuda_engine((tmp_path / "e").read_bytes())
    assert engine.get_tensor_shape("image") == shape
    context, (pictures, scores) = engine.create_execution_context(), pictures_and_scores(9)
    assert context.set_input_shape("image", pictures.shape)
    assert context.execute_v2(addresses(pictures, scores))
    assert_classified(pictures, scores)
