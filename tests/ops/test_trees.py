"""The tree ensembles, on random trees, against onnxruntime."""

import numpy as np
import pytest
from onnx import numpy_helper

from ops.peer import transformed
from support import assert_same_bits, check, node_model, run_onnxruntime, run_sard

INEQUALITIES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT"]
COMPARISONS = [np.less_equal, np.less, np.greater_equal, np.greater]
MODES = [*INEQUALITIES, "BRANCH_EQ", "BRANCH_NEQ"]
# Few, so that features often equal thresholds.
NUMBERS = np.array([-np.inf, -1, 0, 0.1, 1, 2, np.inf, np.nan], np.float32)
NODE_FIELDS = "treeids nodeids featureids modes values truenodeids falsenodeids"


def features(rows, dtype=np.float32):
    numbers = NUMBERS if np.dtype(dtype).kind == "f" else NUMBERS[1:-2]
    return {"x": np.random.default_rng(1).choice(numbers, (rows, 6)).astype(dtype)}


def random_trees(prefix, targets, modes=("BRANCH_LEQ",), missing=0.0, low=-1.0, count=19):
    """Attributes for trees of up to six levels, each of whose leaves votes for every target."""
    generator = np.random.default_rng(0)
    nodes, votes = [], []

    def grow(tree, name, depth):
        if depth == 6 or generator.random() < 0.25:
            nodes.append((tree, name, 0, "LEAF", 0.0, 0, 0))
            for target in targets:
                weight = generator.uniform(low, 1) / count * 2 * (generator.random() < 0.8)
                votes.append((tree, name, target, weight))
            return
        test = generator.integers(6), generator.choice(modes), float(generator.choice(NUMBERS))
        nodes.append((tree, name, *test, 2 * name + 1, 2 * name + 2))
        grow(tree, 2 * name + 2, depth + 1)
        grow(tree, 2 * name + 1, depth + 1)

    for tree in range(count):
        grow(3 * tree, 0, 0)
    names = [f"nodes_{field}" for field in NODE_FIELDS.split()]
    names += [f"{prefix}_{field}" for field in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    flags = [int(generator.random() < missing) for _ in nodes]
    return dict(zip(names, columns, strict=True)) | {"nodes_missing_value_tracks_true": flags}


def regressor(feeds, **attributes):
    return node_model(
        "TreeEnsembleRegressor", feeds, domain="ai.onnx.ml", dynamic=True, **attributes
    )


@pytest.mark.parametrize("modes", [INEQUALITIES[:1], INEQUALITIES[1:2], INEQUALITIES, MODES])
@pytest.mark.parametrize("missing", [0, 0.5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_comparison(modes, missing, dtype):
    feeds = features(300, dtype)
    model = regressor(feeds, n_targets=2, **random_trees("target", [0, 1], modes, missing))
    check(model, feeds, run_onnxruntime(model, feeds))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC"])
@pytest.mark.parametrize("targets", [1, 3])
def test_aggregates(aggregate, transform, targets):
    feeds = features(20)
    settings = {"aggregate_function": aggregate, "n_targets": targets}
    settings |= random_trees("target", range(targets)) | {"base_values": [0.5, 1.0, 2.0][:targets]}
    (raw,) = run_onnxruntime(regressor(feeds, **settings), feeds)
    model = regressor(feeds, post_transform=transform, **settings)
    check(model, feeds, [transformed(raw, transform)])


@pytest.mark.parametrize(
    ("labels", "targets", "base"),
    [
        ({"classlabels_int64s": [5, 7]}, [0], None),
        ({"classlabels_strings": ["no", "yes"]}, [0], [0.1]),
        ({"classlabels_int64s": [5, 7]}, [1], None),
        ({"classlabels_strings": ["a", "b", "c"]}, [0, 1, 2], [0.1, 0.0, -0.1]),
    ],
)
@pytest.mark.parametrize("low", [-1.0, 0.0])
@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_classifiers(labels, targets, base, low, transform, dtype):
    feeds = features(50, dtype)
    settings = labels | {"base_values": base, "post_transform": transform}
    settings |= random_trees("class", targets, low=low)
    settings |= {"domain": "ai.onnx.ml", "outputs": 2}
    model = node_model("TreeEnsembleClassifier", feeds, **settings)
    expected = run_onnxruntime(model, feeds)
    if targets == [0] and transform.startswith("SOFTMAX"):
        expected[1] = transformed(expected[1][:, 1:] * [-1, 1], transform)
    check(model, feeds, expected)


def test_nodes_that_are_numbered_in_order_give_the_same_bits():
    """Such nodes are found without a table."""
    given = random_trees("target", [0]) | {"n_targets": 1}
    numbers, counts = {}, {}
    for tree, node in zip(given["nodes_treeids"], given["nodes_nodeids"], strict=True):
        numbers[tree, node] = counts[tree] = counts.get(tree, -1) + 1
    ordered = dict(given)
    for name, items in given.items():
        trees = given.get(f"{name.split('_')[0]}_treeids")
        if name.endswith("nodeids"):
            ordered[name] = [numbers[place] for place in zip(trees, items, strict=True)]
        elif name.endswith("treeids"):
            ordered[name] = [tree // 3 for tree in items]
    feeds = features(50)
    assert_same_bits(*(run_sard(regressor(feeds, **lists), feeds) for lists in (ordered, given)))


def test_the_same_bits_for_any_batch_threads_and_walk():
    feeds = features(500)
    trees = random_trees("target", [0, 1], INEQUALITIES, 0.5, count=70) | {"n_targets": 2}
    model = regressor(feeds, **trees)
    (whole,) = run_sard(model, feeds, threads=1)
    assert_same_bits(run_sard(model, feeds, threads=3), [whole])
    for rows in (0, 1, 7):
        assert_same_bits(run_sard(model, {"x": feeds["x"][:rows]}), [whole[:rows]])
    wide = features(500, np.float64)
    assert_same_bits(run_sard(regressor(wide, **trees), wide), [whole])


STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [1.0, 0.0],
    "n_targets": 1,
}


@pytest.mark.parametrize(("mode", "holds"), [*zip(INEQUALITIES, COMPARISONS, strict=True)])
@pytest.mark.parametrize("threshold", [0.1, 0.7, 1e300, -1e300, 1e-300])
def test_float_features_meet_double_thresholds_exactly(mode, holds, threshold):
    x = np.array([0.1, 0.7, 0, 3.4e38, -3.4e38, np.inf, -np.inf], np.float32)[:, None]
    tensor = numpy_helper.from_array(np.full(3, threshold))
    changes = {"nodes_values": None, "nodes_values_as_tensor": tensor}
    model = regressor({"x": x}, **STUMP | changes | {"nodes_modes": [mode, "LEAF", "LEAF"]})
    check(model, {"x": x}, [holds(x.astype(np.float64), threshold).astype(np.float32)])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_modes": ["BRANCH_LT", "LEAF", "BRANCH_EQ"]}, "cycle"),
        ({"nodes_truenodeids": [9, 0, 0]}, "has no node 9"),
        ({"target_nodeids": [1, -1]}, "has no node -1"),
        ({"nodes_nodeids": [0, 1, 1]}, "twice"),
        ({"nodes_featureids": [6, 0, 0]}, "feature 6"),
        ({"nodes_featureids": [-1, 0, 0]}, "feature -1"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "unknown"),
        ({"nodes_values": [0.0]}, "differ in length"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"n_targets": -1}, "n_targets"),
        ({"base_values": [1.0, 2.0]}, "base_values"),
    ],
)
def test_bad_trees(changes, message):
    with pytest.raises(Exception, match=message):
        run_sard(regressor(features(1), **STUMP | changes), features(1))
