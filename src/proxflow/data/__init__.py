"""Datasets of chunks, in memory or in Zarr, and the contract for sweeping over them."""
