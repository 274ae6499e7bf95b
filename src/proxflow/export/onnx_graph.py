"""An ONNX graph that is built a node at a time."""

from collections.abc import Collection, Mapping
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from proxflow import __version__
from proxflow.arrays import Array

_ML = "ai.onnx.ml"
_OPSETS = {"": 20, _ML: 2}
_ROWS = "rows"


class Graph:
    """A value is known by its name. Inputs and outputs have the shape (rows,)."""

    def __init__(self, inputs: Mapping[str, int]) -> None:
        """`inputs` gives each one's TensorProto type."""
        self._inputs = [_vector(name, kind) for name, kind in inputs.items()]
        self._outputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._taken: Collection[str] = set(inputs)
        self._names = (name for i in count() if (name := f"_{i}") not in self._taken)

    def op(self, operator: str, *operands: str | float | Array, **attributes: Any) -> str:
        """The first result of a new node. An operand that is no name becomes a constant."""
        names = [o if isinstance(o, str) else self._constant(o) for o in operands]
        results = [next(self._names) for _ in range(2 if operator == "StringSplit" else 1)]
        domain = _ML if operator == "LabelEncoder" else ""
        self._nodes.append(helper.make_node(operator, names, results, domain=domain, **attributes))
        return results[0]

    def reshaped(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, np.array(shape))

    def translated(self, value: str, table: Mapping[Any, int], otherwise: int) -> str:
        """`table.get(value, otherwise)`, for keys that are all text or all whole numbers."""
        keys = "keys_strings" if isinstance(next(iter(table)), str) else "keys_int64s"
        entries = {keys: list(table), "values_int64s": list(table.values())}
        return self.op("LabelEncoder", value, default_int64=otherwise, **entries)

    def output(self, name: str, value: str, kind: int = TensorProto.DOUBLE) -> None:
        while name in self._taken:
            name = f"output_{name}"
        self._nodes.append(helper.make_node("Identity", [self.reshaped(value, -1)], [name]))
        self._outputs.append(_vector(name, kind))

    def serialized(self) -> bytes:
        parts = self._inputs, self._outputs, self._constants
        model = helper.make_model_gen_version(
            helper.make_graph(self._nodes, "proxflow", *parts),
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            producer_name="proxflow",
            producer_version=__version__,
        )
        return bytes(model.SerializeToString())

    def _constant(self, value: float | Array) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(value), next(self._names)))
        return str(self._constants[-1].name)


def _vector(name: str, kind: int) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, [_ROWS])
