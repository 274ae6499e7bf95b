"""A polygenic score for `plink2 --score`."""

import logging

from proxflow.errors import ProxflowError
from proxflow.model import Model


def to_plink(model: Model) -> str:
    """A line for each variant that has a weight: its ID, the counted allele, and the weight."""
    linear, panel = model.linear, model.description.schema.panel
    genotypes, weights = linear.featurizer.genotypes, model.scores(linear.weights)
    if genotypes is None or panel is None:
        raise ProxflowError(
            "This model gives no variant a weight, so there is no score for PLINK.\n"
            "Train on a .bed or .pgen file, with a lambda small enough to select variants."
        )
    if weights.shape[1] > 1:
        raise ProxflowError(
            f"A score file has one weight for each variant, and this model has {weights.shape[1]}."
            "\nUse proxflow predict."
        )
    places = linear.features - (linear.featurizer.dense - genotypes.size)
    is_variant = (places >= 0) & (places < genotypes.size)
    listed = panel.column_numbers.searchsorted(genotypes.variants[places[is_variant]])
    logging.getLogger("proxflow").info(
        "The score leaves out the intercept, %r, and %d other feature(s).",
        model.scores(linear.intercept).item(),
        len(places) - len(listed),
    )
    lines = zip(listed.tolist(), weights[is_variant, 0].tolist(), strict=True)
    return "".join(f"{panel.names[at]}\t{panel.counted[at]}\t{weight!r}\n" for at, weight in lines)
