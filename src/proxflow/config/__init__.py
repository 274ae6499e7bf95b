"""Typed settings: the only home of defaults."""

from proxflow.config.settings import (
    ClusterConfig,
    Config,
    CvConfig,
    DataConfig,
    FeatureConfig,
    LambdaGrid,
    ModelConfig,
    SolverConfig,
)

__all__ = [
    "ClusterConfig",
    "Config",
    "CvConfig",
    "DataConfig",
    "FeatureConfig",
    "LambdaGrid",
    "ModelConfig",
    "SolverConfig",
]
