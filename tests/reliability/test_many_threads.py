"""Plans for more threads than this machine may have: their balance, and their bits."""

import onnx
import pytest

from support import assert_same_bits, run_sard
from support.balance import loop_time, measure_loops, unbalanced_shares
from support.wide_layers import bert_base_layer, int4_decoder_layer, resnet50_blocks


@pytest.fixture(scope="module", params=[resnet50_blocks, bert_base_layer, int4_decoder_layer])
def layers(request, tmp_path_factory):
    model, feeds = request.param()
    path = tmp_path_factory.mktemp("layers") / "model.onnx"
    onnx.save(model, path)
    return path, feeds


def test_idle_threads_help_the_others_and_wait_for_the_longest_chunk():
    assert loop_time([1] * 48, 32) == 2
    assert loop_time([3, 1, 1, 1, 1, 1], 2) == 4
    assert loop_time([1, 1, 1, 9], 2) == 10


def test_32_threads_leave_little_work_serial_or_unbalanced(layers, tmp_path):
    shares = unbalanced_shares(*measure_loops(*layers, tmp_path), counts_only=True)
    assert shares.total() < 0.05, shares


def test_a_plan_for_two_threads_would_not_do(layers, tmp_path):
    measured = measure_loops(*layers, tmp_path, threads=2)
    assert unbalanced_shares(*measured, counts_only=True).total() > 0.1


def test_the_bits_do_not_depend_on_the_threads(layers):
    alone = run_sard(*layers, threads=1)
    for threads in (2, 3, 32, 64):
        assert_same_bits(run_sard(*layers, threads=threads), alone, f"{threads} threads")
