"""Column roles for people to read: the table that training prints, and the config of `init`."""

import json
import re
from collections.abc import Collection, Mapping, Sequence

from proxflow.data.table import ColumnNote, ColumnNotes
from proxflow.ingest.cells import quoted
from proxflow.ingest.targets import as_text, may_be_classes, missing_code

_NAMES_SHOWN = 6
_DOUBTS_SHOWN = 12
_COLUMNS_LISTED = 60
_FULL_LIST = "A run lists every column with its role in columns.csv, among its results."
_SAFE_IN_YAML = re.compile(
    r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_][\w./-]*", re.IGNORECASE | re.ASCII
)


def format_notes(notes: ColumnNotes) -> str:
    """A line for each role, each reason why columns were left out, and each guess."""
    groups: dict[tuple[str, str], list[str]] = {}
    for note in notes:
        groups.setdefault((note.role, note.reason if note.role == "ignore" else ""), []).append(
            note.name
        )
    lines = []
    for (role, reason), names in sorted(groups.items(), key=lambda group: _rank(group[0][0])):
        shown = ", ".join(map(_printable, names[:_NAMES_SHOWN]))
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        label = "left out" if role == "ignore" else role
        lines.append(f"  {label:<12} {shown}{more}" + (f" ({reason})" if reason else ""))
    lines += [f"  {line}" for line in doubts(notes, "columns.csv in a run's results")]
    if any(len(names) > _NAMES_SHOWN for names in groups.values()):
        lines.append(f"  {_FULL_LIST}")
    return "\n".join(lines)


def doubts(notes: ColumnNotes, full_list: str) -> list[str]:
    """A line for each role that is a guess. Past a dozen, one says where the rest are."""
    doubted = [note for note in notes.particular if note.doubt]
    lines = [f"Column {quoted(note.name)} {note.doubt}." for note in doubted[:_DOUBTS_SHOWN]]
    if more := len(doubted[_DOUBTS_SHOWN:]):
        lines.append(f"The roles of {more:,} more columns are guesses too: see {full_list}.")
    return lines


def config_text(
    name: str,
    path: str,
    notes: ColumnNotes,
    stated: Mapping[str, str | list[str]],
    targets: Sequence[float] = (),
    possible_ids: Collection[str] = (),
) -> str:
    """A config that states the roles in `notes`, and the `data` keys in `stated`.

    `targets` are the target's sorted, distinct values, if they are numbers. The role of
    `possible_ids` is left to the run, which sees all rows.
    """
    target = next(note.name for note in notes if note.role == "target")
    lines = [f"name: {_scalar(name)}", "data:"]
    for key, value in {"path": path, "target": target, **stated}.items():
        written = (
            _scalar(value) if isinstance(value, str) else f"[{', '.join(map(_scalar, value))}]"
        )
        lines.append(f"  {key}: {written}")
    if (code := missing_code(targets)) is not None and may_be_classes(targets):
        lines.append(f"  missing: [{code}]  # {code} lies apart from the target's other values")
        targets = [value for value in targets if value != code]
    if len(notes) > 1:
        lines.append("  # Roles inferred from the first rows. Move a column to change its role.")
    open_ids = {n.name for n in notes if n.role == "ignore"}.intersection(possible_ids)
    settled = [note for note in notes if note.reason != "empty" and note.name not in open_ids]
    for key, roles in (
        ("numeric", ("numeric", "boolean")),
        ("categorical", ("categorical",)),
        ("text", ("text",)),
        ("ignore", ("ignore",)),
    ):
        lines += _listing(key, [note for note in settled if note.role in roles])
    for note in notes:
        if note.role == "date":
            lines.append(f"  # {_scalar(note.name)}: dates, used as a trend and by calendar parts")
        elif note.name in open_ids:
            lines.append(f"  # {_scalar(note.name)}: a row id so far, and left out if it stays so")
        elif note.reason == "empty":
            lines.append(f"  # {_scalar(note.name)}: empty so far, and left out if it stays so")
    if may_be_classes(targets):
        why = f"the target holds only {as_text(targets)}; multinomial takes them for classes"
        lines += ["model:", f"  loss: squared  # {why}"]
    return "\n".join(lines) + "\n"


def _listing(key: str, notes: list[ColumnNote]) -> list[str]:
    """Of many columns, only those whose role is a guess."""
    summary = []
    if len(notes) > _COLUMNS_LISTED:
        first, last = _scalar(notes[0].name), _scalar(notes[-1].name)
        summary = [
            f"  # {key}: {len(notes):,} columns from {first} to {last}, inferred at each run.",
            f"  # {_FULL_LIST}",
        ]
        notes = [note for note in notes if note.doubt]
    items = [f"    - {_scalar(note.name)}" for note in notes]
    width = min(40, max(map(len, items), default=0))
    comments = (_printable(note.doubt.partition(". ")[0] or note.reason) for note in notes)
    lines = [f"{item:<{width}}  # {why}" for item, why in zip(items, comments, strict=True)]
    return [*summary, f"  {key}:", *lines] if notes else summary


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)


def _scalar(text: str) -> str:
    if _SAFE_IN_YAML.fullmatch(text):
        return text
    escaped = (
        c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False)
    )
    return "".join(escaped)


def _rank(role: str) -> int:
    return {"target": 0, "ignore": 2}.get(role, 1)
