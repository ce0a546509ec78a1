"""A context's memory does not creep, and comes back. A reading has the `bytes` and `blocks` that
the allocator counts, and the process's `resident` bytes."""

from itertools import pairwise

import pytest

from support.host import ENDURES, PLAIN, host
from support.small_models import SMALL_MODELS, save_small_model

MIB = 1 << 20
SMALL = "1x2"
# Sizes and levels at which the slab has many megabytes, and the batch does not run in slices.
HUGE = {"convolutions": ("2x32000", "all"), "attention": ("2000x64", "basic")}


def readings(tmp_path, name, scenario, argument, **options):
    report = host(PLAIN, scenario, save_small_model(name, tmp_path), argument, threads=1, **options)
    assert report["leaked_blocks"] == 0
    return report["readings"]


def column(rows, key):
    return [row[key] for row in rows]


@pytest.mark.parametrize("name", SMALL_MODELS)
def test_flat_over_100_000_runs(tmp_path, name):
    rows = readings(tmp_path, name, "repeat", 1_000_000 if ENDURES else 100_000)
    assert len({(row["bytes"], row["blocks"]) for row in rows}) == 1
    assert rows[-1]["resident"] - rows[0]["resident"] < 2 * MIB


@pytest.mark.parametrize(
    "name", SMALL_MODELS if ENDURES else ["decoder", "control_flow", "quantised"]
)
def test_flat_over_10_000_shapes(tmp_path, name):
    rows = readings(tmp_path, name, "shapes", 101, grow_caches=1)
    early, late = rows[:30], rows[-30:]
    for key in ("bytes", "blocks"):
        assert max(column(late, key)) <= 1.5 * max(column(early, key))
    assert max(column(late, "resident")) <= 1.5 * max(column(early, "resident")) + 8 * MIB


@pytest.mark.parametrize("name", HUGE)
def test_memory_comes_back_after_a_huge_input(tmp_path, name):
    size, level = HUGE[name]
    before, huge, _, after = readings(
        tmp_path, name, "sizes", ",".join([SMALL, size, SMALL, SMALL]), optimize=level
    )
    assert huge["bytes"] > 50 * MIB
    assert after["bytes"] <= before["bytes"] + MIB // 16
    # malloc may keep what the caller's own tensors took.
    assert after["resident"] - before["resident"] < (huge["resident"] - before["resident"]) / 2


def times_given_back(tmp_path, sizes):
    held = column(readings(tmp_path, "convolutions", "sizes", ",".join(sizes)), "bytes")
    return sum(later < earlier / 2 for earlier, later in pairwise(held))


@pytest.mark.parametrize(
    ("other", "runs_between", "most"),
    [("4x128", 100, 0), (SMALL, 1, 0), (SMALL, 5, 1), (SMALL, 40, 1)],
)
def test_sizes_that_alternate_do_not_thrash(tmp_path, other, runs_between, most):
    assert times_given_back(tmp_path, (["12x128"] + [other] * runs_between) * 6) <= most


def test_patience_has_an_end(tmp_path):
    learning = (["12x128"] + [SMALL] * 5) * 2
    assert times_given_back(tmp_path, learning + [SMALL] * 64) == 2
    assert times_given_back(tmp_path, [*learning, "2x8192", SMALL, SMALL]) == 2
