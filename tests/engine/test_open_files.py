"""A model does not depend on a file that someone could write into, while it loads or afterwards."""

import logging
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import sard
from sard.capi import onnxruntime_pybind11_state as errors
from support import assert_same_bits, make_session, parse_model, random_array, run_sard
from support.command import sard_json
from support.runtimes import run_python

ROWS, COLUMNS = 2048, 512
FEEDS = {"rows": np.arange(0, ROWS, 7)}
FORMS = ["engine", "onnx", "data"]


def save(folder, form, seed=0, opset=21):
    """A model with a table that runs read and a matrix that is packed. Returns its path, and that
    of the file with the weights."""
    text = "g (int64[N] rows) => (y) { found = Gather(table, rows) y = MatMul(found, matrix) }"
    weights = {
        "table": random_array((ROWS, COLUMNS), seed=seed),
        "matrix": random_array((COLUMNS, 64), seed=seed + 1),
    }
    model = parse_model(text, weights, opset)
    folder.mkdir(exist_ok=True)
    if form == "engine":
        sard.build(model.SerializeToString(), folder / "model.sard", provider="cpu")
        return folder / "model.sard", folder / "model.sard"
    onnx.save(model, folder / "model.onnx", save_as_external_data=form == "data", location="w.bin")
    return folder / "model.onnx", folder / ("w.bin" if form == "data" else "model.onnx")


def mapped_kilobytes(path):
    mapping = Path("/proc/self/smaps").read_text().partition(str(path))[2]
    return int(re.search(r"Rss: +(\d+)", mapping)[1]) if mapping else 0


def in_child(function, *arguments):
    """A process of its own, since the failure that is looked for is SIGBUS."""
    call = f"import sys, runpy; runpy.run_path({__file__!r})[{function.__name__!r}](*sys.argv[1:])"
    result = run_python("-c", call, *arguments)
    assert result.returncode == 0, result.stderr


def overwrite_after_loading(path, weights, other):
    session = make_session(path)
    expected = session.run(None, FEEDS)
    shutil.copyfile(other, weights)
    assert_same_bits(session.run(None, FEEDS), expected)
    os.truncate(weights, 0)
    assert_same_bits(session.run(None, FEEDS), expected)
    assert not any(str(link.resolve()) == weights for link in Path("/proc/self/fd").iterdir())


@pytest.mark.parametrize("form", FORMS)
def test_writing_into_a_loaded_models_file_changes_nothing(tmp_path, form):
    _, other = save(tmp_path / "other", form, seed=5)
    in_child(overwrite_after_loading, *save(tmp_path / "own", form), other)


def load_while_overwritten(path, weights, other):
    versions = [Path(weights).read_bytes(), Path(other).read_bytes()]
    answers = []
    for contents in versions:
        Path(weights).write_bytes(contents)
        answers.append(run_sard(path, FEEDS)[0].tobytes())
    done, generator = threading.Event(), np.random.default_rng(0)

    def overwrite():
        turn = 0
        while not done.wait(generator.uniform(0, 0.02)):
            turn += 1
            with open(weights, "r+b" if turn % 3 else "wb", buffering=0) as file:
                file.write(versions[turn % 2])

    writer = threading.Thread(target=overwrite, daemon=True)
    writer.start()
    for _ in range(150):
        try:
            assert run_sard(path, FEEDS)[0].tobytes() in answers
        except RuntimeError as failure:
            assert re.search("changed while|truncated|is empty|is damaged", str(failure)), failure
            time.sleep(0.001)
    done.set()
    writer.join()
    assert run_sard(path, FEEDS)[0].tobytes() in answers


@pytest.mark.parametrize("form", FORMS)
def test_a_load_that_races_a_writer_gives_one_version_or_an_error(tmp_path, form):
    _, other = save(tmp_path / "other", form, seed=5)
    in_child(load_while_overwritten, *save(tmp_path / "own", form), other)


def change_during_loading(folder, other, how):
    """A model of a future opset logs a warning when its header has been read."""

    class Writer(logging.Handler):
        def emit(self, record):
            for new in Path(other).iterdir():
                old = Path(folder, new.name)
                if how == "truncate":
                    os.truncate(old, 0)
                elif how == "overwrite":
                    shutil.copyfile(new, old)
                else:
                    new.replace(old)

    logging.getLogger("sard").addHandler(Writer())
    with pytest.raises(errors.Fail, match=r"model\.onnx' changed while it was being read"):
        make_session(Path(folder, "model.onnx"))


@pytest.mark.parametrize(
    ("form", "how"), [("onnx", "truncate"), ("onnx", "overwrite"), ("data", "replace")]
)
def test_a_change_in_the_middle_of_loading_is_an_error(tmp_path, form, how):
    save(tmp_path / "own", form, opset=99)
    save(tmp_path / "other", form, seed=5, opset=99)
    in_child(change_during_loading, tmp_path / "own", tmp_path / "other", how)


