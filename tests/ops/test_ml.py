"""The ai.onnx.ml operators other than trees, against onnxruntime."""

import numpy as np
import pytest

from ops.peer import transformed
from support import (
    check,
    node_model,
    parse_model,
    random_array,
    run_onnxruntime,
    run_sard,
    steps_run,
)

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
X = random_array((40, 23))
WORDS = np.array([["b", "", "z"], ["a", "b", "é"]], object)
CODES = np.array([[2, -1, 7], [0, 2, 1]])


def floats(count, seed=1):
    return (random_array(count, seed=seed) / 3).tolist()


def model_of(operator, feeds, **attributes):
    outputs = 2 if operator.endswith("Classifier") else 1
    return node_model(operator, feeds, domain="ai.onnx.ml", outputs=outputs, **attributes)


def agree(operator, x, **attributes):
    feeds = x if isinstance(x, dict) else {"x": x}
    model = model_of(operator, feeds, **attributes)
    check(model, feeds, run_onnxruntime(model, feeds), atol=1e-4)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    ("targets", "labels"),
    [
        (1, {"classlabels_ints": [5, 7]}),
        (2, {"classlabels_ints": [5, 7]}),
        (3, {"classlabels_strings": ["a", "b", "c"]}),
        (12, {"classlabels_strings": [*"abcdefghijkl"]}),
    ],
)
def test_linear_models(transform, targets, labels):
    settings = {"coefficients": floats(23 * targets), "intercepts": floats(targets)}
    if targets == 1 and transform != "NONE":
        (raw,) = run_onnxruntime(model_of("LinearRegressor", {"x": X}, **settings), {"x": X})
        model = model_of("LinearRegressor", {"x": X}, post_transform=transform, **settings)
        check(model, {"x": X}, [transformed(raw, transform)])
        model = model_of(
            "LinearClassifier", {"x": X}, post_transform=transform, **settings, **labels
        )
        chosen = np.int64(labels["classlabels_ints"])[(raw[:, 0] > 0).astype(int)]
        check(model, {"x": X}, [chosen, transformed(raw * [-1, 1], transform)])
        return
    settings["post_transform"] = transform
    for x in X, X.astype(np.float64), (X * 2).astype(np.int32):
        agree("LinearClassifier", x, **settings, **labels)
    agree("LinearRegressor", X, targets=targets, **settings)


@pytest.mark.parametrize(("targets", "operator"), [(3, "LinearRegressor"), (12, "Gemm")])
def test_a_large_linear_model_is_a_product(targets, operator):
    model = model_of(
        "LinearRegressor", {"x": X}, targets=targets, coefficients=floats(23 * targets)
    )
    assert [step["op_name"] for step in steps_run(model, {"x": X}, "none")] == [operator]
    check(model, {"x": X}, run_onnxruntime(model, {"x": X}))


def test_probit():
    x = np.linspace(0.02, 0.98, 12, dtype=np.float32)[:, None]
    agree("LinearRegressor", x, coefficients=[1.0], intercepts=[0.0], post_transform="PROBIT")


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_support_vectors(kernel, classes, calibrated, transform):
    sizes, pairs = [3, 1, 4, 2][:classes], classes * (classes - 1) // 2
    shared = {"kernel_type": kernel, "kernel_params": [0.1, 0.5, 3.0]}
    shared["support_vectors"] = floats(23 * sum(sizes))
    agree(
        "SVMClassifier",
        X,
        classlabels_ints=[9, 8, 7, 6][:classes],
        vectors_per_class=sizes,
        coefficients=floats((classes - 1) * sum(sizes), 2),
        rho=floats(pairs, 3),
        prob_a=floats(pairs, 4) if calibrated else None,
        prob_b=floats(pairs, 5) if calibrated else None,
        post_transform=transform,
        **shared,
    )
    settings = {"n_supports": sum(sizes), "coefficients": floats(sum(sizes), 2), "rho": [0.1]}
    agree("SVMRegressor", X, one_class=int(calibrated), **settings, **shared)


def test_machines_without_support_vectors():
    shared = {"rho": [0.1], "kernel_params": [0.0, 0.0, 0.0]}
    agree("SVMClassifier", X, classlabels_strings=[*"abc"], coefficients=floats(69), **shared)
    agree("SVMRegressor", X, coefficients=floats(23), **shared)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_features(dtype):
    x = (X * 3).astype(dtype)
    x[3], x[4] = 0, -abs(x[4]) - 1
    for count in (1, 23):
        agree("Scaler", x, offset=floats(count), scale=floats(count, 2))
    for norm in ("MAX", "L1", "L2"):
        agree("Normalizer", x, norm=norm)
    for picked in x, x[0], x.reshape(2, 20, 23):
        agree("ArrayFeatureExtractor", {"x": picked, "i": np.array([[22, 0], [0, 3]])})
    agree("FeatureVectorizer", {"a": x, "b": x[:, :2], "c": x}, inputdimensions=[23, 4, 5])
    model = model_of("Binarizer", {"x": x}, threshold=1.0)
    check(model, {"x": x}, [(x > 1).astype(dtype)])


