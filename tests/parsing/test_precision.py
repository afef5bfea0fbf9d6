import numpy as np
import pytest

from kimbal_dsl.parsing.precision import count_decimals, restore_decimals, stored_range


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_float32_reads_as_the_text_that_it_was_made_from(decimals):
    numbers = np.random.default_rng(decimals).normal(0, 100, 2000)
    written = np.array([float(f"{number:.{decimals}f}") for number in numbers])
    narrow = written.astype(np.float32).astype(np.float64)
    assert count_decimals(written) == count_decimals(narrow) == decimals
    assert count_decimals(numbers) is None
    assert np.array_equal(restore_decimals(narrow, decimals), written)


@pytest.mark.parametrize("threshold", [0.3, 0.7, -0.3, 0.35, 0.300000001, 0.699999999, 2.0, 1e9 + 0.1, 1e300])
def test_a_moved_threshold_compares_as_restored_numbers_do(threshold):
    low, high = stored_range(threshold, 1)
    near = np.array([threshold, low, high, *(threshold * (1 + np.linspace(-1e-7, 1e-7, 401)))])
    stored = np.concatenate([near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf)])
    restored = restore_decimals(stored, 1)
    assert np.array_equal(restored <= threshold, stored <= high)
    assert np.array_equal(restored >= threshold, stored >= low)
