"""Checks a catalogue model on a GPU provider. As a program, it takes PROVIDER and NAME."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench import agreement, catalogue, rows
from support.gpu import TRANSFERS
from support.runtimes import make_session

SMALL_SIDE = 64
# The sizes of their results depend on data, or they draw from the host's random generator.
HOST_OPERATORS = {"NonZero", "Range", "RandomNormalLike"}


def smallest_inputs(model, session):
    """An image of any size is cropped."""
    inputs = min(map(model.inputs, model.samples()), key=lambda x: sum(map(np.size, x.values())))
    for port in session.get_inputs():
        if len(port.shape) == 4 and port.shape[1] == 3 and not isinstance(port.shape[3], int):
            inputs[port.name] = inputs[port.name][:1, :, :SMALL_SIDE, :SMALL_SIDE].copy()
    return inputs


def check(provider, name):
    model = catalogue.fetch(name)
    judge = make_session(model.path)
    inputs = smallest_inputs(model, judge)
    with tempfile.TemporaryDirectory() as folder:
        # Naming a variant saves the tuning, which is slow on the stand-in.
        options = {"provider": provider, "tactics": "mma", "tactic_variant": 1}
        session = make_session(model.path, profile_prefix=f"{folder}/trace", **options)
        actual = session.run(None, inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
    steps = [event["args"] for event in events if event["cat"] == "Node"]
    # A strided value is copied on the host before its upload.
    computing = [step for step in steps if step["kernel"] not in {*TRANSFERS, "copy"}]
    on_host = {step["op_name"] for step in computing if step["provider"] != provider}
    assert on_host <= HOST_OPERATORS, f"these ran on the host: {on_host - HOST_OPERATORS}"
    assert any(step["provider"] == provider for step in computing)
    tolerance = max(row.tolerance for row in rows.GROUPS["all"] if row.model == name)
    if name.endswith("fp16"):  # a GPU rounds the activations too
        tolerance = rows.HALF
    error = agreement.difference(actual, judge.run(None, inputs))
    assert error <= tolerance, f"it differs by {error:.1e}"
    print(f"{name}: {len(computing)} steps, differs by {error:.1e}, on the host: {sorted(on_host)}")
    return [step["kernel"] for step in computing]


if __name__ == "__main__":
    check(*sys.argv[1:])
