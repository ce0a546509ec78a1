import numpy as np
import onnx
import pytest

from support import assert_same_bits, kernels_run, node_model, parse_model, random_array, run_sard
from support.fast import check_fast


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [
        (1, 1, 1),
        (2, 700, 130),
        (3, 300, 1500),
        (7, 33, 64),
        (13, 0, 5),
        (400, 20, 47),
        (50, 1100, 200),
        (11, 4200, 40),
    ],
)
def test_matrices(rows, depth, columns, is_constant):
    feeds = {"a": random_array([rows, depth]), "b": random_array([depth, columns], seed=1)}
    model = node_model("MatMul", feeds, constants=["b"] * is_constant, dynamic=True)
    check_fast(model, feeds, "gemm" if is_constant else "gemm_unpacked", batched=["a"])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((9,), (9,)),
        ((9,), (3, 9, 20)),
        ((2, 3, 9), (9,)),
        ((2, 1, 5, 9), (3, 9, 70)),
        ((2, 3, 1, 9), (2, 1, 9, 4)),
        ((5, 9), (2, 9, 1)),
    ],
)
def test_batches_broadcast(left, right):
    feeds = {"a": random_array(left), "b": random_array(right, seed=1)}
    check_fast(node_model("MatMul", feeds), feeds, ["gemm_unpacked"])


@pytest.mark.parametrize("c_shape", [(), (21,), (6, 1), (6, 21)])
@pytest.mark.parametrize(("flips_a", "flips_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gemm(c_shape, flips_a, flips_b):
    feeds = {
        "a": random_array((6, 10)[:: 1 - 2 * flips_a]),
        "b": random_array((10, 21)[:: 1 - 2 * flips_b], seed=1),
        "c": random_array(c_shape, seed=2),
    }
    scales = {"alpha": 0.5, "beta": -2.0} if flips_a else {}
    model = node_model("Gemm", feeds, constants=["b"], transA=flips_a, transB=flips_b, **scales)
    check_fast(model, feeds, "gemm")


def test_transposed_and_sliced_operands_are_not_copied():
    text = """g (float[2,12,3,8] x) => (float[2,3,6,12] y)
        <int64[1] first={-1}, int64[1] last={-100}, int64[1] axis={2}, int64[1] step={-2}> {
        t = Transpose<perm=[0,2,1,3]>(x)  q = Slice(t, first, last, axis, step)
        k = Transpose<perm=[0,2,3,1]>(x)  y = MatMul(q, k) }"""
    check_fast(parse_model(text), {"x": random_array([2, 12, 3, 8])}, ["gemm_unpacked"])


def test_bias_activation_and_residual_are_one_step():
    text = """g (float[N,L,24] x) => (float[N,L,24] y) {
        m = MatMul(x, w)  s = Add(b, m)  a = Gelu(s)  y = Add(a, x) }"""
    model = parse_model(text, {"w": random_array([24, 24], seed=1), "b": random_array([24])})
    check_fast(model, {"x": random_array([3, 5, 24])}, ["gemm"], batched=["x"])


@pytest.mark.parametrize("rows", [4, 0])
def test_an_operand_that_resizes_the_product_is_added_afterwards(rows):
    text = "g (float[N,3] x, float[M,5] c) => (float[K,5] y) { m = MatMul(x, w)  y = Add(m, c) }"
    model = parse_model(text, {"w": random_array([3, 5], seed=1)})
    feeds = {"x": random_array([1, 3]), "c": random_array([rows, 5], seed=2)}
    check_fast(model, feeds, ["gemm", "elementwise"] if rows else ["gemm"])


@pytest.mark.parametrize("seed", range(12))
def test_chains_broadcast_over_any_strides(seed):
    generator = np.random.default_rng(seed)
    shape = generator.choice([1, 2, 3, 19, 50], 3) if seed else np.array([2, 1, 5000])
    feeds = {}
    for name in "abc":
        own = np.where(generator.random(3) < 0.3, 1, shape)
        order = generator.permutation(3)
        lying = random_array(own[order], seed=len(feeds)).transpose(np.argsort(order))
        feeds[name] = lying[:, :, ::-1] if generator.random() < 0.3 else lying
    text = """g (float[?,?,?] a, float[?,?,?] b, float[?,?,?] c) => (float[?,?,?] y) {
        m = Mul(a, b)  r = LeakyRelu(m)  s = Sub(c, r)  y = Max(s, a) }"""
    model = parse_model(text)
    check_fast(model, feeds, "elementwise")
    assert kernels_run(model, feeds).count("elementwise") == 1


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.float16, np.int64])
@pytest.mark.parametrize("perm", [(0, 2, 1), (2, 1, 0), (1, 0, 2), (1, 2, 0)])
def test_copies_between_layouts(dtype, perm):
    feeds = {"x": random_array([3, 70, 131], dtype)}
    is_tiled = perm[-1] != 2 if dtype == np.float32 else dtype != np.int64 and perm == (0, 2, 1)
    joins_colours = dtype == np.int8 and perm == (1, 2, 0)
    kernel = "transpose" if is_tiled or joins_colours else "copy"
    check_fast(node_model("Transpose", feeds, perm=perm), feeds, [kernel], tolerance=0)


