"""Which settings find nothing to act on. Fits that differ only in those are the same fits."""

from proxflow.features.featurizer import Featurizer
from proxflow.features.terms.bins import Bins
from proxflow.features.terms.log import Log
from proxflow.features.terms.numbers import Numbers
from proxflow.features.terms.polynomial import Polynomial
from proxflow.features.terms.spline import Spline
from proxflow.features.terms.words import Words


def idle_keys(featurizer: Featurizer) -> set[str]:
    """Of the section `features`."""
    terms = featurizer.terms
    text = any(isinstance(term, Words) for term in terms)
    numeric = any(isinstance(term, Numbers | Polynomial | Log | Spline | Bins) for term in terms)
    hashed_levels = any(term.is_hashed and not isinstance(term, Words) for term in terms)
    acts = {
        **dict.fromkeys(("ngrams", "char_ngrams", "text_weighting", "idf"), text),
        **dict.fromkeys(("bins", "degree"), numeric),
        "hash_bits": hashed_levels or text,
        "max_levels": hashed_levels,
    }
    return {key for key, has_effect in acts.items() if not has_effect}
