"""Insurance policies in which the young claim most, with a target of each kind."""

import numpy as np
import pandas as pd

EDGES = [21, 26, 40, 100]
"""Nobody reaches the last bin."""
REGIONS = ["R2", "R10", "R11"]
TARGETS = ["claims", "cost", "claimed", "kind"]


def policies(rows=1500):
    random = np.random.default_rng(0)
    age, power = random.integers(18, 80, rows).astype(float), random.uniform(4, 12, rows).round(1)
    region, exposure = random.choice(REGIONS, rows), random.uniform(0.05, 1, rows).round(2)
    margin = 1.2 * (age < 21) + 0.6 * (age < 26) + 0.1 * power + 0.5 * (region == "R10") - 1
    claims = random.poisson(exposure * np.exp(margin))
    age[::50], power[7::60] = np.nan, np.nan
    columns = {
        "age": age,
        "power": power,
        "region": region,
        "fuel": random.choice(["diesel", "petrol", None], rows, p=[0.5, 0.4, 0.1]),
        "exposure": exposure,
        "copies": random.integers(0, 4, rows),
        "claims": claims,
        "cost": (1000 * margin + 300 * random.normal(size=rows)).round(2),
        "claimed": np.where(claims > 0, "claim", "quiet"),
        "kind": np.array(["quiet", "one", "several"])[claims.clip(max=2)],
    }
    return pd.DataFrame(columns)


def policy_settings(folder, target, loss="auto", frame=None, **more):
    """`more` adds keys to the config's sections."""
    (policies() if frame is None else frame).to_csv(path := folder / "policies.csv", index=False)
    data = {"path": path, "target": target, "features": ["age", "power", "region", "fuel"]}
    settings = {
        "data": data | ({"exposure": "exposure"} if loss == "poisson" else {}),
        "features": {"bins": {"age": EDGES}},
        "model": {"loss": loss, "lambdas": {"count": 4, "min_ratio": 0.02}},
        "cv": {"folds": 3},
    }
    return settings | {name: settings.get(name, {}) | keys for name, keys in more.items()}
