"""Penalties over a batch of models, each model with its own lambda."""

from proxflow.penalties.base import NormTerms, Penalty, Proximable, Ridge, Uncertainty
from proxflow.penalties.box import Box
from proxflow.penalties.elastic_net import ElasticNet
from proxflow.penalties.group_lasso import GroupLasso, Groups

__all__ = [
    "Box",
    "ElasticNet",
    "GroupLasso",
    "Groups",
    "NormTerms",
    "Penalty",
    "Proximable",
    "Ridge",
    "Uncertainty",
]
