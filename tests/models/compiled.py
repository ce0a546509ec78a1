"""Helpers for the tests of torch.compile's backend."""

import contextlib
import warnings
from unittest import mock

import torch

from sard._torch.part import LoadedPart


@contextlib.contextmanager
def watching():
    """Yields the list of parts that Sard has run to their end. Its warnings are errors."""
    finished, run = [], LoadedPart.run

    def noting(part, *arguments):
        outputs = run(part, *arguments)
        finished.append(part)
        return outputs

    with mock.patch.object(LoadedPart, "run", noting), warnings.catch_warnings():
        warnings.filterwarnings("error", "sard: ")
        yield finished


def compile_afresh(function, **keywords):
    torch.compiler.reset()
    return torch.compile(function, backend="sard", **keywords)


def assert_agrees(compiled, eager, *inputs, parts=1, tolerance=1e-5):
    """Checks values, types, shapes and strides, and returns the parts that Sard ran."""
    with watching() as finished, torch.no_grad():
        ours, theirs = compiled(*inputs), eager(*inputs)
    assert parts in (None, len(finished))
    torch.testing.assert_close(
        ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True, check_stride=True
    )
    return finished
