"""A pytest plugin that saves the first models that each test runs, as seeds, and ends the test."""

import os
from collections import Counter
from pathlib import Path

import onnx
import pytest

import sard

from .models import save, seed_of

RUNS_PER_TEST = 8
SEEDS_PER_FUNCTION = 24  # over all of its parameters
saved = Counter()


@pytest.fixture(autouse=True)
def record_models(request, monkeypatch):
    function = request.node.nodeid.partition("[")[0]
    run, seen = sard.InferenceSession.run, set()
    if saved[function] >= SEEDS_PER_FUNCTION:
        pytest.skip("it has given enough seeds")

    def recording_run(session, names, feeds, *options):
        source = session._model_bytes
        seed = source and seed_of(onnx.load_from_string(source), feeds)
        if seed and seed not in seen:
            save(Path(os.environ["SARD_FUZZ_SEEDS"]), seed)
            saved[function] += 1
            seen.add(seed)
        # Only a property test goes on to other models, and a large model would take long.
        is_property = getattr(request.function, "is_hypothesis_test", False)
        if not is_property or not seed or len(seen) >= RUNS_PER_TEST:
            pytest.skip("it has given its seeds")
        return run(session, names, feeds, *options)

    monkeypatch.setattr(sard.InferenceSession, "run", recording_run)
