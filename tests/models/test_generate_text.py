"""examples/generate_text.py on each kind of folder, and the programs of the manual's page."""

import json
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper
from tokenizers import Tokenizer

from bench import catalogue
from bench.catalogue import decoders
from docs.pages import blocks
from scripts import environment
from support import parse_model, run_python
from support.decoding import generate

EXAMPLE = environment.ROOT / "examples/generate_text.py"


def run_example(folder, prompt, count):
    done = run_python(EXAMPLE, folder, prompt, "--tokens", count)
    assert done.returncode == 0, done.stderr
    return done.stdout.removesuffix("\n")


@pytest.mark.parametrize("model", ["distilgpt2", "smollm2-135m"], indirect=True)
def test_an_export_of_optimum(model):
    inputs = model.inputs("short")
    added = generate(onnxruntime.InferenceSession(model.path), inputs, 14).argmax(axis=2)
    tokenizer = Tokenizer.from_file(str(model.folder / "tokenizer.json"))
    expected = tokenizer.decode(np.append(inputs["input_ids"], added).tolist())
    assert run_example(model.folder, "Once upon a time", 14) == expected


@pytest.mark.parametrize("model", ["smollm2-135m-int4"], indirect=True)
def test_a_folder_of_the_builder(model):
    prompt = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
    text = run_example(model.folder, prompt, 12)
    assert "assistant\nThe capital of France is Paris" in text


def compute_input(graph, name, text):
    """Replaces an input with the nodes of a graph's text."""
    (port,) = (port for port in graph.input if port.name == name)
    graph.input.remove(port)
    nodes = [*parse_model(f"g () => () {{ {text} }}").graph.node, *graph.node]
    graph.ClearField("node")
    graph.node.extend(nodes)


def rename(graph, old, new):
    """In the nodes only."""
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]


def pasts_of(graph):
    return [port for port in graph.input if port.name.startswith("past")]


def without_position_ids(graph):
    text = """axis = Constant<value = int64 {1}>()
        sums = CumSum<exclusive = 1>(attention_mask, axis)
        seen = Shape<start = 2, end = 3>("past_key_values.0.key") total = Shape<start = 1>(sums)
        axes = Constant<value = int64[1] {1}>() position_ids = Slice(sums, seen, total, axes)"""
    compute_input(graph, "position_ids", text)


def with_three_rows_of_positions(graph):
    text = "row = Constant<value = int64 {2}>() kept = Gather(position_ids, row)"
    rename(graph, "position_ids", "kept")
    compute_input(graph, "position_ids", text)
    shape = [3, "batch", "new"]
    graph.input.append(helper.make_tensor_value_info("position_ids", onnx.TensorProto.INT64, shape))


EMPTY = "Constant<value = float[1, 2, 0, 16] {}>()"


def without_a_cache(graph):
    for name in [port.name for port in pasts_of(graph)]:
        compute_input(graph, name, f'"{name}" = {EMPTY}')
    del graph.output[1:]


def with_a_branch(graph):
    """As in a merged decoder, the past counts only if use_cache_branch is true."""
    for index, port in enumerate(pasts_of(graph)):
        rename(graph, port.name, f"kept{index}")
        text = f"""g () => () {{ kept{index} = If(use_cache_branch) <
            then_branch = a () => (given) {{ given = Identity("{port.name}") }},
            else_branch = b () => (empty) {{ empty = {EMPTY} }}> }}"""
        graph.node.insert(0, parse_model(text).graph.node[0])
    graph.input.append(
        helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1])
    )


def with_a_float16_cache(graph):
    single, half = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
    for port in [*pasts_of(graph), *graph.output[1:]]:
        wide = f"{port.name}.wide"
        rename(graph, port.name, wide)
        port.type.tensor_type.elem_type = half
        if port.name.startswith("past"):
            graph.node.insert(0, helper.make_node("Cast", [port.name], [wide], to=single))
        else:
            graph.node.append(helper.make_node("Cast", [wide], [port.name], to=half))


