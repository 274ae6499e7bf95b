"""The JSON files among the results. They are strict JSON: an undefined number is null."""

import json
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from proxflow.data.table import ColumnNote
from proxflow.errors import ProxflowError
from proxflow.metrics import Diagnostics
from proxflow.ownership import write_text

FORMAT_VERSION = 1
EXPERIMENTS = "experiments"

Number = float | None
Diagnosed = Literal["validation", "test", "training"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)


class Document(Record):
    """A field that is added within a format version has a default, so older files still read."""

    file: ClassVar[str]
    indent: ClassVar[int | None] = 2

    format_version: int = FORMAT_VERSION

    def write(self, folder: Path) -> None:
        text = self.model_dump_json(by_alias=True, indent=self.indent)
        write_text(folder / self.file, text + "\n")

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / cls.file
        try:
            content = json.loads(path.read_bytes())
            if (version := content.get("format_version")) == FORMAT_VERSION:
                return cls.model_validate(content)
            problem = f"has format version {version}, and this proxflow reads {FORMAT_VERSION}"
        except (FileNotFoundError, ValueError):
            problem = "is missing or damaged"
        raise ProxflowError(f"{path} {problem}. Delete its folder and run the config again.")


class OuterFold(Record):
    lambda_: Number = Field(serialization_alias="lambda", validation_alias="lambda")
    inner: dict[str, Number]
    """The scores that chose it."""
    outer: dict[str, Number]


class Summary(Document):
    """From `name` on, the fields describe a run, and are filled in when it is published."""

    file = "summary.json"

    rows: int
    rows_dropped: int
    target: str | None = None
    test_rows: int | None = None
    features: int
    loss: str
    parameters: dict[str, float] = {}
    """The loss's own, by its key in `model`, with `auto` resolved."""
    penalty: str
    classes: list[str]
    positive: str | None
    lambda_: Number = Field(serialization_alias="lambda", validation_alias="lambda")
    lambda_max: Number
    intercept: Number | list[Number]
    objective: Number
    nonzeros: int
    converged: bool
    """Whether the chosen model and every fit on the way to it did."""
    gap: Number = None
    """The chosen model's duality gap, relative."""
    aliased: list[str] = []
    passes: int
    cv: dict[str, Number]
    cv_error: dict[str, Number]
    nested: dict[str, Number] = {}
    outer_folds: list[OuterFold] = []
    threshold: Number = None
    test: dict[str, Number]
    warnings: list[str]
    name: str = ""
    experiment: str = ""
    fits_computed: int = 0
    seconds: dict[str, float] = {}
    config: dict[str, Any] = {}
    inputs: dict[str, str] = {}
    versions: dict[str, str] = {}


class ValidationCurve(Record):
    """At each lambda, over the folds."""

    mean: list[Number]
    error: list[Number]


class Coefficient(Record):
    feature: str
    output: int
    value: Number
    effect: Number
    """The change in the margin for one standard deviation of the feature."""


class CoefficientPath(Record):
    feature: str
    output: int
    effects: list[Number]


class ColumnEffect(Record):
    """A column's levels or ranges in their natural order, as in effects.csv, for one output."""

    column: str
    output: int
    levels: list[str]
    total: int
    """Levels, with the light ones that are left out."""
    coefficient: list[float]
    weight: list[float]
    actual: list[Number]
    expected: list[Number]
    positions: list[float]
    """On an axis: each bin's rank, or each range's median. Empty for a category."""
    edges: list[float] | None
    """Between the model's bins."""
    is_date: bool
    """If so, medians and edges are in years."""


class ColumnEffects(Record):
    columns: list[ColumnEffect]
    """The strongest first."""
    rows: int


class Details(Document):
    """What the report draws. Its size does not grow with the rows or the features."""

    file = "details.json"
    indent = None

    lambdas: list[float]
    chosen: int
    folds: int
    nonzeros: list[int]
    converged: list[bool]
    """Whether all of a lambda's fits did."""
    training: ValidationCurve
    validation: dict[str, ValidationCurve]
    strongest: list[Coefficient]
    """A few thousand, with the first few of each class and sign among them."""
    paths: list[CoefficientPath]
    history: list[tuple[int, Number]]
    """Passes spent on the chosen lambda, with the objective after them."""
    diagnostics: Diagnostics
    diagnosed_on: Diagnosed
    has_weights: bool = False
    has_exposure: bool = False
    """Under a log link, an offset is the logarithm of one."""
    effects: ColumnEffects | None = None
    columns: list[ColumnNote]
    """At most a few hundred of each role."""
    roles: dict[str, int]

    @property
    def weighted_by(self) -> str:
        """What the means of effects and of rates are taken over."""
        return "exposure" if self.has_exposure else "weight" if self.has_weights else "rows"


class Standing(Record):
    """One experiment: with its summary if it finished, and else with the reason."""

    id: str
    settings: dict[str, Any]
    error: str | None = None
    summary: Summary | None = Field(default=None, exclude=True)


class Leaderboard(Document):
    file = "leaderboard.json"

    metric: str | None
    """None without validation, when the order is the grid's."""
    standings: list[Standing]
    """Best first, and failures last."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        board = super().read(folder)
        standings = [
            each.model_copy(update={"summary": Summary.read(folder / EXPERIMENTS / each.id)})
            if each.error is None
            else each
            for each in board.standings
        ]
        return board.model_copy(update={"standings": standings})