def tied_model(product, change=0):
    table = random_array([1030, 256])
    other = table.T.copy()
    other[-1, -1] += change
    text = (
        f"g (int64[N] ids) => (float[N,?] x, float[N,?] y) {{ x = Gather(table, ids) {product} }}"
    )
    return parse_model(text, {"table": table, "other": other})


@pytest.mark.parametrize("product", ["y = MatMul(x, other)", "y = Gemm<transB=1>(x, table)"])
def test_a_tied_embedding_is_kept_once(product):
    model, feeds = tied_model(product), {"ids": np.int64([1029, 0, -7, 64, 500])}
    check_fast(model, feeds, ["tied_embedding", "gemm"], batched=["ids"])
    with pytest.raises(Exception, match=r"Gather.*1030"):
        run_sard(model, {"ids": np.int64([1030])})


def test_an_embedding_that_differs_is_not_tied():
    model = tied_model("y = MatMul(x, other)", change=1e-3)
    assert "tied_embedding" not in kernels_run(model, {"ids": np.int64([1029])})


@pytest.mark.parametrize(
    "residual", [(2, 40, 5, 7), (40, 1, 1), (5, 1), (1, 1, 1, 1), (3, 2, 40, 5, 7)]
)
def test_an_epilogue_reaches_past_a_transpose(residual):
    sizes = ",".join(map(str, residual))
    text = f"""g (float[2,5,7,24] x, float[{sizes}] r) => (y) {{
        p = MatMul(x, w)  q = Add(b, p)  t = Transpose<perm=[0,3,1,2]>(q)
        s = Mul(scale, t)  y = Add(s, r) }}"""
    shapes = {"w": [24, 40], "b": [40], "scale": [40, 1, 1]}
    model = parse_model(text, {name: random_array(shape, seed=1) for name, shape in shapes.items()})
    feeds = {"x": random_array([2, 5, 7, 24]), "r": random_array(residual, seed=2)}
    check_fast(model, feeds, "gemm")
    is_fused = residual not in [(5, 1), (3, 2, 40, 5, 7)]
    assert ("elementwise" not in kernels_run(model, feeds)) == is_fused


def test_an_epilogue_passes_once_over_each_part_of_a_wide_result():
    text = """g (float[200,3] x, float[200,2803] r) => (y) {
        p = MatMul(x, w)  t = Tanh(p)  s = Mul(t, scale)  y = Add(s, r) }"""
    constants = {"w": random_array([3, 2803], seed=1), "scale": random_array([2803], seed=2)}
    feeds = {"x": random_array([200, 3]), "r": random_array([200, 2803], seed=3)}
    check_fast(parse_model(text, constants), feeds, ["gemm"])


