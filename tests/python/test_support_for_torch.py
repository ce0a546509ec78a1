"""The parts of the extension that the backend for torch.compile uses. They need no PyTorch."""

import ctypes
import itertools
import threading

import numpy as np
import pytest

from sard import _core
from sard.capi.onnxruntime_pybind11_state import InvalidArgument

CHUNK = 1 << 19


def checksum(*arrays, threads=1):
    addresses, sizes = (tuple(a.ctypes.data for a in arrays), tuple(a.nbytes for a in arrays))
    return _core.checksum(addresses, sizes, threads)


@pytest.mark.parametrize("size", [1, 63, 64, 383, 384, 1000])
@pytest.mark.parametrize("is_zero", [False, True])
def test_the_checksum_sees_each_bit_of_a_range_and_none_beside_it(size, is_zero):
    memory = np.random.default_rng(size).integers(1 if is_zero else 256, size=size + 2, dtype="u1")
    sums = [checksum(memory[1:-1])]
    for bit in range(8 * memory.size):
        memory[bit // 8] ^= 1 << bit % 8
        sums.append(checksum(memory[1:-1]))
        memory[bit // 8] ^= 1 << bit % 8
    assert set(sums[:9] + sums[-8:]) == {sums[0]}
    assert len(set(sums)) == 1 + 8 * size


def test_the_checksum_sees_changes_that_keep_a_sum():
    weights = np.random.default_rng(0).standard_normal((4, CHUNK // 8))
    changed = [-weights, weights[::-1], *(np.roll(weights, by, 1) for by in (1, 2, 8, CHUNK // 32))]
    sums = {checksum(np.ascontiguousarray(array)) for array in [weights, *changed]}
    assert len(sums) == 1 + len(changed)
    assert checksum(weights[0], weights[1]) != checksum(weights[1], weights[0])
    assert checksum(weights, threads=3) == checksum(weights.copy())


@pytest.mark.parametrize("kind", ["normal", "signs", "identity"])
def test_the_checksum_sees_each_ordinary_change_of_a_matrix(kind):
    """The matrix fills a block of each stream and another, and leaves a tail."""
    normal = np.random.default_rng(0).standard_normal((11, 11))
    matrix = {"normal": normal, "signs": np.sign(normal), "identity": np.eye(11)}[kind].astype("f4")
    changed = [matrix, matrix.T, matrix[::-1], np.roll(matrix, 1, 0)]
    for pair in map(list, itertools.combinations(range(matrix.size), 2)):
        swapped, negated = matrix.flatten(), matrix.flatten()
        swapped[pair] = swapped[pair[::-1]]
        negated[pair] *= -1
        changed += [swapped, negated]
    distinct = {array.tobytes() for array in changed}
    assert len({checksum(np.frombuffer(data, "u1")) for data in distinct}) == len(distinct)


def test_a_view_of_raw_memory_takes_strides():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    arguments = (("cpu", 0), 1, (3, 2), array.ctypes.data, array, False)
    assert (_core.tensor_from_address(*arguments, (1, 3)).to_python() == array.T).all()
    with pytest.raises(InvalidArgument, match="one stride"):
        _core.tensor_from_address(*arguments, (1,))


def test_openmps_other_threads_wait_for_the_call():
    """Python's threads stand in for OpenMP's."""
    body_type, events = ctypes.CFUNCTYPE(None, ctypes.c_void_p), []

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
    def parallel(body, argument, count, flags):
        def member():
            body_type(body)(argument)
            events.append("member")

        team = [threading.Thread(target=member) for _ in range(count - 1)]
        for thread in team:
            thread.start()
        ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(body)(argument)
        for thread in team:
            thread.join()

    def work():
        events.append("call")
        return 7

    assert _core.call_with_openmp_parked(work, ctypes.cast(parallel, ctypes.c_void_p).value, 3) == 7
    assert _core.call_with_openmp_parked(work, 0, 3) == 7
    assert events == ["call", "member", "member", "call"]
