"""Executors on Dask, and the clusters that they run on. No other package imports Dask."""

from proxflow.cluster.launch import client_executor, open_executor

__all__ = ["client_executor", "open_executor"]
