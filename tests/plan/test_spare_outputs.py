"""The memory of large outputs serves again once the caller has let go of it."""

import resource
from pathlib import Path

import numpy as np

from support import make_session, parse_model

ELEMENTS = 10 << 20  # above any size that the C library keeps for itself
PAGES = 4 * ELEMENTS // resource.getpagesize()


def session():
    text = "g (float[1] x, int64[1] shape) => (y) { y = Expand(x, shape) }"
    return make_session(parse_model(text), threads=1)


def fill(running, number, elements=ELEMENTS):
    return running.run(None, {"x": np.float32([number]), "shape": np.int64([elements])})[0]


def resident_pages():
    return int(Path("/proc/self/statm").read_text().split()[1])


def test_later_runs_touch_no_new_pages():
    running = session()
    for number in range(3):
        y = fill(running, number)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for number in range(3, 6):
        y = fill(running, number)
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < PAGES // 4
    assert np.all(y == 5)


def test_an_output_that_is_held_keeps_its_values_and_outlives_the_session():
    running = session()
    held = []
    for number in range(4):
        fill(running, -1)
        held.append(fill(running, number))
    del running
    assert [set(np.unique(y[::1000])) for y in held] == [{0}, {1}, {2}, {3}]


def test_spares_go_back_after_small_runs_and_with_the_session():
    running = session()
    fill(running, 1)
    with_spare = resident_pages()
    for _ in range(2):
        fill(running, 1, 10)
    assert resident_pages() < with_spare - PAGES // 2
    fill(running, 1)
    with_spare = resident_pages()
    del running
    assert resident_pages() < with_spare - PAGES // 2
