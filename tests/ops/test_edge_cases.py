"""Small valid models of kinds that runtimes are known to get wrong.

Each line of the two files has a model in onnx.parser's text, its inputs and its output. The answers
are model-derived. In edge_cases.jsonl they follow the ONNX specification, and numpy where that is
loose. exported_models.jsonl has forms that exporters write, for which PyTorch and ONNX Runtime
decide where the specification does not.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from support import LEVELS, assert_close, parse_model, run_sard

FILES = [Path(__file__).with_name(name) for name in ("edge_cases.jsonl", "exported_models.jsonl")]
CASES = [json.loads(line) for path in FILES for line in path.read_text().splitlines()]


def as_array(described):
    values = [float(x) if isinstance(x, str) else x for x in described["values"]]
    return np.array(values, described["type"]).reshape(described["shape"])


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_edge_case(case, level):
    feeds = {name: as_array(given) for name, given in case["inputs"].items()}
    actual = run_sard(parse_model(case["model"]), feeds, level)
    assert_close(actual, [as_array(case["output"])], rtol=1e-6, atol=0, allow_nan=True)
