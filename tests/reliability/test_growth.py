"""Work grows in proportion to the graph, and the stack does not grow with it."""

import pytest

from support.host import ENDURES, PLAIN, THREADS, host
from support.large_graphs import FORMS, nested_loops, save_graph
from support.small_models import SMALL_MODELS, save_small_model

STACK_KIB = 256
# Between these no step changes its method, as a Concat does once its rows are long.
SIZES = (500, 2000)


def measure(build, model, folder, stack=STACK_KIB, **options):
    path = save_graph(model, folder / "model.onnx")
    return host(build, "growth", path, folder, stack, threads=1, **options)


def count_blocks(model, folder, **options):
    # ThreadSanitizer keeps much of its own on a thread's stack.
    phases = measure(THREADS, model, folder, 8192, **options)
    return {name: phase["blocks"] for name, phase in phases.items()}


def assert_in_proportion(small, large, factor):
    growth = {phase: round(large[phase] / small[phase], 2) for phase in small}
    assert max(growth.values()) < 1.15 * factor, growth


@pytest.mark.parametrize("form", FORMS)
def test_counted_work_is_linear(tmp_path, form):
    small, large = (count_blocks(FORMS[form](n), tmp_path) for n in SIZES)
    assert large["load"] > 2 * small["load"]
    assert_in_proportion(small, large, 4)


def test_counted_work_is_linear_in_shape_hints(tmp_path):
    small, large = (
        count_blocks(
            FORMS["inputs_and_outputs"](n), tmp_path, **{f"shape:x{i}": "2x4" for i in range(n)}
        )
        for n in SIZES
    )
    assert_in_proportion(small, large, 4)


@pytest.mark.parametrize("name", ["chain", "unsorted_chain", "dead_chain", "shape_arithmetic"])
def test_a_long_graph_fits_a_small_stack(tmp_path, name):
    assert "convert" in measure(PLAIN, FORMS[name](20_000), tmp_path)


def test_the_deepest_graph_fits_a_small_stack(tmp_path):
    assert "convert" in measure(PLAIN, nested_loops(64), tmp_path)


@pytest.mark.parametrize("name", sorted(set(SMALL_MODELS) - {"sequences_and_strings"}))
def test_the_kernels_fit_a_small_stack(tmp_path, name):
    model = save_small_model(name, tmp_path)
    assert "convert" in host(PLAIN, "growth", model, tmp_path, STACK_KIB, threads=1)


if ENDURES:

    @pytest.mark.parametrize("form", FORMS)
    def test_ten_times_the_nodes_take_about_ten_times_as_long(tmp_path, form):
        """The larger graph no longer fits the caches, which costs up to twice as much again."""
        small, large = (
            [measure(PLAIN, model, tmp_path) for _ in range(repeats)]
            for model, repeats in ((FORMS[form](10_000), 3), (FORMS[form](100_000), 1))
        )
        times = {
            phase: [min(run[phase]["seconds"] for run in runs) for runs in (small, large)]
            for phase in small[0]
        }
        print(
            form, *(f"{phase} {a * 1e3:.0f}/{b * 1e3:.0f} ms;" for phase, (a, b) in times.items())
        )
        assert all(b < 30 * a + 0.05 for a, b in times.values()), times
