"""From the config and the evidence to a schema: first on a sample, then again on every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from proxflow.config import DataConfig
from proxflow.data.table import (
    CodeColumn,
    ColumnNote,
    ColumnNotes,
    DateColumn,
    GapColumn,
    Schema,
    Strings,
    UnitColumn,
)
from proxflow.errors import ProxflowError
from proxflow.ingest.cells import Cells, Expected, listed, match_names, unnamed
from proxflow.ingest.columns import Columns
from proxflow.ingest.identifiers import ROWS_SEARCHED, is_index_name, searched
from proxflow.ingest.levels import Levels, levels_of, plain
from proxflow.ingest.lists import flattened, is_list
from proxflow.ingest.looks import NUMBERS, Look, look_at
from proxflow.ingest.numbers import missing_numbers, read_numbers, sniff_decimal
from proxflow.ingest.profile import Profile
from proxflow.ingest.roles import day_first, holds_booleans, judge
from proxflow.ingest.spellings import EMPTY, code_column
from proxflow.ingest.targets import FEW_VALUES
from proxflow.suggestions import did_you_mean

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
    sample: Cells
    missing: tuple[str, ...] = ()
    decimals: Mapping[str, str | None] = field(default_factory=dict)
    """The decimal mark of each column of numbers with commas in them."""
    features: frozenset[str] = frozenset()
    """If there are any, no other column is a feature."""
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
        if not late:
            return replace(self, totals={**self.totals, **totals})
        return replace(
            self,
            names=tuple(dict.fromkeys(self.names + late)),
            looks={**self.looks, **dict.fromkeys(late, Look())},
            optional=self.optional + late,
            totals={**self.totals, **totals},
        )

    def notes(self) -> ColumnNotes:
        roles = {name: role for role, name in reversed(list(self.special.items()))}
        looks, told = self.looks, {*roles, *self.stated, *self.totals}
        particular = (name for name in self.names if looks.get(name) is not NUMBERS or name in told)
        return ColumnNotes(self.names, tuple(self._note(name, roles) for name in particular))

    def schema(self, notes: ColumnNotes) -> Schema:
        having = notes.having
        dates = [DateColumn(n, day_first(self.profile(n)), self._parts(n)) for n in having("date")]
        derived = tuple(f"{date.name}.{part}" for date in dates for part in date.parts)
        numeric_target = self._target_is_numeric()
        return Schema(
            numeric=having("numeric", "boolean", "date"),
            categorical=having("categorical") + derived,
            text=having("text"),
            sparse=self.sample.sparse is not None,
            numeric_target=numeric_target,
            booleans=having("boolean"),
            dates=(*dates, *self._time_as_date()),
            columns=self.names,
            optional=self.optional,
            decimal=self.sample.decimal,
            units=self._units(notes, ("numeric", "target") if numeric_target else ("numeric",)),
            codes=tuple(filter(None, map(self._codes, having("categorical")))),
            gaps=tuple(GapColumn(name, (EMPTY,)) for name in having("text")),
            lists=tuple(filter(self._holds_lists, having("categorical"))),
            panel=self.sample.panel,
            **self.special,
        )

    def level_orders(self, schema: Schema) -> dict[str, Strings]:
        """Of the categorical columns whose type puts their levels in an order."""
        orders, table = {}, self.sample.table
        for name in set(schema.categorical).intersection(table.column_names):
            column = table.column(name)
            if pa.types.is_dictionary(column.type) and column.type.ordered and column.num_chunks:
                declared = column.unify_dictionaries().chunk(0).dictionary
                cells = replace(self.sample, count=len(declared), table=pa.table({name: declared}))
                orders[name] = Columns(cells, schema, self.missing, ()).levels(name).coded().levels
        return dict(sorted(orders.items()))

    def target_values(self) -> tuple[float, ...]:
        """The sample's distinct targets, sorted, if they are numbers."""
        name, decimal = self.special["target"], self.sample.decimal
        levels = self._first_levels(name)
        if levels is None or not self._target_is_numeric():
            return ()
        values = read_numbers(levels.names, decimal)
        values = np.setdiff1d(values[~np.isnan(values)], missing_numbers(self.missing, decimal))
        return tuple(values.tolist())

    def possible_ids(self) -> frozenset[str]:
        """Left out as ids, though values recur in a sample that may be little of the data."""
        return frozenset(
            name
            for name, look in self.looks.items()
            if look.probes
            and look.note != "counter"
            and ROWS_SEARCHED <= (look.distinct or 0) < look.profile.present
        )

    def _first_levels(self, name: str) -> Levels | None:
        """None for a column that the sample leaves out, as it may one of numbers."""
        table = self.sample.table
        index = table.schema.get_field_index(name)
        if index < 0 or self.looks[name].note == "nested":
            return None
        return levels_of(flattened(table.column(index))[0], self.missing)

    def _holds_lists(self, name: str) -> bool:
        schema = self.sample.table.schema
        index = schema.get_field_index(name)
        return bool(self.profile(name).listed) or (index >= 0 and is_list(schema.field(index).type))

    def _units(self, notes: ColumnNotes, roles: tuple[str, ...]) -> tuple[UnitColumn, ...]:
        names = (note.name for note in notes.particular if note.role in roles)
        return tuple(
            UnitColumn(name, self.looks[name].unit, self.decimals.get(name))
            for name in names
            if self.looks[name].unit or name in self.decimals
        )

    def _codes(self, name: str) -> CodeColumn | None:
        found = self.looks[name].profile
        if 2 * (found.numbers + found.trues + found.falses) < found.present:
            return None
        levels = self._first_levels(name)
        return CodeColumn(name, 0) if levels is None else code_column(name, levels)

    def _note(self, name: str, special: Mapping[str, str]) -> ColumnNote:
        if name in special:
            return ColumnNote(name, special[name], f"data.{special[name]}")
        if self.features and name not in self.features:
            return ColumnNote(name, "ignore", "not in data.features")
        role = self.stated.get(name)
        if name in self.sample.aside and not (role or self.features):
            return ColumnNote(name, "ignore", "not named in the config")
        if role == "numeric" and holds_booleans(Look(), self.profile(name)):
            return ColumnNote(name, "boolean", "data.numeric; true or false, read as 1 or 0")
        if role == "numeric" and self._holds_written_dates(name):
            return ColumnNote(name, "date", "data.numeric; dates")
        if role:
            return ColumnNote(name, role, f"data.{role}")
        if name not in self.looks:
            return ColumnNote(name, "ignore", "no name in the header")
        return judge(name, self.looks[name], self.profile(name))

    def _parts(self, name: str) -> tuple[str, ...]:
        if name in self.stated:
            return ()
        found = self.profile(name)
        varies = {"month": True, "weekday": found.daily, "hour": found.timed}
        return tuple(part for part in varies if varies[part] and f"{name}.{part}" not in self.names)

    def _holds_written_dates(self, name: str) -> bool:
        """Where numbers are asked for, 20150115 is one."""
        found = self.profile(name)
        return found.holds_dates and not found.mostly(found.numbers)

    def _target_is_numeric(self) -> bool:
        name = self.special["target"]
        if name in self.stated:
            return self.stated[name] == "numeric"
        found = self.profile(name)
        return found.mostly(found.numbers) or not found.present

    def _time_as_date(self) -> tuple[DateColumn, ...]:
        name = self.special.get("time")
        if name is None or not self._holds_written_dates(name):
            return ()
        return (DateColumn(name, day_first(self.profile(name))),)


