"""Which of a version's files is served, and what SIGHUP loads again."""

import errno
import os
import signal

import numpy as np
import onnx
import pytest

from support import parse_model
from support.command import sard
from support.server import serving


def save(folder, addend):
    """Writes only the data file, if the model is there already."""
    weights = np.full(300, addend, np.float32)
    if (folder / "model.onnx").exists():
        (folder / "weights.bin").write_bytes(weights.tobytes())
        return
    folder.mkdir(parents=True, exist_ok=True)
    model = parse_model("g (float[1] x) => (float[300] y) { y = Add(x, w) }", {"w": weights})
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")


def ask(server, name="m"):
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [0]}]}
    return server.call(f"/v2/models/{name}/infer", request)[1]["outputs"][0]["data"][0]


def reload(server):
    server.process.send_signal(signal.SIGHUP)
    return server.await_log("reloaded")


def test_sighup_loads_changed_data_and_says_what_it_did(tmp_path):
    save(tmp_path / "m/1", 1)
    save(tmp_path / "other/1", 7)
    data = tmp_path / "m/1/weights.bin"
    with serving(tmp_path) as server:
        before = data.stat()
        save(tmp_path / "m/1", 2)
        os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
        said = reload(server)
        assert (ask(server), ask(server, "other")) == (2, 7)
        assert said == "reloaded: 1 loaded, 0 removed, 1 unchanged, 0 failed"
        assert reload(server) == "nothing was reloaded: 2 unchanged, 0 failed"
        data.write_bytes(b"")
        assert reload(server) == "nothing was reloaded: 1 unchanged, 1 failed"
        assert ask(server) == 2
        save(tmp_path / "m/1", 3)
        (tmp_path / "other").rename(tmp_path / ".other")
        assert reload(server) == "reloaded: 1 loaded, 1 removed, 0 unchanged, 0 failed"
        assert ask(server) == 3


def test_a_model_whose_folder_cannot_be_listed_keeps_running(tmp_path):
    """A link to itself stops even the superuser, whom permissions do not."""
    save(tmp_path / "m/1", 1)
    save(tmp_path / "m/2", 2)
    with serving(tmp_path) as server:
        (tmp_path / "m").rename(tmp_path / ".m")
        (tmp_path / "m").symlink_to("m")
        assert reload(server) == "nothing was reloaded: 0 unchanged, 2 failed"
        assert (ask(server), ask(server, "m/versions/1")) == (2, 1)
        cause = f"stays as it was: cannot read '{tmp_path}/m': {os.strerror(errno.ELOOP)}"
        assert sum(cause in line for line in server.log) == 2
        (tmp_path / "m").unlink()
        assert reload(server) == "reloaded: 0 loaded, 2 removed, 0 unchanged, 0 failed"


def test_sighup_follows_a_link_that_has_moved(tmp_path):
    """As when Kubernetes updates a volume."""
    for number in (1, 2):
        save(tmp_path / f"release{number}", number)
    (tmp_path / "release1/model.onnx").rename(tmp_path / "m.onnx")
    (tmp_path / "weights.bin").symlink_to("release1/weights.bin")
    with serving(tmp_path / "m.onnx") as server:
        (tmp_path / "weights.bin").unlink()
        (tmp_path / "weights.bin").symlink_to("release2/weights.bin")
        reload(server)
        assert ask(server) == 2


@pytest.mark.parametrize("newer", ["model.onnx", "weights.bin"])
def test_an_engine_is_served_only_while_it_is_the_newest(tmp_path, newer):
    folder = tmp_path / "m/1"
    save(folder, 1)
    sard("build", folder / "model.onnx", "-o", folder / "model.sard")
    save(folder, 2)
    for name, seconds in {"model.onnx": 1, "weights.bin": 1, "model.sard": 2}.items():
        os.utime(folder / name, (seconds, seconds))
    with serving(tmp_path) as server:
        assert ask(server) == 1
        os.utime(folder / newer)
        reload(server)
        assert ask(server) == 2
        assert any("model.sard is not used" in line for line in server.log)
        save(folder, 3)
        sard("build", folder / "model.onnx", "-o", folder / "model.sard")
        (folder / "weights.bin").unlink()
        reload(server)
        assert ask(server) == 3
