"""Executors on Dask, and the clusters that they run on. No other package imports Dask."""

from proxflow.cluster.board import Board
from proxflow.cluster.launch import client_executor, open_executor
from proxflow.cluster.machines import load_extra

__all__ = ["Board", "client_executor", "load_extra", "open_executor"]