@pytest.mark.parametrize(
    ("node", "x_shape", "w_shape"),
    [
        ("MatMul(x, w)", [9, 40], [40, 70]),
        ("Conv(x, w)", [1, 40, 9, 9], [70, 40, 1, 1]),
        ("Conv(x, w)", [1, 40, 30, 30], [70, 40, 3, 3]),
        ("Conv<group=40>(x, w)", [1, 40, 9, 9], [40, 1, 3, 3]),
        ("ConvTranspose(x, w)", [1, 40, 9, 9], [40, 20, 3, 3]),
    ],
)
def test_subnormal_weights_are_dropped_only_beside_ordinary_ones(node, x_shape, w_shape):
    x = np.ones(x_shape, np.float32)

    def results(weights, level="all"):
        model = parse_model(f"g (float{x_shape} x) => (y) {{ y = {node} }}", {"w": weights})
        return run_sard(model, {"x": x}, level)[0]

    weights = np.full(w_shape, 1e-39, np.float32)
    assert np.all(results(weights) > 0)
    weights.flat[-1] = 1
    assert np.all(results(weights, "basic") > 0)
    assert results(weights).flat[0] == 0
    np.testing.assert_allclose(results(weights), results(weights, "none"), atol=1e-5)


@pytest.mark.parametrize("rows", [1, 3, 4])
@pytest.mark.parametrize("flips", [0, 1])
def test_a_few_rows_read_a_variable_matrix_in_place_and_give_the_same_bits(rows, flips):
    text = f"""g (float[M,70] a, float[K,N] b, float[601] c, float[M,601] r) => (y) {{
        p = Gemm<transB={flips}>(a, b, c)  s = Add(p, r)  t = Relu(s)  y = Tanh(t) }}"""
    shapes = {"a": [rows, 70], "b": [601, 70] if flips else [70, 601], "c": [601], "r": [rows, 601]}
    feeds = {name: random_array(s, seed=i) / 4 for i, (name, s) in enumerate(shapes.items())}
    check_fast(parse_model(text), feeds, ["gemm_unpacked"], batched=["a", "r"])


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 8192, 1), (7, 9001, 37)])
def test_a_deep_and_narrow_product_is_split_along_its_depth(rows, depth, columns):
    text = f"""g (float[2,M,{depth}] a, float[M,2,{columns}] r) => (y) {{
        t = Transpose<perm=[1,0,2]>(a)  p = MatMul(t, w)  q = Add(p, c)  s = Add(q, r)
        y = Tanh(s) }}"""
    constants = {"w": random_array([depth, columns]) / 100, "c": random_array([columns])}
    model = parse_model(text, constants)
    feeds = {"a": random_array([2, rows, depth], seed=1), "r": random_array([rows, 2, columns])}
    check_fast(model, feeds, ["gemm_deep"])
    last = {"a": feeds["a"][:, -1:], "r": feeds["r"][-1:]}
    assert_same_bits(run_sard(model, last, threads=32), [run_sard(model, feeds)[0][-1:]])


@pytest.mark.parametrize("flips", [0, 1])
@pytest.mark.parametrize("faint_rows", [0, 500, 701])
def test_weights_are_packed_from_their_file_as_they_are_from_memory(tmp_path, flips, faint_rows):
    """The subnormal weights go unless all are such, even from slices that hold no others."""
    weights = random_array([701, 333])
    weights[:faint_rows] *= np.float32(1e-39)
    text = f"g (float[M,K] a) => (y) {{ y = Gemm<transB={flips}>(a, w) }}"
    feeds = {"a": np.eye(weights.shape[flips], dtype=np.float32)[::7]}
    onnx.save(parse_model(text, {"w": weights}), tmp_path / "m.onnx", save_as_external_data=True)
    if faint_rows < len(weights):
        weights[:faint_rows] = 0
    for threads in (1, 3):
        (y,) = run_sard(tmp_path / "m.onnx", feeds, threads=threads)
        np.testing.assert_array_equal(y, (weights.T if flips else weights)[::7])
