"""Fine classing: the candidate cuts of a scorecard's number, near its quantiles and as round as can be."""

import numpy as np

from kimbal_dsl.table import Column

# The shares of the rows below each cut: about every 4%, and finer in the tails, where a rare class lives.
_TAIL = np.array([0.002, 0.005, 0.01, 0.02, 0.035, 0.055])
_SHARES = np.concatenate([_TAIL, np.linspace(0.08, 0.92, 19), 1 - _TAIL[::-1]])
# Each cut may move half way to its neighbours in search of a round number.
_WINDOW_EDGES = np.concatenate([[_SHARES[0] / 2], (_SHARES[1:] + _SHARES[:-1]) / 2, [1 - _SHARES[0] / 2]])
# No cut leaves fewer rows than this beyond it, unless the table has under ten times as many.
_MIN_TAIL_ROWS = 10
# Round numbers are multiples of these times a power of ten, from the roundest.
_ROUND_STEPS = (10.0, 5.0, 2.0, 1.0, 0.5)


def round_cuts(values: np.ndarray, column: Column) -> np.ndarray:
    """Rising cuts for sorted `values` without NaN; `x <= t` is the lower side. No bin is empty."""
    values = values[np.isfinite(values)]
    size = len(values)
    if size == 0 or values[0] == values[-1]:
        return np.empty(0)
    steps = np.flatnonzero(values[1:] != values[:-1]) + 1
    if len(steps) <= len(_SHARES):
        first = last = steps
    else:
        # A window without a step lies in a run of equal values, and takes both ends of that run.
        edges = steps.searchsorted(_WINDOW_EDGES * size)
        start, stop = edges[:-1], edges[1:]
        ends = np.concatenate([start[start == stop] - 1, start[start == stop]]).clip(0, len(steps) - 1)
        first, last = (steps[np.append(index[start < stop], ends)] for index in (start, stop - 1))
    low, high = values[first - 1], values[last]
    if column.is_date:
        cuts = _round_dates(low, high)
    else:
        cuts = _round_numbers(low, high, whole=bool((values == np.rint(values)).all()))
    cuts = np.sort(cuts)
    below, distinct = np.unique(values.searchsorted(cuts, "right"), return_index=True)
    least = max(min(_MIN_TAIL_ROWS, size // 10), 1)
    return cuts[distinct[(below >= least) & (below <= size - least)]]


def _round_numbers(low: np.ndarray, high: np.ndarray, whole: bool) -> np.ndarray:
    """The roundest number in each `low <= t < high`; of several, the most central."""
    steps, targets = np.reshape(_ROUND_STEPS, (-1, 1, 1)), np.array([low / 2 + high / 2, low])
    with np.errstate(all="ignore"):  # Near the limits of a float no round number is found, and `low` stays.
        exponent = np.floor(np.log10(high - low))
        multiples = np.rint(targets / (steps * 10**exponent)) * steps
        # Dividing by a power of ten, not multiplying by its inverse, gives the float that is typed.
        tried = np.where(exponent < 0, multiples / 10**-exponent, multiples * 10**exponent)
        tried = tried.reshape(2 * len(steps), len(low))
        fits = (low <= tried) & (tried < high) & ((tried == np.rint(tried)) | (not whole))
    return np.where(fits.any(0), tried[fits.argmax(0), np.arange(len(low))], low) + 0.0


def _round_dates(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """In each `low <= t < high` of days since 1970, the last day of a year, else of a month, else any day."""
    cuts, days = low.copy(), np.ceil(low).astype("datetime64[D]")
    for unit in "DMY":
        last_day = (days.astype(f"datetime64[{unit}]") + 1).astype("datetime64[D]").astype(np.float64) - 1
        cuts = np.where(last_day < high, last_day, cuts)
    return cuts
