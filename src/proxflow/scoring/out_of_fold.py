"""Out-of-fold predictions, with the columns that `predict` gives."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from proxflow.arrays import Array
from proxflow.model import Model
from proxflow.model.outputs import kept_names
from proxflow.scoring.output import as_parquet, writing
from proxflow.scoring.prediction import predicted_columns
from proxflow.selection.out_of_fold import OutOfFold

PREDICTIONS = "predictions.parquet"


def as_table(model: Model, lines: OutOfFold, labels: Array) -> pa.Table:
    """`labels` are the model's classes, in the type that they should have."""
    own = predicted_columns(model.task, lines.margins, labels)
    places = {"row": lines.row, "fold": lines.fold}
    (target,) = kept_names([model.description.schema.target or "target"], places | own)
    return pa.table(
        places | {target: labels[lines.y.astype(int)] if len(labels) else lines.y} | own
    )


def write_predictions(folder: Path, model: Model, pieces: Iterable[OutOfFold]) -> None:
    with writing(folder / PREDICTIONS) as write:
        for lines in pieces:
            write(as_parquet(as_table(model, lines, model.classes)))
