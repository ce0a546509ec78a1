"""Weights in other files, which must be in the model's folder."""

import numpy as np
import pytest
from onnx import TensorProto

from support import check, make_session, parse_model, random_array

WEIGHTS = random_array((100,))


def external(name, count, **entries):
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[count])
    tensor.data_location = TensorProto.EXTERNAL
    for key, text in entries.items():
        tensor.external_data.add(key=key, value=str(text))
    return tensor


def model_bytes(*tensors):
    model = parse_model(f"g () => ({', '.join(tensor.name for tensor in tensors)}) {{}}")
    model.graph.initializer.extend(tensors)
    return model.SerializeToString()


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def save(folder, **entries):
    return write(folder / "model.onnx", model_bytes(external("w", 100, **entries)))


def test_ranges_of_one_file_in_a_subfolder(tmp_path, monkeypatch):
    folder = tmp_path / "mes modèles"
    write(folder / "data/..weights", b"odd" + WEIGHTS.tobytes())
    large = external("a", 100, location="data/..weights", offset=3, length=400)
    small = external("b", 2, location="./data/..weights", offset=7)
    path = write(folder / "model.onnx", model_bytes(large, small))
    check(path, {}, [WEIGHTS, WEIGHTS[1:3]])
    check(path.read_bytes(), {}, [WEIGHTS, WEIGHTS[1:3]], data_folder=folder)
    monkeypatch.chdir(folder)
    check("model.onnx", {}, [WEIGHTS, WEIGHTS[1:3]])


def test_an_offset_past_four_gigabytes(tmp_path):
    with open(tmp_path / "data", "wb") as sparse_file:
        sparse_file.seek(2**32 + 8)
        sparse_file.write(WEIGHTS.tobytes())
    check(save(tmp_path, location="data", offset=2**32 + 8), {}, [WEIGHTS])


def test_a_file_for_each_of_many_tensors(tmp_path):
    arrays = [WEIGHTS + np.float32(i) for i in range(1100)]
    for i, array in enumerate(arrays):
        write(tmp_path / f"w{i}", array.tobytes())
    tensors = [external(f"w{i}", 100, location=f"w{i}") for i in range(len(arrays))]
    check(write(tmp_path / "model.onnx", model_bytes(*tensors)), {}, arrays)


def test_the_links_of_the_hugging_face_cache(tmp_path):
    repository = tmp_path / "models--someone--net"
    write(repository / "blobs/11", model_bytes(external("w", 100, location="model.onnx_data")))
    write(repository / "blobs/22", WEIGHTS.tobytes())
    folder = repository / "snapshots/abc/onnx"
    folder.mkdir(parents=True)
    (folder / "model.onnx").symlink_to("../../../blobs/11")
    (folder / "model.onnx_data").symlink_to("../../../blobs/22")
    check(folder / "model.onnx", {}, [WEIGHTS])
    check((folder / "model.onnx").read_bytes(), {}, [WEIGHTS], data_folder=folder)


def cached_model(cache, data_target):
    """A snapshot's link leads to the repository's blob, which is a link to a shared one."""
    repository, model_blob = cache / "models--someone--net", f"blobs/11/{'1' * 64}"
    write(cache / model_blob, model_bytes(external("w", 100, location="model.onnx_data")))
    write(cache / data_target, WEIGHTS.tobytes())
    folder = repository / "snapshots/abc/onnx"
    folder.mkdir(parents=True)
    (repository / "blobs").mkdir()
    for name, target in {"model.onnx": model_blob, "model.onnx_data": data_target}.items():
        (repository / f"blobs/{len(name)}").symlink_to(f"../../{target}")
        (folder / name).symlink_to(f"../../../blobs/{len(name)}")
    return folder / "model.onnx"


def test_the_shared_blobs_of_the_hugging_face_cache(tmp_path):
    path = cached_model(tmp_path / "snapshots/hub", f"blobs/2e/2e{'f' * 62}")
    check(path, {}, [WEIGHTS])
    check(path.read_bytes(), {}, [WEIGHTS], data_folder=path.parent)


@pytest.mark.parametrize(
    "target",
    [
        "../token",
        "blobs/secret",
        "blobs/22/secret",
        f"blobs/22/{'3' * 64}",
        f"blobs/22/{'2' * 64}.refs",
        f"../other/blobs/22/{'2' * 64}",
        f"../hub2/blobs/22/{'2' * 64}",
        "models--someone--private/blobs/22",
    ],
)
def test_other_links_in_the_hugging_face_cache_are_refused(tmp_path, target):
    with pytest.raises(RuntimeError, match="link to a file outside"):
        make_session(cached_model(tmp_path / "hub", target))


@pytest.mark.parametrize(
    "location", ["../secret", "sub/../../secret", "..\\secret", "{root}/secret", "", "data\0x"]
)
def test_a_location_outside_the_folder_is_refused(tmp_path, location):
    write(tmp_path / "secret", WEIGHTS.tobytes())
    write(tmp_path / "model/data", WEIGHTS.tobytes())
    (tmp_path / "model/sub").mkdir()
    with pytest.raises(RuntimeError, match="inside the model's folder"):
        make_session(save(tmp_path / "model", location=location.format(root=tmp_path)))


@pytest.mark.parametrize(
    ("link", "target", "location"),
    [("data", "../model2/secret", "data"), ("sub", "../model2", "sub/secret")],
)
def test_a_link_out_of_the_folder_is_refused(tmp_path, link, target, location):
    write(tmp_path / "model2/secret", WEIGHTS.tobytes())
    path = save(tmp_path / "model", location=location)
    (path.parent / link).symlink_to(target)
    with pytest.raises(RuntimeError, match="link to a file outside"):
        make_session(path)


@pytest.mark.parametrize(
    ("entries", "says"),
    [
        ({"location": "absent"}, "absent' does not exist"),
        ({"location": "sub"}, "folder"),
        ({"offset": 1}, "truncated"),
        ({"offset": 2**64 - 2}, "truncated"),
        ({"offset": 2**70}, "not a number"),
        ({"offset": -4}, "not a number"),
        ({"length": 396}, "396 bytes.*need 400"),
    ],
)
def test_a_wrong_range_is_refused(tmp_path, entries, says):
    write(tmp_path / "data", WEIGHTS.tobytes())
    (tmp_path / "sub").mkdir()
    with pytest.raises(RuntimeError, match=f"'w'.*{says}"):
        make_session(save(tmp_path, **{"location": "data"} | entries))


def test_bytes_need_a_data_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "data", WEIGHTS.tobytes())
    with pytest.raises(RuntimeError, match="data_folder"):
        make_session(save(tmp_path, location="data").read_bytes())
