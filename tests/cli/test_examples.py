"""The demo works as written."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from support.command import DEMO, sard_json


def test_the_demo_agrees_with_onnxruntime():
    model = DEMO / "digits.onnx"
    report = sard_json("classify", model, DEMO / "pictures", "--labels", DEMO / "labels.txt")
    assert report["labelled"] == 20
    assert report["accuracy"] >= 0.9
    peer = onnxruntime.InferenceSession(model)
    for result in report["pictures"]:
        picture = np.asarray(Image.open(result["path"]), np.float32)[None, None] / 255
        odds = np.exp(peer.run(None, {"picture": picture})[0][0])
        for entry in result["top"]:
            assert entry["probability"] == pytest.approx(odds[entry["index"]] / odds.sum(), 1e-3)
        assert result["top"][0]["index"] == odds.argmax()
