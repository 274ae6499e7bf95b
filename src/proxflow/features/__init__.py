"""From a table's columns to features, and each fit's scaling of them."""

from proxflow.features.build import featurize
from proxflow.features.featurizer import Featurizer
from proxflow.features.idle import idle_keys
from proxflow.features.names import feature_names
from proxflow.features.scaling import scale

__all__ = ["Featurizer", "feature_names", "featurize", "idle_keys", "scale"]
