"""Named coefficients in the input's own units: the CSV files, and the strongest for the report."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from proxflow.arrays import Floats, Ints
from proxflow.data.design import Scaling
from proxflow.results.documents import Coefficient, CoefficientPath
from proxflow.spreadsheet import write_csv

if TYPE_CHECKING:
    from proxflow.selection.outcome import Outcome

LISTED = 2000
PER_SIGN = 15
PER_CLASS = 6
PATHS = 30


class Coefficients:
    """A cell is one coefficient's place in the (features, outputs) matrix, counted by rows."""

    def __init__(
        self, outcome: "Outcome", scaling: Scaling, names: Callable[[Ints], list[str]]
    ) -> None:
        self.outcome = outcome
        features, self.outputs = outcome.final.weights.shape
        self.weights = outcome.final.weights.ravel()
        self.path = outcome.path_weights.tocoo()
        self.path.eliminate_zeros()
        self.deviation = np.sqrt(scaling.variance[:, outcome.scores.full])
        self.idf = np.ones(features) if scaling.idf is None else scaling.idf
        cells = np.flatnonzero(self.weights)
        self.ranked = cells[np.argsort(-np.abs(self._effects(cells)), kind="stable")]
        used = np.asarray(outcome.final.weights.any(axis=1))
        used[self.path.col // self.outputs] = used[outcome.aliased] = True
        self.names = pa.array(names(np.flatnonzero(used)), pa.large_string())
        self.name_index = used.cumsum() - 1

    @property
    def aliased(self) -> list[str]:
        return [self._name(feature * self.outputs) for feature in self.outcome.aliased.tolist()]

    def write(self, folder: Path) -> None:
        write_csv(folder / "coefficients.csv", self._table(self.ranked, self.weights[self.ranked]))
        lambdas = {"lambda": self.outcome.scores.lambdas[self.path.row]}
        write_csv(folder / "path.csv", lambdas | self._table(self.path.col, self.path.data))

    def strongest(self) -> list[Coefficient]:
        """The first `LISTED`, and past those the first few of each output and sign."""
        groups = 2 * (self.ranked % self.outputs) + (self.weights[self.ranked] < 0)
        limit = PER_SIGN if self.outputs == 1 else PER_CLASS
        listed = np.arange(len(groups)) < LISTED
        for group in range(2 * self.outputs):
            listed[np.flatnonzero(groups == group)[:limit]] = True
        cells = self.ranked[listed]
        features, outputs = np.divmod(cells, self.outputs)
        columns = (
            self.names.take(self.name_index[features]).to_pylist(),
            outputs.tolist(),
            (self.weights[cells] / self.idf[features]).tolist(),
            self._effects(cells).tolist(),
        )
        return [
            Coefficient(feature=feature, output=output, value=value, effect=effect)
            for feature, output, value, effect in zip(*columns, strict=True)
        ]

    def paths(self) -> list[CoefficientPath]:
        """Of the chosen model's strongest cells, then of those that are strongest at the end."""
        late = self.path.row == self.path.row.max(initial=0)
        effects = self.path.data[late] * self.deviation[self.path.col[late] // self.outputs]
        latecomers = self.path.col[late][np.argsort(-np.abs(effects))[:PATHS]]
        cells = list(dict.fromkeys([*self.ranked[:PATHS].tolist(), *latecomers.tolist()]))[:PATHS]
        weights = self.outcome.path_weights[:, cells].toarray().T
        return [
            CoefficientPath(
                feature=self._name(cell),
                output=cell % self.outputs,
                effects=(along * self.deviation[cell // self.outputs]).tolist(),
            )
            for cell, along in zip(cells, weights, strict=True)
            if along.any()
        ]

    def _effects(self, cells: Ints) -> Floats:
        return np.asarray(self.weights[cells] * self.deviation[cells // self.outputs])

    def _name(self, cell: int) -> str:
        return str(self.names[self.name_index[cell // self.outputs]].as_py())

    def _table(self, cells: Ints, weights: Floats) -> dict[str, object]:
        features, outputs = np.divmod(cells, self.outputs)
        table = {
            "feature": pa.DictionaryArray.from_arrays(self.name_index[features], self.names),
            "coefficient": weights / self.idf[features],
        }
        if self.outputs > 1:
            table["class"] = pa.DictionaryArray.from_arrays(outputs, self.outcome.task.classes)
        return table
