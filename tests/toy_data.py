"""A small table that every kind of workflow test can train on."""

import numpy as np
from running import write_table

LAMBDAS = [0.1, 0.03, 0.01]
FOLDS = 3
FITS_PER_LAMBDA = FOLDS + 1


def write_toy(path, seed=0, rows=200):
    """The label `y` depends on `a` and `city`, and not on `b`."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows)).round(4)
    city = random.choice(["Oslo", "Lima", "Pune"], rows)
    margin = 2 * a + (city == "Oslo") + random.logistic(size=rows)
    return write_table(path, {"a": a, "b": b, "city": city, "y": np.where(margin > 0, "yes", "no")})


def toy_settings(**changes):
    """For the table in toy.csv. Each keyword adds keys to one section."""
    settings = {
        "data": {"path": "toy.csv", "target": "y"},
        "model": {"lambdas": LAMBDAS},
        "cv": {"folds": FOLDS},
    }
    return settings | {name: settings.get(name, {}) | keys for name, keys in changes.items()}
