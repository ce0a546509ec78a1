"""MoE and QMoE: the plain kernel against onnxruntime and numpy, and the step against the plain
kernel. On a CPU, onnxruntime lacks several forms, so numpy judges those."""

import ml_dtypes
import numpy as np
import pytest

import sard
from support import (
    assert_same_bits,
    check,
    kernels_run,
    make_session,
    node_model,
    random_array,
    run_onnxruntime,
    run_sard,
)
from support.fast import check_fast

SWIGLU = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 1.5,
}
FLOAT_INPUTS = "x logits w1 b1 w2 b2 w3 b3"
QUANTIZED_INPUTS = "x logits w1 s1 b1 w2 s2 b2 w3 s3 b3 z1 z2 z3 mix"


def packed(codes, bits):
    """Packs the last axis into whole bytes, with the first code in the lowest bits."""
    each = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    groups = codes.reshape(*codes.shape[:-1], -1, each)
    return (groups << bits * np.arange(each)).sum(axis=-1).astype(np.uint8)


class Experts:
    """A node's constants and attributes. With `bits` it is a QMoE."""

    def __init__(
        self,
        count=5,
        hidden=64,
        inner=32,
        bits=0,
        fc3=False,
        biases=True,
        zeros=False,
        **attributes,
    ):
        self.count, self.hidden, self.bits = count, hidden, bits
        self.attributes = {"k": 2, "normalize_routing_weights": 1} | attributes
        self.attributes |= {"expert_weight_bits": bits} if bits else {}
        self.is_fused = "glu" in attributes.get("activation_type", "") and not fc3
        self.constants, self.weights = {}, {}
        shapes = {1: (inner * (1 + self.is_fused), hidden), 2: (hidden, inner)}
        for layer, shape in (shapes | ({3: shapes[1]} if fc3 else {})).items():
            if bits:
                self.quantize(layer, (count, *shape), zeros)
            else:
                weights = random_array((count, *shape), seed=layer) / np.float32(shape[1] ** 0.5)
                self.weights[layer] = self.constants[f"w{layer}"] = weights
            if biases:
                self.constants[f"b{layer}"] = random_array((count, shape[0]), seed=layer + 3)

    def quantize(self, layer, shape, has_zeros):
        bits = self.attributes.get(f"fc{layer}_expert_weight_bits", self.bits)
        block, generator = self.attributes.get("block_size"), np.random.default_rng(layer)
        grid = (*shape[:2], -(-shape[2] // block)) if block else shape[:2]
        codes = generator.integers(0, 2**bits, shape)
        scales = np.float32(generator.uniform(1, 4, grid) / 2**bits / shape[2] ** 0.5)
        zeros = generator.integers(0, 2**bits, grid) if has_zeros else np.full(grid, 2**bits // 2)
        self.constants |= {f"w{layer}": packed(codes, bits), f"s{layer}": scales}
        self.constants |= {f"z{layer}": packed(zeros, bits)} if has_zeros else {}
        scales, zeros = (
            np.repeat(each.reshape(*shape[:2], -1), block or shape[2], 2)[..., : shape[2]]
            for each in (scales, zeros)
        )
        self.weights[layer] = (codes - zeros) * scales

    def feeds(self, *tokens):
        return {
            "x": random_array((*tokens, self.hidden), seed=7),
            "logits": random_array((int(np.prod(tokens)), self.count), seed=8),
        }

    def model(self, feeds):
        given = self.constants | feeds
        names = (QUANTIZED_INPUTS if self.bits else FLOAT_INPUTS).split()
        model = node_model(
            "QMoE" if self.bits else "MoE",
            {name: given.get(name) for name in names},
            constants=self.constants.keys() - feeds.keys(),
            domain="com.microsoft",
            **self.attributes,
        )
        for port in model.graph.input:
            if port.name in ("x", "logits", "mix"):
                port.type.tensor_type.shape.dim[0].dim_param = f"{port.name}_rows"
        return model

    def project(self, layer, x):
        """(tokens, experts, outputs), for every expert."""
        products = np.einsum("tek,enk->ten", x, self.weights[layer])
        return products + self.constants.get(f"b{layer}", 0)

    def inner_values(self, x):
        given, gate = self.attributes, self.project(1, x)
        up = self.project(3, x) if 3 in self.weights else 1
        if self.is_fused:
            halves = given.get("swiglu_fusion") == 2
            gate, up = np.split(gate, 2, 2) if halves else (gate[..., ::2], gate[..., 1::2])
        kind, limit = given.get("activation_type", "relu"), given.get("swiglu_limit", np.inf)
        if kind == "swiglu":
            if not given.get("swiglu_limit_after_activation"):
                gate = np.minimum(gate, limit)
            gate = np.minimum(gate / (1 + np.exp(-given.get("activation_alpha", 1) * gate)), limit)
            return gate * (np.clip(up, -limit, limit) + given.get("activation_beta", 0))
        gelu = gate * (1 + np.tanh((2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3))) / 2
        return up * {
            "relu": np.maximum(gate, 0),
            "relu2": np.maximum(gate, 0) ** 2,
            "silu": gate / (1 + np.exp(-gate)),
            "identity": gate,
        }.get(kind, gelu)

    def expected(self, feeds, mix=None):
        """`mix` is the weight of each expert for each token, if the router is not the usual one."""
        if mix is None:
            mix = np.exp(feeds["logits"].astype(np.float64))
            mix /= mix.sum(axis=1, keepdims=True)
            mix[mix < np.sort(mix)[:, [-self.attributes["k"]]]] = 0
            if self.attributes["normalize_routing_weights"]:
                mix /= mix.sum(axis=1, keepdims=True)
        x = np.repeat(feeds["x"].astype(np.float64)[:, None], self.count, 1)
        return [np.float32(np.einsum("te,ten->tn", mix, self.project(2, self.inner_values(x))))]


def name_of(settings):
    return ",".join(f"{key}={value}" for key, value in settings.items())


@pytest.mark.parametrize(
    "settings",
    [
        *({"activation_type": kind} for kind in ("relu", "gelu", "silu", "identity")),
        {"normalize_routing_weights": 0, "k": 1, "biases": False},
        {"normalize_routing_weights": 0, "k": 5},
        SWIGLU,
        {"activation_type": "swiglu", "swiglu_fusion": 1},
        *(SWIGLU | {"bits": bits} for bits in (4, 8)),
        *(SWIGLU | {"bits": bits, "zeros": True} for bits in (4, 8)),
        SWIGLU | {"bits": 4, "block_size": 16, "biases": False},
        SWIGLU | {"bits": 4, "block_size": 32, "zeros": True},
        SWIGLU | {"bits": 2, "block_size": 16, "zeros": True},
        {"bits": 4, "activation_type": "silu"},
    ],
    ids=name_of,
)
def test_onnxruntime_agrees(settings):
    experts = Experts(**settings)
    feeds = experts.feeds(2, 3)
    model = experts.model(feeds)
    check(model, feeds, run_onnxruntime(model, feeds), atol=2e-5)


@pytest.mark.parametrize("bits", [0, 4])
def test_experts_with_equal_logits_are_chosen_as_in_onnxruntime(bits):
    experts = Experts(bits=bits, **SWIGLU)
    feeds = experts.feeds(40)
    feeds["logits"] = np.rint(feeds["logits"])
    model = experts.model(feeds)
    check(model, feeds, run_onnxruntime(model, feeds), atol=2e-5)


@pytest.mark.parametrize("normalize", [0, 1])
def test_other_weights_for_the_chosen_experts(normalize):
    experts = Experts(bits=4, normalize_routing_weights=normalize, **SWIGLU)
    feeds = experts.feeds(6) | {"mix": np.abs(random_array((6, 5)))}
    model = experts.model(feeds)
    check(model, feeds, run_onnxruntime(model, feeds), atol=2e-5)


@pytest.mark.parametrize("bits", [0, 4])
def test_weights_declared_with_their_axes_in_the_old_order(bits):
    experts = Experts(bits=bits, inner=48, **SWIGLU)
    feeds = experts.feeds(3)
    for name, depth in {"w1": 64, "w2": 48}.items():
        experts.constants[name] = experts.constants[name].reshape(5, depth, -1)
    check(experts.model(feeds), feeds, experts.expected(feeds), atol=2e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"activation_type": "relu2"},
        SWIGLU | {"bits": 4, "normalize_routing_weights": 0},  # which onnxruntime ignores in QMoE
        {"activation_type": "silu", "fc3": True},
        {"activation_type": "swiglu"},
        {"activation_type": "geglu", "swiglu_fusion": 1},
        {"activation_type": "geglu", "swiglu_fusion": 2, "bits": 4},
        SWIGLU | {"swiglu_fusion": 2},
        SWIGLU | {"swiglu_fusion": 0, "fc3": True},
        SWIGLU | {"swiglu_limit_after_activation": 1},
        {"bits": 8, "block_size": 16, "zeros": True, "fc3": True, "fc2_expert_weight_bits": 4},
        {"bits": 4, "zeros": True, "activation_type": "silu", "fc3": True},
        {"bits": 4, "block_size": 32, "zeros": True, "hidden": 70, "inner": 42},
    ],
    ids=name_of,
)
def test_forms_that_onnxruntime_lacks_on_a_cpu(settings):
    experts = Experts(**settings)
    feeds = experts.feeds(6)
    check(experts.model(feeds), feeds, experts.expected(feeds), atol=2e-5)


def test_the_sparse_mixer():
    """A choice is weighed against the remaining logits that are within 2% of it."""
    experts = Experts(count=4, use_sparse_mixer=1)
    logits = np.float32([[1, 5, 3, -2], [10, 9.9, 9.75, 0], [-9, -3, -3.03, -3.2]])
    lead = 1 / (1 + np.exp(-np.float64([0.1, 0.15, 0.03])))
    mix = np.float64([[0, 1, 1, 0], [lead[0], lead[1], 0, 0], [0, lead[2], 1, 0]])
    feeds = experts.feeds(3) | {"logits": logits}
    check(experts.model(feeds), feeds, experts.expected(feeds, mix), atol=2e-5)


# One row, a few, and enough for an expert to widen its weights. The columns end inside a panel.
@pytest.mark.parametrize("tokens", [1, 5, 45])
@pytest.mark.parametrize(
    "settings",
    [
        SWIGLU,
        {"fc3": True, "biases": False, "activation_type": "silu"},
        SWIGLU | {"bits": 4, "zeros": True},
        SWIGLU | {"bits": 4, "block_size": 16},
        {"bits": 8, "block_size": 32, "zeros": True, "fc3": True},
    ],
    ids=name_of,
)
def test_the_step(settings, tokens):
    experts = Experts(count=3, hidden=80, inner=144, **settings)
    feeds = experts.feeds(tokens)
    check_fast(experts.model(feeds), feeds, ["moe"], batched=("x", "logits"))


@pytest.mark.parametrize("tokens", [1, 45])
@pytest.mark.parametrize(("bits", "block_size", "zeros"), [(4, 16, False), (8, 16, True)])
def test_the_step_in_integers(bits, block_size, zeros, tokens):
    """Each of the two layers rounds its input to 8 bits, which is an error of up to 1/254."""
    settings = SWIGLU | {"block_size": block_size, "accuracy_level": 4}
    experts = Experts(count=3, hidden=80, inner=144, bits=bits, zeros=zeros, **settings)
    feeds = experts.feeds(tokens)
    check_fast(experts.model(feeds), feeds, ["moe_integers"], 2e-2, batched=("x", "logits"))


def test_a_long_prompt_that_favours_one_expert():
    """It goes in several rounds, and that expert's rows are cut into pieces."""
    experts = Experts(count=4, hidden=16, inner=8, **SWIGLU)
    feeds = experts.feeds(1001)
    feeds["logits"][:, 2] += 4
    check_fast(experts.model(feeds), feeds, ["moe"], batched=("x", "logits"))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("bits", [0, 4])
def test_sixteen_bits(bits, dtype):
    experts = Experts(bits=bits, **SWIGLU)

    def cast(arrays, to):
        return {name: x if x.dtype == np.uint8 else x.astype(to) for name, x in arrays.items()}

    experts.constants, feeds = cast(experts.constants, dtype), cast(experts.feeds(30), dtype)
    narrow = experts.model(feeds)
    assert "moe" in kernels_run(narrow, feeds)
    experts.constants, wide = cast(experts.constants, np.float32), cast(feeds, np.float32)
    (expected,) = run_sard(experts.model(wide), wide)
    check(narrow, feeds, [expected.astype(dtype)], rtol=float(ml_dtypes.finfo(dtype).eps))


def test_experts_that_are_not_chosen_are_not_computed():
    experts = Experts()
    feeds = experts.feeds(9)
    feeds["logits"][:, 3] = -np.inf
    expected = experts.expected(feeds)
    experts.constants["w1"][3] = np.nan
    check(experts.model(feeds), feeds, expected, atol=2e-5)


def test_a_token_whose_logits_are_nan_spoils_only_itself():
    experts = Experts()
    feeds = experts.feeds(4)
    (expected,) = experts.expected(feeds)
    feeds["logits"][0, 0] = feeds["logits"][2] = expected[[0, 2]] = np.nan
    check(experts.model(feeds), feeds, [expected], atol=2e-5, allow_nan=True)


def test_no_tokens_and_weights_that_are_fed():
    experts = Experts(bits=4)
    for tokens in (0, 3):
        for fed in ({}, {"w2": experts.constants["w2"]}):
            feeds = experts.feeds(tokens) | fed
            check(experts.model(feeds), feeds, experts.expected(feeds), atol=2e-5)


@pytest.mark.parametrize("settings", [{}, {"bits": 4, "block_size": 32, "accuracy_level": 4}])
def test_an_engine_gives_the_same_bits(settings, tmp_path):
    experts = Experts(**SWIGLU, **settings)
    feeds = experts.feeds(7)
    (tmp_path / "m.onnx").write_bytes(experts.model(feeds).SerializeToString())
    sard.build(tmp_path / "m.onnx", tmp_path / "m.sard")
    results = [make_session(tmp_path / name).run(None, feeds) for name in ("m.onnx", "m.sard")]
    assert_same_bits(*results)


@pytest.mark.parametrize(
    ("attributes", "changed", "message"),
    [
        ({"k": 0}, {}, "k is 0"),
        ({"k": 6}, {}, "k is 6, but there are 5 experts"),
        ({"k": 3, "use_sparse_mixer": 1}, {}, "sparse mixer needs 2"),
        ({"activation_type": "tanh"}, {}, "activation_type"),
        ({"swiglu_fusion": 3}, {}, "swiglu_fusion is 3"),
        ({"swiglu_limit": -1.0}, {}, "swiglu_limit is -1"),
        ({"expert_weight_bits": 3}, {}, "bits is 3"),
        ({"block_size": 24}, {}, "block_size is 24"),
        ({"block_size": 32}, {}, "input 3"),
        ({"quant_type": "fp4"}, {}, "quant_type"),
        ({"weights_prepacked": 1}, {}, "packed for one of CUDA's kernels"),
        ({}, {"s2": None}, "the scales of fc2 are missing"),
        ({}, {"b3": np.zeros((5, 32), np.float32)}, "the weights of fc3 are missing"),
        ({}, {"w1": np.zeros((5, 32, 31), np.uint8)}, "input 2"),
        ({}, {"w2": np.zeros((5, 64, 0), np.uint8)}, "fc2's weights have shape"),
        ({}, {"b2": np.zeros((4, 64), np.float32)}, "input 7"),
        ({}, {"z1": np.zeros((5, 32), np.uint8)}, "input 11"),
        ({}, {"logits": np.zeros((3, 4), np.float32)}, "input 1"),
        ({}, {"logits": np.zeros((2, 5), np.float32)}, "input 1"),
    ],
)
def test_refusals(attributes, changed, message):
    experts = Experts(bits=4)
    experts.attributes |= attributes
    experts.constants |= changed
    feeds = {name: changed.get(name, x) for name, x in experts.feeds(3).items()}
    with pytest.raises(RuntimeError, match=f"QMoE.*{message}"):
        run_sard(experts.model(feeds), feeds)
