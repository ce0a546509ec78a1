"""How evenly a bound plan's loops would keep many threads busy. It needs only one core."""

import heapq
import subprocess
from collections import Counter

import numpy as np

from .command import BUILD
from .host import PLAIN, host

THREADS = 32


def loop_time(chunks, threads):
    """Plays the pool's schedule: each thread runs its own share, and then those that follow."""
    shares = [list(reversed(share)) for share in np.array_split(chunks, min(threads, len(chunks)))]
    clocks = [(0.0, thread) for thread in range(len(shares))]
    for _ in chunks:
        now, thread = heapq.heappop(clocks)
        share = next(share for share in shares[thread:] + shares[:thread] if share)
        heapq.heappush(clocks, (now + share.pop(), thread))
    return max(clocks)[0]


def measure_loops(path, feeds, folder, threads=THREADS):
    """The nanoseconds outside loops, and each loop's task and its chunks' nanoseconds.

    `feeds` are in the order of the model's inputs.
    """
    with open(folder / "feeds", "wb") as stream:
        for array in feeds.values():
            stream.write(np.int64([array.ndim, *array.shape]).tobytes() + array.tobytes())
    measured = host(PLAIN, "balance", path, folder / "feeds", threads=threads)
    loops = [loop for loop in measured["loops"] if len(loop) > 1]
    program = f"{BUILD}/tests/reliability/host/reliability_host"
    offsets = sorted({loop[0] for loop in loops})
    found = subprocess.check_output(["addr2line", "-fe", program, *map(hex, offsets)], text=True)
    names = dict(zip(offsets, found.splitlines()[::2], strict=True))
    return measured["serial"], [(names[loop[0]], np.float64(loop[1:])) for loop in loops]


def unbalanced_shares(serial, loops, counts_only=False):
    """The share of all the work that is serial or unbalanced, by task.

    A loop's work counts to the extent that the threads are idle during it: half of it if it has 16
    equal chunks, and a quarter if it has 48. With `counts_only`, a loop's chunks are taken to be
    equal, so that the times only weigh one loop against another.
    """
    total = serial + sum(chunks.sum() for _, chunks in loops)
    shares = Counter({"outside loops": serial / total})
    for name, chunks in loops:
        costs = np.ones_like(chunks) if counts_only else chunks
        idle = 1 - costs.sum() / (THREADS * loop_time(costs, THREADS))
        shares[name] += idle * chunks.sum() / total
    return shares
