"""The parts of the page that are mostly names, and so are better as HTML than as charts."""

from dataclasses import dataclass

from proxflow.metrics import Diagnostics
from proxflow.results.documents import Coefficient, Details, Summary

MAX_CLASSES = 30


@dataclass(frozen=True)
class FeatureGroup:
    heading: str
    label: str | None
    """The class that the heading ends in."""
    coefficients: list[Coefficient]


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    rows: list[list[float]]
    totals: list[float]
    """Of each row, with the classes that are left out."""


def feature_groups(summary: Summary, details: Details) -> list[FeatureGroup]:
    found = details.strongest
    if isinstance(summary.intercept, list):
        groups = [
            FeatureGroup("", summary.classes[k], [each for each in found if each.output == k])
            for k in _largest_classes(details.diagnostics) or range(len(summary.classes))
        ]
    else:
        raising = [each for each in found if (each.value or 0) > 0]
        lowering = [each for each in found if (each.value or 0) < 0]
        if summary.positive is None:
            groups = [
                FeatureGroup("Raise the prediction", None, raising),
                FeatureGroup("Lower the prediction", None, lowering),
            ]
        else:
            (negative,) = (name for name in summary.classes if name != summary.positive)
            groups = [
                FeatureGroup("Point to", summary.positive, raising),
                FeatureGroup("Point to", negative, lowering),
            ]
    return [group for group in groups if group.coefficients]


def confusion(diagnostics: Diagnostics) -> Confusion | None:
    if not (shown := _largest_classes(diagnostics)):
        return None
    return Confusion(
        names=[diagnostics.classes[k].name for k in shown],
        rows=[[diagnostics.confusion[actual][k] for k in shown] for actual in shown],
        totals=[diagnostics.classes[k].support for k in shown],
    )


def _largest_classes(diagnostics: Diagnostics) -> list[int]:
    classes = diagnostics.classes
    return sorted(sorted(range(len(classes)), key=lambda k: -classes[k].support)[:MAX_CLASSES])
