"""Threads that share a session, and the memory that they leave behind."""

import json
import threading

import numpy as np
import pytest

from support import make_session, parse_model
from support.runtimes import run_python

# Each thread has a context of its own, since all stay in the Loop until every one has started.
BURST = """
import json, os, sys, threading, time, numpy as np, sard
from support import make_session, parse_model

session = make_session(parse_model('''g (float[N, 1000] x, int64 trips)
    => (float[N, 1000] y, int64 n) {
    a = Softmax<axis=0>(x)  b = Softmax<axis=1>(a)  c = Softmax<axis=0>(b)  y = Add(a, c)
    n = Loop(trips, , trips) <body = body (int64 i, bool go, int64 v) => (bool on, int64 u) {
        on = Identity(go)  u = Neg(v) }> }'''), threads=1)
x = np.ones((2000, 1000), np.float32)
held = lambda: json.loads(session._model.describe())["memory"]["current"]
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
thread_count = lambda: len(os.listdir("/proc/self/task"))

def await_that(condition):
    end = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < end, (held(), one, resident(), start, thread_count())
        time.sleep(0.02)

def burst():
    options = sard.RunOptions()
    def work():
        try:
            session.run(None, {"x": x, "trips": np.array(2**60)}, options)
        except RuntimeError:
            session.run(None, {"x": x, "trips": np.array(1)})
    threads = [threading.Thread(target=work, daemon=True) for _ in range(12)]
    for thread in threads:
        thread.start()
    await_that(lambda: held() > 12 * one)
    options.terminate = True
    for thread in threads:
        thread.join()

def await_return():
    await_that(lambda: held() < 1.5 * one and resident() < start + one)
    await_that(lambda: thread_count() == threads_at_start)

expected = session.run(None, {"x": x, "trips": np.array(1)})[0]
one, start, threads_at_start = held(), resident(), thread_count()
assert one > 8e6
burst()
if sys.argv[1] == "fork":
    if os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    threads_at_start = 1
    session.run(None, {"x": x, "trips": np.array(1)})
await_return()
assert np.array_equal(session.run(None, {"x": x, "trips": np.array(1)})[0], expected)
"""


@pytest.mark.parametrize("where", ["here", "fork"])
def test_the_memory_of_a_burst_of_threads_goes_back(where):
    done = run_python("-c", BURST, where)
    assert done.returncode == 0, done.stderr


def test_steady_threads_keep_their_plans_and_one_profile_has_them_all(tmp_path):
    """The runs outlast several sweeps, and yet no context binds twice."""
    model = parse_model("g (float[N, 99] x) => (float[N, 99] y) { y = Softmax(x) }")
    session = make_session(model, threads=1, profile_prefix=f"{tmp_path}/trace")
    feed, is_over, runs = {"x": np.ones((2000, 99), np.float32)}, threading.Event(), []

    def work():
        while not is_over.is_set():
            runs.append(session.run(None, feed)[0][0, 0])

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    is_over.wait(2.5)
    is_over.set()
    for thread in threads:
        thread.join()
    with open(session.end_profiling()) as file:
        names = [event["name"] for event in json.load(file)]
    assert names.count("model_run") == len(runs)
    assert 1 <= names.count("bind") <= len(threads)
