import pytest

from sard.tensorrt import _device


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    """These tests give the host's addresses, also on a machine that has a card."""
    monkeypatch.setattr(_device, "_driver", lambda: None)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
