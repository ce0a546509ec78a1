"""torch.compile(model, backend="sard") gives PyTorch's answers, whatever is done to the model."""

import copy
import gc
import json
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad

from bench.compiled import NETWORKS
from bench.gpu import compiled_checks, networks
from models.compiled import assert_agrees, compile_afresh, watching
from sard._torch.weights import CALLS_BEFORE_REPACKING
from support import run_python
from support.command import BUILD

STAND_IN = BUILD / "tests/cuda/stand_in"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8, eps=2**-16)
        self.dropout, self.head = nn.Dropout(), nn.Linear(8, 4)

    def forward(self, x):
        return self.head(self.dropout(self.norm(self.convolution(x)).relu().mean((2, 3))))


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def net():
    return Net().eval()


@pytest.fixture
def x():
    return torch.randn(2, 3, 6, 6)


def is_packed(part):
    return len(part.model.inputs) == 1


@pytest.mark.parametrize("name", NETWORKS)
def test_real_networks_at_several_shapes(name):
    """The first shape is compiled as it is, and the second for all the others."""
    network = NETWORKS[name]
    module = network.load()
    compiled = compile_afresh(module)
    parts = set()
    for batch, size in [(1, network.size), (2, 33), (3, 64), (5, 47)]:
        inputs = network.inputs(batch, size)
        parts |= set(assert_agrees(compiled, module, *inputs, tolerance=1e-4))
    assert len(parts) == 2
    for part in parts:
        kernels = {step["kernel"] for step in json.loads(part.model.describe())["steps"]}
        assert any(("winograd" if name == "resnet18" else "attention") in k for k in kernels)


def test_the_entry_point_needs_no_import():
    program = """if True:
        import sys, torch
        assert "sard" not in sys.modules
        print(torch.compile(lambda x: x + 1, backend="sard")(torch.ones(1)).item())"""
    done = run_python("-W", "error:sard", "-c", program)
    assert done.stdout == "2.0\n", done.stderr


def test_every_change_of_the_weights_is_seen(net, x):
    view = net.head.weight.detach().numpy()
    compiled = compile_afresh(net)
    assert is_packed(*assert_agrees(compiled, net, x))

    def step():
        net(x).sum().backward()
        torch.optim.SGD(net.parameters(), 0.1).step()

    changes = [
        lambda: view.__setitem__((3, 7), 5),
        step,
        lambda: net.load_state_dict(Net().state_dict()),
        lambda: net.convolution.weight.data.mul_(-1),
        lambda: net.norm.running_var.data.add_(1),
        lambda: setattr(net.head.weight, "data", torch.randn(4, 8)),
        lambda: setattr(net.head.weight, "data", net.head.weight.data.view(8, 4).t()),
        lambda: net.load_state_dict(Net().state_dict(), assign=True),
        lambda: setattr(net, "head", nn.Linear(8, 4)),
        lambda: net.to(memory_format=torch.channels_last),
    ]
    for change in changes:
        before = net(x)
        change()
        for _ in range(CALLS_BEFORE_REPACKING):
            assert_agrees(compiled, net, x, parts=None)
        assert is_packed(*assert_agrees(compiled, net, x))
        assert change is changes[-1] or not torch.allclose(before, net(x))
    assert_agrees(compiled, net.double(), x.double())


def test_weights_that_only_move_are_not_read_at_their_old_address(net, x):
    compiled = compile_afresh(net)
    before = assert_agrees(compiled, net, x)
    for weight in [*net.parameters(), *net.buffers()]:
        old, weight.data = weight.data, weight.data.clone()
        old.fill_(7)
    assert assert_agrees(compiled, net, x) == before


def test_weights_that_always_change_are_not_packed_again(net, x):
    compiled = compile_afresh(net)
    assert_agrees(compiled, net, x)
    for _ in range(2 * CALLS_BEFORE_REPACKING):
        net.head.weight.data.mul_(1.1)
        assert_agrees(compiled, net, x, parts=0)


def test_frozen_weights_are_checked_by_their_versions(net, x):
    compiled = compile_afresh(net, options={"freeze_weights": True})
    assert is_packed(*assert_agrees(compiled, net, x))
    net.load_state_dict(Net().state_dict())
    assert_agrees(compiled, net, x, parts=0)
    with pytest.raises(Exception, match="no option 'freeze'"):
        compile_afresh(net, options={"freeze": True})(x)


