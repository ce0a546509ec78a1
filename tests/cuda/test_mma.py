"""The matmuls on tensor cores: every variant and type, and the synchronisation that they need."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import sard
from bench.gpu import kernel_checks
from support import assert_close, make_session, node_model, parse_model, random_array, run_sard
from support.cuda_registry import kernels_on

PROGRAM = Path(sard.__file__).parents[2] / "tests/cuda/stand_in/random_matmuls"
TILES = ["128x128", "128x64", "64x64", "32x32"]


def random_matmuls(variant, count, *variables):
    command = [PROGRAM, str(variant), str(count), *variables]
    return subprocess.run(command, text=True, capture_output=True, check=False)


@pytest.mark.parametrize("variant", range(1 + 2 * len(TILES)))
@pytest.mark.parametrize(("capability", "count"), [(75, 8), (80, 20)])
def test_a_variant_agrees_with_the_tiled_kernel(driver, capability, count, variant):
    kernels = [f"ran:{name}" for name in kernels_on(capability) if name.startswith("mma_")]
    settings = [f"capability={capability}", "processors=40"]
    done = random_matmuls(variant, count, *settings, "bank conflicts", *kernels)
    assert done.returncode == 0, done.stderr
    counts = {name: int(n) for name, n in (line.split("=") for line in done.stdout.splitlines())}
    assert counts["bank conflicts"] == 0
    assert sum(counts[name] for name in kernels) == count
    if variant > 0:
        kinds = ["sm75"] if capability == 75 else ["async", "staged"]
        wanted = [f"ran:mma_{kind}_{TILES[(variant - 1) % len(TILES)]}" for kind in kinds]
        assert [name for name in kernels if counts[name]] == wanted


@pytest.mark.parametrize(
    ("capability", "mistake"),
    [
        (80, "lazy waits=1"),
        (80, "skipped barrier=1"),
        (80, "skipped barrier=2"),
        (75, "skipped barrier=2"),
    ],
)
def test_the_stand_in_notices_a_missing_wait_or_barrier(driver, capability, mistake):
    done = random_matmuls(3, 20, f"capability={capability}", mistake)
    assert done.returncode == 1
    assert "the results differ" in done.stderr


def test_a_split_depth_takes_one_launch_and_any_order_of_blocks_gives_the_same_bits(driver):
    """Only the stand-in's last block has all the parts, and which that is changes here."""
    feeds = {"a": random_array((3, 4096), np.float16), "b": random_array((4096, 24), np.float16, 1)}
    model = node_model("MatMul", feeds, constants=["b"])
    session = make_session(model, provider="cuda", tactics="mma")
    results = []
    for is_reversed in (0, 1, 0, 1):
        driver["blocks reversed"] = is_reversed
        driver.count("atomicInc", "ran:add_parts")
        results += session.run(None, {"a": feeds["a"]})
        assert driver["atomicInc"] > 2
        assert driver["ran:add_parts"] == 0
    assert_close(results[:1], run_sard(model, {"a": feeds["a"]}, "none"), 2e-3, 2e-3)
    assert len({result.tobytes() for result in results}) == 1


@pytest.mark.parametrize(
    "activation",
    [
        "y = Relu(h)",
        "y = Gelu(h)",
        'y = Gelu<approximate = "tanh">(h)',
        "s = Sigmoid(h) y = Mul(h, s)",
        "y = HardSwish(h)",
    ],
)
def test_a_fast_activation_is_right_for_numbers_of_every_size(driver, activation):
    x = np.arange(0, 1 << 16, 32, np.uint16).view(np.float16).reshape(-1, 1)
    text = f"m (float16[2048, 1] x) => (float16[2048, 1] y) {{ h = MatMul(x, w) {activation} }}"
    model = parse_model(text, {"w": np.ones((1, 1), np.float16)})
    (tiled,) = run_sard(model, {"x": x}, provider="cuda", tactics="tiled")
    session = make_session(model, provider="cuda", tactics="mma")
    driver.count("mma:float", "ran:elementwise")
    np.testing.assert_allclose(session.run(None, {"x": x})[0], tiled, rtol=1e-3, atol=2e-7)
    assert driver["mma:float"] > 0
    assert driver["ran:elementwise"] == 0


def test_gpu_check_runs_every_kernel_with_the_depth_whole_and_split(driver):
    kernels = [f"ran:{name}" for name in kernels_on(80) if name.startswith("mma_")]
    seen = set()
    for name, check in kernel_checks.checks("cuda", ["tiled", "mma"]):
        if "mma's variant" in name:
            driver.count("atomicInc", *kernels)
            check()
            seen |= {(kernel, driver["atomicInc"] > 0) for kernel in kernels if driver[kernel]}
    tiles = [f"ran:mma_{kind}_{tile}" for kind in ("async", "staged") for tile in TILES]
    assert seen == {(kernel, is_split) for kernel in tiles for is_split in (False, True)}
