"""Array arithmetic that NumPy lacks."""

import numpy as np


def safe_divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Division in which a denominator of 0 counts as 1."""
    return numerator / np.where(denominator > 0, denominator, 1)