def test_instances_share_a_graph_and_free_their_copies(x):
    nets = [Net().eval() for _ in range(3)]
    compiled = compile_afresh(lambda net, x: net(x))
    parts = [assert_agrees(compiled, lambda net, x: net(x), net, x)[0] for net in nets * 2]
    assert parts[:3] == parts[3:]
    assert (len(set(parts)), len({part._part for part in parts})) == (3, 1)
    last = weakref.ref(parts[-1])
    del parts, nets[-1]
    gc.collect()
    assert last() is None


@pytest.mark.parametrize("is_tied", [False, True])
def test_tables_and_tied_weights(is_tied):
    model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9))
    if is_tied:
        model[1].weight = model[0].weight
    compiled, tokens = compile_afresh(model), torch.tensor([[1, 8, 0]])
    (part,) = assert_agrees(compiled, model, tokens)
    assert is_packed(part) == is_tied  # A table that is only picked from is read in place.
    for wrong in (9, -1):
        with watching(), torch.no_grad(), pytest.raises(IndexError):
            compiled(torch.tensor([[1, wrong, 0]]))
    assert_agrees(compiled, model, tokens)
    model[0].weight.data[8] = 3
    assert_agrees(compiled, model, tokens, parts=int(not is_tied))


def test_a_call_that_records_gradients_runs_in_pytorch(net, x):
    twin, compiled = copy.deepcopy(net), compile_afresh(net)
    assert_agrees(compiled, twin, x)
    with watching() as finished, pytest.warns(UserWarning, match="torch.no_grad") as given:
        for model in (compiled, twin):
            for inputs in (x, x[:1]):
                model(inputs).sum().backward()
    assert (finished, len(given)) == ([], 1)
    torch.testing.assert_close(net.convolution.weight.grad, twin.convolution.weight.grad)

    net.requires_grad_(False)
    x.requires_grad_()
    torch.testing.assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (compiled, twin)))
    with watching() as finished:
        compiled(x.detach())
    assert finished


def test_gradients_that_the_function_switches_itself(net, x):
    def function(x, is_enabled):
        with torch.set_grad_enabled(is_enabled):
            return net(x)

    with watching() as finished:
        compile_afresh(function)(x, False)
    assert finished
    with torch.no_grad(), pytest.warns(UserWarning, match="records gradients"):
        assert compile_afresh(function)(x, True).grad_fn


def test_tangents_are_kept(net, x):
    compiled = compile_afresh(net)
    assert_agrees(compiled, net, x)
    with torch.no_grad(), forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.randn_like(x))
        torch.testing.assert_close(*(forward_ad.unpack_dual(f(dual)) for f in (compiled, net)))


def test_training_mode_draws_and_updates_as_pytorch_does(net, x):
    twin, compiled = copy.deepcopy(net), compile_afresh(net)
    assert_agrees(compiled, twin, x)
    results = []
    with watching() as finished, torch.no_grad(), pytest.warns(UserWarning, match="dropout"):
        for model in (compiled.train(), twin.train()):
            torch.manual_seed(1)
            results.append([model(x), model(x)])
    assert len(finished) == 4
    torch.testing.assert_close(*results)
    torch.testing.assert_close(net.state_dict(), twin.state_dict())
    assert_agrees(compiled.eval(), twin.eval(), x, parts=0)  # The statistics have changed.


def test_autocast_and_inference_mode(net, x):
    compiled = compile_afresh(net)
    with torch.autocast("cpu", torch.bfloat16):
        assert_agrees(compiled, net, x, tolerance=2e-2)
    with torch.inference_mode():
        assert_agrees(compiled, net, x.clone())
        made_there = Net().eval()
        assert_agrees(compile_afresh(made_there, options={"freeze_weights": 1}), made_there, x)


def test_inputs_that_are_written_or_aliased():
    def function(a, b):
        a[0].mul_(2)
        total = a + b
        return total, total[1], total.t(), a[1], a.sin()

    compiled = compile_afresh(function)
    for arrange in (lambda m: (m[:2], m[2:].clone()), lambda m: (m[:2], m[1:3])):
        ours = torch.randn(4, 3)
        theirs = ours.clone()
        with watching() as finished, warnings.catch_warnings(action="ignore"):
            results = compiled(*arrange(ours)), function(*arrange(theirs))
        assert finished
        for outputs in results:
            outputs[1].add_(1)
            outputs[3].zero_()
        torch.testing.assert_close((results[0], ours), (results[1], theirs), check_stride=True)