def test_imputer():
    gaps = np.where(X > 1, np.nan, X)
    agree("Imputer", gaps, imputed_value_floats=floats(23), replaced_value_float=np.nan)
    agree("Imputer", X.round(), imputed_value_floats=[9.0])
    agree("Imputer", CODES, imputed_value_int64s=[4, 5, 6], replaced_value_int64=2)


def test_categories():
    for x in WORDS, CODES:
        agree("CategoryMapper", x, cats_strings=["a", "b", ""], cats_int64s=[7, 2, 0])
        defaults = {"default_int64": -1, "default_string": "?"}
        agree("LabelEncoder", x, opset=1, classes_strings=["b", "a"], **defaults)
    agree("OneHotEncoder", WORDS, cats_strings=["b", "é"])
    for x in CODES, CODES.astype(np.float32):
        agree("OneHotEncoder", x, cats_int64s=[7, 2])
    agree("LabelEncoder", WORDS, keys_strings=["b"], values_floats=[0.5], default_float=2.0)
    x = np.array([np.nan, -0.0, 1.5, 2], np.float32)
    agree("LabelEncoder", x, opset=4, keys_floats=[0.0, np.nan, 1.5], values_strings=[*"abc"])


def test_the_last_of_repeated_keys_counts():
    feeds = {"x": np.array([1, 2])}
    model = model_of("LabelEncoder", feeds, opset=4, keys_int64s=[1, 1], values_int64s=[5, 6])
    check(model, feeds, [np.array([6, -1])])


@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [3, 1]}, {"classlabels_strings": [*"bé"]}]
)
@pytest.mark.parametrize("x", [X[:3, :2], X[0, :2], X[:0, :2]])
def test_zip_map(labels, x):
    agree("ZipMap", x, **labels)


@pytest.mark.parametrize(
    ("node", "given", "expected"),
    [
        ('DictVectorizer<string_vocabulary=["a","b"]>', {"b": 2.0, "z": 1.0}, [0.0, 2.0]),
        ('DictVectorizer<string_vocabulary=["a","b"]>', {"a": 2**40}, [2**40, 0]),
        ("DictVectorizer<int64_vocabulary=[9,3,4]>", {3: "b", 9: "a"}, ["a", "b", ""]),
        ('CastMap<cast_to="TO_STRING">', {7: 0.5, -1: 2.0}, ["2.000000", "0.500000"]),
        ('CastMap<cast_to="TO_INT64">', {7: -1.5, 1: 2.0}, [2, -1]),
        ('CastMap<map_form="SPARSE", max_map=3>', {7: 0.5, 1: 2.0}, [0.0, 2.0, 0.0]),
        ("CastMap", {7: "0.5", 1: "-3e2"}, [-300.0, 0.5]),
    ],
)
def test_maps(node, given, expected):
    names = {str: "string", int: "int64", float: "float"}
    key, value, result = (names[type(x)] for x in (*next(iter(given.items())), expected[0]))
    text = f"g (map({key}, {value}) x) => ({result}[1,?] y) {{ y = ai.onnx.ml.{node}(x) }}"
    dtype = np.float32 if result == "float" else None
    check(parse_model(text), {"x": given}, [np.array([expected], dtype)])


VECTORS = {"classlabels_ints": [0, 1], "support_vectors": floats(46), "rho": [0.0]}


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("LinearRegressor", {"coefficients": floats(22)}, "22 features"),
        ("LinearRegressor", {"coefficients": floats(23), "targets": 0}, "0 targets"),
        ("LinearClassifier", {"coefficients": floats(23)}, "no class labels"),
        (
            "SVMClassifier",
            VECTORS | {"coefficients": [1.0], "vectors_per_class": [1, 1]},
            "needs 2",
        ),
        ("SVMClassifier", VECTORS | {"coefficients": [1.0], "vectors_per_class": [3, -1]}, "fit"),
        ("Scaler", {"scale": [1.0, 2.0]}, "scale has 2"),
        ("Imputer", {"imputed_value_int64s": [1]}, "has 0 items"),
        ("ZipMap", {"classlabels_int64s": [1]}, "1 labels"),
        ("OneHotEncoder", {"cats_int64s": [9], "zeros": 0}, "none of the categories"),
        ("OneHotEncoder", {"cats_strings": ["a"]}, "keys that are string"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "1 keys"),
        ("FeatureVectorizer", {"inputdimensions": [-1]}, "holds -1"),
    ],
)
def test_bad_attributes(operator, attributes, message):
    with pytest.raises(Exception, match=message):
        run_sard(model_of(operator, {"x": X}, **attributes), {"x": X})
