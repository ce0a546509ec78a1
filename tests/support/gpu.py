"""Holds the GPU provider against the plain kernels. SARD_TEST_GPU names the driver."""

import os

import numpy as np
from onnx import helper

from sard.backend import SardBackend, SardRep

from .compare import assert_close, assert_same_bits
from .models import node_model
from .runtimes import make_session, run_sard, steps_run

PROVIDER = os.environ.get("SARD_TEST_GPU", "opencl")
TRANSFERS = {"upload", "download"}
TOLERANCES = {"float16": 3e-3, "bfloat16": 2.4e-2}


def kernels_by_place(model, feeds, level="all", provider=PROVIDER):
    """The kernels that one run launched on the device, and those that it ran on the host."""
    steps = steps_run(model, feeds, level, provider=provider, tactics="tiled")
    return (
        [step["kernel"] for step in steps if step["provider"] == provider],
        [s["kernel"] for s in steps if s["provider"] != provider and s["kernel"] not in TRANSFERS],
    )


def assert_agrees(actual, expected, tolerance=None, allow_nan=False):
    """`tolerance` is relative to each output's largest element. By default it follows the type."""
    for got, wanted in zip(actual, expected, strict=True):
        relative = tolerance or TOLERANCES.get(wanted.dtype.name, 2e-5)
        scale = float(np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0))
        assert_close(got, wanted, 0, relative * scale, allow_nan=allow_nan)


def check_gpu(model, feeds, kernels, tolerance=None, allow_nan=False):
    """The results are the plain ones, and nothing but transfers ran on the host.

    `kernels` is a name that must have been launched, or the list of all that were. A product's name
    is given without its tile, which depends on the device.
    """
    launched, on_host = kernels_by_place(model, feeds)
    launched = [name.rstrip("_0123456789") for name in launched if name != "add_parts"]
    assert kernels in launched if isinstance(kernels, str) else launched == kernels, launched
    assert not on_host
    actual = run_sard(model, feeds, provider=PROVIDER, tactics="tiled")
    assert_agrees(actual, run_sard(model, feeds, "none"), tolerance, allow_nan)


def check_tactics(model, feeds, tolerance=None, level="none"):
    """Runs the model on the shared kernels, and on CUDA also on tensor cores. The results are the
    CPU's at `level`, and nothing ran on the host. Returns the kernels that each tactic launched.

    `tolerance` is as for assert_agrees, or a dict of one for each tactic. With 0, they are equal.
    """
    expected, launched = run_sard(model, feeds, level), {}
    for tactic in ["tiled", "mma"] if PROVIDER == "cuda" else ["tiled"]:
        options = {"provider": PROVIDER, "tactics": tactic}
        steps = [s for s in steps_run(model, feeds, **options) if s["kernel"] not in TRANSFERS]
        assert [step["op_name"] for step in steps if step["provider"] != PROVIDER] == []
        launched[tactic] = [step["kernel"] for step in steps]
        own = tolerance[tactic] if isinstance(tolerance, dict) else tolerance
        actual = run_sard(model, feeds, **options)
        if own == 0:
            assert_close(actual, expected, 0, 0)
        else:
            assert_agrees(actual, expected, own)
    return launched


class GpuBackend(SardBackend):
    """Runs the suite's "CPU" cases, which are all of them, on the GPU provider."""

    @classmethod
    def prepare(cls, model, device="CPU", level="all", **unused):
        session = make_session(model, level, provider=PROVIDER)
        assert session.get_providers()[0].lower().startswith(PROVIDER)
        return SardRep(session)


def strided(generator, operator, feeds, constants=(), **settings):
    """A model and its feeds, in which the node gets each fed input with its axes in a random order
    in memory, and one of them backwards."""
    model = node_model(operator, feeds, constants=constants, dynamic=True, **settings)
    graph, moved = model.graph, dict(feeds)
    views = []
    for declared in graph.input:
        name, x = declared.name, feeds[declared.name]
        if x.ndim == 0:
            continue
        order, flipped = generator.permutation(x.ndim), int(generator.integers(x.ndim))
        moved[name] = np.flip(x, flipped).transpose(order).copy()
        bounds = {"start": -1, "end": -(2**62), "axis": flipped, "step": -1}
        names = [f"{name}_{bound}" for bound in bounds]
        views += [
            *(
                helper.make_node("Constant", [], [bound], value_ints=[number])
                for bound, number in zip(names, bounds.values(), strict=True)
            ),
            helper.make_node("Transpose", [name], [f"{name}_t"], perm=np.argsort(order).tolist()),
            helper.make_node("Slice", [f"{name}_t", *names], [f"{name}_view"]),
        ]
        node = graph.node[0]
        node.input[list(node.input).index(name)] = f"{name}_view"
    for view in reversed(views):
        graph.node.insert(0, view)
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
    return model, moved


def check_bits(model, feeds, kernel):
    launched, on_host = kernels_by_place(model, feeds)
    assert kernel in launched
    assert not on_host
    assert_same_bits(run_sard(model, feeds, provider=PROVIDER), run_sard(model, feeds, "none"))