@pytest.mark.parametrize(
    ("form", "level"), [("engine", "all"), ("data", "all"), ("data in an engine", "basic")]
)
def test_weights_are_mapped_only_on_request_and_always_count(tmp_path, form, level):
    path, weights = save(tmp_path, form.split()[0])
    if form == "data in an engine":  # which is prepared again at another level
        sard.build(path, path := tmp_path / "model.sard", provider="cpu")
        weights = path
    copied = make_session(path, level)
    expected = copied.run(None, FEEDS)
    assert str(weights) not in Path("/proc/self/maps").read_text()
    mapped = make_session(path, level, map_weights=1)
    weights.rename(kept := tmp_path / "kept")
    assert_same_bits(mapped.run(None, FEEDS), expected)
    assert mapped_kilobytes(kept) >= len(FEEDS["rows"]) * COLUMNS * 4 / 1024
    del mapped
    assert str(kept) not in Path("/proc/self/maps").read_text()
    kept.rename(weights)
    for maps in (0, 1):
        with pytest.raises(sard.MemoryExceeded):
            make_session(path, level, memory_limit="3MB", map_weights=maps)
        make_session(path, level, memory_limit="7MB", map_weights=maps).run(None, FEEDS)


def test_external_data_that_is_not_aligned_is_copied(tmp_path):
    weights = {"odd": random_array(1025, np.uint8), "table": random_array((ROWS, 8))}
    model = parse_model("g (int64[N] rows) => (y, odd) { y = Gather(table, rows) }", weights)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="w.bin")
    outputs = run_sard(tmp_path / "model.onnx", FEEDS, map_weights=1)
    assert_same_bits(outputs, [weights["table"][FEEDS["rows"]], weights["odd"]])


def test_the_command_takes_the_flag(tmp_path):
    path, _ = save(tmp_path, "engine")
    assert sard_json("verify", path, "--map-weights", "--provider", "cpu")["agrees"]


SHOW_MAPS = """import sys, sard
session = sard.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
print(open("/proc/self/maps").read())"""
MOUNTS = {
    "writable": ("", False),
    "a read-only file system": ('mount -o remount,ro "$0"', True),
    "a read-only view of a writable one": ('mount -o remount,bind,ro "$0"', False),
}


@pytest.mark.parametrize("form", ["engine", "data"])
@pytest.mark.parametrize("mount", MOUNTS)
def test_weights_are_mapped_by_default_only_where_nobody_can_write(tmp_path, form, mount):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    place = tmp_path / "mounted here"
    place.mkdir()
    mounting = 'mount -t tmpfs none "$0"'
    if not shutil.which("unshare") or subprocess.run([*private, mounting, place]).returncode != 0:
        pytest.skip("this user cannot mount a file system")
    path, weights = save(tmp_path / "saved", form)
    remounting, is_mapped = MOUNTS[mount]
    script = f'{mounting}\ncp "$1"/* "$0"\n{remounting}\n"$2" -c "$3" "$4"'
    result = subprocess.run(
        [*private, script, place, path.parent, sys.executable, SHOW_MAPS, place / path.name],
        env=os.environ | {"PYTHONPATH": str(Path(sard.__file__).parents[1])},
        capture_output=True,
        text=True,
        check=True,
    )
    assert (str(place / weights.name) in result.stdout) == is_mapped


@pytest.mark.parametrize("form", FORMS)
def test_a_session_notices_a_change_that_keeps_the_size_and_time(tmp_path, form):
    path, weights = save(tmp_path / "own", form)
    session = make_session(path)
    weights.chmod(0o640)
    session.set_providers(["CPUExecutionProvider"])
    before = weights.stat()
    shutil.copyfile(save(tmp_path / "other", form, seed=5)[1], weights)
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    for load_again in (session.set_providers, session.__getstate__):
        with pytest.raises(errors.Fail, match=f"{weights.name} has changed"):
            load_again()


def test_a_pickle_knows_the_data_files_and_holds_for_a_copy(tmp_path):
    path, weights = save(tmp_path / "own", "data")
    session = make_session(path)
    pickled = pickle.dumps(session)
    shutil.copytree(path.parent.rename(tmp_path / "moved"), path.parent)
    (tmp_path / "own/model.onnx.data").write_text("no file of the model")
    assert_same_bits(pickle.loads(pickled).run(None, FEEDS), session.run(None, FEEDS))
    shutil.copyfile(save(tmp_path / "other", "data", seed=5)[1], weights)
    with pytest.raises(errors.Fail, match=r"w\.bin has changed"):
        pickle.loads(pickled)
