"""Each column's effect on a model, with the actual and expected target along the column."""

from proxflow.effects.fitted import Fitted
from proxflow.effects.levels import Levels
from proxflow.effects.measurement import Effect, Effects, measure_effects

__all__ = ["Effect", "Effects", "Fitted", "Levels", "measure_effects"]
