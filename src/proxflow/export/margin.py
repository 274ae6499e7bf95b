"""A model's margin as the addends of its terms."""

from collections.abc import Iterator

from proxflow.data.table import Schema
from proxflow.errors import ProxflowError
from proxflow.features.formula import Addend, Choices, InexpressibleError
from proxflow.model import Model

_MOST_NAMED = 10


def addends_of(model: Model, target: str) -> list[Addend]:
    """Without the intercept and the offset. Two classes have one output, the score."""
    linear, schema = model.linear, model.description.schema
    weights, addends, refusals = model.scores(linear.weights), [], []
    for share in linear.featurizer.shares(linear.features):
        try:
            addends += share.term.formula(share.places, weights[share.where], schema)
        except InexpressibleError as error:
            refusals.append(error)
    refuse(refusals, target)
    return addends


def intercept_of(model: Model) -> list[float]:
    return [float(value) for value in model.scores(model.linear.intercept[None])[0]]


def offset_of(model: Model) -> str | None:
    """The column. An offset to every class's margin changes no prediction."""
    return model.description.schema.offset if len(model.linear.intercept) == 1 else None


def refuse(refusals: list[InexpressibleError], target: str) -> None:
    if refusals:
        lines = [f"  {refusal}" for refusal in refusals[:_MOST_NAMED]]
        lines += [f"  And {len(refusals) - _MOST_NAMED:,} more."] * (len(refusals) > _MOST_NAMED)
        raise ProxflowError("\n".join([f"This model cannot be written as {target}:", *lines]))


def dates_in(addends: list[Addend], schema: Schema) -> list[str]:
    """The date columns that are read, as days or for their parts."""
    used = set(_columns(addends, schema))
    return [
        date.name
        for date in schema.dates
        if used & {date.name, *(f"{date.name}.{part}" for part in date.parts)}
    ]


def _columns(addends: list[Addend], schema: Schema) -> Iterator[str]:
    for addend in addends:
        for axis in addend.axes:
            yield (schema.categorical if isinstance(axis, Choices) else schema.numeric)[axis.column]
        yield from (schema.numeric[quantity.column] for quantity in addend.quantities)
