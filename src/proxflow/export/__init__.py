"""A model for systems without Python. Each format's library is an extra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from proxflow.errors import ProxflowError
from proxflow.export.plink import to_plink
from proxflow.model import Model

__all__ = ["to_onnx", "to_plink", "to_sql"]


def to_sql(
    model: Model, *, table: str = "data", dialect: str | None = None, keep: Sequence[str] = ()
) -> str:
    """One SELECT over `table`, which gives the columns `keep` and then those of `predict`."""
    with _needing("sql"):
        from proxflow.export.sql import write_query
    return write_query(model, table, dialect, keep)


def to_onnx(model: Model) -> bytes:
    """A graph with an input for each column, and an output for each column of `predict`."""
    with _needing("onnx"):
        from proxflow.export.onnx_model import write_graph
    return write_graph(model)


@contextmanager
def _needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ProxflowError(
            f"This export needs a package that is not installed: {error}\n"
            f"Run pip install 'proxflow[{extra}]'."
        ) from None
