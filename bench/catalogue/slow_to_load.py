"""Models with seeded weights that take long to load: a very large one, and a deep forest."""

import numpy as np
import onnx
from onnx import TensorProto, helper

from bench.catalogue import Model


def save(model: Model, graph: onnx.GraphProto, width: int) -> None:
    graph.input.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", width]))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), model.path)
    model.add_sample("one", {"x": np.random.default_rng(0).random((1, width), np.float32)})


def large_perceptron(model: Model, width: int = 2048, layers: int = 18) -> None:
    """Feed-forward layers like a language model's, with 2.4 GB of external data."""
    shapes = [(width, 4 * width), (4 * width, width)] * layers
    numbers = (np.random.default_rng(0).random(4 * width * width, np.float32) - 0.5) / 16
    nodes, weights, last = [], [], "x"
    with open(f"{model.path}.data", "wb") as data:
        for index, shape in enumerate(shapes):
            weight = TensorProto(name=f"w{index}", dims=shape, data_type=TensorProto.FLOAT)
            weight.data_location = TensorProto.EXTERNAL
            place = {"offset": data.tell(), "length": numbers.nbytes}
            for key, setting in ({"location": f"{model.path.name}.data"} | place).items():
                weight.external_data.add(key=key, value=str(setting))
            np.roll(numbers, index).tofile(data)
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [last, weight.name], [f"sum{index}"]))
            nodes.append(helper.make_node("Tanh", [f"sum{index}"], [last := f"y{index}"]))
    result = helper.make_tensor_value_info(last, TensorProto.FLOAT, ["rows", width])
    save(model, helper.make_graph(nodes, "perceptron", [], [result], weights), width)


def grow_tree(rng: np.random.Generator, leaves: int) -> list[tuple[int, int]]:
    """Each node's two children, numbered as scikit-learn numbers them. A leaf has (0, 0)."""
    children: list[tuple[int, int]] = []
    waiting = [leaves]
    for share in rng.random(2 * leaves - 1):
        count, index = waiting.pop(), len(children)
        left = 1 + int(share * (count - 1))
        children.append((index + 1, index + 2 * left) if count > 1 else (0, 0))
        waiting += [count - left, left] if count > 1 else []
    return children


def deep_forest(model: Model, trees: int = 100, leaves: int = 8000, classes: int = 4) -> None:
    """As a random forest that has grown until its leaves are pure, with 1.6 million nodes."""
    rng, features = np.random.default_rng(0), 32
    children = np.tile(grow_tree(rng, leaves), (trees, 1))
    tree, node = np.divmod(np.arange(len(children)), 2 * leaves - 1)
    is_leaf = children[:, 0] == 0
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_truenodeids": children[:, 0],
        "nodes_falsenodeids": children[:, 1],
        "nodes_featureids": rng.integers(0, features, len(node)) * ~is_leaf,
        "nodes_values": rng.random(len(node)) * ~is_leaf,
        "nodes_hitrates": np.ones(len(node)),
        "nodes_missing_value_tracks_true": np.zeros_like(node),
        "class_treeids": tree[is_leaf].repeat(classes),
        "class_nodeids": node[is_leaf].repeat(classes),
        "class_ids": np.tile(np.arange(classes), trees * leaves),
        "class_weights": np.eye(classes)[rng.integers(0, classes, trees * leaves)].ravel() / trees,
        "classlabels_int64s": np.arange(classes),
    }
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["rows", classes])
    graph = helper.make_graph([], "forest", [], [scores])
    forest = graph.node.add(
        op_type="TreeEnsembleClassifier",
        domain="ai.onnx.ml",
        input=["x"],
        output=["label", "scores"],
    )
    kinds = onnx.AttributeProto
    for name, items in lists.items():
        if items.dtype.kind == "f":
            forest.attribute.add(name=name, type=kinds.FLOATS, floats=items.tolist())
        else:
            forest.attribute.add(name=name, type=kinds.INTS, ints=items.tolist())
    modes = np.where(is_leaf, b"LEAF", b"BRANCH_LEQ").tolist()
    forest.attribute.add(name="nodes_modes", type=kinds.STRINGS, strings=modes)
    save(model, graph, features)
