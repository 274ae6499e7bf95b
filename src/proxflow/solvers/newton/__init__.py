"""Newton's method with exact Hessians, whose step also corrects the dual point.

It proves fits that have unpenalized features, solves those that first-order steps cannot, and
recognizes those that have no optimum.
"""

from proxflow.solvers.newton.method import newton

__all__ = ["newton"]
