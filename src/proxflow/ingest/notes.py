"""Column roles for people to read: the table that training prints, and the config of `init`."""

import json
import re
from collections.abc import Mapping, Sequence

from proxflow.data.table import ColumnNote

_NAMES_SHOWN = 6
_COLUMNS_LISTED = 60
_SAFE_IN_YAML = re.compile(
    r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_][\w./-]*", re.IGNORECASE | re.ASCII
)


def format_notes(notes: Sequence[ColumnNote]) -> str:
    """A line for each role, and for each reason why columns were left out."""
    groups: dict[tuple[str, str], list[str]] = {}
    for note in notes:
        groups.setdefault((note.role, note.reason if note.role == "ignore" else ""), []).append(
            note.name
        )
    lines = []
    for (role, reason), names in sorted(groups.items(), key=lambda group: _rank(group[0][0])):
        shown = ", ".join(
            name if name.isprintable() else ascii(name) for name in names[:_NAMES_SHOWN]
        )
        more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        label = "left out" if role == "ignore" else role
        lines.append(f"  {label:<12} {shown}{more}" + (f" ({reason})" if reason else ""))
    return "\n".join(lines)


def config_text(
    name: str, path: str, notes: Sequence[ColumnNote], stated: Mapping[str, str | list[str]]
) -> str:
    """A config that states the roles in `notes`, and the `data` keys in `stated`."""
    target = next(note.name for note in notes if note.role == "target")
    lines = [f"name: {_scalar(name)}", "data:"]
    for key, value in {"path": path, "target": target, **stated}.items():
        written = (
            _scalar(value) if isinstance(value, str) else f"[{', '.join(map(_scalar, value))}]"
        )
        lines.append(f"  {key}: {written}")
    if len(notes) > 1:
        lines.append("  # Roles inferred from the first rows. Move a column to change its role.")
    for key, roles in (
        ("numeric", ("numeric", "boolean")),
        ("categorical", ("categorical",)),
        ("text", ("text",)),
        ("ignore", ("ignore",)),
    ):
        lines += _listing(
            key, [note for note in notes if note.role in roles and note.reason != "empty"]
        )
    for note in notes:
        if note.role == "date":
            lines.append(f"  # {_scalar(note.name)}: dates, used as a trend and by calendar parts")
        elif note.reason == "empty":
            lines.append(f"  # {_scalar(note.name)}: empty so far, and left out if it stays so")
    return "\n".join(lines) + "\n"


def _listing(key: str, notes: list[ColumnNote]) -> list[str]:
    if len(notes) > _COLUMNS_LISTED:
        first, last = _scalar(notes[0].name), _scalar(notes[-1].name)
        return [f"  # {key}: {len(notes):,} columns from {first} to {last}, inferred at each run"]
    items = [f"    - {_scalar(note.name)}" for note in notes]
    width = min(40, max(map(len, items), default=0))
    lines = [f"{item:<{width}}  # {note.reason}" for item, note in zip(items, notes, strict=True)]
    return [f"  {key}:", *lines] if notes else []


def _scalar(text: str) -> str:
    if _SAFE_IN_YAML.fullmatch(text):
        return text
    escaped = (
        c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False)
    )
    return "".join(escaped)


def _rank(role: str) -> int:
    return {"target": 0, "ignore": 2}.get(role, 1)
