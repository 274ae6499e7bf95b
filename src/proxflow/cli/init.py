"""`proxflow init`."""

import logging
import os
import re
from pathlib import Path, PurePosixPath

from proxflow.cli.flags import as_flags
from proxflow.config.validation import validate
from proxflow.errors import ProxflowError, redact
from proxflow.ingest import config_text, format_notes
from proxflow.ingest.tables import survey_files
from proxflow.ingest.targets import doubt_about_target

log = logging.getLogger("proxflow")


def init(data: str, target: str | None, out: Path, **reading: str | list[str] | None) -> None:
    if out.exists():
        raise ProxflowError(f"{out} exists already. Edit it, or name another file with -o.")
    stated = {key: value for key, value in reading.items() if value is not None}
    with as_flags("data", ["target", *reading]):
        survey = survey_files(validate({"data": {"path": data, "target": target, **stated}}).data)
    notes, targets = survey.notes(), survey.target_values()
    if "samples" in stated:
        stated["samples"] = _seen_from(out, str(stated["samples"]))
    text = config_text(
        _name(data), _seen_from(out, data), notes, stated, targets, survey.possible_ids()
    )
    with out.open("x", encoding="utf-8") as file:
        file.write(text)
    log.info("%s", format_notes(notes))
    if doubt := doubt_about_target(targets):
        log.info("  %s", doubt)
    log.info("\nWrote %s. Check the roles, then: proxflow run %s", out, out)


def _name(data: str) -> str:
    """The last part of the path that is more than a pattern, without its suffixes."""
    for part in reversed(PurePosixPath(redact(data).partition("?")[0]).parts):
        if words := re.findall(r"\w+", part.partition(".")[0]):
            return "-".join(words)[:100]
    return "model"


def _seen_from(config: Path, data: str) -> str:
    if "://" in data or Path(data).is_absolute():
        return data
    return os.path.relpath(data, config.parent.resolve())
