import onnx
import pytest

from .chromium import Chromium
from .pages import write_page


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    started = Chromium(tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def show(chromium, tmp_path):
    """Opens the page of a model or its bytes, and returns the browser. By the end of the test, the
    page must have raised no error, and asked for nothing but itself."""
    pages = []

    def open_page(model, *flags, scheme="light"):
        path = tmp_path / "model.onnx"
        path.write_bytes(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model)
        pages.append(write_page(path, *flags, errors="replace"))
        chromium.open(pages[-1], scheme)
        return chromium

    yield open_page
    assert chromium.complaints() == []
    requests = chromium.reported("Network.requestWillBeSent")
    assert [request["request"]["url"] for request in requests] == [pages[-1].as_uri()]
