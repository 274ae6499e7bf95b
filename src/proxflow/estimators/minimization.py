"""`minimize`: the textbook methods, for any loss and any penalty that has a proximal operator."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from proxflow.arrays import Array, Floats
from proxflow.config import Config, SolverConfig
from proxflow.config.effects import DEFAULTS
from proxflow.design.objective import RowObjective
from proxflow.design.sweep import Sweep
from proxflow.design.training import Training
from proxflow.design.view import make_view
from proxflow.errors import ConfigError, ProxflowError
from proxflow.estimators.adapters import ColumnObjective, OperatorPenalty
from proxflow.estimators.coefficients import arrange
from proxflow.estimators.operator_proof import TangentProver
from proxflow.estimators.parameters import make_config, named_as
from proxflow.estimators.samples import Samples, check_features, check_samples, is_lazy
from proxflow.estimators.stages import Prepared, prepare
from proxflow.estimators.workspace import Folder, Workspace, open_workspace
from proxflow.families import Family, family_named
from proxflow.prox import BuiltIn, Operator, SmoothOperator
from proxflow.selection.accuracy import CHOSEN
from proxflow.solvers.certificate import Certifier
from proxflow.solvers.driver import Prover, iterate
from proxflow.solvers.fista import Fista, Recipe
from proxflow.solvers.power import lipschitz_constants
from proxflow.solvers.stopping import Stopping

_PARAMETERS = {
    "model.loss": "loss",
    "model.intercept": "fit_intercept",
    "solver.method": "method",
    "solver.step": "step",
    "solver.tolerance": "tolerance",
    "solver.max_passes": "max_passes",
}


@dataclass(frozen=True)
class Minimum:
    coef: Floats
    """(features,), or (features, classes) for the multinomial loss."""
    intercept: float | Floats
    classes: Array | None
    """Sorted. With two classes and one output, a high margin stands for the second."""
    history: Floats
    """The objective at the start and after each step. A rejected step repeats the last value."""
    lipschitz: float
    """The L of the last step 1/L."""
    passes: int
    """Over the data, power iteration and the proof included."""
    converged: bool
    gap: float
    """The duality gap, relative; NaN where `TangentProver` can give none."""

    @property
    def objective(self) -> float:
        return float(self.history[-1])


def minimize(
    loss: str | Family,
    penalty: Operator,
    X: Any,
    y: Any,
    *,
    method: str = "fista",
    step: str = DEFAULTS.solver.step,
    lipschitz: float | None = None,
    start: Any = None,
    fit_intercept: bool = DEFAULTS.model.intercept,
    sample_weight: Any = None,
    offset: Any = None,
    tolerance: float = CHOSEN.estimated,
    max_passes: int = DEFAULTS.solver.max_passes,
    temp_folder: Folder | None = None,
) -> Minimum:
    """Minimize the weighted mean of loss(y, intercept + offset + X coef), plus penalty(coef).

    X holds numbers, in memory or in Dask, and is not scaled. `method` is fista, ista or gd, and
    `step` is backtracking or fixed. `lipschitz` is the fixed L, or the first that backtracking
    tries. `start` is the first `coef`, and `tolerance` is on the objective, relative.
    """
    given = None if isinstance(loss, Family) else loss, fit_intercept, method, step
    values = dict(zip(_PARAMETERS, (*given, tolerance, max_passes), strict=True))
    with named_as(_PARAMETERS):
        fixed = {"features.scaling": "none", "model.penalty": "ridge", "model.lambdas": 1}
        config = make_config(values | fixed | {"cv.folds": 0})
    family = _checked_family(loss, step, lipschitz)
    recipe = _checked_recipe(penalty, method, step)
    beside = {"sample_weight": sample_weight, "offset": offset}
    samples = check_samples(check_features(X), y, family.kind != "regression", **beside)
    with (
        open_workspace(config.cluster, is_lazy(X), temp_folder) as space,
        np.errstate(over="ignore", invalid="ignore"),  # Backtracking rejects such a step.
    ):
        objective = _objective(
            family, loss if isinstance(loss, str) else "it", samples, config, space
        )
        first_l = np.array([_lipschitz(objective, penalty, recipe, lipschitz)])
        stiffest = float(objective.curvatures.max())
        adapter = OperatorPenalty(penalty, objective.outputs, stiffest, recipe.smooth_penalty)
        first = objective.evaluate(adapter.feasible(_first_point(objective, start)))
        diagonal = np.tile(objective.curvatures[:, None], objective.outputs)
        solver, prover = (
            Fista(first, adapter, diagonal, recipe, first_l),
            _prover(objective, adapter),
        )
        stopping = _stopping(objective, penalty, samples, config.solver)
        solution = iterate(solver, objective, prover, stopping)
    theta, history = solution.theta, solution.histories[0]
    converged = bool(solution.figures["converged"][0] and solution.figures["settled"][0])
    unprovable = isinstance(prover, TangentProver) and not prover.is_possible
    if not np.isfinite(history[-1]):
        raise ProxflowError("The objective overflowed. A fixed step needs a large enough L.")
    intercept = objective.intercept(theta)
    if not converged:
        warnings.warn(_shortfall(history, max_passes), ConvergenceWarning, stacklevel=2)
    return Minimum(
        coef=adapter.coefficients(theta),
        intercept=intercept if objective.outputs > 1 else float(intercept[0]),
        classes=samples.classes,
        history=history,
        lipschitz=float(solver.lipschitz[0]),
        passes=round(objective.rows.training.sweep.passes),
        converged=converged,
        gap=np.nan if unprovable else float(solution.figures["gap"][0]),
    )


def _checked_family(loss: str | Family, step: str, lipschitz: float | None) -> Family:
    if loss in ("auto", None):
        raise ConfigError("loss", "name one, such as squared or logistic.")
    family = loss if isinstance(loss, Family) else family_named(loss)
    if family.parameter and not isinstance(loss, Family):
        raise ConfigError(
            "loss",
            f"give it with its {family.parameter}, as families.family_named({loss!r}, value).",
        )
    if not family.is_smooth:
        raise ConfigError(
            "loss", "these methods need a smooth loss. The estimators take this one as it is."
        )
    if lipschitz is not None and not 0 < lipschitz < np.inf:
        raise ConfigError("lipschitz", f"expected a number above 0, not {lipschitz!r}.")
    if step == "fixed" and lipschitz is None and np.isinf(family.curvature_bound):
        raise ConfigError("step", "the loss has no curvature_bound to give L. Use backtracking.")
    return family


def _checked_recipe(penalty: Operator, method: str, step: str) -> Recipe:
    if isinstance(penalty, type) or not isinstance(penalty, Operator):
        raise ConfigError(
            "penalty",
            "expected an object with value(x) and prox(x, step), such as "
            f"proxflow.prox.SoftThreshold(0.1), not {penalty!r}.",
        )
    if method not in ("fista", "ista", "gd"):
        raise ConfigError("method", f"expected fista, ista or gd, not {method!r}.")
    if method == "gd" and not isinstance(penalty, SmoothOperator):
        raise ConfigError(
            "method",
            "gd needs a smooth penalty, with gradient(x) and lipschitz. Use ista or fista.",
        )
    return Recipe.named(method, step)


def _objective(
    family: Family, name: str, samples: Samples, config: Config, space: Workspace
) -> ColumnObjective:
    data = config.data.model_copy(
        update={key.removeprefix("data."): name for key, name in samples.named_columns.items()}
    )
    prepared = prepare(samples, config.model_copy(update={"data": data}), space)
    design, scaling = prepared.design, prepared.scaling
    _check_numbers(prepared)
    sweep = Sweep(design, scaling, space.executor)
    training = Training(design, scaling, sweep, family, 1, None, config.model.intercept)
    _check_target(training, name)
    view = make_view(training, np.arange(design.features + 1))
    order = arrange(prepared, samples.X.shape[1])
    mean_loss = RowObjective(training, view, np.zeros(1, np.int64), np.ones(1))
    return ColumnObjective(mean_loss, np.append(0, 1 + order.places), 1 + order.width)


def _check_numbers(prepared: Prepared) -> None:
    """The penalty speaks of columns, so each must be exactly one feature."""
    design, notes = prepared.design, prepared.table.notes
    others = [note.name for note in notes if note.role in ("categorical", "text", "date", "ignore")]
    others += [design.inputs[source] for source in design.source[design.is_missing_flag]]
    if others:
        raise ProxflowError(
            f"minimize needs numbers with none missing, and column {others[0]!r} of X is not that. "
            "Encode it first, or use an estimator such as ProxRegressor."
        )


def _check_target(training: Training, name: str) -> None:
    if training.family.kind != "regression":
        by_part = training.scaling.totals.class_weight
        count = 0 if by_part is None else by_part.shape[1]
        if by_part is None or count < 2 or not by_part.sum(axis=0).all():
            raise ConfigError("y", "expected two or more classes, each with some weight.")
        if count > 2 and training.family.kind == "binary":
            raise ConfigError("loss", f"it needs two classes, and y has {count}. Use multinomial.")
    if objection := training.family.objection(training.target):
        raise ConfigError("loss", f"{name} {objection}")


def _lipschitz(
    objective: ColumnObjective, penalty: Operator, recipe: Recipe, given: float | None
) -> float:
    """Backtracking sets out from the mean curvature, which is below L and costs no pass."""
    if given is not None:
        return given
    if recipe.backtracking:
        return float(objective.curvatures.mean())
    own = penalty.lipschitz if recipe.smooth_penalty and isinstance(penalty, SmoothOperator) else 0
    return float(lipschitz_constants(objective.rows)[0] + own) or 1.0


def _prover(objective: ColumnObjective, adapter: OperatorPenalty) -> Prover:
    """The free certificate where the operator is a penalty with a conjugate on every column."""
    rows, operator = objective.rows, adapter.operator
    if isinstance(operator, BuiltIn):
        penalty = operator.as_penalty(objective.size - 1, objective.outputs)
        deviation = objective.spread(rows.view.deviation)
        if (certifier := Certifier.of(rows.training, rows.fits, penalty, deviation)).is_proof:
            return certifier
    return TangentProver(objective, adapter)


def _first_point(objective: ColumnObjective, start: Any) -> Floats:
    theta = np.zeros((objective.size, objective.outputs))
    theta[0] = objective.rows.training.null_intercepts()[0]
    if start is not None:
        shape = theta[1:].shape if objective.outputs > 1 else (objective.size - 1,)
        if np.shape(start) != shape or not np.isfinite(start).all():
            raise ConfigError("start", f"expected finite numbers in the shape {shape}.")
        theta[1:] = np.reshape(start, theta[1:].shape)
    return theta


def _stopping(
    objective: ColumnObjective, penalty: Operator, samples: Samples, solver: SolverConfig
) -> Stopping:
    training, separated = objective.rows.training, -np.inf
    plain_classes = samples.classes is not None and not samples.beside
    if getattr(penalty, "is_constant", False) and training.family.can_diverge and plain_classes:
        constant = penalty.value(np.zeros(objective.size - 1))
        separated = constant + 0.01 / training.sweep.rows  # No row is on the wrong side.
    estimated = CHOSEN.estimated if solver.tolerance == "auto" else solver.tolerance
    proven = np.array([max(CHOSEN.proven, min(100 * estimated, 1e-3), estimated)])
    limits = solver.max_passes, training.floor, training.null_excess, separated
    return Stopping(proven, np.array([estimated]), *limits)


def _shortfall(history: Floats, max_passes: int) -> str:
    if len(history) <= max_passes:
        return "There is no optimum: the features separate the classes. A penalty gives one."
    return (
        f"minimize did not converge in max_passes ({max_passes}). Raise it, or standardize the "
        "columns of X: these methods are slow where their scales differ."
    )
