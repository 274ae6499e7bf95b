"""Zarr groups that users bring as input."""

from typing import Any

from proxflow.errors import ProxflowError, redact


def open_group(url: str) -> Any:
    """Nothing is read until an array is sliced."""
    import zarr  # Slow to import, and few runs need it.

    # Consolidated metadata is a copy, which misses the rows that were appended since.
    return zarr.open_group(url, mode="r", use_consolidated=False)


def open_arrays(url: str) -> dict[str, Any]:
    """The group's arrays by name."""
    try:
        return dict(open_group(url).arrays())
    except ValueError:
        raise ProxflowError(f"{redact(url)} is not a Zarr group with the arrays X and y.") from None
