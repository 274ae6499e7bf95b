"""From subproblems to proven fits. `solve.py` is the way in."""

from proxflow.solvers.fit import Fit
from proxflow.solvers.problem import Problem
from proxflow.solvers.solve import solve
from proxflow.solvers.subproblem import Accuracy, Subproblem

__all__ = ["Accuracy", "Fit", "Problem", "Subproblem", "solve"]
