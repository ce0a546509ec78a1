"""What quantised models launch, multiply and store on CUDA."""

import numpy as np
import pytest

import sard
from support import make_session, node_model, parse_model, random_array, run_sard
from support.gpu import assert_agrees, check_tactics
from support.quantized import MICROSOFT, nbits_weights

BOTTLENECK = """g (float[1,3,16,16] x) => (float[1,10] y) {
    c = Conv<pads=[1,1,1,1]>(x, stem, b) r = Relu(c)
    p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
    c1 = Conv(p, narrow) r1 = Relu(c1) c2 = Conv<pads=[1,1,1,1]>(r1, middle) r2 = Relu(c2)
    c3 = Conv(r2, wide, b) s = Add(c3, p) block = Relu(s)
    c4 = Conv(block, last) r4 = Relu(c4) g = GlobalAveragePool(r4) f = Flatten(g)
    y = Gemm<transB=1>(f, head) }"""
SHAPES = {
    "stem": (32, 3, 3, 3),
    "b": (32,),
    "narrow": (16, 32, 1, 1),
    "middle": (16, 16, 3, 3),
    "wide": (32, 16, 1, 1),
    "last": (64, 32, 1, 1),
    "head": (10, 64),
}


def test_a_calibrated_network_multiplies_only_integers(driver, tmp_path):
    weights = {name: random_array(shape) / 6 for name, shape in SHAPES.items()}
    feeds, path = {"x": random_array([1, 3, 16, 16])}, tmp_path / "int8.onnx"
    (tmp_path / "model.onnx").write_bytes(parse_model(BOTTLENECK, weights).SerializeToString())
    sard.build(tmp_path / "model.onnx", path, precision="int8", calibrate=[feeds])
    driver.count("mma:integer", "mma:float", "bank conflicts")
    launched = check_tactics(path, feeds, 1e-6, level="all")["mma"]
    first, last = ["convert", "copy", "integer_mma", "pool"], ["reduce", "convert", "integer_mma"]
    assert launched == [*first, *["integer_mma"] * 4, *last]
    assert driver["mma:integer"] > 0
    assert (driver["mma:float"], driver["bank conflicts"]) == (0, 0)


def test_large_products_take_the_large_tiles(driver):
    driver["processors"] = 2
    draw = np.random.default_rng(0).integers
    feeds = {"a": draw(0, 256, (250, 256), np.uint8), "b": draw(-128, 128, (256, 500), np.int8)}
    model = node_model("MatMulInteger", feeds, constants=["b"])
    driver.count("ran:mma_integer_async_128x128", "ran:mma_weight_only_128x64")
    np.testing.assert_array_equal(run_sard(model, feeds, provider="cuda"), run_sard(model, feeds))
    constants, settings = nbits_weights(128, 500, dtype=np.float16)
    feeds = {"x": random_array([250, 128], np.float16)}
    model = node_model(
        "MatMulNBits", feeds | constants, constants=constants, **MICROSOFT, **settings
    )
    assert_agrees(run_sard(model, feeds, provider="cuda"), run_sard(model, feeds))
    assert driver["ran:mma_integer_async_128x128"] == driver["ran:mma_weight_only_128x64"] == 1


def test_a_tied_table_is_on_the_device_once_and_in_4_bits(driver, tmp_path):
    rows, depth = 1024, 256
    constants, _ = nbits_weights(depth, rows)
    constants = {"w": constants["w"], "scales": constants["scales"].reshape(rows, -1)}
    text = f"""g (int64[1,1] ids) => (y) {{
        shape = Constant<value_ints=[{rows}, {depth // 2}]>() table = Reshape(w, shape)
        x = com.microsoft.GatherBlockQuantized<block_size=32>(table, ids, scales)
        y = com.microsoft.MatMulNBits<K={depth}, N={rows}, block_size=32>(x, w, scales) }}"""
    model, before = parse_model(text, constants), driver["live:bytes"]
    session = make_session(model, provider="cuda")
    stored = sum(array.nbytes for array in constants.values())
    assert driver["live:bytes"] - before == pytest.approx(stored, rel=0.05)
    feeds = {"ids": np.array([[77]])}
    assert_agrees(session.run(None, feeds), run_sard(model, feeds, "none"))
