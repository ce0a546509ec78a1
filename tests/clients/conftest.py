from dataclasses import dataclass

import numpy as np
import pytest

from support import assert_same_bits, make_session, parse_model, random_array
from support.server import serving

MODEL = """g (float[N,16] x, string[M] word) => (float[N,16] y, string[M] words) {
    m = MatMul(x, w)  y = Gelu(m)  words = StringConcat(word, word) }"""


@dataclass
class Case:
    feeds: dict
    expected: list  # from a direct run

    def check(self, y, words):
        words = [word.decode() if isinstance(word, bytes) else word for word in words]
        assert_same_bits([y, np.array(words, object)], self.expected)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    (folder / "m/1").mkdir(parents=True)
    model = parse_model(MODEL, {"w": random_array([16, 16])})
    (folder / "m/1/model.onnx").write_bytes(model.SerializeToString())
    (folder / "m/config.pbtxt").write_text('name: "m"\nbackend: "onnxruntime"\n')
    return folder


@pytest.fixture(scope="module")
def server(repository):
    """Its limit lets 50 MB of floats through as JSON too."""
    flags = ("--model-control", "explicit", "--load-model", "m", "--max-body-mb", 512)
    with serving(repository, "--grpc-port", 0, *flags) as running:
        yield running


@pytest.fixture(scope="session", params=[3, 50_000_000 // 64], ids=["small", "50 MB"])
def case(request, repository):
    words = np.array(['é "\n', "", "\U0001f600" * min(request.param, 100_000)], object)
    feeds = {"x": random_array([request.param, 16]), "word": words}
    return Case(feeds, make_session(repository / "m/1/model.onnx").run(None, feeds))
