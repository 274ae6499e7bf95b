"""Approximations of the Hessian, under which a proximal step is taken.

`plan.choose` picks one, `measure` makes it from the data, and `tuning` holds their constants.
They only affect speed: the duality gap does not depend on them.
"""

from proxflow.solvers.preconditioners.base import Preconditioner
from proxflow.solvers.preconditioners.dense import Pace
from proxflow.solvers.preconditioners.measure import GramCurvature, RowCurvature

__all__ = ["GramCurvature", "Pace", "Preconditioner", "RowCurvature"]
