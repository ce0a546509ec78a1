"""A new environment, outside the checkout, into which pip has installed Sard."""

import json
import os
import subprocess
import sys

import onnx

RUN_MODEL = """
import sys, numpy, sard
assert sard.__file__.startswith(sys.prefix)
session = sard.InferenceSession("relu.onnx")
print(session.run(None, {"x": numpy.float32([-1, 2, -3])})[0].tolist())
"""
FIND_BACKEND = """
import importlib.metadata, importlib.util
entry = importlib.metadata.entry_points(group="torch_dynamo_backends")["sard"]
assert entry.value == "sard._torch.backend:backend" and importlib.util.find_spec(entry.module)
"""


class Installation:
    def __init__(self, folder, *pip_arguments):
        self.folder = folder
        text = """<ir_version: 9, opset_import: ["": 17]>
                  relu (float[3] x) => (float[3] y) { y = Relu(x) }"""
        onnx.save(onnx.parser.parse_model(text), folder / "relu.onnx")
        (folder / "x.json").write_text("[-1, 2, -3]")
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        self.output("pip", "install", "--no-cache-dir", *pip_arguments)

    def run(self, program, *arguments):
        variables = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
        command = [self.folder / "venv/bin" / program, *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True, check=False
        )

    def output(self, program, *arguments):
        result = self.run(program, *arguments)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def check_package(self):
        assert json.loads(self.output("python", "-c", RUN_MODEL)) == [0, 2, 0]
        self.output("python", "-c", FIND_BACKEND)

    def check_command(self):
        answer = self.output("sard", "run", "relu.onnx", "--input", "x.json")
        assert json.loads(answer) == {"y": [0, 2, 0]}
