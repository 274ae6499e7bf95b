"""Compiled loops. The only package that imports numba; every kernel releases the GIL."""
