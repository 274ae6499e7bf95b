"""The role of one column that the config does not name."""

from typing import NamedTuple

from proxflow.data.table import ColumnNote
from proxflow.ingest.cells import listed
from proxflow.ingest.identifiers import ID_PATTERNS
from proxflow.ingest.looks import NUMBERS, Look
from proxflow.ingest.profile import Profile

_FEW_LEVELS = 100
_MOST_ROWS_PER_ID = 1.35


class _Verdict(NamedTuple):
    role: str
    reason: str
    doubt: str = ""


_NAMED_CODES = _Verdict(
    "categorical",
    "whole numbers under the name of a code",
    "looks like codes, so it is categorical. data.categorical confirms that, and "
    "data.numeric reads it as amounts",
)
_NUMBERS = {
    "named codes": _NAMED_CODES,
    "named id": _NAMED_CODES,  # It has turned out to recur.
    "like codes": _Verdict(
        "numeric",
        "numbers",
        "looks like codes, but is read as amounts. If they are codes, list it in data.categorical",
    ),
    "time steps": _Verdict(
        "numeric",
        "numbers",
        "counts the rows, but is kept as a trend in time. data.ignore leaves it out",
    ),
    "rising": _Verdict(
        "numeric",
        "numbers",
        "rises from row to row, and is read as amounts. If it is an id, list it in data.ignore",
    ),
}


def judge(name: str, look: Look, found: Profile) -> ColumnNote:
    """The role is `numeric`, `boolean`, `date`, `categorical`, `text` or `ignore`."""
    if found is NUMBERS.profile:
        return ColumnNote(name, "numeric", "numbers")
    return ColumnNote(name, *_verdict(look, found))


def day_first(found: Profile) -> bool | None:
    return None if found.day_first == found.month_first else found.day_first > found.month_first


def holds_booleans(look: Look, found: Profile) -> bool:
    """A column of nothing but F, or of nothing but N, more likely holds codes."""
    both = found.trues and found.falses
    words = found.trues + found.falses
    return 0 < words == found.present and bool(both or look.note != "letters")


def _verdict(look: Look, found: Profile) -> _Verdict:
    if look.note == "nested":
        return _Verdict("ignore", "lists of amounts, records or bytes")
    if found.listed:
        return _Verdict("categorical", "lists of words or codes")
    if not found.present:
        return _Verdict("ignore", "empty")
    if holds_booleans(look, found):
        return _Verdict("boolean", "true or false, read as 1 or 0")
    if found.holds_dates:
        if found.ambiguous and day_first(found) is None:
            return _Verdict(
                "ignore", "dates that may have the day or the month first; write YYYY-MM-DD"
            )
        return _Verdict("date", "dates")
    verdict = _of_many_values(look, found) or _of_recurring_values(look, found)
    if verdict.role in ("categorical", "text") and not verdict.doubt:
        return verdict._replace(doubt=_why_no_numbers(look, found, verdict.role))
    return verdict


def _of_many_values(look: Look, found: Profile) -> _Verdict | None:
    words = 1 + found.breaks / found.present
    varied = look.distinct is None or 2 * look.distinct > look.profile.present
    many = look.distinct is None or look.distinct > _FEW_LEVELS
    if look.note == "clock" and many:
        return _Verdict("ignore", "times of day; join them to the date to use them")
    if (words >= 2 and varied) or (words >= 5 and many) or words >= 12:
        return _Verdict("text", f"about {words:.0f} words a cell")
    if not look.probes or found.repeats > _MOST_ROWS_PER_ID * len(look.probes):
        return None
    if found.fractions and look.note in ID_PATTERNS:
        return None
    why = "it counts the rows" if look.note == "counter" else "its values hardly repeat"
    key = "numeric" if look.note in ID_PATTERNS else "categorical"
    return _Verdict(
        "ignore", f"a row id: {why}", f"is left out as a row id, since {why}. data.{key} keeps it"
    )


def _of_recurring_values(look: Look, found: Profile) -> _Verdict:
    if look.note == "codes":
        return _Verdict("categorical", "codes with leading zeros or too many digits for a number")
    if look.note == "dictionary":
        return _Verdict("categorical", "stored as categories")
    if not found.mostly(found.numbers):
        if 2 * found.numbers > found.present:
            return _Verdict("categorical", "many numbers, but over a tenth of the cells are not")
        return _Verdict("categorical", "names or codes")
    if look.unit:
        reason = f"numbers in {look.unit}"
        return _Verdict("numeric", reason, f"is read as {reason}. data.categorical makes it levels")
    return _NUMBERS.get(look.note or "", _Verdict("numeric", "numbers"))


def _why_no_numbers(look: Look, found: Profile, role: str) -> str:
    if look.note in ("codes", "dictionary"):
        return ""
    if look.rival_units:
        return (
            f"is {role}, because its numbers do not share one unit: it has "
            f"{listed(look.rival_units)}. Convert them to one, or confirm the role in data.{role}"
        )
    if 2 * found.numbers > found.present:
        return (
            f"is mostly numbers, but is {role} because of cells such as {listed(found.strays)}. "
            f"List those in data.missing, or confirm the role in data.{role}"
        )
    return ""
