"""How far a run has got: a line for each stage and each batch of lambdas, in progress.jsonl."""

import json
import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proxflow.ownership import ForeignFileError, occupied
from proxflow.pipeline.manifest import REMEDY

JOURNAL = "progress.jsonl"
FORMAT_VERSION = 1
_MARK = {"written_by": "proxflow", "format_version": FORMAT_VERSION}

Line = Mapping[str, Any]


@dataclass
class Journal:
    """The first line of a run replaces the lines of the run before."""

    path: Path
    run: str
    watch: Callable[[Line], None] = lambda line: None
    """Is shown every line, and the start of each job."""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def show(self, event: str, **facts: object) -> Line:
        line = {**_MARK, "run": self.run, "time": round(time.time(), 3), "event": event}
        line |= {name: _defined(value) for name, value in facts.items()}
        self.watch(line)
        return line

    def write(self, event: str, **facts: object) -> None:
        text = json.dumps(self.show(event, **facts), ensure_ascii=False) + "\n"
        with self._lock:
            if last_run(self.path) != self.run:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.unlink(missing_ok=True)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(text)


def last_run(path: Path) -> str | None:
    """The run that the file describes. Its first line is the record that it is ours."""
    if not occupied(path):
        return None
    with suppress(OSError, ValueError), path.open("rb") as file:
        match json.loads(file.readline()):
            case {"written_by": "proxflow", "run": str(run)} if not path.is_symlink():
                return run
    raise ForeignFileError(path, REMEDY)


def _defined(value: object) -> object:
    """JSON has no NaN."""
    if isinstance(value, tuple):
        return list(map(_defined, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
