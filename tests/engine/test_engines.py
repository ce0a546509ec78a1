"""Building engines and opening them."""

import os
import pickle
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest

import sard
from sard.capi import onnxruntime_pybind11_state as errors
from support import (
    LEVELS,
    assert_close,
    assert_same_bits,
    kernels_run,
    make_session,
    node_model,
    parse_model,
    random_array,
    run_sard,
)
from support.command import sard_json
from support.engines import preparing_again, read_sections, read_table, write_engine

# Never build this file again: it stands for the engines that users have kept.
VERSION_1 = Path(__file__).with_name("version1.sard")


@pytest.mark.parametrize("level", LEVELS)
def test_an_engine_needs_no_other_file_and_gives_the_same_bits(source, feeds, tmp_path, level):
    path = tmp_path / "any name"
    cases = [feeds, feeds | {"flip": np.array(False), "shift": np.ones(5, np.float32)}]
    expected = [(run_sard(source, case, level), kernels_run(source, case, level)) for case in cases]
    original = make_session(source)
    sard.build(source, path, provider="cpu", optimize=level)
    shutil.rmtree(source.parent)
    with preparing_again() as messages:
        for model in (path, path.read_bytes()):
            for case, (outputs, kernels) in zip(cases, expected, strict=True):
                assert_same_bits(run_sard(model, case, level), outputs)
                assert kernels_run(model, case, level) == kernels
    assert messages == []
    opened = make_session(path, level)
    for ports in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        assert [*map(str, getattr(opened, ports)())] == [*map(str, getattr(original, ports)())]
    assert opened.get_modelmeta().description == "for tests"
    assert opened.get_modelmeta().custom_metadata_map == {"licence": "none"}


def test_the_model_is_kept_byte_for_byte(source, engine):
    sections = read_sections(engine.read_bytes())
    assert dict(sections)["ONNX"] == source.read_bytes()
    assert dict(sections)["DATA"] == source.with_name("weights.bin").read_bytes()
    assert dict(sections)["LOCS"].split(b"\0") == [b"weights.bin", b"0", b""]
    assert write_engine(sections) == engine.read_bytes()


def test_building_is_repeatable_from_any_source(source, engine, tmp_path):
    again = tmp_path / "again.sard"
    sard.build(source.read_bytes(), again, provider="cpu", data_folder=source.parent)
    assert again.read_bytes() == engine.read_bytes()
    sard.build(again, again, provider="cpu")
    assert again.read_bytes() == engine.read_bytes()


def test_a_file_for_each_of_many_tensors(tmp_path):
    weights = {f"w{i}": random_array(300, seed=i) for i in range(150)}
    model = parse_model(f"g (float[300] x) => (y) {{ y = Sum(x, {', '.join(weights)}) }}", weights)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, all_tensors_to_one_file=False)
    sard.build(path, tmp_path / "model.sard", provider="cpu", optimize="none")
    feeds = {"x": random_array(300)}
    assert_same_bits(run_sard((tmp_path / "model.sard").read_bytes(), feeds), run_sard(path, feeds))


def replaced(engine, kind, change):
    sections = read_sections(engine.read_bytes())
    return write_engine([(k, change(data) if k == kind else data) for k, data in sections])


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        ("PRNT", lambda text: text[:-6] + b"0ther0", "was prepared for .*0ther0, but this is"),
        ("PRNT", lambda text: text.replace(b"cpu", b"cuda"), "for cuda .* this is cpu"),
        ("GRPH", lambda words: words[:400], "cannot be used"),
        ("WGHT", lambda weights: weights[:64], "cannot be used"),
    ],
)
def test_an_engine_from_elsewhere_is_prepared_again(source, engine, feeds, kind, change, reason):
    with preparing_again() as messages:
        assert_same_bits(run_sard(replaced(engine, kind, change), feeds), run_sard(source, feeds))
    (message,) = messages
    assert re.search(reason, message)


def test_another_instruction_set_or_level_prepares_again(source, engine, feeds):
    with preparing_again() as messages:
        assert_same_bits(run_sard(engine, feeds, "basic"), run_sard(source, feeds, "basic"))
        with mock.patch.dict(os.environ, SARD_ISA="portable"):
            sard.build(source, engine, provider="cpu")
        assert_same_bits(run_sard(engine, feeds), run_sard(source, feeds))
    assert re.search("optimize=all.* but this is .*optimize=basic", messages[0])
    assert "prepared for cpu with portable kernels" in messages[1]


def test_an_engine_of_the_first_format_still_opens():
    x = random_array((3, 20))
    matrix = (np.arange(320, dtype=np.float32).reshape(20, 16) - 160) / 64
    assert_close(run_sard(VERSION_1, {"x": x}), [np.maximum(x @ matrix + 0.5, 0)])
    described = sard_json("inspect", VERSION_1)["engine"]
    assert (described["format"], described["options"]) == (1, {"shape:x": "4x20"})


