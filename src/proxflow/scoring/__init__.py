"""A model at work on files and tables of any size."""

from proxflow.scoring.evaluation import evaluate_file, score_table
from proxflow.scoring.prediction import Predicted, predict_file

__all__ = ["Predicted", "evaluate_file", "predict_file", "score_table"]
