"""From the config and the evidence to a schema: first on a sample, then again on every row."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from proxflow.config import DataConfig
from proxflow.data.table import ColumnNote, DateColumn, Schema
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, listed, match_names, nearest, unnamed
from proxflow.ingest.profile import Profile
from proxflow.ingest.roles import (
    Look,
    day_first,
    holds_booleans,
    holds_dates,
    is_index_name,
    judge,
    look_at,
)

SPECIAL_ROLES = ("target", "weight", "offset", "exposure", "group", "time", "fold")
_LISTED_ROLES = ("numeric", "categorical", "text", "ignore")


@dataclass(frozen=True)
class Survey:
    """What is known of the training columns."""

    names: tuple[str, ...]
    special: Mapping[str, str]
    """role -> column"""
    stated: Mapping[str, str]
    """column -> role, for those that the config lists"""
    looks: Mapping[str, Look]
    sparse: bool = False
    decimal: str | None = None
    prunes: bool = True
    """Whether columns of numbers may be left out."""
    optional: tuple[str, ...] = ()
    totals: Mapping[str, Profile] = field(default_factory=dict)
    """Over all rows, where they have been read."""

    def profile(self, name: str) -> Profile:
        if name in self.totals:
            return self.totals[name]
        look = self.looks[name]
        return replace(look.profile, repeats=len(look.probes)) if look.probes else look.profile

    def revised(self, totals: Mapping[str, Profile]) -> "Survey":
        late = tuple(name for name in totals if name not in self.looks)
        return replace(
            self,
            names=tuple(dict.fromkeys(self.names + late)),
            looks={**self.looks, **dict.fromkeys(late, Look())},
            optional=self.optional + late,
            totals={**self.totals, **totals},
        )

    def notes(self) -> tuple[ColumnNote, ...]:
        roles = {name: role for role, name in reversed(list(self.special.items()))}
        return tuple(self._note(index, name, roles) for index, name in enumerate(self.names))

    def schema(self, notes: tuple[ColumnNote, ...]) -> Schema:
        def having(*roles: str) -> tuple[str, ...]:
            return tuple(note.name for note in notes if note.role in roles)

        dates = [DateColumn(n, day_first(self.profile(n)), self._parts(n)) for n in having("date")]
        derived = tuple(f"{date.name}.{part}" for date in dates for part in date.parts)
        return Schema(
            numeric=having("numeric", "boolean", "date"),
            categorical=having("categorical") + derived,
            text=having("text"),
            sparse=self.sparse,
            numeric_target=self._target_is_numeric(),
            booleans=having("boolean"),
            dates=(*dates, *self._time_as_date()),
            columns=self.names,
            optional=self.optional,
            decimal=self.decimal,
            **self.special,
        )

    def _note(self, index: int, name: str, special: Mapping[str, str]) -> ColumnNote:
        if name in special:
            return ColumnNote(name, special[name], f"data.{special[name]}")
        role = self.stated.get(name)
        if role == "numeric" and holds_booleans(Look(), self.profile(name)):
            return ColumnNote(name, "boolean", "data.numeric; true or false, read as 1 or 0")
        if role == "numeric" and holds_dates(self.profile(name)):
            return ColumnNote(name, "date", "data.numeric; dates")
        if role:
            return ColumnNote(name, role, f"data.{role}")
        if name not in self.looks:
            return ColumnNote(name, "ignore", "no name in the header")
        return judge(name, self.looks[name], self.profile(name))

    def _parts(self, name: str) -> tuple[str, ...]:
        if name in self.stated:
            return ()
        parts = ("month", "weekday", "hour") if self.profile(name).timed else ("month", "weekday")
        return tuple(part for part in parts if f"{name}.{part}" not in self.names)

    def _target_is_numeric(self) -> bool:
        name = self.special["target"]
        if name in self.stated:
            return self.stated[name] == "numeric"
        found = self.profile(name)
        return found.mostly(found.numbers) or not found.present

    def _time_as_date(self) -> tuple[DateColumn, ...]:
        name = self.special.get("time")
        if name is None or not holds_dates(self.profile(name)):
            return ()
        return (DateColumn(name, day_first(self.profile(name))),)


def take_survey(
    names: tuple[str, ...], sample: Cells, data: DataConfig, where: str, *, prunes: bool = True
) -> Survey:
    """`prunes` allows a column to be left out as a row id or for having no name."""
    if data.target is None:
        raise ProxflowError(
            f"data.target must name the column to predict. {where} has {listed(names)}."
        )
    settings = {role: (getattr(data, role),) for role in SPECIAL_ROLES if getattr(data, role)}
    settings |= {role: getattr(data, role) for role in _LISTED_ROLES}
    found = _find_columns(settings, names, where)
    special = {role: found[role][0] for role in SPECIAL_ROLES if role in found}
    stated = _stated_roles(found, special)
    headed = prunes and special["target"] != unnamed(names.index(special["target"]))

    def is_examined(index: int, name: str) -> bool:
        if name in special.values():
            return name in (special["target"], special.get("time"))
        if name in stated:
            return stated[name] == "numeric"
        return not (headed and (name == unnamed(index) or is_index_name(name)))

    examined = [name for index, name in enumerate(names) if is_examined(index, name)]
    looks = look_at(sample, examined, data.missing, prunes)
    return Survey(names, special, stated, looks, sample.sparse is not None, sample.decimal, prunes)


def _find_columns(
    settings: Mapping[str, tuple[str, ...]], names: tuple[str, ...], where: str
) -> dict[str, tuple[str, ...]]:
    matched = match_names([name for given in settings.values() for name in given], names)
    for role, given in settings.items():
        for name in given:
            if name not in matched:
                raise ProxflowError(
                    f"data.{role}: {where} has no column {name!r}.{nearest(name, names)}\n"
                    f"Its columns are {listed(names)}.\n"
                    "If the file has no header, name its columns in data.columns."
                )
    return {role: tuple(matched[name] for name in given) for role, given in settings.items()}


def _stated_roles(
    found: Mapping[str, tuple[str, ...]], special: Mapping[str, str]
) -> dict[str, str]:
    """A special column is never a feature, but the target may be declared numbers or classes."""
    stated: dict[str, str] = {}
    for role in _LISTED_ROLES:
        for name in found[role]:
            if stated.setdefault(name, role) != role:
                raise _two_roles(name, stated[name], role)
    target = special["target"]
    for role, name in special.items():
        if role != "target" and name == target:
            raise _two_roles(name, "target", role)
        allowed = ("numeric", "categorical") if role == "target" else ("ignore",)
        if stated.get(name, allowed[0]) not in allowed:
            raise _two_roles(name, role, stated[name])
    return stated


def _two_roles(name: str, first: str, second: str) -> ProxflowError:
    return ProxflowError(f"Column {name!r} is in both data.{first} and data.{second}. Keep one.")