def test_later_releases_may_add_sections_and_options(source, engine, feeds):
    sections = [item for item in read_sections(engine.read_bytes()) if item[0] != "OPTS"]
    sections += [("OPTS", b"colour\0red\0shape:x\0many\0"), ("NEWS", b"unknown")]
    assert_same_bits(run_sard(write_engine(sections), feeds), run_sard(source, feeds))
    for later in (write_engine(sections, required=["NEWS"]), write_engine(sections, version=2)):
        with pytest.raises(errors.NotImplemented, match="later release"):
            make_session(later)


def test_an_engine_never_reads_other_files(source, engine):
    sections = [item for item in read_sections(engine.read_bytes()) if item[0] == "ONNX"]
    path = source.with_name("incomplete.sard")
    path.write_bytes(write_engine(sections))
    with pytest.raises(errors.InvalidProtobuf, match=r"'weights\.bin' is not in the engine"):
        make_session(path, data_folder=source.parent)


def is_refused(data, level="all"):
    try:
        make_session(bytes(data), level)
    except errors.InvalidProtobuf as refusal:
        return "is damaged" in str(refusal)
    return False


@pytest.mark.parametrize(
    ("level", "unused"), [("all", {"ONNX", "DATA", "LOCS"}), ("basic", {"GRPH", "WGHT"})]
)
def test_every_flipped_byte_that_is_used_is_refused(tmp_path, level, unused):
    """At the level that it was not built for, an engine uses its permanent part."""
    sard.build(VERSION_1, tmp_path / "new.sard", provider="cpu")
    data = bytearray((tmp_path / "new.sard").read_bytes())
    table = read_table(data)
    used = [range(40), range(len(data) - 32 * len(table), len(data))]
    for place in used + [place for kind, place in table if kind not in unused]:
        for offset in place:
            data[offset] ^= 1 << offset % 8
            assert is_refused(data, level), offset
            data[offset] ^= 1 << offset % 8
    assert not is_refused(data, level)


def test_every_truncation_is_refused(tmp_path):
    data = VERSION_1.read_bytes()
    assert all(is_refused(data[:size]) for size in range(1, len(data)))
    assert is_refused(data + b"\n")
    (tmp_path / "cut.sard").write_bytes(data[:-1])
    with pytest.raises(errors.InvalidProtobuf, match=r"cut\.sard' is damaged: it is truncated"):
        make_session(tmp_path / "cut.sard")


@pytest.fixture
def large(tmp_path):
    """An engine with 8 MB of weights, and its feeds."""
    inputs = {"x": random_array((1, 1024)), "w": random_array((1024, 2048))}
    model = node_model("MatMul", inputs, constants=["w"])
    sard.build(model.SerializeToString(), tmp_path / "large.sard", provider="cpu")
    return tmp_path / "large.sard", {"x": inputs["x"]}


def test_damage_anywhere_in_large_weights_is_refused(large):
    data = bytearray(large[0].read_bytes())
    place = dict(read_table(data))["WGHT"]
    for offset in [*place[::600_011], place[-1]]:
        data[offset] ^= 0x80
        assert is_refused(data), offset
        large[0].write_bytes(data)
        for maps in (0, 1):
            with pytest.raises(errors.InvalidProtobuf, match="is damaged"):
                make_session(large[0], map_weights=maps)
        data[offset] ^= 0x80


def test_mapped_weights_are_shared_and_count_against_the_limit(large):
    path, feeds = large
    session = make_session(path, map_weights=1)
    session.run(None, feeds)
    mapping = Path("/proc/self/smaps").read_text().partition(str(path))[2]
    assert int(re.search(r"Rss: +(\d+)", mapping)[1]) >= 8192
    assert int(re.search(r"Anonymous: +(\d+)", mapping)[1]) == 0
    del session
    assert str(path) not in Path("/proc/self/maps").read_text()
    with pytest.raises(sard.MemoryExceeded):
        make_session(path, memory_limit="7MB", map_weights=1)
    make_session(path, memory_limit="9MB", map_weights=1).run(None, feeds)


def test_outputs_outlive_the_engine(tmp_path):
    weights = {"w": random_array(5000)}
    model = parse_model("g () => (y) { y = Identity(w) }", weights)
    sard.build(model.SerializeToString(), tmp_path / "constant.sard", provider="cpu")
    (y,) = run_sard(tmp_path / "constant.sard", {})
    y += 0
    assert_same_bits(y, weights["w"])


def test_other_entry_points_take_an_engine(source, engine, feeds):
    expected = run_sard(source, feeds)
    assert_same_bits(pickle.loads(pickle.dumps(make_session(engine))).run(None, feeds), expected)
    with sard.GPUXRuntime(engine, provider="cpu") as runtime:
        assert_same_bits(runtime.infer(feeds)["y"], expected[0])
    assert sard_json("verify", engine, "--provider", "cpu")["agrees"]
    report = sard_json("inspect", engine, "--plan", "--provider", "cpu")
    assert report["file_bytes"] == engine.stat().st_size
    assert report["nodes"] == sard_json("inspect", source)["nodes"]
    assert report["engine"]["prepared_for"].startswith("cpu with")
