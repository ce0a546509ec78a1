"""Cuts a graph of ATen operators into parts for Sard and, between them, nodes for PyTorch.

Each node gets a depth, which counts the changes of runtime from it to the graph's end. So even
depths are PyTorch's, and each odd one is a part. Views have no depth: each reader takes its own
from the tensor that is viewed. That way PyTorch makes the views among the outputs, which share
memory as they do without Sard.
"""

import operator
import re
from collections.abc import Collection, Iterator
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.utils import _pytree

from .export import Graph, UnsupportedError, size_of
from .part import Part


def tensors_of(node: Node, key: str = "val") -> list[torch.Tensor]:
    return [x for x in _pytree.tree_leaves(node.meta.get(key)) if isinstance(x, torch.Tensor)]


def _producer(node: Node) -> Node:
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def _is_empty(tensor: torch.Tensor) -> bool:
    return 0 in map(size_of, tensor.shape)


def _describe(node: Node) -> str:
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    return f"{node.target} at {':'.join(frames[-1])}" if frames else str(node.target)


class Partition:
    """`module` takes a loaded model for each of `parts`, and then the graph's own arguments."""

    def __init__(self, original: torch.fx.GraphModule) -> None:
        self._nodes: list[Node] = list(original.graph.nodes)
        self._symbols = {
            symbol: node
            for node in original.graph.find_nodes(op="placeholder")
            if isinstance(symbol := size_of(node.meta.get("val")), sympy.Symbol)
        }
        devices = [tensor.device for node in self._nodes for tensor in tensors_of(node)]
        self.device = next((d for d in devices if d.type == "cuda"), torch.device("cpu"))
        self.refusals: dict[tuple[Any, str], str] = {}  # a line for each operator and reason
        self._supported = self._find_supported()
        self._views = {n for n in self._supported if _producer(n).target.is_view}
        self._depths: dict[Node, int] = {}
        self._last_readers: dict[Node, int] = {}
        self._assign_depths()
        self.parts: list[Part] = []
        self.module = torch.fx.GraphModule(original, self._assemble())

    def _find_supported(self) -> set[Node]:
        supported = set()
        for node in self._nodes:
            if node.target is operator.getitem:
                if _producer(node) in supported:
                    supported.add(node)
            elif node.op == "call_function" and tensors_of(node) and not self._is_trivial(node):
                try:
                    self._check(node)
                    supported.add(node)
                except Exception as failure:  # A translation takes only the arguments it knows.
                    is_explained = isinstance(failure, UnsupportedError)
                    reason = str(failure) if is_explained else "it has unusual arguments"
                    self.refusals.setdefault((node.target, reason), f"{_describe(node)}: {reason}")
        return supported

    def _is_trivial(self, node: Node) -> bool:
        """Work on empty tensors, or on the host's scalars in a graph for CUDA, is not reported."""
        inputs = [tensor for source in node.all_input_nodes for tensor in tensors_of(source)]
        checked = [] if node.target is torch.ops.aten.cat.default else inputs
        result = tensors_of(node)[0]
        if any(map(_is_empty, [result, *checked])):
            return True
        return all(t.device != self.device and t.dim() == 0 for t in [result, *inputs])

    def _check(self, node: Node) -> None:
        Graph(self._symbols).add(node)
        result = tensors_of(node)[0]
        has_offset = not node.target.is_view and size_of(result.storage_offset()) != 0
        if has_offset and any("as_strided" in str(other.target) for other in self._nodes):
            raise UnsupportedError("as_strided may read the memory before its result")
        for tensor in [result, *(t for n in node.all_input_nodes for t in tensors_of(n))]:
            # An operator on a GPU may read a scalar that is on the host.
            is_scalar_input = tensor is not result and tensor.is_cpu and tensor.dim() == 0
            if tensor.device != self.device and not is_scalar_input:
                raise UnsupportedError(f"it has a tensor on {tensor.device}")

    def _assign_depths(self) -> None:
        """Every node runs as late as it can, and PyTorch's keep their order, which random numbers
        and side effects depend on."""
        latest = 0
        for node in reversed(self._nodes):
            is_ordered = node.op == "call_function" and node not in self._supported
            if node.op == "output":
                self._depths[node] = 0
            elif is_ordered and _producer(node) is node and (tensors_of(node) or node.is_impure()):
                latest = self._depths[node] = max(self._depths.get(node, 0), latest)
            if node in self._depths:
                self._note_reads(node, self._depths[node])
        for node in self._depths:
            self._depths[node] = self._depths[_producer(node)]

    def _note_reads(self, reader: Node, depth: int) -> None:
        for node in self._sources(reader, depth):
            needed = depth + (depth % 2 != (node in self._supported))
            self._depths[node] = max(self._depths.get(node, 0), needed)
            self._last_readers[node] = min(self._last_readers.get(node, depth), depth)

    def _sources(self, reader: Node, depth: int) -> Iterator[Node]:
        """What a node reads, seen through views. A part works out sizes for itself."""
        for node in reader.all_input_nodes:
            if node in self._views:
                yield from self._sources(node, depth)
            elif depth % 2 == 0 or tensors_of(node):
                yield node

    def _assemble(self) -> torch.fx.Graph:
        graph = torch.fx.Graph()
        models = graph.placeholder("models")
        copies: dict[Node, Node] = {}

        def copy_of(node: Node) -> Node:
            if node not in copies:
                copies[node] = graph.node_copy(node, copy_of)
            return copies[node]

        groups: dict[int, list[Node]] = {}
        for node in self._nodes:
            if node.op == "placeholder":
                copy_of(node)
            elif node in self._depths:
                groups.setdefault(self._depths[node], []).append(node)
        for depth, nodes in sorted(groups.items(), reverse=True):
            if depth % 2 == 0:
                for node in nodes:
                    copy_of(node)
                continue
            exported = self._export(nodes, depth)
            model = graph.call_function(operator.getitem, (models, len(self.parts)))
            arguments: Any = (tuple(self._symbols.values()), tuple(exported.inputs))
            results = graph.call_method("run", (model, *torch.fx.map_arg(arguments, copy_of)))
            for index, node in enumerate(exported.outputs):
                copies[node] = graph.call_function(operator.getitem, (results, index))
            self.parts.append(Part(exported, list(self._symbols), self.device))
        return graph

    def _export(self, nodes: Collection[Node], depth: int) -> Graph:
        exported = Graph(self._symbols)

        def add(node: Node) -> None:
            for source in node.all_input_nodes:
                if source in self._views and not exported.has(source):
                    add(source)
            exported.add(node)

        for node in nodes:
            add(node)
            if self._last_readers[node] < depth and isinstance(node.meta["val"], torch.Tensor):
                exported.add_output(node)
        exported.finish()
        return exported
