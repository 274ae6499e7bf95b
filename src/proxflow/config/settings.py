"""Every config key, with its type, range and default."""

from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any, Literal, LiteralString

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PositiveInt,
)
from pydantic_core import PydanticCustomError

Auto = Literal["auto"]
FormatName = Literal[
    "csv", "jsonl", "parquet", "delta", "xlsx", "arff", "libsvm", "npz", "zarr", "plink", "anndata"
]
RegressionLoss = Literal[
    "squared", "poisson", "gamma", "tweedie", "negative_binomial", "huber", "quantile"
]
ClassLoss = Literal["logistic", "multinomial", "hinge", "squared_hinge"]
LossName = Literal[RegressionLoss, ClassLoss]
PenaltyName = Literal["lasso", "ridge", "elastic_net", "group_lasso", "adaptive_lasso", "none"]
MetricName = Literal[
    "loss", "accuracy", "precision", "recall", "f1", "fdr", "auc", "pr_auc", "log_loss",
    "mse", "rmse", "mae", "r2", "deviance", "pinball",
]  # fmt: skip


def _listed(value: object) -> object:
    """One value stands for a list of one."""
    return (value,) if isinstance(value, str | int | float) else value


def _listed_number(value: object) -> object:
    return value if value == "auto" else _listed(value)


def _span(value: object) -> object:
    """One number stands for a range from itself to itself."""
    return (value, value) if isinstance(value, int) else value


def _such_that(holds: Callable[[Any], bool], expected: LiteralString) -> AfterValidator:
    def check(value: object) -> object:
        if not holds(value):
            raise PydanticCustomError("condition", expected)
        return value

    return AfterValidator(check)


Share = Annotated[float, Field(gt=0, lt=1)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
LambdaList = Annotated[tuple[NonNegative, ...], Field(min_length=1, max_length=1000)]
BinCount = Annotated[int, Field(ge=2, le=1000)]
BinEdges = Annotated[
    tuple[Annotated[float, Field(allow_inf_nan=False)], ...],
    _such_that(
        lambda edges: 0 < len(edges) < 1000 and all(a < b for a, b in pairwise(edges)),
        "a list of 1 to 999 rising edges",
    ),
]
Interaction = Annotated[
    Names,
    _such_that(
        lambda names: len(set(names)) == len(names) > 1,
        "lists of two or more different columns, as in [[geo, ad]]",
    ),
]
RunLengths = Annotated[
    tuple[int, int],
    BeforeValidator(_span),
    _such_that(lambda span: 1 <= span[0] <= span[1] <= 8, "[low, high], from 1 to 8"),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class DataConfig(Section):
    path: Names = ()
    target: str | None = None
    format: Literal[Auto, FormatName] = "auto"
    sheet: str | None = None
    samples: Annotated[Names, Field(max_length=1)] = ()
    layer: str | None = None
    test: Names = ()
    holdout: Share | None = None
    features: Names = ()
    numeric: Names = ()
    categorical: Names = ()
    text: Names = ()
    ignore: Names = ()
    positive: str | None = None
    weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None
    fold: str | None = None
    columns: Names | None = None
    delimiter: str = "auto"
    decimal: str = "auto"
    quote: str = "auto"
    escape: str = "auto"
    encoding: str = "utf-8"
    missing: Names = ()
    fraction: float = Field(default=1.0, gt=0, le=1)

    @property
    def training_files(self) -> tuple[str, ...]:
        return (*self.path, *self.samples)

    @property
    def test_files(self) -> tuple[str, ...]:
        return self.test and (*self.test, *self.samples)


class FeatureConfig(Section):
    scaling: Literal["auto", "standard", "minmax", "none"] = "auto"
    hash_bits: Annotated[int, Field(ge=1, le=26)] | Auto = "auto"
    max_levels: int = Field(default=10_000, ge=0)
    drop_first: bool | Auto = "auto"
    ngrams: int = Field(default=1, ge=1, le=5)
    char_ngrams: RunLengths | None = None
    text_weighting: Literal["tfidf", "count", "binary"] = "tfidf"
    idf: Literal["smooth", "plain"] = "smooth"
    bins: BinCount | dict[str, BinCount | BinEdges] | None = None
    splines: dict[str, Annotated[int, Field(ge=3, le=100)]] = {}
    log: Names = ()
    degree: int = Field(default=1, ge=1, le=10)
    interactions: tuple[Interaction, ...] = ()
    reference: dict[str, str] = {}


class LambdaGrid(Section):
    """Geometric steps from lambda_max down to `min_ratio` times it."""

    count: int = Field(default=32, ge=1, le=1000)
    min_ratio: Share = 1e-3


class ModelConfig(Section):
    loss: LossName | Auto = "auto"
    power: float = Field(default=1.5, gt=1, lt=2)
    dispersion: Positive | Auto = "auto"
    delta: Positive | Auto = "auto"
    quantile: Share = 0.5
    penalty: PenaltyName = "lasso"
    l1_ratio: float = Field(default=0.5, ge=0, le=1)
    groups: dict[str, Names] = {}
    lambdas: Annotated[Auto | LambdaList | LambdaGrid, BeforeValidator(_listed_number)] = "auto"
    penalty_factors: dict[str, NonNegative] = {}
    bounds: dict[str, tuple[float | None, float | None]] = {}
    intercept: bool = True
    class_weight: Literal["none", "balanced"] | dict[str, Positive] = "none"
    threshold: Share | Auto = 0.5
    max_features: PositiveInt | None = None
    relax: bool = False
    errors: Literal["classic", "robust"] = "classic"

    def shape_for(self, key: str | None) -> float | None:
        """The value of a loss's own parameter; None where it has none, or it is to be estimated."""
        value = getattr(self, key) if key else None
        return None if value == "auto" else value


class CvConfig(Section):
    folds: int = Field(default=5, ge=0, le=100)
    seed: int = Field(default=0, ge=0)
    metric: MetricName = "loss"
    rule: Literal["best", "1se"] = "best"
    repeats: int = Field(default=1, ge=1, le=100)
    outer: Annotated[
        int, _such_that(lambda count: count == 0 or 2 <= count <= 20, "0, or from 2 to 20")
    ] = 0
    stability: int = Field(default=0, ge=0, le=500)
    predictions: bool = False


class SolverConfig(Section):
    method: Literal["auto", "fista", "ista", "gd"] = "auto"
    step: Literal["backtracking", "fixed"] = "backtracking"
    tolerance: Share | Auto = "auto"
    max_passes: PositiveInt = 10_000


class ClusterConfig(Section):
    kind: Literal["local", "address", "slurm", "pbs", "sge", "lsf", "ssh"] = "local"
    workers: PositiveInt | Auto = "auto"
    memory: ByteSize | Auto = "auto"
    address: str | None = None
    options: dict[str, Any] = Field(default={}, repr=False)
    timeout: Positive = 600
    report: bool = False


class Config(Section):
    name: str = "model"
    data: DataConfig = DataConfig()
    features: FeatureConfig = FeatureConfig()
    model: ModelConfig = ModelConfig()
    cv: CvConfig = CvConfig()
    solver: SolverConfig = SolverConfig()
    cluster: ClusterConfig = ClusterConfig()
    grid: dict[str, Annotated[tuple[Any, ...], BeforeValidator(_listed)]] = {}
