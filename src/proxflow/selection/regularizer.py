"""The config's penalty, factors, groups and bounds, laid out over the coefficient rows."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property

import numpy as np

from proxflow.arrays import Floats, Ints, Mask
from proxflow.config import ModelConfig
from proxflow.engine.training import Training
from proxflow.errors import ConfigError
from proxflow.optim.losses import Squared
from proxflow.optim.penalties import Box, ElasticNet, GroupLasso, Groups, Penalty

_L1_SHARE = {"lasso": 1.0, "ridge": 0.0, "none": 0.0, "group_lasso": 1.0}


class Regularizer:
    """Vectors have an entry for each coefficient row; row 0 is the intercept."""

    def __init__(self, training: Training, model: ModelConfig) -> None:
        self._training, self._model, self._design = training, model, training.design
        self.l1_share = _L1_SHARE.get(model.penalty, model.l1_ratio)
        self.grouped = model.penalty == "group_lasso"
        self.factors = self._by_input("model.penalty_factors", model.penalty_factors, 1.0)
        self.factors *= model.penalty != "none"
        self.factors[0] = 0
        self.bounds = self._bounds() if model.bounds else None
        self.group = self._groups() if self.grouped else None

    @cached_property
    def forced(self) -> Mask:
        """Rows that can be non-zero however large lambda is."""
        if self.bounds is None:
            return np.asarray(self.factors == 0)
        return np.asarray((self.factors == 0) | (self.bounds.low > 0) | (self.bounds.high < 0))

    def whole_groups(self, rows: Ints) -> Ints:
        if self.group is None:
            return rows
        return np.flatnonzero(np.isin(self.group, self.group[rows]))

    def box(self, rows: Ints, fits: Ints, dtype: type) -> Box | None:
        """The bounds in each lane's scaled units."""
        if self.bounds is None:
            return None
        scaling, features = self._training.scaling, rows[1:] - 1
        unit = np.ones((len(rows), len(fits)))
        unit[1:] = scaling.multiplier[features][:, fits]
        if scaling.idf is not None:
            unit[1:] /= np.where(scaling.idf > 0, scaling.idf, 1)[features, None]
        unit = np.repeat(np.where(unit > 0, unit, 1), self._training.outputs, axis=1)
        low, high = (edge[rows, None] / unit for edge in (self.bounds.low, self.bounds.high))
        return Box(low.astype(dtype), high.astype(dtype))

    def penalty(
        self, rows: Ints, fits: Ints, lambdas: Floats, box: Box | None, dtype: type
    ) -> Penalty:
        """For one model at each of `fits` and `lambdas`."""
        outputs = self._training.outputs
        if self.group is not None and lambdas.any():
            present, of_row = np.unique(self.group[rows], return_inverse=True)
            return GroupLasso(
                Groups(of_row), np.outer(self._group_weights[present], lambdas), outputs, box
            )
        l1, l2 = lambdas * self.l1_share, lambdas * (1 - self.l1_share)
        if self._model.penalty == "elastic_net" and isinstance(self._training.loss, Squared):
            deviation = self._training.deviation[fits]
            l2 = l2 / np.where(deviation > 0, deviation, 1)
        l1, l2 = (np.repeat(part, outputs).astype(dtype) for part in (l1, l2))
        return ElasticNet(self.factors[rows].astype(dtype), l1, l2, outputs, box)

    @cached_property
    def _group_weights(self) -> Floats:
        assert self.group is not None
        sizes = np.maximum(np.bincount(self.group), 1)
        return np.asarray(np.bincount(self.group, self.factors) / np.sqrt(sizes))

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
            by_row = self._by_input("model.bounds", given, everywhere)
            by_row[0] = by_row[1:][self._design.is_missing_flag] = open_end
            edges.append(by_row)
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
        hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(name, inputs, 1))
        raise ConfigError(key, f"{name!r} is not a column that the model uses.{hint}")

    @cached_property
    def _input_index(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self._design.inputs)}
