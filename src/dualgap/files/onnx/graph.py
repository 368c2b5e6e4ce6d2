"""Builds an ONNX graph from formulas. Numbers are float64 throughout."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy import sparse

from dualgap.errors import TooLargeError

# The first in which `Equal` takes text. `ai.onnx.ml` is only for steps that skl2onnx converts.
OPSETS = {"": 19, "ai.onnx.ml": 3}
_LARGEST_FILE = 2**31 - 2**24


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Arithmetic on it adds nodes."""

    graph: Graph
    name: str
    __array_ufunc__ = None  # so that NumPy leaves `array * tensor` to this class

    def __add__(self, other: Any) -> Tensor:
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Any) -> Tensor:
        return self.graph.op("Sub", self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: Any) -> Tensor:
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.graph.op("Div", self, other)

    def __matmul__(self, other: Any) -> Tensor:
        return self.graph.op("MatMul", self, other)

    def __pow__(self, other: Any) -> Tensor:
        return self.graph.op("Pow", self, other)

    def __gt__(self, other: Any) -> Tensor:
        return self.graph.op("Greater", self, other)

    def __ge__(self, other: Any) -> Tensor:
        return self.graph.op("GreaterOrEqual", self, other)

    def __neg__(self) -> Tensor:
        return self.apply("Neg")

    def __abs__(self) -> Tensor:
        return self.apply("Abs")

    __radd__, __rmul__ = __add__, __mul__

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        return self.graph.op(operator, self, *others, **attributes)

    def astype(self, dtype: Any) -> Tensor:
        return self.apply("Cast", to=element_type(dtype))

    def take(self, places: Any, axis: int = 1) -> Tensor:
        known = places if isinstance(places, Tensor) else np.asarray(places, np.int64)
        return self.apply("Gather", known, axis=axis)

    def sum(self, axis: int = 1, keepdims: bool = True) -> Tensor:
        return self.apply("ReduceSum", np.array([axis]), keepdims=int(keepdims))

    def max(self) -> Tensor:
        """Each row's largest entry, as a column."""
        return self.apply("ReduceMax", np.array([1]))

    def argmax(self) -> Tensor:
        """The place of each row's first largest entry."""
        return self.apply("ArgMax", axis=1, keepdims=0)

    def smallest(self, count: int) -> tuple[Tensor, Tensor]:
        """Each row's least entries, and their places."""
        least, places = self.graph.node("TopK", [self, np.array([count])], 2, largest=0)
        return least, places

    def unsqueeze(self, axis: int) -> Tensor:
        return self.apply("Unsqueeze", np.array([axis]))

    def clip(self, least: float, most: float) -> Tensor:
        return (least - self > 0).where(least, (self > most).where(most, self))

    def where(self, if_true: Any, if_false: Any) -> Tensor:
        return self.apply("Where", if_true, if_false)

    def is_nan(self) -> Tensor:
        return self.apply("Equal", self).apply("Not")

    def filled(self, row: Any) -> Tensor:
        """A matrix with as many rows as this one, each of which is `row`."""
        height = self.apply("Shape", end=1)
        shape = height.apply("Concat", np.array([len(row)]), axis=0)
        return self.graph.op("Expand", np.asarray(row, float)[None], shape)


def beside(parts: Sequence[Tensor]) -> Tensor:
    return parts[0].apply("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


class Graph:
    """Its own names differ from all the `reserved` ones, which are the user's."""

    def __init__(self, reserved: Iterable[str]) -> None:
        longest = max((len(name) - len(name.lstrip("_")) for name in reserved), default=0)
        self._names = ("_" * (longest + 1) + str(number) for number in count())
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._bytes = 0

    def constant(self, value: Any) -> Tensor:
        """A Python number is a float64. An array keeps its type."""
        value = float(value) if type(value) is int else value
        self._bytes += 8 * int(np.prod(np.shape(value)))
        if self._bytes > _LARGEST_FILE:
            raise TooLargeError(
                "an ONNX file holds at most 2 GB, and this model's dense arrays need more; "
                "dualgap.analysis.compress makes a model smaller"
            )
        array = value.toarray() if sparse.issparse(value) else np.asarray(value)
        self._constants.append(numpy_helper.from_array(array, next(self._names)))
        return Tensor(self, self._constants[-1].name)

    def node(
        self, operator: str, inputs: Sequence[Any], count: int, **attributes: Any
    ) -> list[Tensor]:
        """The `count` outputs of a new node."""
        given = [each if isinstance(each, Tensor) else self.constant(each) for each in inputs]
        outputs = [next(self._names) for _ in range(count)]
        names = [each.name for each in given]
        # Older releases of ONNX Runtime name a fused node after its parts, and refuse a name twice.
        attributes.setdefault("name", outputs[0])
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return [Tensor(self, name) for name in outputs]

    def op(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        return self.node(operator, inputs, 1, **attributes)[0]

    def lookup(self, table: Any, places: Tensor, fault: str) -> Tensor:
        """table[places]. A place past the end stops the run, with `fault` in the runtime's message."""
        return self.op("Gather", table, places, name=f"{fault} ({next(self._names)})")

    def repeat(
        self, times: int, start: Tensor, step: Callable[[Tensor, Tensor], tuple[Tensor, Any]]
    ) -> Tensor:
        """A loop. `step(number, state)` gives the next state, and whether to go on."""
        number, going, state = (Tensor(self, next(self._names)) for _ in range(3))
        outer, self._nodes = self._nodes, []
        after, again = (self.op("Identity", each) for each in step(number, state))
        inner, self._nodes = self._nodes, outer
        inputs = [_declared(number, np.int64, []), _declared(going, bool, []), _declared(state)]
        body = helper.make_graph(
            inner, "step", inputs, [_declared(again, bool, []), _declared(after)]
        )
        return self.op("Loop", np.array(times), np.array(True), start, body=body)

    def inline(self, other: onnx.ModelProto, argument: Tensor) -> Tensor:
        """Another model of one input, applied to the argument. Returns its last output."""
        graph = onnx.compose.add_prefix_graph(other.graph, f"{next(self._names)}_")
        self._nodes.append(helper.make_node("Identity", [argument.name], [graph.input[0].name]))
        self._nodes += graph.node
        self._constants += graph.initializer
        return Tensor(self, graph.output[-1].name)

    def model(
        self,
        inputs: Mapping[str, tuple[Any, list[int | None]]],
        outputs: Mapping[str, tuple[Tensor, Any, list[int | None]]],
    ) -> onnx.ModelProto:
        """Each input has a type and a shape, and each output a value too. Unused nodes are left out."""
        ends = [
            helper.make_node("Cast", [value.name], [name], to=element_type(dtype))
            for name, (value, dtype, _) in outputs.items()
        ]
        needed, nodes = set(outputs), []
        for node in reversed(self._nodes + ends):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(_read_by(node))
        graph = helper.make_graph(
            nodes[::-1],
            "dualgap",
            [_declared(Tensor(self, name), *kind) for name, kind in inputs.items()],
            [_declared(Tensor(self, name), *kind) for name, (_, *kind) in outputs.items()],
            [each for each in self._constants if each.name in needed],
        )
        domains = {node.domain for node in nodes}
        opsets = [helper.make_opsetid(*each) for each in OPSETS.items() if each[0] in domains]
        return helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="dualgap")


def _read_by(node: onnx.NodeProto) -> list[str]:
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return [*node.input, *(name for each in inner for name in _read_by(each))]


def _declared(value: Tensor, dtype: Any = float, shape: Any = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(value.name, element_type(dtype), shape)
