"""NumPy code run on a `Tensor` adds nodes to an ONNX graph, so predicting is written only once."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

OPSETS = {"": 20, "ai.onnx.ml": 2}
_OPERATORS = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.tanh: "Tanh",
    np.sin: "Sin",
    np.isnan: "IsNaN",
    np.equal: "Equal",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.less_equal: "LessOrEqual",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
}
_END = np.iinfo(np.int64).max


class Graph:
    """Nodes and constants, under names that none of the `reserved` ones can clash with."""

    def __init__(self, reserved: Collection[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in reserved))

    def input(self, name: str, dtype: type, description: str) -> Tensor:
        tensor = Tensor(self, name, np.zeros(1, dtype))
        self.inputs.append(_declared(name, tensor, description))
        return tensor

    def output(self, name: str, tensor: Tensor, description: str) -> None:
        self.nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        self.outputs.append(_declared(name, tensor, description))

    def add(
        self, operator: str, *inputs: Any, like: Any, n_outputs: int = 1, **attributes: Any
    ) -> Tensor:
        """A node whose first output is `like` that array. Other inputs become constants."""
        names = [part.name if isinstance(part, Tensor) else self._constant(part) for part in inputs]
        outputs = [f"{self._prefix}{len(self.nodes)}.{k}" for k in range(n_outputs)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return Tensor(self, outputs[0], np.asarray(like))

    def needed(self) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and constants that some output depends on."""
        names, nodes = {output.name for output in self.outputs}, []
        for node in reversed(self.nodes):
            if node.output[0] in names:
                names.update(node.input)
                nodes.append(node)
        return nodes[::-1], [constant for constant in self.constants if constant.name in names]

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        if array.dtype == float and array.size > 100:
            with np.errstate(over="ignore"):
                single = array.astype(np.float32)
            if np.array_equal(single, array):  # as networks' weights are; it halves the file
                return self.add("Cast", single, like=(), to=onnx.TensorProto.DOUBLE).name
        name = f"{self._prefix}c{len(self.constants)}"
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _declared(name: str, tensor: Tensor, description: str) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(name, kind, ["rows", *tensor.shape[1:]], description)


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. Its `example` is an array of the same type and shape, for one row."""

    def __init__(self, graph: Graph, name: str, example: Any) -> None:
        self.graph, self.name, self.example = graph, name, example
        self.shape, self.ndim, self.dtype = example.shape, example.ndim, example.dtype

    def __len__(self) -> int:
        return len(self.example)

    def __array_namespace__(self) -> Any:
        return np

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None) -> Any:
        if method != "__call__" or ufunc not in _OPERATORS:
            return NotImplemented
        with np.errstate(all="ignore"):
            like = ufunc(*map(_example, inputs))
        return self.graph.add(_OPERATORS[ufunc], *_of_one_type(inputs), like=like)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.where:
            like = np.where(*map(_example, args))
            return self.graph.add("Where", args[0], *_of_one_type(args[1:]), like=like)
        if function not in (np.concatenate, np.stack):
            return NotImplemented
        parts, axis = args[0], kwargs.get("axis", 0)
        like = function([_example(part) for part in parts], axis=axis)
        if function is np.stack:
            parts = [part[(slice(None),) * (axis % like.ndim) + (None,)] for part in parts]
        filled = [part for part in _of_one_type(parts) if part.shape[axis]]
        return self.graph.add("Concat", *filled, like=like, axis=axis)

    def __getitem__(self, index: Any) -> Tensor:
        """With slices, None, an ellipsis, and at most one array of positions."""
        parts = list(index) if isinstance(index, tuple) else [index]
        n_skipped = self.ndim - sum(part is not None and part is not ... for part in parts)
        tensor, axis = self, 0
        for part in parts:
            if part is ...:
                axis += n_skipped
                continue
            like = tensor.example[(slice(None),) * axis + (part,)]
            if part is None:
                tensor = self.graph.add("Unsqueeze", tensor, [axis], like=like)
            elif not isinstance(part, slice):
                tensor = self.graph.add("Gather", tensor, part, like=like, axis=axis)
            elif part != slice(None):
                ends = [part.start or 0], [_END if part.stop is None else part.stop]
                tensor = self.graph.add("Slice", tensor, *ends, [axis], like=like)
            axis += not isinstance(part, int)
        return tensor

    def astype(self, dtype: Any, copy: bool = True) -> Tensor:
        if self.dtype == dtype:
            return self
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.graph.add("Cast", self, like=np.zeros(self.shape, dtype), to=kind)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        tensor: Any = self
        tensor = tensor if min is None else np.maximum(tensor, min)
        return tensor if max is None else np.minimum(tensor, max)

    def sum(self, axis: int) -> Tensor:
        like = self.example.sum(axis)
        return self.graph.add("ReduceSum", self, [axis % self.ndim], like=like, keepdims=0)

    def transpose(self, *axes: int) -> Tensor:
        return self.graph.add("Transpose", self, like=self.example.transpose(axes), perm=axes)

    @property
    def T(self) -> Tensor:
        return self.transpose(*reversed(range(self.ndim)))

    @property
    def mT(self) -> Tensor:
        return self.transpose(*range(self.ndim - 2), self.ndim - 1, self.ndim - 2)

    def reshape(self, *shape: int) -> Tensor:
        """The rows' place must be given as −1."""
        return self.graph.add("Reshape", self, shape, like=self.example.reshape(shape))


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Tensor) else value


def _of_one_type(values: Sequence[Any]) -> list[Any]:
    """ONNX promotes no types."""
    dtype = np.result_type(*map(_example, values))
    return [v.astype(dtype) if isinstance(v, Tensor) else np.asarray(v, dtype) for v in values]