@pytest.fixture
def folder(tmp_path):
    decoders.number_tokenizer().save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def prompt_and_answer(model):
    prompt, answer = model.inputs("one")["input_ids"], model.expected("one")["logits"].argmax(2)
    return [[str(token) for token in ids.ravel()] for ids in (prompt, answer)]


@pytest.mark.parametrize(
    ("change", "file"),
    [
        (without_position_ids, "model.onnx"),
        (with_three_rows_of_positions, "model.onnx"),
        (without_a_cache, "decoder_model.onnx"),
        (with_a_branch, "onnx/decoder_model_merged.onnx"),
        (with_a_float16_cache, "model.onnx"),
    ],
)
@pytest.mark.parametrize("model", ["small-llama-legacy"], indirect=True)
def test_other_forms_of_a_decoder(model, change, file, folder):
    decoder = onnx.load(model.path)
    change(decoder.graph)
    (folder / file).parent.mkdir(exist_ok=True)
    onnx.save(decoder, folder / file)
    prompt, answer = prompt_and_answer(model)
    assert run_example(folder, " ".join(prompt), len(answer)).split() == prompt + answer


@pytest.mark.parametrize(
    ("model", "count"),
    [("small-gpt-oss", 2), ("small-gpt-oss", 6), ("small-lfm2", 6)],
    indirect=["model"],
)
def test_other_caches_of_the_builder(model, count):
    """GPT-OSS has a sliding window that only the longer text fills."""
    prompt, answer = prompt_and_answer(model)
    assert run_example(model.folder, " ".join(prompt), count).split() == prompt + answer[:count]


@pytest.mark.parametrize("model", ["small-llama-legacy"], indirect=True)
def test_the_text_ends_at_an_end_token(model, folder):
    prompt, answer = prompt_and_answer(model)
    (folder / "model.onnx").symlink_to(model.path)
    settings = json.dumps({"eos_token_id": [500, int(answer[3])]})
    (folder / "generation_config.json").write_text(settings, encoding="utf-8-sig")
    expected = prompt + answer[: answer.index(answer[3])]
    assert run_example(folder, " ".join(prompt), 20).split() == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no model.onnx"),
        ({"genai_config.json": "{"}, "genai_config.json is not JSON"),
        ({"model.onnx": "g (float[1] pixels) => (y) { y = Relu(pixels) }"}, "it needs pixels"),
        ({"model.onnx": "g (int64[1, 1] input_ids) => (y) { y = Neg(input_ids) }"}, "logits"),
    ],
)
def test_a_folder_that_holds_no_decoder(files, message, folder):
    for name, text in files.items():
        is_model = name.endswith(".onnx")
        (folder / name).write_bytes(
            parse_model(text).SerializeToString() if is_model else text.encode()
        )
    done = run_python(EXAMPLE, folder, "1")
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("model", "name", "package", "place"),
    [
        ("smollm2-135m-int4", "smollm2-int4", "onnxruntime_genai", "torch"),
        ("smollm2-135m", "smollm2", "optimum.onnxruntime", "optimum"),
    ],
    indirect=["model"],
)
def test_the_programs_of_the_manual(model, name, package, place, tmp_path):
    page = environment.ROOT / "docs/language-models.md"
    (program,) = (text for _, text in blocks(page) if "import " in text and package in text)
    (tmp_path / "program.py").write_text(program)
    (tmp_path / name).mkdir()
    for file in model.folder.iterdir():
        if file.is_file():
            shutil.copy(file, tmp_path / name)
    shutil.copy(hf_hub_download(catalogue.SMOLLM2, "config.json"), tmp_path / name)
    command = [environment.ensure(place) / "bin/python", "-m", "sard.alias", "program.py"]
    assert "Paris" in subprocess.check_output(command, cwd=tmp_path, text=True)
