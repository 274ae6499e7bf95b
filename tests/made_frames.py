"""A pandas frame with numbers, gaps, categories and text, and targets that depend on them all."""

import numpy as np
import pandas as pd


def reviews(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    words = rng.choice(["awful", "great", *(f"word{k}" for k in range(30))], (rows, 8))
    X = pd.DataFrame(
        {
            "city": rng.choice(["Oslo", "Lima", "Pune"], rows),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(40, 10, rows).round(1)),
            "body": [" ".join(row) for row in words],
            "price": rng.lognormal(size=rows).round(2),
        }
    )
    mood = (words == "great").sum(axis=1) - (words == "awful").sum(axis=1)
    stars = 2 * mood + (X.age.fillna(40) - 40) / 10 + (X.city == "Oslo") + rng.normal(size=rows)
    targets = {
        "stars": stars.round(3),
        "liked": np.where(stars > 0, "yes", "no"),
        "grade": np.array(["low", "fair", "high"])[np.digitize(stars, [-0.5, 1.5])],
    }
    return X, pd.DataFrame(targets)
