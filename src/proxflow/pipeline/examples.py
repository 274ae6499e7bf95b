"""Real data that needs no download: `sklearn://NAME` is a table that scikit-learn ships."""

import csv
import io
from pathlib import Path

from proxflow.errors import ProxflowError
from proxflow.ownership import write_text

SCHEME = "sklearn://"
NAMES = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def locate(path: str, folder: Path) -> str:
    """The CSV file behind an example, written on first use. Other paths stay as they are."""
    if not path.startswith(SCHEME):
        return path
    name = path.removeprefix(SCHEME)
    if name not in NAMES:
        raise ProxflowError(f"There is no {path}. The examples are {', '.join(NAMES)}.")
    file = folder / f"{name}.csv"
    if not file.exists():
        write_text(file, _csv(name))
    return str(file)


def _csv(name: str) -> str:
    from sklearn import datasets

    options = {"scaled": False} if name == "diabetes" else {}
    data = getattr(datasets, f"load_{name}")(**options)
    target = data.target_names[data.target] if "target_names" in data else data.target
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*data.feature_names, "target"])
    writer.writerows([*x, y] for x, y in zip(data.data.tolist(), target.tolist(), strict=True))
    return text.getvalue()
