"""Features are matched between designs as their names would match them."""

import numpy as np
from made_tables import every_term, make_table, prepare

from proxflow.features.matching import Vocabulary, match_features
from proxflow.features.unhash import Naming


def matched_names(new, old):
    ours, theirs = (
        Vocabulary(each.featurizer, Naming(each.table, each.executor), each.design.addresses)
        for each in (new, old)
    )
    return [old.names[at] if at >= 0 else None for at in match_features(ours, theirs)]


def test_every_kind_of_term_is_matched_between_different_rows():
    table, features = every_term()
    features |= {"bins": {"age": [30, 40, 50]}, "hash_bits": 22}
    new, old = prepare(table, **features), prepare(table, holdout=0.7, **features)
    expected = [name if name in old.names else None for name in new.names]
    assert 0 < expected.count(None) < len(expected) / 2
    assert matched_names(new, old) == expected


def test_columns_and_levels_may_move_and_bins_keep_their_rank():
    old = prepare(make_table(range(4), {"a": [1, 2, 3, 4]}, {"c": list("yzyz")}), 2, bins=2)
    columns = {"new": [0, 1, 0, 1], "a": [2, 3, 4, 5]}, {"d": list("yyyy"), "c": list("xyzz")}
    new = prepare(make_table(range(4), *columns), 2, bins={"a": 2})
    assert dict(zip(new.names, matched_names(new, old), strict=True)) == {
        "new": None,
        "a=[-inf, 3.5)": "a=[-inf, 2.5)",
        "a=[3.5, inf)": "a=[2.5, inf)",
        "d=y": None,
        "c=x": None,
        "c=y": "c=y",
        "c=z": "c=z",
    }


def test_words_are_followed_to_more_and_to_fewer_hash_bits():
    words = np.repeat([f"w{i}" for i in range(30)], np.arange(1, 31)).tolist()
    table = make_table(range(len(words)), text={"body": words})
    few, many = (prepare(table, hash_bits=bits) for bits in (3, 20))
    assert matched_names(few, many) == few.names
    shared = few.columns(matched_names(many, few))
    assert (shared[many.matrix() > 0] > 0).all()