def test_strides_of_inputs_and_outputs(net):
    def function(x):
        return net.convolution(x), x * 2, x.clone()

    compiled = compile_afresh(function, dynamic=False)
    large = torch.randn(2, 3, 9, 12)
    for x in (
        large.contiguous(memory_format=torch.channels_last),
        large[:, :, 1:, ::2],
        large.mT,
        large[:1].expand(4, -1, -1, -1),
    ):
        assert_agrees(compiled, function, x)
    with torch.no_grad():
        assert compiled(x)[1].resize_(10000).numel() == 10000


def test_empty_tensors_and_scalars(net, x):
    assert_agrees(compile_afresh(net), net, x[:0], parts=0)

    def function(x, count, factor):
        return (x * factor + count).sum(), x.shape[0] + count

    compiled = compile_afresh(function)
    for count, factor in [(2, 0.5), (3, 0.25), (-7, 1e-3)]:
        assert_agrees(compiled, function, x, count, factor)
    assert_agrees(compiled, function, torch.tensor([2]), 1, torch.tensor(1.5))


@torch.library.custom_op("sard_tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)


def test_a_part_that_cannot_be_exported_gives_one_warning(net):
    def function(x):
        return twice(twice(net.convolution(x)).relu()).sum(1)

    compiled = compile_afresh(function)
    with watching() as finished, torch.no_grad(), pytest.warns(UserWarning) as given:
        for batch in (2, 3, 4):
            x = torch.randn(batch, 3, 6, 6)
            torch.testing.assert_close(compiled(x), function(x))
    assert len(finished) == 9
    (message,) = (str(warning.message) for warning in given)
    assert f"sard_tests.twice.default at {__file__}" in message
    assert message.endswith("it has no translation")


def test_sizes_and_branches_that_depend_on_data(x):
    def function(x):
        kept = (x * 2)[x > 0]
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, [x]) + kept.sum(), kept + 1

    compiled = compile_afresh(function, fullgraph=True)
    with watching() as finished, pytest.warns(UserWarning, match="depends on the data"):
        for inputs in (x, -x):
            torch.testing.assert_close(compiled(inputs), function(inputs))
    assert finished


@pytest.fixture
def thread_count():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_sard_follows_pytorchs_thread_count(net, x, thread_count):
    compiled = compile_afresh(net)
    for count in (1, 3, 2):
        thread_count(count)
        (part,) = assert_agrees(compiled, net, x)
        assert json.loads(part.model.describe())["threads"] == count


def test_calls_from_several_threads(net, thread_count):
    thread_count(2)
    net.requires_grad_(False)
    compiled, inputs = compile_afresh(net), torch.randn(4, 2, 3, 6, 6).unbind()
    assert_agrees(compiled, net, inputs[0])
    start = threading.Barrier(len(inputs))

    def work(x):
        start.wait()
        with torch.no_grad():
            return [compiled(x) for _ in range(20)]

    with watching() as finished, ThreadPoolExecutor(len(inputs)) as pool:
        results = list(pool.map(work, inputs))
    assert len(finished) == 80
    torch.testing.assert_close(results, [[net(x)] * 20 for x in inputs])


def test_a_forked_child_starts_no_parallel_region():
    """It would hang with GNU's OpenMP, but not with LLVM's, so the call itself is watched."""
    program = """if True:
        import os, torch
        from sard import _core
        compiled = torch.compile(lambda x: x + 1, backend="sard")
        compiled(torch.ones(1))
        if os.fork() == 0:
            del _core.call_with_openmp_parked
            print(compiled(torch.ones(1)).item(), flush=True)
            os._exit(0)
        os.wait()"""
    done = run_python("-W", "error:sard", "-c", program)
    assert done.stdout == "2.0\n", done.stderr


@pytest.mark.skipif(not (STAND_IN / "libcuda.so.1").exists(), reason="make test-cuda builds it")
def test_parts_are_queued_on_the_callers_stream(tmp_path):
    settings = {"LD_LIBRARY_PATH": str(STAND_IN), "XDG_CACHE_HOME": str(tmp_path)}
    done = run_python("-m", "models.compiled_on_stand_in", env=settings)
    assert done.returncode == 0, done.stderr


def test_the_check_for_a_gpu_with_the_cpu_in_its_place():
    remark = compiled_checks.check("bert-base", networks.SMALL, "cpu", torch.float32, False)
    assert "in eager" in remark
