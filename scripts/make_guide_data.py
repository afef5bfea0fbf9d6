"""Writes the made-up tables that the credit and clinical guides start from, in the folder given."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit


def loans(rows: int, start: str, days: int, seed: int, more_searches: float = 0.0) -> pd.DataFrame:
    """A loan book as a lender's system exports it. `recovered` is known only after a default."""
    rng = np.random.default_rng(seed)
    income = rng.lognormal(10.6, 0.45, rows).round(-2)
    amount = rng.lognormal(9.0, 0.55, rows).round(-2)
    arrears, searches = rng.poisson(0.45, rows), rng.poisson(1.3 + more_searches, rows)
    years_in_job = np.where(rng.random(rows) < 0.08, np.nan, rng.exponential(6, rows).round())
    home = rng.choice(["mortgage", "own", "rent"], rows, p=[0.4, 0.2, 0.4])
    log_odds = (
        -2.1 + 1.1 * np.log(amount / income / 0.2) + 0.8 * np.minimum(arrears, 2) + 0.7 * (home == "rent")
    )
    log_odds += 0.3 * (searches - 3) - 0.09 * np.minimum(np.nan_to_num(years_in_job), 12)
    status = np.where(rng.random(rows) < expit(log_odds), "Charged off", "Repaid")
    status = np.where(rng.random(rows) < 0.05, "Cancelled", status)
    issued = pd.Timestamp(start) + pd.to_timedelta(np.sort(rng.integers(0, days, rows)), "D")
    return pd.DataFrame(
        {
            "loan_id": [f"L{seed}{row:04d}" for row in range(rows)],
            "issued": issued.strftime("%Y-%m-%d"),
            "amount": amount.astype(int),
            "income": income.astype(int),
            "home": home,
            "years_in_job": pd.array(years_in_job, "Int64"),
            "arrears": arrears,
            "searches": searches,
            "status": status,
            "recovered": np.where(status == "Charged off", amount * rng.random(rows) / 2, 0).astype(int),
        }
    )


def admissions(rows: int, seed: int, mean_age: float, extra_log_odds: float = 0.0) -> pd.DataFrame:
    """One hospital's admissions with pneumonia. A urea of 999 was not measured."""
    rng = np.random.default_rng(seed)
    age = np.clip(rng.normal(mean_age, 17, rows), 12, 99).astype(int)
    urea, breaths = rng.lognormal(1.8, 0.45, rows).round(1), rng.normal(23, 5, rows).round().astype(int)
    systolic, is_confused = (
        rng.normal(125, 22, rows).round().astype(int),
        rng.random(rows) < expit(age / 25 - 4.4),
    )
    log_odds = -2.7 + extra_log_odds + 0.04 * (age - 65) + 1.2 * np.log(urea / 6) + 0.09 * (breaths - 23)
    log_odds += 1.0 * is_confused + 0.04 * np.maximum(115 - systolic, 0)
    return pd.DataFrame(
        {
            "patient_id": [f"P{seed}{row:04d}" for row in range(rows)],
            "age": age,
            "sex": rng.choice(["female", "male"], rows),
            "confused": np.where(is_confused, "yes", "no"),
            "urea": np.where(rng.random(rows) < 0.06, 999, urea),
            "breaths": breaths,
            "systolic": systolic,
            "outcome": np.where(rng.random(rows) < expit(log_odds), "died", "survived"),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(exist_ok=True)
    tables = {
        "loans-2022": loans(3000, "2022-01-01", 365, seed=1),
        "loans-2023": loans(1200, "2023-01-01", 365, seed=2),
        "loans-2024": loans(1000, "2024-01-01", 365, seed=3),
        "applications": loans(400, "2025-03-01", 31, seed=4, more_searches=0.5).iloc[:, :-2],
        "hospital-a": admissions(2000, seed=5, mean_age=64),
        "hospital-b": admissions(900, seed=6, mean_age=69, extra_log_odds=0.4),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
