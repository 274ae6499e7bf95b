"""Which feature of another design stands for the same thing as each feature of this one."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proxflow.arrays import Ints
from proxflow.features.featurizer import Featurizer, Share
from proxflow.features.keys import ALL_BITS
from proxflow.features.term import NO_PLACE
from proxflow.features.terms.bins import Bins
from proxflow.features.terms.category import Category
from proxflow.features.terms.cells import HashedGrid
from proxflow.features.terms.hashed import Hashed
from proxflow.features.terms.interaction import Interaction
from proxflow.features.terms.lists import Lists
from proxflow.features.terms.log import Log
from proxflow.features.terms.spline import Spline
from proxflow.features.terms.words import Words
from proxflow.features.unhash import Naming

_SEVERAL_OF_A_KIND = (Category, Interaction, Lists, Log, Spline, Words)
"""Of the other kinds, one term serves all the columns."""


@dataclass(frozen=True)
class Vocabulary:
    """All that says what a design's features are."""

    featurizer: Featurizer
    naming: Naming
    addresses: Ints


@dataclass(frozen=True)
class _Hashes:
    """Of some features. Their names would take a pass over the data to find."""

    bits: int
    keys: Ints
    variants: Ints | int = 0
    """Tells apart the features that share a key."""

    def cut_to(self, bits: int) -> Ints:
        return np.asarray(np.left_shift(self.variants, ALL_BITS, dtype="i8") | self.keys % 2**bits)


def match_features(new: Vocabulary, old: Vocabulary) -> Ints:
    """For each new feature, the index of the old one, or `NO_PLACE`.

    Where fewer hash bits have merged several old features, it is the most frequent of them.
    """
    matches = np.full(new.featurizer.dense + len(new.addresses), NO_PLACE)
    known = _by_subject(old)
    for subject, ours in _by_subject(new).items():
        if theirs := known.get(subject):
            wanted, listed = _identities(ours, new.naming), _identities(theirs, old.naming)
            order = np.argsort(theirs.where)
            found = _index_in(wanted, listed, order)
            matches[ours.where] = np.append(theirs.where[order], NO_PLACE)[found]
    return matches


def _by_subject(vocabulary: Vocabulary) -> dict[tuple[str, bool, str], Share]:
    featurizer = vocabulary.featurizer
    shares: dict[tuple[str, bool, str], Share] = {}
    for share in featurizer.shares(featurizer.numbers_of(vocabulary.addresses)):
        term, subject = share.term, ""
        if isinstance(term, _SEVERAL_OF_A_KIND):
            (subject,) = term.subjects(share.places[:1], vocabulary.naming.schema)
        shares[term.kind, term.is_hashed, subject] = share
    return shares


def _identities(share: Share, naming: Naming) -> _Hashes | list[str]:
    term, places, schema = share.term, share.places, naming.schema
    if isinstance(term, Words):
        return _Hashes(term.bits, places.astype(np.int64))
    if isinstance(term, Hashed):
        keys = np.append(np.zeros(term.width, np.int64), term.keys.keys)[places]
        return _Hashes(term.keys.bits, keys, np.where(places < term.width, places + 1, 0))
    if isinstance(term, Lists | Interaction) and isinstance(term.cells, HashedGrid):
        cells, products = np.divmod(places, term.size // term.cells.size)
        return _Hashes(term.cells.keys.bits, term.cells.keys.keys[cells].astype(np.int64), products)
    if isinstance(term, Bins):  # Quantile edges move with every new row, and so do their names.
        ranks = np.asarray(term.origins(places, schema).position).tolist()
        return [f"{c}={rank}" for c, rank in zip(term.subjects(places, schema), ranks, strict=True)]
    return term.names(places, naming)


def _index_in(wanted: _Hashes | list[str], listed: _Hashes | list[str], order: Ints) -> Ints:
    """The first place of each in `listed`, taken in `order`, or -1."""
    if isinstance(wanted, _Hashes) and isinstance(listed, _Hashes):
        bits = min(wanted.bits, listed.bits)
        ours, theirs = pa.array(wanted.cut_to(bits)), pa.array(listed.cut_to(bits))
    else:
        ours, theirs = pa.array(wanted), pa.array(listed)
    found: Ints = pc.index_in(ours, value_set=theirs.take(order)).fill_null(-1).to_numpy()
    return found
