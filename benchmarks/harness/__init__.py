"""Runs proxflow and its peers side by side. `run.py` is the way in."""
