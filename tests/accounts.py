"""A made-up table of accounts. Rings of fraud share devices and phones, and so do honest families."""

import numpy as np
import pandas as pd


def accounts(n_rows: int = 1500, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    household = rng.integers(n_rows // 3, size=n_rows)
    in_ring = (rng.random(n_rows // 3) < 0.08)[household]
    fraud = rng.random(n_rows) < np.where(in_ring, 0.85, 0.015)

    def values(share: float) -> np.ndarray:
        own = n_rows + np.arange(n_rows)
        return np.where(rng.random(n_rows) < share, household, own) + 10 * n_rows * seed

    return pd.DataFrame(
        {
            "account": [f"A{seed}{row:05}" for row in range(n_rows)],
            "device": [f"D{value:06}" for value in values(0.8)],
            "phone": np.where(rng.random(n_rows) < 0.1, "", [f"09{value:08}" for value in values(0.5)]),
            "amount": np.round(rng.lognormal(5 + 0.4 * in_ring + 0.2 * fraud, 0.7), 2),
            "age": np.round(rng.normal(42 - 4 * fraud, 12).clip(18, 90)).astype(int),
            "channel": rng.choice(["web", "app", "branch"], n_rows),
            "status": np.where(fraud, "fraud", "honest"),
        }
    )
