"""The parts of the page that are mostly names, and so are better as HTML than as charts."""

from dataclasses import dataclass

from proxflow.metrics import Diagnostics
from proxflow.report.page import Page
from proxflow.results.coefficients import PER_CLASS, PER_SIGN
from proxflow.results.documents import Coefficient

MAX_CLASSES = 30


@dataclass(frozen=True)
class FeatureGroup:
    heading: str
    sides: dict[str, list[Coefficient]]
    """By their own heading, which a group of one sign does without."""


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    rows: list[list[float]]
    totals: list[float]
    """Of each row, with the classes that are left out."""


def feature_groups(page: Page) -> list[FeatureGroup]:
    """The strongest for and against each class, or with one output, of each sign."""
    summary, found = page.summary, page.details.strongest
    if page.has_class_outputs:
        groups = [
            FeatureGroup(
                summary.classes[k],
                _sides(("For", "Against"), [each for each in found if each.output == k], PER_CLASS),
            )
            for k in _largest_classes(page.details.diagnostics) or range(len(summary.classes))
        ]
        return [group for group in groups if group.sides]
    headings = "Raise the prediction", "Lower the prediction"
    if summary.positive is not None:
        (negative,) = (name for name in summary.classes if name != summary.positive)
        headings = f"Point to {summary.positive}", f"Point to {negative}"
    sides = _sides(headings, found, PER_SIGN)
    return [FeatureGroup(heading, {"": side}) for heading, side in sides.items()]


def _sides(
    headings: tuple[str, str], found: list[Coefficient], limit: int
) -> dict[str, list[Coefficient]]:
    signed = ([each for each in found if sign * (each.value or 0) > 0] for sign in (1, -1))
    return {heading: side[:limit] for heading, side in zip(headings, signed, strict=True) if side}


def coefficient_rows(page: Page) -> list[Coefficient]:
    """The intercepts, and then the coefficients from the strongest down."""
    intercept = page.summary.intercept
    intercepts = [
        Coefficient(feature="(intercept)", output=output, value=value, effect=None)
        for output, value in enumerate(intercept if isinstance(intercept, list) else [intercept])
    ]
    return intercepts + sorted(page.details.strongest, key=lambda each: -abs(each.effect or 0))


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
