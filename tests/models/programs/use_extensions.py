"""Runs operators of onnxruntime-extensions: two tokenizers, strings, and one written in Python."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from onnxruntime_extensions import PyOp, get_library_path, onnx_op

STRING, BOOL = TensorProto.STRING, TensorProto.BOOL
INT64, FLOAT = TensorProto.INT64, TensorProto.FLOAT
TEXTS = np.array(["Hello world, the café is unaffable!", "", "the  other hello"], object)
WORDPIECES = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "hello",
    "world",
    "the",
    "cafe",
    "is",
    "un",
    "##aff",
    "##able",
    ",",
    "!",
]
MERGES = ["Ġ t", "h e", "Ġt he", "l l", "ll o", "Ġ w", "o r", "Ġw or"]


@onnx_op(op_type="Weigh", inputs=[PyOp.dt_string, PyOp.dt_float], outputs=[PyOp.dt_float])
def weigh(texts, weights):
    return np.float32([len(text) for text in texts]) * weights


def load(op_type, inputs, output_types, **attributes):
    names = [f"x{i}" for i in range(len(inputs))]
    results = [f"y{i}" for i in range(len(output_types))]
    types = [helper.np_dtype_to_tensor_dtype(x.dtype) for x in inputs]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain="ai.onnx.contrib", **attributes)],
        op_type,
        [helper.make_tensor_value_info(*port, None) for port in zip(names, types, strict=True)],
        [
            helper.make_tensor_value_info(*port, None)
            for port in zip(results, output_types, strict=True)
        ],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.contrib", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(get_library_path())
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session, dict(zip(names, inputs, strict=True))


def run(*arguments, **attributes):
    session, feed = load(*arguments, **attributes)
    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(lambda _: [y.tolist() for y in session.run(None, feed)], range(4)))
    assert runs == runs[:1] * 4
    return runs[0]


def fails_with(words, *arguments, **attributes):
    try:
        run(*arguments, **attributes)
    except Exception as error:
        return words in str(error)
    return False


def strings(*texts):
    return np.array(texts, object)


def byte_vocabulary():
    """GPT-2 writes each byte as a printable character."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [chr(code) for code in (*printable, *range(256, 512 - len(printable)))]
    tokens += [merge.replace(" ", "") for merge in MERGES] + ["<|endoftext|>"]
    return json.dumps({token: number for number, token in enumerate(tokens)})


bert = {"vocab_file": "\n".join(WORDPIECES), "do_lower_case": 1, "strip_accents": 1}
gpt2 = {"vocab": byte_vocabulary(), "merges": "\n".join(["#version: 0.2", *MERGES])}
weights = np.float32([0.5, 2, 3])
answers = {
    "bert": run("BertTokenizer", [TEXTS[:1]], [INT64] * 3, **bert),
    "gpt2": run("GPT2Tokenizer", [TEXTS], [INT64] * 2, **gpt2),
    "upper": run("StringUpper", [TEXTS], [STRING]),
    "join": run("StringJoin", [TEXTS, strings("|"), np.int64([0])], [STRING]),
    "split": run("StringSplit", [TEXTS, strings(" "), np.bool([1])], [INT64, STRING, INT64]),
    "replace": run("StringRegexReplace", [TEXTS, strings("l+"), strings("L")], [STRING]),
    "equal": run("StringEqual", [TEXTS, strings("")], [BOOL]),
    "length": run("StringLength", [TEXTS], [INT64]),
    "python": run("Weigh", [TEXTS, weights], [FLOAT]),
    "failures": [
        fails_with("vocab", "GPT2Tokenizer", [TEXTS], [INT64] * 2),
        fails_with("axis", "StringJoin", [TEXTS, strings("|"), np.int64([5])], [STRING]),
    ],
}
runtime = onnxruntime.InferenceSession.__module__
print(json.dumps({"runtime": runtime, "answers": answers, "numbers": answers["python"]}))