def take_survey(
    names: tuple[str, ...],
    sample: Cells,
    data: DataConfig,
    where: str,
    *,
    prunes: bool = True,
    headed: bool = True,
) -> Survey:
    """`prunes` allows numbers to be taken for ids or codes, or left out for having no name.

    `headed` is false where column_1 is a name like any other, and no sign of a blank header.
    """
    if data.target is None:
        raise ProxflowError(
            f"data.target must name the column to predict. {where} has {listed(names)}."
        )
    found = _find_columns(_columns_by_role(data), names, where)
    special = {role: found[role][0] for role in SPECIAL_ROLES if role in found}
    stated = _stated_roles(found, special)
    features, target = frozenset(found["features"]), special["target"]
    roles = set(special.values())
    headed = headed and target != unnamed(names.index(target))

    def is_examined(index: int, name: str) -> bool:
        if name in roles:
            return name in (target, special.get("time"))
        if features and name not in features:
            return False
        if name in stated:
            return stated[name] in ("numeric", "categorical")
        if name in sample.aside:
            return bool(features)
        nameless = (headed and name == unnamed(index)) or is_index_name(name)
        return bool(features) or not (prunes and nameless)

    examined = [name for index, name in enumerate(names) if is_examined(index, name)]
    suspects = set(searched(names)) - roles - stated.keys() if prunes else set()
    looks = look_at(sample, examined, data.missing, suspects)
    candidates = [name for name in examined if name not in roles]
    alone = len(candidates) == 1 and not data.text and looks[candidates[0]].note == "counter"
    for name in candidates if features or alone else ():
        looks[name] = replace(looks[name], probes=())  # No id: it is asked for, or all there is.
    if looks[target].unit and target not in stated and (looks[target].distinct or 0) <= FEW_VALUES:
        looks[target] = Look(Profile(present=1))  # 1 star to 5 stars are classes.
    decimals = _decimals(sample, [n for n in searched(names) if n in looks], looks, data)
    return Survey(names, special, stated, looks, sample, data.missing, decimals, features, prunes)


