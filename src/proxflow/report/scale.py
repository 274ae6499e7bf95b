"""The scale that coefficients are on, and the words for it."""

from dataclasses import dataclass

import numpy as np

from proxflow.families import LOG, Link
from proxflow.report.page import Page

_LOGIT = Link(lambda p: np.log(p / (1 - p)), lambda z: 1 / (1 + LOG.mean(-z)), multiplies=False)


@dataclass(frozen=True)
class Scale:
    explanation: str
    mean: str
    """What an average of the target is."""
    factor: str | None = None
    """The name of exp(coefficient), where that has a meaning."""
    link: Link | None = None
    """Where one output's margin alone gives that average."""

    @staticmethod
    def exp(coefficient: float | None) -> float | None:
        return None if coefficient is None else float(LOG.mean(np.array(coefficient)))

    @staticmethod
    def ratio(actual: float | None, expected: float | None) -> float | None:
        """None where signs would make it meaningless."""
        if actual is None or expected is None or actual < 0 or expected <= 0:
            return None
        return actual / expected


def scale_of(page: Page) -> Scale:
    family, share = page.family, "share of the class"
    if family.link.multiplies:
        return Scale(
            "Coefficients are on the log scale: one unit of a feature multiplies the prediction "
            "by its factor, exp(coefficient).",
            "rate per unit of exposure" if page.details.has_exposure else "mean",
            "factor",
            family.link,
        )
    if not page.summary.classes:
        explanation = "One unit of a feature adds its coefficient to the prediction."
        return Scale(explanation, "mean", link=family.link)
    if page.has_class_outputs:
        return Scale(
            "Coefficients are on the log scale: one unit of a feature multiplies the odds between "
            "two classes by the ratio of their factors, exp(coefficient).",
            share,
            "factor",
        )
    if family.gives_probabilities:
        return Scale(
            "Coefficients are on the scale of log-odds: one unit of a feature multiplies the odds "
            "of the positive class by its odds ratio, exp(coefficient).",
            share,
            "odds ratio",
            _LOGIT,
        )
    return Scale("Coefficients add to a score, which is above 0 for the positive class.", share)
