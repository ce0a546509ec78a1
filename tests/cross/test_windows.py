"""`make test-windows` runs this, with wine's server up. wine turns SIGINT into Ctrl-C."""

import os
import signal
import subprocess
import time

import onnx

from scripts.cross import windows_wheel, wine
from support import architectures, parse_model
from support.server import PATIENCE, press_ctrl_c

PROGRAM = ["wine", windows_wheel.PROGRAM]
ENDLESS = """g (float[1] x) => (float[1] y) <bool always = {1}> {
    y = Loop(, always, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] u) {
        d = Identity(c)  u = Neg(v) }> }"""


def start(*words):
    pipe = subprocess.PIPE
    return subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def await_line(process, text):
    lines = []
    while text not in (line := process.stderr.readline()):
        assert line, lines
        lines.append(line)


def interrupt(process):
    """Returns the exit status."""
    press_ctrl_c(process)
    try:
        process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    return process.returncode


def test_results_and_engines_are_those_of_linux(agrees_with_linux, model):
    agrees_with_linux(PROGRAM, model)


def test_ctrl_c_stops_the_command(tmp_path):
    onnx.save(parse_model(ENDLESS), tmp_path / "endless.onnx")
    process = start(*PROGRAM, "bench", tmp_path / "endless.onnx", "--verbose")
    await_line(process, "Provider")
    assert process.poll() is None
    assert interrupt(process) >= 0


def test_ctrl_c_stops_a_run_in_python(tmp_path, monkeypatch):
    """A signal that comes before the run has begun proves nothing, so the script asks again."""
    onnx.save(parse_model(ENDLESS), tmp_path / "endless.onnx")
    script = """
import numpy, sard, sys, traceback
session = sard.InferenceSession(sys.argv[1])
while True:
    try:
        print("running", file=sys.stderr, flush=True)
        session.run(None, {"x": numpy.ones(1, "float32")})
    except KeyboardInterrupt:
        if "_session.py" in traceback.format_exc():
            sys.exit("stopped")"""
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It may name the package for Linux.
    (tmp_path / "run.py").write_text(script)
    process = start(
        "wine", wine.CONDA / "python.exe", tmp_path / "run.py", tmp_path / "endless.onnx"
    )
    while (line := process.stderr.readline()) == "running\n":
        time.sleep(0.3)
        press_ctrl_c(process)
    assert line == "stopped\n"
    process.communicate(timeout=PATIENCE)


def test_ctrl_c_stops_the_server_in_good_order(tmp_path):
    onnx.save(parse_model(ENDLESS), tmp_path / "endless.onnx")
    process = start(*PROGRAM, "serve", tmp_path / "endless.onnx", "--port=0")
    await_line(process, "serving on")
    assert interrupt(process) == 0


def test_a_build_that_is_killed_leaves_the_old_engine(tmp_path):
    """The process is frozen while its temporary file exists. If it is too quick, another runs."""
    source, engine = tmp_path / "model.onnx", tmp_path / "out/model.sard"
    onnx.save(architectures.resnet50(1, width=64, side=224)[0], source)
    engine.parent.mkdir()
    for _ in range(20):
        engine.write_text("old")
        process = start(*PROGRAM, "build", source, "--provider=cpu", "-o", engine)
        while len(os.listdir(engine.parent)) == 1 and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        is_writing = any(file.stat().st_size < 1 << 23 for file in engine.parent.glob(".sard-*"))
        process.kill()
        process.communicate()
        if is_writing:
            break
    assert is_writing
    assert engine.read_text() == "old"
    process = start(*PROGRAM, "build", source, "--provider=cpu", "-o", engine)
    process.communicate(timeout=PATIENCE)
    assert os.listdir(engine.parent) == ["model.sard"]
    assert engine.stat().st_size > 1 << 23
