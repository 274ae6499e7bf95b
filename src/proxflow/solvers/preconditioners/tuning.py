"""Every constant of the preconditioners, with its reason. None can change an answer's proof."""

from dataclasses import dataclass, field

from proxflow.solvers.stopping import Patience


@dataclass(frozen=True)
class Tuning:
    always_whole: int = 400
    """Coordinates up to which a block over all of them pays, however few the rows."""
    largest_block: int = 2048
    """Its Hessians, one for each output, must still fit in a task's memory many times over."""
    smallest_partial: int = 64
    """A smaller block does no better than the diagonal."""
    largest_partial: int = 1200
    """A larger one saves few passes, and its upkeep on the driver leaves the workers idle."""
    growth_steps: int = 6
    """After so many steps progress counts as slow, and a whole block may be larger."""
    most_shared: int = 8
    """Hessians that a batch shares. One for each lambda is enough."""
    most_coupled: int = 5
    """Outputs up to which the curvature between them pays. Its cost grows with their square."""
    rows_per_feature: int = 100
    """Sampled for a shared Hessian, whose eigenvalues are then within about 20%."""
    rows_per_partial_feature: int = 30
    """The same for a partial one, which the rest of the coordinates blur anyway."""
    partial_columns: int = 7
    """A partial block may cost as much as a pass with so many columns,"""
    partial_overdraft: int = 100
    """or so many times that, to see enough rows."""
    partial_lifetime: int = 10
    """Steps until it is measured again, which costs about one."""
    least_pass_nanoseconds: float = 5e6
    """However small the data, a step costs this much in Python."""
    step_nanoseconds: float = 1.5
    """Of coordinate descent, for each column and entry of a dense block."""
    wide_rows_per_column: int = 4
    """Up to this, the working set's rows are cheaper to step with than their product."""
    most_wide_bytes: int = 1 << 30

    exact_floor: float = 1e-12
    """Curvature is kept above this share of its average, so that no step is infinite."""
    shared_floor: float = 1e-3
    """The same for a Hessian that was measured on another model,"""
    diagonal_floor: float = 0.05
    """for a diagonal, which a few steps can make stale,"""
    sampled_floor: float = 0.2
    """and for a sample of rows, which may have missed a rare feature."""
    sparse_damping: float = 0.003
    """Added to a block's diagonal, for the correlations that it cannot see."""
    shift_damping: float = 0.02
    """The same for a block over several outputs, whose flat direction differs between models."""

    exact_safety: float = 4.0
    """By what factor the distance from the optimum may exceed what the steps suggest,"""
    block_safety: float = 10.0
    """and the same under an inexact block,"""
    diagonal_safety: float = 25.0
    """and under none."""
    exact_patience: Patience = field(default=Patience(idle=6, steps=40))
    """Newton's steps converge fast, unless rounding or a floor is in their way."""
    patience: Patience = field(default=Patience(idle=30))
    """Others may be slow and still be the cheapest."""


TUNING = Tuning()
