"""A model as an ONNX graph, in double precision. Inside it, a column has the shape (rows, 1)."""

from functools import cache, reduce

import numpy as np
from onnx import TensorProto, helper

from proxflow.export.margin import addends_of, dates_in, intercept_of, offset_of, refuse
from proxflow.export.onnx_graph import Graph
from proxflow.export.spellings import respellings, sentinels
from proxflow.features.formula import (
    Addend,
    Axis,
    Choices,
    Filled,
    InexpressibleError,
    Intervals,
    Logarithm,
    Piecewise,
    Quantity,
)
from proxflow.ingest.spellings import EMPTY
from proxflow.model import Model
from proxflow.model.outputs import PREDICTION, SCORE, probability_name

_SECOND_AXIS = np.array([1])


def write_graph(model: Model) -> bytes:
    schema, addends = model.description.schema, addends_of(model, "ONNX")
    reason, remedy = "holds dates, for which ONNX has no type", "Train with it as a number"
    refuse([InexpressibleError(name, reason, remedy) for name in dates_in(addends, schema)], "ONNX")
    untyped = {*schema.lists, *(date.name for date in schema.dates)}
    inputs = dict.fromkeys(
        (name for name in schema.inputs if name not in untyped), TensorProto.STRING
    )
    numbers = filter(None, (*schema.numeric, schema.offset, schema.exposure))
    inputs |= {name: TensorProto.DOUBLE for name in numbers if name not in untyped}
    if not inputs:
        refuse([InexpressibleError("The input", "has no numbers or levels", "Add some")], "ONNX")
    graph = Graph(inputs)
    margins = _Margins(model, graph).margins(addends, any_input=next(iter(inputs)))
    (_add_classes if model.task.classes else _add_regression)(graph, model, margins)
    return graph.serialized()


class _Margins:
    def __init__(self, model: Model, graph: Graph) -> None:
        self.model, self.about, self.graph, self.op = model, model.description, graph, graph.op
        self.schema, self.sentinels = self.about.schema, sentinels(self.about)
        # Terms share their columns, so each of these adds its nodes once.
        self.number, self.level = cache(self._number), cache(self._level)
        self.place, self.quantity = cache(self._place), cache(self._quantity)

    def margins(self, addends: list[Addend], any_input: str) -> str:
        """(rows, outputs)"""
        shape = self.op("Shape", self.op("Unsqueeze", any_input, _SECOND_AXIS))
        parts = [self.op("Expand", np.array([intercept_of(self.model)]), shape)]
        if plain := [addend for addend in addends if not addend.axes]:
            x = self.op(
                "Concat", *(self._product(*map(self.quantity, a.quantities)) for a in plain), axis=1
            )
            parts.append(self.op("MatMul", x, np.vstack([addend.weights for addend in plain])))
        for addend in (addend for addend in addends if addend.axes):
            parts.append(
                self._product(self._weight(addend), *map(self.quantity, addend.quantities))
            )
        if offset := offset_of(self.model):
            parts.append(self.number(offset))
        if self.schema.exposure:
            parts.append(self.op("Log", self.number(self.schema.exposure)))
        return self.op("Sum", *parts)

    def _product(self, *factors: str) -> str:
        return reduce(lambda left, right: self.op("Mul", left, right), factors)

    def _weight(self, addend: Addend) -> str:
        """(rows, outputs). Each axis has one place more here, for a level that is not listed."""
        shape = [axis.missing + 2 for axis in addend.axes]
        cell = self.place(addend.axes[0])
        for axis, size in zip(addend.axes[1:], shape[1:], strict=True):
            cell = self.op("Add", self.op("Mul", cell, size), self.place(axis))
        cells = np.ravel_multi_index(tuple(addend.cells.T), shape).tolist()
        row = self.graph.translated(cell, {cell: i for i, cell in enumerate(cells)}, len(cells))
        return self.op("Gather", np.pad(addend.weights, [(0, 1), (0, 0)]), row)

    def _place(self, axis: Axis) -> str:
        """(rows,)"""
        match axis:
            case Choices(column, levels):
                name = self.schema.categorical[column]
                places = {level: place for place, level in enumerate((*levels, EMPTY))}
                others = respellings(self.about, name, places)
                places |= {spelling: places[level] for spelling, level in others.items()}
                return self.graph.translated(self.level(name), places, axis.missing + 1)
            case Intervals(column, edges):
                value = self.number(self.schema.numeric[column])
                missing = self.graph.reshaped(self.op("IsNaN", value), -1)
                return self.op("Where", missing, axis.missing, self._rank(value, edges))

    def _rank(self, value: str, edges: tuple[float, ...]) -> str:
        """(rows,) the number of edges that each value has reached."""
        reached = self.op("Less", value, np.array([*edges, np.inf]))
        below = self.op("Cast", reached, to=TensorProto.INT32)
        return self.op("ArgMax", below, axis=1, keepdims=0)

    def _quantity(self, quantity: Quantity) -> str:
        value = self.number(self.schema.numeric[quantity.column])
        match quantity:
            case Filled(fill=fill):
                return self.op("Where", self.op("IsNaN", value), fill, value)
            case Logarithm(fill=fill):
                return self.op("Where", self.op("IsNaN", value), fill, self.op("Log", value))
            case Piecewise(argument, edges, origins, coefficients):
                piece = self._rank(self.quantity(argument), edges)
                table = np.column_stack([origins, coefficients]).T[..., None]
                origin, *terms = (self.op("Gather", values, piece) for values in table)
                x = self.op("Sub", self.quantity(argument), origin)
                return reduce(lambda total, t: self.op("Add", self.op("Mul", total, x), t), terms)

    def _number(self, name: str) -> str:
        value = self.op("Unsqueeze", name, _SECOND_AXIS)
        for code in self.sentinels:
            value = self.op("Where", self.op("Equal", value, code), np.nan, value)
        return value

    def _level(self, name: str) -> str:
        """(rows,) without the spaces around it, which splitting into one piece removes."""
        pieces = self.op("StringSplit", name, maxsplit=0)
        # Where every row is blank there is no piece, so a blank one follows.
        blank = self.op("Expand", np.array([EMPTY], object), self.op("Shape", name))
        padded = self.op("Concat", pieces, self.op("Unsqueeze", blank, _SECOND_AXIS), axis=1)
        return self.op("Gather", padded, 0, axis=1)


def _add_regression(graph: Graph, model: Model, margin: str) -> None:
    multiplies = model.task.family.link.multiplies
    graph.output(PREDICTION, graph.op("Exp", margin) if multiplies else margin)
    graph.output(SCORE, margin)


def _add_classes(graph: Graph, model: Model, margins: str) -> None:
    task, op, score = model.task, graph.op, margins
    if task.binary:
        index = op("Where", op("Greater", score, task.cut), task.positive, 1 - task.positive)
        margins = op("Mul", score, np.eye(2)[task.positive])
    else:
        index = op("ArgMax", margins, axis=1)
    kind = helper.np_dtype_to_tensor_dtype(model.classes.dtype)
    graph.output(PREDICTION, op("Gather", model.classes, index), kind)
    if not task.gives_probabilities:
        graph.output(SCORE, score)
        return
    shares = op("Softmax", margins, axis=1)
    for place, name in enumerate(task.classes):
        graph.output(probability_name(name), op("Gather", shares, place, axis=1))
