import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sard.ray import Predictor
from support import assert_same_bits, parse_model, random_array, run_sard
from support.command import BUILD, ROOT

FILES, ROWS = 24, 100

# The loop gives each batch enough work for a worker to be caught in the middle of one.
MODEL = parse_model("""g (float[N,4] x) => (float[N,4] y) <int64 trips = {300001}> {
    y = Loop(trips, , x) <body = b (int64 i, bool c, float[N,4] v) => (bool d, float[N,4] u) {
        d = Identity(c)  u = Neg(v) }> }""")


def workers_of(process):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        try:
            if "MapBatches(Predictor)" in " ".join(child.cmdline()):
                found.append(child)
        except psutil.Error:
            continue
    return found


def test_the_example_survives_a_killed_worker(tmp_path):
    features = random_array([FILES * ROWS, 4])
    (tmp_path / "model.onnx").write_bytes(MODEL.SerializeToString())
    (tmp_path / "in").mkdir()
    for part, ids in enumerate(np.arange(len(features)).reshape(FILES, ROWS)):
        table = pa.table({"id": ids, "x": features[ids].astype(np.float64).tolist()})
        pq.write_table(table, tmp_path / f"in/{part}.parquet")

    # Without this file Ray asks the clouds' metadata services where it is, even with usage
    # statistics off. A network of its own keeps it, and its open ports, to loopback in any case.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"']
    script = [
        *isolated,
        "sh",
        sys.executable,
        ROOT / "examples/ray_parquet.py",
        "model.onnx",
        "in",
        "out",
    ]
    environment = os.environ | {
        "HOME": str(tmp_path),
        "PYTHONPATH": str(BUILD / "python"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray then keeps to the loopback address
    }
    flags = ["--workers", "2", "--local-cpus", "4", "--blocks", str(FILES), "--independent-rows"]
    with subprocess.Popen([*script, *flags], cwd=tmp_path, env=environment) as process:
        try:
            while not [*tmp_path.glob("out/*.parquet")] or len(workers_of(process)) < 2:
                assert process.poll() is None
                time.sleep(0.02)
            workers = workers_of(process)
            assert len(workers) == 2
            assert len([*tmp_path.glob("out/*.parquet")]) < FILES - 4
            workers[0].kill()
            assert process.wait(600) == 0
        finally:
            process.terminate()

    import ray.data  # noqa: F401 (registers its tensor type with Arrow)

    result = pq.read_table(tmp_path / "out").sort_by("id")
    assert result["id"].to_pylist() == list(range(len(features)))
    assert_same_bits(np.array(result["y"].to_pylist(), np.float32), -features)


def test_columns_are_mapped_converted_and_checked():
    model = parse_model("g (float[N,1] x) => (float[N,1] y) { y = Exp(x) }")
    predict = Predictor(model.SerializeToString(), input_columns={"x": "age"})
    result = predict({"age": np.arange(3), "name": ["a", "b", "c"]})
    assert [*result] == ["name", "y"]
    assert_same_bits([result["y"]], run_sard(model, {"x": np.arange(3, dtype=np.float32)[:, None]}))
    with pytest.raises(Exception, match="needs the column 'age'"):
        predict({"x": np.arange(3)})
    with pytest.raises(Exception, match="no input named 'z'"):
        Predictor(model.SerializeToString(), input_columns={"z": "age"})


@pytest.mark.parametrize("batch", ["N", "3"])
def test_a_row_does_not_depend_on_its_block(batch):
    text = f"g (float[{batch},2] x) => (y) {{ top = ReduceMax(x)  y = Div(x, top) }}"
    model, x = parse_model(text).SerializeToString(), np.float32([[1, 2], [1, 4], [1, 8]])
    assert_same_bits(Predictor(model)({"x": x})["y"], x / x[:, 1:])
    assert_same_bits(Predictor(model, independent_rows=True)({"x": x})["y"], x / 8)
