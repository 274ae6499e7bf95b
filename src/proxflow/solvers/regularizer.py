"""The config's penalty, factors, groups and bounds, laid out over the coordinates."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.config import ModelConfig
from proxflow.design.training import Training
from proxflow.errors import ConfigError
from proxflow.penalties import Box, Penalty
from proxflow.penalties.kinds import Layout, penalty_kind
from proxflow.suggestions import did_you_mean


class Regularizer:
    """Vectors have an entry for each coordinate."""

    def __init__(self, training: Training, model: ModelConfig) -> None:
        self._training, self._model, self._design = training, model, training.design
        self.kind = penalty_kind(model)
        self.factors = self._by_input("model.penalty_factors", model.penalty_factors, 1.0)
        self.factors *= self.kind.acts
        self.factors[0] = 0
        self.bounds = self._bounds() if model.bounds else None
        self._group = np.arange(len(self.factors)) if self.kind.is_separable else self._groups()

    @cached_property
    def forced(self) -> Mask:
        """Coordinates that can be non-zero however large lambda is."""
        if self.bounds is None:
            return np.asarray(self.factors == 0)
        return np.asarray((self.factors == 0) | (self.bounds.low > 0) | (self.bounds.high < 0))

    @property
    def unconstrained(self) -> Ints:
        """The features that have neither a penalty, at any lambda, nor a bound."""
        free = (self.factors == 0) | (self._model.lambdas == (0,))
        if self.bounds:
            free &= np.isinf(self.bounds.low) & np.isinf(self.bounds.high)
        return np.flatnonzero(free[1:])

    @cached_property
    def target_unit(self) -> Floats:
        """(fits,) as in `Layout`."""
        if not self._training.family.is_quadratic:
            return np.ones(self._design.folds.fits)
        deviation = self._training.target_deviation
        return np.where(deviation > 0, deviation, 1)

    def whole_groups(self, coordinates: Ints) -> Ints:
        if self.kind.is_separable:
            return coordinates
        return np.flatnonzero(np.isin(self._group, self._group[coordinates]))

    def box(self, coordinates: Ints, fits: Ints, dtype: type) -> Box | None:
        """The bounds in each column's scaled units."""
        if self.bounds is None:
            return None
        scaling, features = self._training.scaling, coordinates[1:] - 1
        unit = np.ones((len(coordinates), len(fits)))
        unit[1:] = scaling.multiplier[features][:, fits]
        if scaling.idf is not None:
            unit[1:] /= np.where(scaling.idf > 0, scaling.idf, 1)[features, None]
        unit = np.repeat(np.where(unit > 0, unit, 1), self._training.outputs, axis=1)
        low, high = (edge[coordinates, None] / unit for edge in (self.bounds.low, self.bounds.high))
        return Box(low.astype(dtype), high.astype(dtype))

    def penalty(
        self, coordinates: Ints, fits: Ints, lambdas: Floats, box: Box | None, dtype: type
    ) -> Penalty:
        """For one model at each of `fits` and `lambdas`."""
        factors: Floats = self.factors[coordinates].astype(dtype)
        group = self._group[coordinates]
        unit, outputs = self.target_unit[fits], self._training.outputs
        return self.kind.build(Layout(factors, group, lambdas, unit, outputs, box))

    def _groups(self) -> Ints:
        default = self._design.group
        first = int(default.max(initial=0)) + 2
        named: dict[str, float] = {}
        for number, (name, columns) in enumerate(self._model.groups.items(), first):
            for column in columns:
                if named.setdefault(column, number) != number:
                    raise ConfigError(
                        "model.groups", f"{column!r} is in {name!r} and another group."
                    )
        chosen = self._by_input("model.groups", named, 0.0).astype(np.int64)
        group = np.where(chosen > 0, chosen, np.concatenate([[0], default + 1]))
        mean_factor = np.bincount(group, self.factors) / np.maximum(np.bincount(group), 1)
        if not np.allclose(mean_factor[group], self.factors):
            raise ConfigError(
                "model.penalty_factors", "the columns of a group need the same factor."
            )
        if self.bounds and (self.forced & (self.factors > 0)).any():
            raise ConfigError("model.bounds", "under group_lasso, bounds must allow 0.")
        return group

    def _bounds(self) -> Box:
        for column, (low, high) in self._model.bounds.items():
            if low is not None and high is not None and low > high:
                raise ConfigError("model.bounds", f"for {column!r}, {low} is above {high}.")
        edges = []
        for side, open_end in enumerate((-np.inf, np.inf)):
            given = {
                column: open_end if (edge := pair[side]) is None else edge
                for column, pair in self._model.bounds.items()
            }
            everywhere = given.pop("*", open_end)
            by_coordinate = self._by_input("model.bounds", given, everywhere)
            by_coordinate[0] = by_coordinate[1:][self._design.is_missing_flag] = open_end
            edges.append(by_coordinate)
        return Box(*edges)

    def _by_input(self, key: str, values: dict[str, float], otherwise: float) -> Floats:
        # The last entry serves source -1, the products of different columns.
        by_input = np.full(len(self._design.inputs) + 1, otherwise)
        by_input[self._inputs_named(key, values)] = list(values.values())
        return np.concatenate([[otherwise], by_input[self._design.source]])

    def _inputs_named(self, key: str, names: Iterable[str]) -> list[int]:
        return [self._input_named(key, name) for name in names]

    def _input_named(self, key: str, name: str) -> int:
        inputs = self._design.inputs
        if name in self._input_index:
            return self._input_index[name]
        alike = [at for at, known in enumerate(inputs) if known.lower() == name.lower()]
        if len(alike) == 1:
            return alike[0]
        hint = did_you_mean(name, inputs)
        raise ConfigError(key, f"{name!r} is not a column that the model uses.{hint}")

    @cached_property
    def _input_index(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self._design.inputs)}
