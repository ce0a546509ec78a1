"""What torch.compile calls with each graph."""

import dataclasses
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import RestartAnalysis
from torch._functorch.aot_autograd import make_boxed_func
from torch._guards import TracingContext

try:
    from .export import decompositions
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        f"this backend needs Sard's extra 'torch'. Install it with: pip install {missing.name}",
        name=missing.name,
    ) from missing

from .part import DeclinedError, UnloadableError
from .partition import Partition, tensors_of
from .weights import Loader

_NEEDS_GRADIENTS = (
    "PyTorch runs this call, because it records gradients and Sard computes none. "
    "For inference, make the call under torch.no_grad() or torch.inference_mode()."
)

_given_warnings: set[str] = set()


def _warn_once(message: str) -> None:
    """A model may be cut into many graphs, and each is compiled again for new shapes."""
    if message not in _given_warnings:
        _given_warnings.add(message)
        warnings.warn(f"sard: {message}", stacklevel=2)


@dataclasses.dataclass(frozen=True)
class Options:
    freeze_weights: bool = False
    tf32: bool = False


class CompiledGraph:
    """Runs a graph in parts, or whole in PyTorch for a call that Sard cannot answer."""

    _boxed_call = True  # AOTAutograd then passes the arguments as one list.

    def __init__(self, graph: torch.fx.GraphModule, partition: Partition, options: Options) -> None:
        self._whole = graph.forward
        self._in_parts = partition.module.forward
        self._is_on_cuda = partition.device.type == "cuda"
        packs = options.freeze_weights or not self._is_on_cuda
        weights = _find_weights(graph, partition) if packs else {}
        self._weight_getters = list(weights.values())
        self._loader: Loader | None = Loader(
            partition.parts,
            list(weights),
            {"tf32": str(int(bool(options.tf32)))},
            is_frozen=options.freeze_weights,
        )

    def __call__(self, arguments: list[Any]) -> Any:
        has_tangents = torch.autograd.forward_ad._current_level >= 0
        # A captured CUDA graph would keep addresses within Sard after Sard had given them up.
        is_captured = self._is_on_cuda and torch.cuda.is_current_stream_capturing()
        loader = self._loader
        if has_tangents or is_captured or not loader:
            return self._whole(*arguments)
        try:
            parts = loader.parts_for([get(arguments) for get in self._weight_getters])
            return self._in_parts(parts, *arguments) if parts else self._whole(*arguments)
        except DeclinedError as failure:
            reason = str(failure)
            if isinstance(failure, UnloadableError):
                self._loader = None
        results = self._whole(*arguments)  # If the input is bad, this raises PyTorch's own error.
        _warn_once(f"PyTorch runs this graph, because Sard failed: {reason}")
        return results


def _find_weights(
    graph: torch.fx.GraphModule, partition: Partition
) -> dict[str, Callable[[list[Any]], torch.Tensor]]:
    """The tensors that are worth packing, each with the function that finds it among a call's
    arguments. They are the floats that the module holds, and that the graph does not write."""
    facts = TracingContext.get().fw_metadata
    written = set(facts.mutated_inp_runtime_indices)
    getters: dict[torch.fx.Node, Callable[[list[Any]], torch.Tensor]] = {
        node: operator.itemgetter(index)
        for index, node in enumerate(graph.graph.find_nodes(op="placeholder"))
        if index in facts.static_input_indices and index not in written
    }
    for node in graph.graph.find_nodes(op="get_attr"):
        getters[node] = _returning(operator.attrgetter(node.target)(graph))
    weights = {}
    for part in partition.parts:
        computed_on = part.graph.computed_on()
        for node, value in part.graph.inputs.items():
            is_fixed = all(isinstance(size, int) for size in value.shape)
            is_wanted = value.dtype.is_floating_point and value.name in computed_on
            if node in getters and is_fixed and is_wanted:
                weights[value.name] = getters[node]
    return weights


def _returning(tensor: torch.Tensor) -> Callable[[list[Any]], torch.Tensor]:
    return lambda _: tensor


def _compile_for_inference(graph: torch.fx.GraphModule, options: Options) -> Any:
    # AOTAutograd leaves only rare writes, as to a storage, which no part may be moved across.
    for node in graph.graph.nodes:
        if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable:
            _warn_once(f"PyTorch runs this graph, because {node.target} writes in place")
            return make_boxed_func(graph.forward)
    partition = Partition(graph)
    if partition.refusals:
        lines = ["PyTorch runs what cannot be exported:", *partition.refusals.values()]
        _warn_once("\n  ".join(lines))
    if not partition.parts:
        return make_boxed_func(graph.forward)
    return CompiledGraph(graph, partition, options)


def _records_gradients(graph: torch.fx.GraphModule) -> bool:
    """The graph may switch gradients on or off by itself, so only its values can tell."""
    computed = [node for node in graph.graph.nodes if node.op.startswith("call_")]
    return any(x.grad_fn for node in computed for x in tensors_of(node, "example_value"))


def _leave_to_pytorch(graph: torch.fx.GraphModule, _: Sequence[Any]) -> Any:
    _warn_once(_NEEDS_GRADIENTS)
    return make_boxed_func(graph.forward)


class Backend:
    def __call__(
        self,
        graph: torch.fx.GraphModule,
        example_inputs: Sequence[Any],
        *,
        mode: str | None = None,  # The modes tune Inductor, and have no effect here.
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        known = [field.name for field in dataclasses.fields(Options)]
        if unknown := sorted(set(options or ()) - set(known)):
            raise ValueError(f"sard has no option {unknown[0]!r}; its options are {known}")
        if _records_gradients(graph):
            _warn_once(_NEEDS_GRADIENTS)
            return graph.forward
        chosen = Options(**options or {})
        compile_graph = aot_autograd(
            inference_compiler=lambda aten_graph, _: _compile_for_inference(aten_graph, chosen),
            fw_compiler=_leave_to_pytorch,
            decompositions=decompositions(),
        )
        try:
            return compile_graph(graph, example_inputs)
        except (RestartAnalysis, Warning):  # Dynamo's own signal, and warnings made into errors
            raise
        except Exception as failure:
            _warn_once(f"PyTorch runs this graph, because it cannot be exported: {failure!r}")
            return graph.forward

    def reset(self) -> None:
        """torch.compiler.reset calls this."""
        _given_warnings.clear()


backend = Backend()
