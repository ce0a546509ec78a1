"""Ordinary models are proved to have independent rows, whichever exporter wrote them."""

import pytest

from support import make_session
from support.rows import verdict

FROM_BOTH_EXPORTERS = ["resnet18", "mobilenet_v2", "convnext_tiny", "bert-base"]
PROVED = [name + exporter for name in FROM_BOTH_EXPORTERS for exporter in ("", "-legacy")]
PROVED += ["resnet18-any-size", "minilm", "distilbert-sst2", "vit", "speech-lstm", "random-forest"]


@pytest.mark.parametrize("model", PROVED, indirect=True)
def test_the_rows_are_proved_independent(model):
    assert verdict(make_session(model.path, "none")) == (True, "")
