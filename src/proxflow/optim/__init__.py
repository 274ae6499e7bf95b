"""Losses, penalties and solvers. Nothing here knows of storage or folds."""
