"""The post transforms of models that compute a single score, against their definitions."""

import numpy as np
import pytest
from onnx import numpy_helper

from ops.peer import transformed
from support import check, node_model

X = np.float32([[-1], [1]])
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}


def votes(prefix, weights):
    lists = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": weights}
    return STUMP | {f"{prefix}_{name}": items for name, items in lists.items()}


def ensemble(weights, transform):
    return {
        "opset": 5,
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_modes": numpy_helper.from_array(np.uint8([0])),
        "nodes_featureids": [0],
        "nodes_splits": numpy_helper.from_array(np.float32([0])),
        "nodes_truenodeids": [0],
        "nodes_trueleafs": [1],
        "nodes_falsenodeids": [1],
        "nodes_falseleafs": [1],
        "leaf_targetids": [0, 0],
        "leaf_weights": numpy_helper.from_array(np.float32(weights)),
        "post_transform": TRANSFORMS.index(transform),
    }


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "operator", ["TreeEnsembleRegressor", "TreeEnsemble", "LinearRegressor", "SVMRegressor"]
)
def test_a_regressor_transforms_its_only_target(operator, transform):
    settings = {"post_transform": transform} | {
        "TreeEnsembleRegressor": votes("target", [-1.0, 3.0]) | {"n_targets": 1},
        "TreeEnsemble": ensemble([-1, 3], transform),
        "LinearRegressor": {"coefficients": [2.0], "intercepts": [1.0]},
        "SVMRegressor": {"coefficients": [2.0], "rho": [1.0]},
    }[operator]
    model = node_model(operator, {"x": X}, domain="ai.onnx.ml", **settings)
    check(model, {"x": X}, [transformed(2 * X + 1, transform)])


@pytest.mark.parametrize("transform", TRANSFORMS[1:])
@pytest.mark.parametrize(
    ("weights", "base"), [([0.2, 0.9], 0.0), ([0.2, 0.9], -0.5), ([-0.2, 0.3], 0.0)]
)
def test_one_margin_of_trees_decides_two_classes(weights, base, transform):
    settings = votes("class", weights) | {"base_values": [base], "classlabels_int64s": [5, 7]}
    settings |= {"domain": "ai.onnx.ml", "outputs": 2, "post_transform": transform}
    scores = transformed((np.array(weights)[:, None] + base) * [-1, 1], transform)
    labels = np.int64([5, 7])[scores.argmax(1)]
    check(node_model("TreeEnsembleClassifier", {"x": X}, **settings), {"x": X}, [labels, scores])


@pytest.mark.parametrize("transform", TRANSFORMS[1:])
def test_one_linear_margin_decides_two_classes(transform):
    settings = {"coefficients": [0.3], "intercepts": [0.1], "classlabels_ints": [5, 7]}
    settings |= {"domain": "ai.onnx.ml", "outputs": 2, "post_transform": transform}
    expected = [np.int64([5, 7]), transformed((0.3 * X + 0.1) * [-1, 1], transform)]
    check(node_model("LinearClassifier", {"x": X}, **settings), {"x": X}, expected)
