"""`proxflow export`."""

import logging
from pathlib import Path

from proxflow.errors import ProxflowError
from proxflow.export import to_onnx, to_plink, to_sql
from proxflow.model import load
from proxflow.scoring.output import replacing_output


def export(
    model: Path, format: str, out: Path, table: str | None, dialect: str | None, keep: list[str]
) -> None:
    if format == "sql":
        content = to_sql(load(model), table=table or "data", dialect=dialect, keep=keep).encode()
    elif table or dialect or keep:
        raise ProxflowError("--table, --dialect and --keep are only for --format sql.")
    elif format == "plink":
        content = to_plink(load(model)).encode()
    else:
        content = to_onnx(load(model))
    with replacing_output(out) as draft:
        draft.write_bytes(content)
    logging.getLogger("proxflow").info("Wrote %s.", out)
