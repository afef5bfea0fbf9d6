"""Array arithmetic that NumPy lacks."""

import numpy as np


def safe_divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Division in which a denominator of 0 counts as 1."""
    return numerator / np.where(denominator > 0, denominator, 1)


def to_log_odds(risk: float) -> float:
    """The logit, which stays finite for a risk of 0 or 1."""
    return float(np.log(risk + 1e-300) - np.log(1 - risk + 1e-300))
