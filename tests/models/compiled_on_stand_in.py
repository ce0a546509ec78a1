"""Runs the parts of compiled graphs on the stand-in for CUDA, which must be the driver.

PyTorch cannot use the stand-in. So a graph is traced with fake CUDA tensors, and `OnCard` has what
a part reads of a real one.
"""

import copy
import json
from types import SimpleNamespace
from unittest import mock

import torch
import torchvision
import transformers
from torch.fx.experimental.proxy_tensor import make_fx

import sard
from cuda.conftest import Caller, StandIn
from models.compiled import compile_afresh
from sard._torch.part import LoadedPart, Part
from sard._torch.partition import Partition

CARD = torch.device("cuda", 0)
empty_strided = torch.empty_strided


class OnCard:
    """The upload is only queued, so a run on another stream would miss it."""

    def __init__(self, caller, tensor):
        self.device, self.dtype, self.shape = CARD, tensor.dtype, tensor.shape
        self.stride, self._tensor, self._caller = tensor.stride, tensor, caller
        self._memory = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage()).numpy()
        self._start, self._offset = caller.upload(self._memory), tensor.storage_offset()

    def data_ptr(self):
        return self._start + self._offset * self.dtype.itemsize

    def permute(self, order):
        view, permuted = copy.copy(self), self._tensor.permute(order)
        view.shape, view.stride = permuted.shape, permuted.stride
        return view

    def cpu(self):
        memory = self._caller.download(self._start, self._memory.shape, self._memory.dtype)
        return torch.from_numpy(memory).as_strided(self.shape, self.stride(), self._offset)


def run_on_card(caller, part, symbols, inputs, weights):
    """Returns the outputs of a second run, which must not wait, as a node on the host would."""

    def allocate(shape, strides, dtype, device):
        assert device == CARD
        return OnCard(caller, empty_strided(shape, strides, dtype=dtype).zero_())

    loaded = LoadedPart(part, weights, {"tactics": "tiled"})
    stream = SimpleNamespace(cuda_stream=caller.stream)
    with (
        mock.patch("torch.empty_strided", allocate),
        mock.patch("torch.cuda.current_stream", lambda device: stream),
    ):
        loaded.run(symbols, [OnCard(caller, torch.zeros_like(x)) for x in inputs])
        on_card = [OnCard(caller, x.detach()) for x in inputs]
        with caller.never_waiting():
            outputs = loaded.run(symbols, on_card)
    assert json.loads(loaded.model.describe())["provider"] == "cuda"
    return [output.cpu() for output in outputs]


def check_module(caller, module, *inputs):
    """Both with the weights in place and with them packed, for sizes that vary."""
    run = LoadedPart.run
    with mock.patch.object(LoadedPart, "run", autospec=True, side_effect=run) as spy:
        compile_afresh(module, dynamic=True)(*inputs)
    ((on_host, symbols, tensors),) = (call.args for call in spy.call_args_list)
    expected, graph = on_host.run(symbols, tensors), on_host._part.graph
    part = Part(graph, on_host._part._symbols, CARD)
    fed = {port.name for port in on_host.model.inputs}
    named = zip(graph.inputs.values(), tensors, strict=True)
    weights = {value.name: x for value, x in named if value.name not in fed}
    assert weights
    for packed in ({}, weights):
        outputs = run_on_card(caller, part, symbols, tensors, packed)
        torch.testing.assert_close(outputs, expected, rtol=1e-4, atol=1e-4, check_stride=True)


def check_cudas_attention(caller):
    """On CUDA, scaled_dot_product_attention becomes one of three other operators."""
    aten = torch.ops.aten

    def fused(q, k, bias):
        return [
            aten._scaled_dot_product_flash_attention(q, k, k, 0, True, scale=0.5)[0],
            aten._scaled_dot_product_efficient_attention(q, k, k, bias, False)[0],
            aten._scaled_dot_product_cudnn_attention(q, k, k, None, False, 0, True)[0],
        ]

    q, k, bias = torch.randn(2, 2, 8, 16), torch.randn(2, 2, 8, 16), torch.randn(2, 2, 8, 8)
    with torch._subclasses.FakeTensorMode():
        fakes = [torch.empty(x.shape, device=CARD) for x in (q, k, bias)]
        graph = make_fx(fused)(*fakes)
    graph.graph.eliminate_dead_code()
    partition = Partition(graph)
    assert (partition.device, partition.refusals) == (CARD, {})
    attend = torch.nn.functional.scaled_dot_product_attention
    expected = [attend(q, k, k, None, 0, True, scale=0.5), attend(q, k, k, bias)]
    outputs = run_on_card(caller, *partition.parts, (), (q, k, bias), {})
    torch.testing.assert_close(outputs, [*expected, attend(q, k, k, is_causal=True)])


def main():
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    assert "CUDAExecutionProvider" in sard.get_available_providers()  # This starts the driver.
    caller = Caller(StandIn())
    block = torch.nn.Sequential(
        torch.nn.Conv2d(3, 8, 3),
        torch.nn.MaxPool2d(2),
        torchvision.models.resnet.BasicBlock(8, 8),
    )
    images = torch.randn(2, 3, 10, 12).contiguous(memory_format=torch.channels_last)
    check_module(caller, block.eval(), images)
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
    bert = transformers.BertModel(
        transformers.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)
    )
    check_module(caller, bert.eval(), torch.randint(50, (3, 7)), torch.ones(3, 7).long().triu())
    check_cudas_attention(caller)
    assert caller.driver.take_violations() == ""


if __name__ == "__main__":
    main()
