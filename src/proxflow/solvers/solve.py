"""Bring subproblems to their accuracy."""

from collections.abc import Sequence

from proxflow.kernels.slabs import driver_threads
from proxflow.solvers.fit import Fit
from proxflow.solvers.ladder import solve_smooth
from proxflow.solvers.problem import Problem
from proxflow.solvers.smoothing import solve_by_smoothing
from proxflow.solvers.subproblem import Options, Subproblem

_SINGLE_ACCURACY = 1e-7
"""The least estimated distance that float32 can tell from 0."""


def solve(
    problem: Problem,
    subproblems: Sequence[Subproblem],
    method: str = "auto",
    from_rows: bool = False,
) -> list[Fit]:
    """Each fit ends proven, with no optimum, or out of means. `Options` has the arguments."""
    solver = solve_smooth if problem.family.is_smooth else solve_by_smoothing
    found: dict[int, Fit] = {}
    for penalized in (True, False):
        some = {at: each for at, each in enumerate(subproblems) if bool(each.strength) == penalized}
        if not some:
            continue
        rough = min(each.accuracy.estimated for each in some.values()) >= _SINGLE_ACCURACY
        suits = penalized and rough and method == "auto" and problem.suits_single
        single = suits and not problem.single_has_failed
        options = Options(problem.solver.max_passes, method, single, from_rows)
        with driver_threads(problem.sweep.driver_threads):
            found.update(zip(some, solver(problem, list(some.values()), options), strict=True))
    return [found[at] for at in range(len(subproblems))]