def named_columns(data: DataConfig) -> list[str]:
    """Those that the config gives a use."""
    by_role = _columns_by_role(data).items()
    return [name for role, names in by_role if role != "ignore" for name in names]


def _columns_by_role(data: DataConfig) -> dict[str, tuple[str, ...]]:
    special = {role: (getattr(data, role),) for role in SPECIAL_ROLES if getattr(data, role)}
    return special | {role: getattr(data, role) for role in (*_LISTED_ROLES, "features")}


def _decimals(
    sample: Cells, names: Sequence[str], looks: Mapping[str, Look], data: DataConfig
) -> dict[str, str | None]:
    """Numbers that a typed format holds as text are read as in a comma-separated file."""
    found = {name: looks[name].profile for name in names if looks[name].has_commas}
    names = [name for name, profile in found.items() if profile.mostly(profile.numbers)]
    if sample.decimal or not names:
        return dict.fromkeys(names, sample.decimal)
    text = {
        name: plain(sample.table.column(name)).cast(pa.string()).fill_null("") for name in names
    }
    mark = sniff_decimal(replace(sample, table=pa.table(text)), Expected(data), ",")
    return dict.fromkeys(names, mark)


def _find_columns(
    settings: Mapping[str, tuple[str, ...]], names: tuple[str, ...], where: str
) -> dict[str, tuple[str, ...]]:
    matched = match_names([name for given in settings.values() for name in given], names)
    for role, given in settings.items():
        for name in given:
            if name not in matched:
                raise ProxflowError(
                    f"data.{role}: {where} has no column {name!r}.{did_you_mean(name, names)}\n"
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
    for name in found["features"]:
        if stated.get(name) == "ignore":
            raise _two_roles(name, "features", "ignore")
    target = special["target"]
    for role, name in special.items():
        if role != "target" and name == target:
            raise _two_roles(name, "target", role)
        if name in found["features"]:
            raise _two_roles(name, role, "features")
        allowed = ("numeric", "categorical") if role == "target" else ("ignore",)
        if stated.get(name, allowed[0]) not in allowed:
            raise _two_roles(name, role, stated[name])
    return stated


def _two_roles(name: str, first: str, second: str) -> ProxflowError:
    return ProxflowError(f"Column {name!r} is in both data.{first} and data.{second}. Keep one.")
