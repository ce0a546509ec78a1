"""These tests run on the stand-in for libcuda, in a process of their own: `make test-cuda`."""

import contextlib
import ctypes
import gc
import json
import os

import numpy as np
import pytest

import sard
from support import run_python
from support.command import BUILD

FOLDER = BUILD / "tests/cuda/stand_in"
DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"


class StandIn:
    """Reads and sets the stand-in's variables as items, and calls the driver as a user would."""

    def __init__(self):
        self.library = ctypes.CDLL(str(FOLDER / DRIVER))
        self.library.stand_in_get.restype = ctypes.c_longlong
        self.library.stand_in_take_violations.restype = ctypes.c_char_p
        self.before = {}

    def __getitem__(self, name):
        return self.library.stand_in_get(name.encode())

    def __setitem__(self, name, number):
        self.before.setdefault(name, self[name])
        self.library.stand_in_set(name.encode(), ctypes.c_longlong(number))

    def count(self, *names):
        """Starts those counts from 0."""
        for name in names:
            self[name] = 0

    def take_violations(self):
        return self.library.stand_in_take_violations().decode()

    def call(self, function, *arguments, device=0):
        """Integers are passed in 64 bits."""
        context = ctypes.c_void_p()
        assert self.library.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
        self.library.cuCtxPushCurrent_v2(context)
        wide = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
        result = getattr(self.library, function)(*wide)
        self.library.cuCtxPopCurrent_v2(ctypes.byref(context))
        return result

    def create(self, function, *arguments, device=0):
        """Returns what the function writes through its first parameter."""
        made = ctypes.c_void_p()
        assert self.call(function, ctypes.byref(made), *arguments, device=device) == 0
        return made.value

    def queue_upload(self, address, array, stream):
        pinned = self.create("cuMemHostAlloc", array.nbytes, 0)
        ctypes.memmove(pinned, array.ctypes.data, array.nbytes)
        assert self.call("cuMemcpyHtoDAsync_v2", address, pinned, array.nbytes, stream) == 0


class Caller:
    """A program that has a stream and device memory of its own."""

    WAITS = ("cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize", "cuMemFree_v2")

    def __init__(self, driver):
        self.driver, self.stream = driver, driver.create("cuStreamCreate", 1)
        self.addresses, self.graphs = [], []

    def allocate(self, size):
        self.addresses.append(self.driver.create("cuMemAlloc_v2", max(size, 1)))
        return self.addresses[-1]

    def upload(self, array, address=None):
        """The copy is only queued."""
        address = address or self.allocate(array.nbytes)
        self.driver.queue_upload(address, np.ascontiguousarray(array), self.stream)
        return address

    def download(self, address, shape, dtype=np.float32):
        array = np.empty(shape, dtype)
        pinned = self.driver.create("cuMemHostAlloc", array.nbytes, 0)
        copy = ("cuMemcpyDtoHAsync_v2", pinned, address, array.nbytes, self.stream)
        assert self.driver.call(*copy) == self.driver.call("cuStreamSynchronize", self.stream) == 0
        ctypes.memmove(array.ctypes.data, pinned, array.nbytes)
        return array

    @contextlib.contextmanager
    def never_waiting(self):
        self.driver.count(*self.WAITS)
        yield
        assert {name: self.driver[name] for name in self.WAITS} == dict.fromkeys(self.WAITS, 0)

    @contextlib.contextmanager
    def capturing(self):
        """The capture must stay valid. Gives a function that launches its graph."""
        assert self.driver.call("cuStreamSynchronize", self.stream) == 0
        assert self.driver.call("cuStreamBeginCapture_v2", self.stream, 1) == 0
        graph, ready = ctypes.c_void_p(), ctypes.c_void_p()
        try:
            yield lambda: self.driver.call("cuGraphLaunch", ready, self.stream)
        finally:
            assert self.driver.call("cuStreamEndCapture", self.stream, ctypes.byref(graph)) == 0
            self.driver.call("cuGraphInstantiateWithFlags", ctypes.byref(ready), graph, 0)
            self.driver.call("cuGraphDestroy", graph)
            self.graphs.append(ready)


@pytest.fixture
def driver(monkeypatch, tmp_path):
    """The cache starts empty. Afterwards, no rule may have been broken and nothing may be left on
    the device."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert str(FOLDER) in os.environ.get("PATH" if os.name == "nt" else "LD_LIBRARY_PATH", ""), (
        "run these by make test-cuda"
    )
    assert "stand-in" in sard._providers.status_of("CUDAExecutionProvider").description
    stand_in = StandIn()
    live = ("live:bytes", "live:graphs", "live:descriptors")
    at_start = [stand_in[name] for name in live]
    yield stand_in
    for name, number in stand_in.before.items():
        stand_in[name] = number
    gc.collect()
    assert stand_in.take_violations() == ""
    assert [stand_in[name] for name in live] == at_start
    context = ctypes.c_void_p()
    stand_in.library.cuCtxGetCurrent(ctypes.byref(context))
    assert context.value is None


@pytest.fixture
def caller(driver):
    made = Caller(driver)
    yield made
    driver.call("cuStreamDestroy_v2", made.stream)
    for graph in made.graphs:
        driver.call("cuGraphExecDestroy", graph)
    for address in made.addresses:
        driver.call("cuMemFree_v2", address)


FRESH_PROCESS = """
import ctypes, json, sard
stand_in = ctypes.CDLL("libcuda.so.1")
for name, number in {settings}.items():
    stand_in.stand_in_set(name.encode(), ctypes.c_longlong(number))
result = None
{program}
print(json.dumps([result, {{name: stand_in.stand_in_get(name.encode()) for name in {counts}}}]))
"""


@pytest.fixture
def fresh_process(driver, tmp_path):
    """Runs a program where the driver is not open yet, with `tmp_path` as the cache and no OpenCL.
    Returns the program's variable `result`, the stand-in's `counts`, and the warnings."""

    def run(program, settings=None, counts=(), **env):
        text = FRESH_PROCESS.format(settings=settings or {}, program=program, counts=list(counts))
        own = {"XDG_CACHE_HOME": str(tmp_path), "OCL_ICD_VENDORS": str(tmp_path / "none")}
        done = run_python("-c", text, env=own | env)
        assert done.returncode == 0, done.stderr
        return *json.loads(done.stdout), done.stderr

    return run
